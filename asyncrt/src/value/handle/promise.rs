//! The promise: a producer that users hold.

use std::mem::ManuallyDrop;
use std::panic::Location;

use super::any::Handle;
use super::typed::AsyncValueRef;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::probe::probe;
use crate::value::dispatch;
use crate::value::kernel::{Cell, Claim};

/// The one producer of a value from [`AsyncValueRef::promise`].
///
/// Dropped unused, it makes the value an [`Abandoned`](crate::ErrorKind::Abandoned) error, whose
/// location is the line that made the promise.
///
/// ```
/// use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind};
///
/// let device = CpuDevice::new()?;
/// let (promise, value) = AsyncValueRef::<u32>::promise(&device);
/// drop(promise);
/// assert_eq!(device.wait(&value).unwrap_err().kind(), ErrorKind::Abandoned);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[must_use = "dropping a promise abandons its value"]
pub struct Promise<T> {
    /// The producer's reference, which only completing the value gives up.
    value: ManuallyDrop<AsyncValueRef<T>>,
    made_at: &'static Location<'static>,
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Creates a pending value and its one producer. If the promise is dropped unused, the value
    /// becomes an [`Abandoned`](crate::ErrorKind::Abandoned) error, so nobody waits for ever.
    #[inline]
    #[track_caller]
    pub fn promise(device: impl Into<DeviceRef>) -> (Promise<T>, Self) {
        let cell = Cell::promised::<T>(device.into().id());
        // SAFETY: the value is new, is allocated for `T`, and has two references.
        let (producer, value) =
            unsafe { (ManuallyDrop::new(Self::adopt(cell)), Self::adopt(cell)) };
        probe!(value.note_created());
        let promise = Promise {
            value: producer,
            made_at: Location::caller(),
        };
        (promise, value)
    }
}

impl<T: Send + Sync + 'static> Promise<T> {
    /// Completes the value with a payload or an error.
    #[inline]
    pub fn complete(self, result: Result<T>) {
        let cell = ManuallyDrop::new(self).value.any().cell();
        // SAFETY: we are the producer of a value that was allocated for `T`, and will not be
        // dropped, so the reference is given up once.
        dispatch::publish(unsafe { Claim::of_producer(cell).complete(result) });
    }
}

impl<T> Promise<T> {
    /// The value, which is pending for as long as the promise is borrowed.
    pub(crate) fn value(&self) -> &AsyncValueRef<T> {
        &self.value
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let why = "the value's promise was dropped unused";
        let error = Diagnostic::of_kind_at(ErrorKind::Abandoned, why, self.made_at);
        // SAFETY: we are the producer, and this is the end of our reference.
        let claim = unsafe { Claim::of_producer(self.value.as_any().cell()) };
        dispatch::publish(claim.fail(error));
    }
}
