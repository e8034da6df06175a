//! A time limit on a value.

use std::task::{Wake, Waker};
use std::time::Duration;

use super::unwanted::{self, Relay};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::pool::Alarm;
use crate::sync::{Arc, Mutex};
use crate::task::catch;
use crate::value::{AsyncValueRef, Payload, Receiver, Unresolved};

/// An input against a timer. Whoever takes `undecided` completes the result.
struct Race<T: Payload> {
    device: DeviceRef,
    undecided: Mutex<Option<Undecided<T>>>,
}

struct Undecided<T: Payload> {
    input: Receiver<AsyncValueRef<T>>,
    result: Unresolved,
    alarm: Option<Alarm>,
}

impl DeviceRef {
    /// A value with the outcome of `value`, or a [`TimedOut`](ErrorKind::TimedOut) error if that is
    /// not ready within `limit`.
    ///
    /// It does not stop the work behind `value`. Like any consumer it does not keep a pending
    /// `value` alive, and after timing out it has no hold on it. Closing the device lifts the limit,
    /// so a cycle that only the limit would have broken then stays pending.
    /// The limit is a [`timer`](Self::timer), so if that cannot be set the result is its
    /// [`Limit`](ErrorKind::Limit) error.
    ///
    /// ```
    /// use std::time::Duration;
    /// use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind};
    ///
    /// let device = CpuDevice::new()?;
    /// let (_promise, reply) = AsyncValueRef::<String>::promise(&device);
    /// let reply = device.with_timeout(reply, Duration::from_millis(1));
    /// assert_eq!(device.wait(&reply).unwrap_err().kind(), ErrorKind::TimedOut);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn with_timeout<T: Send + Sync + 'static>(
        self,
        value: AsyncValueRef<T>,
        limit: Duration,
    ) -> AsyncValueRef<T> {
        let (result, limited) = Unresolved::new(self);
        let race = Arc::new(Race {
            device: self,
            undecided: Mutex::new(None),
        });
        match Receiver::new(value, &Waker::from(race.clone())) {
            Ok(input) => race.start(input, result, limit),
            Err(ready) => result.resolve(ready.into()),
        }
        limited
    }
}

impl<T: Payload> Race<T> {
    fn start(
        self: Arc<Self>,
        input: Receiver<AsyncValueRef<T>>,
        result: Unresolved,
        limit: Duration,
    ) {
        unwanted::watch(&self);
        *self.undecided.lock() = Some(Undecided {
            input,
            result,
            alarm: None,
        });
        // The input may have woken us before there was anything to decide.
        self.decide(None);

        let this = self.clone();
        let expire = move |turn: Result<(), Diagnostic>| match turn {
            Ok(()) => {
                let message = format!("the value was not ready within {limit:?}");
                this.decide(Some(Diagnostic::of_kind(ErrorKind::TimedOut, message)));
            }
            Err(lifted) if lifted.kind() == ErrorKind::Cancelled => {}
            Err(refusal) => this.decide(Some(refusal)),
        };
        let Some(alarm) = self.device.set_alarm(limit, Box::new(expire)) else {
            return;
        };
        if let Some(undecided) = &mut *self.undecided.lock() {
            undecided.alarm = Some(alarm);
            return;
        }
        alarm.cancel();
    }

    /// Gives the result the input's outcome if that is ready, and `otherwise` if there is one.
    fn decide(&self, otherwise: Option<Diagnostic>) {
        let mut undecided = self.undecided.lock();
        let ready = undecided.as_mut().and_then(|race| race.input.try_take());
        let Some(outcome) = ready.map(Ok).or(otherwise.map(Err)) else {
            return;
        };
        let Some(race) = undecided.take() else { return };
        drop(undecided);
        unwanted::forget(self);
        if let Some(alarm) = race.alarm {
            // The timer that is firing, or else our caller, keeps the device from looking quiet.
            alarm.cancel();
        }
        // An input that arrives just now is dropped here, and its payload's drop may panic.
        let withdrawn = catch(|| drop(race.input));
        match withdrawn.and(outcome) {
            Ok(ready) => race.result.resolve(ready.into()),
            Err(error) => race.result.fail(error),
        }
    }
}

impl<T: Payload> Relay for Race<T> {
    fn leave_if_unwanted(&self) {
        let is_unwanted = |race: &Undecided<T>| race.result.is_unobserved();
        if self.undecided.lock().as_ref().is_some_and(is_unwanted) {
            self.decide(Some(Diagnostic::cancelled()));
        }
    }
}

impl<T: Payload> Wake for Race<T> {
    fn wake(self: Arc<Self>) {
        // Deciding here, inside the input's completion, would make a chain of limits recurse.
        self.device.add_local_task(move || self.decide(None));
    }
}
