//! A time limit on a value.

use std::time::Duration;

use super::race::{Finish, Race};
use crate::device::DeviceRef;
use crate::value::{AsyncValueRef, Unresolved};

impl DeviceRef {
    /// A value with the outcome of `value`, or a [`TimedOut`](crate::ErrorKind::TimedOut) error if that is
    /// not ready within `limit`.
    ///
    /// It does not stop the work behind `value`. Like any consumer it does not keep a pending
    /// `value` alive, and after timing out it has no hold on it. Closing the device lifts the limit,
    /// so a cycle that only the limit would have broken then stays pending, or is
    /// [cancelled](crate::CpuDevice) if it is one of futures.
    /// The limit is a [`timer`](Self::timer), so if that cannot be set the result is its
    /// [`Limit`](crate::ErrorKind::Limit) error.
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
        if value.is_ready() {
            result.resolve(value.into());
        } else {
            Race::start(self, [value.into()], Finish::First(result), Some(limit));
        }
        limited
    }
}
