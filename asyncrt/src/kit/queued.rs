//! Members that wait in a queue other than the device's: a limiter's, the blocking threads' or the
//! timers'. Cancelling the group takes them out, since their turn may be long in coming.

use std::task::{Wake, Waker};
use std::time::Duration;

use super::TaskGroup;
use super::place::Place;
use crate::device::DeviceRef;
use crate::diagnostic::{Result, unless_failed};
use crate::flow::is_in_future;
use crate::pool::{Callback, OnDue, Urgency, closed};
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::task::{Runnable, catch};
use crate::value::{AsyncValueRef, CountDown, Promise};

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

/// It counts its value as ready itself: a waiter that did so would make that value look wanted.
struct MemberTimer {
    promise: Promise<()>,
    place: Place,
    unready: Arc<dyn CountDown>,
}

impl OnDue for MemberTimer {
    fn call(self: Box<Self>, turn: Result<()>) {
        let Self {
            promise,
            place,
            unready,
        } = *self;
        let result = turn.and_then(|()| place.run(|| Ok(())));
        drop(place);
        // A closed device's waiter may wait for the group to drain.
        closed::defer(|| {
            promise.complete(result);
            unready.count_down();
        });
    }

    fn is_unwanted(&self) -> bool {
        self.promise.is_unobserved() && self.place.is_unobserved()
    }

    fn may_stay_pending(&self) -> bool {
        !is_in_future()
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

    /// The value of a [`DeviceRef::timer`] that is a member. Cancelling the group frees the timer, and
    /// so does dropping both the group and the value.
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
        let (promise, value) = AsyncValueRef::promise(self.device());
        self.add_withdrawable(self.device(), |place, unready, is_listening| {
            let timer = Box::new(MemberTimer {
                promise,
                place,
                unready,
            });
            if is_listening.is_err() {
                timer.call(is_listening);
                return (value, None);
            }
            let alarm = self.device().set_timer(delay, timer);
            (value, alarm.map(|alarm| move || alarm.cancel()))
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
        self.add_withdrawable(device, |place, unready, is_listening| {
            let (callback, value) = callback(device, (held, place), |(_, place)| place.run(f));
            value.as_any().count_down_when_ready(unready);
            if is_listening.is_err() {
                callback(is_listening);
                return (value, None);
            }
            (value, queue(callback))
        })
    }

    /// Admits a member, which `start` queues unless it is given an error. That returns the member's
    /// value, and how to take it out again.
    fn add_withdrawable<R, W: FnOnce() + Send + 'static>(
        &self,
        device: DeviceRef,
        start: impl FnOnce(Place, Arc<dyn CountDown>, Result<()>) -> (R, Option<W>),
    ) -> R {
        let withdraw = Mutex::new(None);
        let withdrawal = Arc::new(Withdrawal { device, withdraw });
        let (mut place, unready) = self.admit();
        let is_listening = place.suspend(&Waker::from(withdrawal.clone()));
        let (value, withdraw) = start(place, unready, is_listening);
        *withdrawal.withdraw.lock() = withdraw;
        // A `cancel` that took the lock first found nothing there, but we see its flag.
        if self.is_cancelled() {
            withdrawal.wake();
        }
        value
    }
}
