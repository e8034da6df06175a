//! Members that wait in a queue other than the device's: a limiter's, the blocking threads' or the
//! timers'. Cancelling the group takes them out, since their turn may be long in coming.

use std::task::{Wake, Waker};
use std::time::Duration;

use super::TaskGroup;
use crate::device::DeviceRef;
use crate::diagnostic::{Result, unless_failed};
use crate::pool::{Callback, Urgency};
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::task::{Runnable, catch};
use crate::value::AsyncValueRef;

/// Takes a member out of its queue when the group wakes it.
struct Withdrawal<W> {
    device: DeviceRef,
    withdraw: Mutex<Option<W>>,
}

impl<W: FnOnce() + Send + 'static> Wake for Withdrawal<W> {
    fn wake(self: Arc<Self>) {
        let withdraw = self.withdraw.lock().take();
        // As a task, because dropping one member can cancel another group, and so on.
        if let Some(withdraw) = withdraw {
            self.device
                .submit(Runnable::new(withdraw), Urgency::Parallel);
        }
    }
}

/// Completes a value on `device` from the callback's one call: with `f`'s result, or with the error
/// that the callback is given. `last` is dropped after `f`, and before the value is ready.
#[cfg_attr(feature = "profile", track_caller)]
pub(super) fn callback<R: Send + Sync + 'static, L: Send + 'static>(
    device: DeviceRef,
    last: L,
    f: impl FnOnce(&L) -> Result<R> + Send + 'static,
) -> (Callback, AsyncValueRef<R>) {
    let (promise, value) = AsyncValueRef::promise(device);
    let callback: Callback = Box::new(|turn| {
        let result = catch(|| unless_failed(turn, |()| f(&last)));
        drop(last);
        promise.complete(result.unwrap_or_else(Err));
    });
    probe!(let callback: Callback = match crate::value::probes::producer(&value) {
        Some(mut task) => Box::new(move |turn| task.run(|| callback(turn))),
        None => callback,
    });
    (callback, value)
}

impl TaskGroup {
    /// As [`DeviceRef::spawn_blocking`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_blocking<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        let f = Box::new(f);
        self.try_spawn_blocking(|| Ok(f()))
    }

    /// As [`DeviceRef::try_spawn_blocking`], as a member.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_blocking<R: Send + Sync + 'static>(
        &self,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        self.enqueue(self.device(), (), Box::new(f), |callback| {
            let ticket = self.device().offload(callback)?;
            Some(move || ticket.withdraw())
        })
    }

    /// The value of a [`DeviceRef::timer`] that is a member. Cancelling the group frees the timer.
    ///
    /// ```
    /// use asyncrt::{CpuDevice, ErrorKind, TaskGroup};
    /// use std::time::Duration;
    ///
    /// let device = CpuDevice::new()?;
    /// let request = TaskGroup::new(&device);
    /// let retry = request.timer(Duration::from_secs(3600));
    /// request.cancel();
    /// assert_eq!(device.wait(&retry).unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn timer(&self, delay: Duration) -> AsyncValueRef<()> {
        self.enqueue(self.device(), (), Box::new(|| Ok(())), |callback| {
            let alarm = self.device().set_alarm(delay, callback)?;
            Some(move || alarm.cancel())
        })
    }

    /// Adds a member whose callback `queue` puts in a queue. That returns how to take it out again,
    /// which calls it with an error. `held` is dropped once `f` has been.
    #[cfg_attr(feature = "profile", track_caller)]
    pub(super) fn enqueue<R: Send + Sync + 'static, W: FnOnce() + Send + 'static>(
        &self,
        device: DeviceRef,
        held: impl Send + 'static,
        f: Box<impl FnOnce() -> Result<R> + Send + 'static>,
        queue: impl FnOnce(Callback) -> Option<W>,
    ) -> AsyncValueRef<R> {
        let withdraw = Mutex::new(None);
        let withdrawal = Arc::new(Withdrawal { device, withdraw });
        let (mut place, unready) = self.admit();
        let is_listening = place.suspend(&Waker::from(withdrawal.clone()));
        let (callback, value) = callback(device, (held, place), |(_, place)| place.run(f));
        value.as_any().count_down_when_ready(unready);
        if is_listening.is_err() {
            callback(is_listening);
            return value;
        }
        let withdraw = queue(callback);
        *withdrawal.withdraw.lock() = withdraw;
        // A `cancel` that took the lock first found nothing there, but we see its flag.
        if self.is_cancelled() {
            withdrawal.wake();
        }
        value
    }
}
