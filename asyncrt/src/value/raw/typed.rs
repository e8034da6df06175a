//! The typed handle and the promise, which uphold rule 7.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::cell::Cell;
use super::complete::{Claim, abandoned, drop_last, queue};
use super::count::Kind;
use super::state::Word;
use super::{AnyAsyncValueRef, Handle, Refusal, TypeId, destroy, indirect, node};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::probe::probe;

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
/// Handles do, and so does the [`Promise`], task or target that will complete it: dropping a result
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

// SAFETY: as its docs say.
unsafe impl<T: Send + Sync + 'static> Handle for AsyncValueRef<T> {
    #[inline(always)]
    fn any(&self) -> &AnyAsyncValueRef {
        &self.any
    }

    #[inline(always)]
    unsafe fn adopt(cell: Cell) -> Self {
        Self {
            // SAFETY: the caller's promise.
            any: ManuallyDrop::new(unsafe { AnyAsyncValueRef::adopt(cell) }),
            payload: PhantomData,
        }
    }
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    #[inline(always)]
    fn plain(device: DeviceRef, kind: Kind) -> Self {
        // SAFETY: the value is new, and is allocated for `T`.
        unsafe {
            Self::adopt(Cell::plain(
                Layout::new::<T>(),
                TypeId::of::<T>(),
                device.id(),
                kind,
            ))
        }
    }

    /// Creates a pending value, which any of its handles may complete.
    #[inline]
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn allocate(device: impl Into<DeviceRef>) -> Self {
        let value = Self::plain(device.into(), Kind::Open);
        probe!(value.as_any().note_created(std::any::type_name::<T>()));
        value
    }

    /// Creates a value that is available already.
    #[inline]
    #[must_use]
    pub fn create_ready(device: impl Into<DeviceRef>, value: T) -> Self {
        let this = Self::plain(device.into(), Kind::Open);
        // SAFETY: rule 3: ours is the only reference.
        unsafe { this.any.cell().body::<T>().write(value) };
        this.any.header().state.store(Word::AVAILABLE);
        this
    }

    /// Creates a value that has failed already.
    #[must_use]
    #[track_caller]
    pub fn create_error(device: impl Into<DeviceRef>, error: impl Into<Diagnostic>) -> Self {
        let any = AnyAsyncValueRef::new_error(
            device.into(),
            Layout::new::<T>(),
            TypeId::of::<T>(),
            error.into(),
        );
        // SAFETY: the value is allocated for `T`.
        unsafe { Self::adopt(any.into_cell()) }
    }

    /// Creates a pending value that can later be pointed at another with
    /// [`resolve_indirect`](Self::resolve_indirect), or completed like any other.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn create_indirect(device: impl Into<DeviceRef>) -> Self {
        let value = indirect::create(device.into(), TypeId::of::<T>());
        probe!(value.note_created(std::any::type_name::<T>()));
        // SAFETY: an indirect value with a type takes no payload of another.
        unsafe { Self::adopt(value.into_cell()) }
    }

    /// Creates a pending value and its one producer. If the promise is dropped unused, the value
    /// becomes an [`Abandoned`](crate::ErrorKind::Abandoned) error, so nobody waits for ever.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn promise(device: impl Into<DeviceRef>) -> (Promise<T>, Self) {
        let value = Self::plain(device.into(), Kind::Promised);
        probe!(value.as_any().note_created(std::any::type_name::<T>()));
        // SAFETY: a promised value starts with two references.
        (
            Promise(ManuallyDrop::new(unsafe { Self::adopt(value.any.cell()) })),
            value,
        )
    }

    /// The payload, if the value is available.
    #[inline(always)]
    #[must_use]
    pub fn try_get(&self) -> Option<&T> {
        let (holder, header) = self.any.holder()?;
        header.race_check.read();
        // SAFETY: rules 4 and 7.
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
        // SAFETY: rules 4 and 7: we have the last reference, at both levels if there are two.
        unsafe {
            let payload = holder.body::<T>().read();
            destroy::free(holder, Layout::new::<T>());
            if cell != holder {
                destroy::free(cell, Layout::new::<T>());
            }
            Ok(payload)
        }
    }

    #[inline(always)]
    pub(crate) fn try_fill(self, payload: T) -> Result<(), (Refusal, T)> {
        // SAFETY: rule 7.
        unsafe { AnyAsyncValueRef::from(self).try_fill_unchecked(payload) }
    }
}

impl<T> AsyncValueRef<T> {
    /// This handle without its type.
    #[inline(always)]
    #[must_use]
    pub fn as_any(&self) -> &AnyAsyncValueRef {
        &self.any
    }
}

impl AnyAsyncValueRef {
    /// Gives the handle a type, if the value is known by now to have that type.
    ///
    /// # Errors
    /// Otherwise it gives the handle back. [`cast`](Self::cast) can wait for the type.
    #[inline]
    pub fn downcast<T: Send + Sync + 'static>(self) -> Result<AsyncValueRef<T>, Self> {
        if self.payload_type() != Some(TypeId::of::<T>()) {
            return Err(self);
        }
        // SAFETY: a value that reports a type can only become available with that type.
        Ok(unsafe { AsyncValueRef::adopt(self.into_cell()) })
    }
}

impl<T> From<AsyncValueRef<T>> for AnyAsyncValueRef {
    #[inline(always)]
    fn from(value: AsyncValueRef<T>) -> Self {
        // SAFETY: the reference moves from one handle to the other.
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
        let (cell, header) = (self.any.cell(), self.any.header());
        if !header.count.release() {
            return;
        }
        // SAFETY: that was the last reference. With plain data in the body there is nothing to drop,
        // and by rule 7 no need to look the layout up.
        unsafe {
            if !mem::needs_drop::<T>()
                && header.state.load() == Word::AVAILABLE
                && node::vtable_of(&self.any).is_none_or(|node| !node.drops_tag)
            {
                destroy::free(cell, Layout::new::<T>());
            } else {
                drop_last(cell);
            }
        }
    }
}

/// The one producer of a value from [`AsyncValueRef::promise`].
///
/// Dropped unused, it makes the value an [`Abandoned`](crate::ErrorKind::Abandoned) error.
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
pub struct Promise<T>(ManuallyDrop<AsyncValueRef<T>>);

impl<T: Send + Sync + 'static> Promise<T> {
    /// Completes the value with a payload or an error.
    #[inline]
    pub fn complete(self, result: Result<T>) {
        let cell = ManuallyDrop::new(self).0.any.cell();
        // SAFETY: we are the producer, with its reference, and rule 7 gives the type.
        queue(unsafe { Claim::of_producer(cell).complete(result) });
    }
}

impl<T> Promise<T> {
    pub(crate) fn value(&self) -> &AsyncValueRef<T> {
        &self.0
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let error = abandoned("the value's promise was dropped unused");
        // SAFETY: we are the producer, with its reference.
        unsafe { Claim::of_producer(self.0.any.cell()) }.fail(error);
    }
}
