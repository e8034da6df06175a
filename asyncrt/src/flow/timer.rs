//! Values that become available after a delay.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::{Available, ValueFuture, observer};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::{Alarm, OnDue};
use crate::value::{AsyncValueRef, Promise};

/// A set timer, from [`DeviceRef::timer`]. Awaiting it awaits its value.
///
/// Dropping it leaves the timer running for whoever still has the value or waits for it. A timer that
/// has neither is freed: at once if this was the last, and otherwise by a later look at all timers.
#[must_use = "a timer does nothing but complete its value"]
pub struct Timer {
    value: AsyncValueRef<()>,
    /// After `value`, so that it is dropped when that handle has gone.
    alarm: Owner,
}

struct Owner(Option<Alarm>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.iter().for_each(Alarm::cancel_if_unwanted);
    }
}

struct Complete(Promise<()>);

impl OnDue for Complete {
    fn call(self: Box<Self>, turn: Result<()>) {
        self.0.complete(turn);
    }

    fn is_unwanted(&self) -> bool {
        self.0.is_unobserved()
    }

    fn may_stay_pending(&self) -> bool {
        // A future that sleeps in a loop must go on, to be cancelled and dropped.
        !observer::is_in_future()
    }
}

// No user code runs while the timers are half changed.
impl UnwindSafe for Timer {}
impl RefUnwindSafe for Timer {}

impl DeviceRef {
    /// Sets a timer whose value becomes available once `delay` has passed, and never earlier.
    ///
    /// Any delay will do, up to `Duration::MAX`. Closing the device cancels its timers, and one set
    /// on a closed device is cancelled at once. The device has a timer thread from the first timer
    /// until a second or two after the last; if that cannot start, the value is a
    /// [`Limit`](crate::ErrorKind::Limit) error. On WASI without threads, timers fire during blocking
    /// calls. `wasm32-unknown-unknown` has no clock, so there the value is that error.
    ///
    /// ```
    /// use std::time::Duration;
    /// use asyncrt::{CpuDevice, ErrorKind};
    ///
    /// let device = CpuDevice::new()?;
    /// let late = device.timer(Duration::from_secs(3600));
    /// device.wait(&device.timer(Duration::from_millis(1)).value())?;
    /// late.cancel();
    /// assert_eq!(device.wait(&late.value()).unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn timer(self, delay: Duration) -> Timer {
        let (promise, value) = AsyncValueRef::promise(self);
        let alarm = Owner(self.set_timer(delay, Box::new(Complete(promise))));
        Timer { value, alarm }
    }
}

impl Timer {
    /// A handle to the timer's value. The `Timer` holds one too.
    #[must_use]
    pub fn value(&self) -> AsyncValueRef<()> {
        self.value.clone()
    }

    /// Makes the value a [`Cancelled`](crate::ErrorKind::Cancelled) error and frees the timer,
    /// unless it has fired.
    pub fn cancel(&self) {
        if let Some(alarm) = &self.alarm.0 {
            alarm.cancel();
        }
    }
}

impl IntoFuture for Timer {
    type Output = Result<Available<()>>;
    type IntoFuture = ValueFuture<()>;

    fn into_future(self) -> ValueFuture<()> {
        self.value.into_future()
    }
}

/// Awaits the timer and leaves it to its owner, who can still cancel it.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// let timer = device.timer(std::time::Duration::from_millis(1));
/// device.block_on(&timer)?;
/// device.block_on(&mut timer.value())?;
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
impl IntoFuture for &Timer {
    type Output = Result<Available<()>>;
    type IntoFuture = ValueFuture<()>;

    fn into_future(self) -> ValueFuture<()> {
        self.value.clone().into_future()
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timer").field(&self.value).finish()
    }
}
