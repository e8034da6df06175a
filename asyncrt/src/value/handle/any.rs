//! The untyped handle: one counted reference to a value.

use std::mem::ManuallyDrop;

use crate::device::DeviceRef;
use crate::diagnostic::Diagnostic;
use crate::pool::observer;
use crate::value::dispatch;
use crate::value::kernel::{Cell, Header};
use crate::value::registry::TypeId;

/// A handle to an async value whose type is known only at run time, if at all.
///
/// It is to [`AsyncValueRef`](crate::AsyncValueRef) what `dyn Any` is to a `T`, and is one pointer
/// wide. Every read checks the type, so a wrong type is never read.
///
/// ```
/// use asyncrt::{AnyAsyncValueRef, CpuDevice};
///
/// let device = CpuDevice::new()?;
/// let any = AnyAsyncValueRef::create_ready(&device, 7_i32);
/// assert_eq!(any.try_get::<i32>(), Some(&7));
/// assert_eq!(any.try_get::<u32>(), None);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[repr(transparent)]
pub struct AnyAsyncValueRef(Cell);

// SAFETY: the last handle may drop the payload on any thread, and every payload is `Send` (rule 7).
// What changes in the header is atomic.
unsafe impl Send for AnyAsyncValueRef {}
// SAFETY: a shared handle gives a shared payload, which is `Sync`, or a clone, which is `Send`.
unsafe impl Sync for AnyAsyncValueRef {}

const _: () = assert!(size_of::<Option<AnyAsyncValueRef>>() == size_of::<usize>());

/// A typed or untyped handle.
///
/// # Safety
/// A handle owns one reference to the value that `any` gives, and nothing else.
pub(crate) unsafe trait Handle: Clone + Send + 'static {
    fn any(&self) -> &AnyAsyncValueRef;

    /// # Safety
    /// The caller gives up a reference to `cell`. If `Self` has a type, the value can only ever be
    /// available with that type.
    unsafe fn adopt(cell: Cell) -> Self;

    /// Leaves the reference with the caller.
    #[inline]
    fn into_cell(self) -> Cell {
        ManuallyDrop::new(self).any().0
    }
}

// SAFETY: it is made only by `adopt` and `clone`, each with one reference, which `drop` gives up.
unsafe impl Handle for AnyAsyncValueRef {
    #[inline]
    fn any(&self) -> &Self {
        self
    }

    #[inline]
    unsafe fn adopt(cell: Cell) -> Self {
        Self(cell)
    }
}

impl AnyAsyncValueRef {
    #[inline]
    pub(in crate::value) fn cell(&self) -> Cell {
        self.0
    }

    /// The value's identity, for as long as it has a handle or a producer.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.0.address()
    }

    #[inline]
    pub(in crate::value) fn header(&self) -> &Header {
        // SAFETY: our reference keeps the value allocated for as long as we are borrowed.
        unsafe { self.0.header() }
    }

    /// The value that holds the payload, if this one is available.
    #[inline]
    pub(in crate::value) fn holder(&self) -> Option<(Cell, &Header)> {
        // SAFETY: we have a reference. The holder is this value, or one that this value has a
        // reference to for good, so it too stays allocated for as long as we are borrowed.
        let holder = unsafe { self.0.holder().map(|holder| (holder, holder.header())) };
        if holder.is_none() {
            self.note_error();
        }
        holder
    }

    /// A caller that finds no payload may have found a passing failure.
    #[cold]
    fn note_error(&self) {
        _ = self.diagnostic();
    }

    /// Creates a value that has failed, and has no type.
    #[must_use]
    #[track_caller]
    pub fn create_error(device: impl Into<DeviceRef>, error: impl Into<Diagnostic>) -> Self {
        Self(Cell::failed::<()>(device.into().id(), false, error.into()))
    }

    /// Whether the value is available or has failed.
    #[inline]
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.header().is_ready()
    }

    /// Whether the value has its payload.
    #[inline]
    #[must_use]
    pub fn is_available(&self) -> bool {
        self.holder().is_some()
    }

    /// Whether the value has failed.
    #[inline]
    #[must_use]
    pub fn is_error(&self) -> bool {
        self.diagnostic().is_some()
    }

    /// Whether this is the only way to reach the value, and through an indirect value its target.
    /// A promise or task that has yet to complete the value counts, and so does a waiter from when
    /// the value is ready until it has run.
    #[inline]
    #[must_use]
    pub fn is_unique(&self) -> bool {
        // The count comes first. A completer that has given up its reference may still be about to
        // forward the value, and `is_exclusive` waits for that.
        self.header().is_exclusive()
            && (self.holder()).is_none_or(|(_, holder)| holder.references() == 1)
    }

    /// The number of references to the value, counted as for [`is_unique`](Self::is_unique). The
    /// process aborts if it passes 2<sup>29</sup>.
    #[inline]
    #[must_use]
    pub fn ref_count(&self) -> u32 {
        self.header().references()
    }

    /// The device on which the value's waiters run.
    #[inline]
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        DeviceRef::from_id(self.header().device)
    }

    /// The error, if the value has failed.
    #[inline]
    #[must_use]
    pub fn diagnostic(&self) -> Option<&Diagnostic> {
        self.header().is_error().then(|| {
            self.header().race_check.read();
            // SAFETY: the state says that the body holds a diagnostic. A ready body never changes
            // (rule 4), and our reference keeps it for as long as we are borrowed.
            let error = unsafe { &*self.0.body::<Diagnostic>() };
            observer::met(error);
            error
        })
    }

    /// The payload, if the value is available and is a `T`.
    #[inline]
    #[must_use]
    pub fn try_get<T: 'static>(&self) -> Option<&T> {
        let (holder, header) = self
            .holder()
            .filter(|(_, holder)| holder.type_id == TypeId::of::<T>())?;
        header.race_check.read();
        // SAFETY: the holder's body has a payload, whose type we have checked. A ready body never
        // changes (rule 4), and our reference keeps it for as long as we are borrowed.
        Some(unsafe { &*holder.body::<T>() })
    }

    /// If the value comes straight from `spawn` and its task has not started, runs that here.
    pub(crate) fn run_unstarted(&self) -> bool {
        // SAFETY: we have a reference, which is all that the value's own table asks.
        unsafe { (self.0.vtable()).is_some_and(|node| (node.run_unstarted)(self.0)) }
    }
}

impl Clone for AnyAsyncValueRef {
    #[inline]
    fn clone(&self) -> Self {
        self.header().retain();
        Self(self.0)
    }
}

impl Drop for AnyAsyncValueRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: we own a reference, and this is its end. A producer that keeps its reference in a
        // handle never lets that be dropped.
        if let Some(last) = unsafe { self.0.release() } {
            dispatch::dispose(last);
        }
    }
}
