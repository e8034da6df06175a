//! The typed handle. Its value can only ever be available with a `T`.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::any::{AnyAsyncValueRef, Handle};
use crate::device::DeviceRef;
use crate::diagnostic::Diagnostic;
use crate::probe::probe;
use crate::value::dispatch;
use crate::value::kernel::Cell;

/// A counted handle to a write-once value: pending at first, then a `T` or an error for good.
///
/// It is one pointer wide, and cloning it does not copy the payload. Consumers attach work to it
/// and never block; [`DeviceRef::wait`] is the way to block.
///
/// ```
/// use asyncrt::{AsyncValueRef, CpuDevice};
///
/// let device = CpuDevice::new()?;
/// let parsed = AsyncValueRef::<u32>::allocate(&device);
/// let doubled = parsed.map(|n| n * 2);
/// device.add_task(move || parsed.emplace(21));
/// assert_eq!(*device.wait(&doubled)?, 42);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
///
/// # Who keeps a value alive
///
/// Handles do, and so does the [`Promise`](crate::Promise), task or target that will complete it: dropping a result
/// never cancels its work. Consumers of a pending value do not. If its last handle is dropped, it
/// becomes an [`Abandoned`](crate::ErrorKind::Abandoned) error and its waiters run with that.
///
/// The producer's reference is gone before anyone can see the value ready. So a value's only
/// consumer always finds it [unique](Self::is_unique), and can move the payload out.
///
/// Payloads may own handles, in chains of any length: past 16 levels their drops run in a loop. That
/// loop comes after the outermost destructor, which therefore must not wait for what they do. A
/// panic in one of them does not unwind to the caller, but is treated like a bare task's.
#[repr(transparent)]
pub struct AsyncValueRef<T> {
    any: ManuallyDrop<AnyAsyncValueRef>,
    /// Shares a `T`, and is invariant in it because a handle can also put one in.
    payload: PhantomData<(Arc<T>, Invariant<T>)>,
}

type Invariant<T> = fn(T) -> T;

const _: () = assert!(size_of::<Option<AsyncValueRef<u8>>>() == size_of::<usize>());

// SAFETY: it is an untyped handle, whose reference only `drop` gives up.
unsafe impl<T: Send + Sync + 'static> Handle for AsyncValueRef<T> {
    #[inline]
    fn any(&self) -> &AnyAsyncValueRef {
        &self.any
    }

    #[inline]
    unsafe fn adopt(cell: Cell) -> Self {
        Self {
            // SAFETY: the caller gives up a reference.
            any: ManuallyDrop::new(unsafe { AnyAsyncValueRef::adopt(cell) }),
            payload: PhantomData,
        }
    }
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Creates a pending value, which any of its handles may complete.
    #[inline]
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn allocate(device: impl Into<DeviceRef>) -> Self {
        // SAFETY: the value is new, is allocated for `T`, and has one reference.
        let value = unsafe { Self::adopt(Cell::open::<T>(device.into().id())) };
        probe!(value.note_created());
        value
    }

    /// Creates a value that is available already.
    #[inline]
    #[must_use]
    pub fn create_ready(device: impl Into<DeviceRef>, value: T) -> Self {
        // SAFETY: the value is new, holds a `T`, and has one reference.
        unsafe { Self::adopt(Cell::available(device.into().id(), value)) }
    }

    /// Creates a value that has failed already.
    #[must_use]
    #[track_caller]
    pub fn create_error(device: impl Into<DeviceRef>, error: impl Into<Diagnostic>) -> Self {
        let cell = Cell::failed::<T>(device.into().id(), true, error.into());
        // SAFETY: the value is new, is allocated for `T`, and has one reference.
        unsafe { Self::adopt(cell) }
    }

    /// The payload, if the value is available.
    #[inline]
    #[must_use]
    pub fn try_get(&self) -> Option<&T> {
        let (holder, header) = self.any.holder()?;
        header.race_check.read();
        // SAFETY: the holder's body has a payload, which for this handle is a `T`. A ready body
        // never changes (rule 4), and our reference keeps it for as long as we are borrowed.
        Some(unsafe { &*holder.body::<T>() })
    }

    /// Moves the payload out, if the value is available and [unique](Self::is_unique).
    ///
    /// # Errors
    /// Otherwise it gives the handle back.
    #[inline]
    pub fn try_unwrap(self) -> Result<T, Self> {
        let Some((holder, _)) = self.any.holder().filter(|_| self.any.is_unique()) else {
            return Err(self);
        };
        let cell = self.into_cell();
        // SAFETY: we have the last reference to a ready value, and if that forwards, it has the last
        // reference to the holder. So the payload is ours to take (rule 4), and it is a `T`, which
        // is what the holder was allocated for. Only a node forwards, and needs no layout.
        unsafe {
            let payload = holder.body::<T>().read();
            holder.free(Layout::new::<T>());
            if cell != holder {
                cell.free(Layout::new::<T>());
            }
            Ok(payload)
        }
    }
}

impl<T> AsyncValueRef<T> {
    probe!([
        #[inline]
        #[track_caller]
        pub(in crate::value) fn note_created(&self) {
            let (device, address) = (self.any.device(), self.any.address());
            crate::probe::values::created(device, address, std::any::type_name::<T>());
        }
    ]);

    /// This handle without its type.
    #[inline]
    #[must_use]
    pub fn as_any(&self) -> &AnyAsyncValueRef {
        &self.any
    }
}

impl<T> From<AsyncValueRef<T>> for AnyAsyncValueRef {
    #[inline]
    fn from(value: AsyncValueRef<T>) -> Self {
        // SAFETY: the reference moves from one handle, which is not dropped, to the other.
        unsafe { Self::adopt(ManuallyDrop::new(value).any.cell()) }
    }
}

impl<T> Clone for AsyncValueRef<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            any: self.any.clone(),
            payload: PhantomData,
        }
    }
}

impl<T> Drop for AsyncValueRef<T> {
    #[inline]
    fn drop(&mut self) {
        let cell = self.any.cell();
        // SAFETY: we own a reference, and this is its end. A producer that keeps its reference in a
        // handle never lets that be dropped.
        let Some(last) = (unsafe { cell.release() }) else {
            return;
        };
        if mem::needs_drop::<T>() || !self.any.header().holds_payload() {
            return dispatch::dispose(last);
        }
        // SAFETY: we have the last reference to a ready value that holds a `T`, and so was
        // allocated for one. That has nothing to drop, so we need not look its type up.
        unsafe { cell.free(Layout::new::<T>()) }
    }
}
