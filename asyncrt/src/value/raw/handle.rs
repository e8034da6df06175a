//! The untyped handle: one counted reference to a value.

use std::alloc::Layout;
use std::any::Any;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::cell::{Cell, Header};
use super::complete::{Claim, drop_last, queue};
use super::count::Kind;
use super::link::Link;
use super::state::Word;
use super::{Payload, TypeId, indirect, node};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};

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

// SAFETY: every payload is `Send + Sync`, and the header is shared through atomics.
unsafe impl Send for AnyAsyncValueRef {}
// SAFETY: as above.
unsafe impl Sync for AnyAsyncValueRef {}

const _: () = assert!(size_of::<Option<AnyAsyncValueRef>>() == size_of::<usize>());

/// A typed or untyped handle.
///
/// # Safety
/// A handle owns one reference to the value that `any` gives, and nothing else.
pub(crate) unsafe trait Handle: Clone + Send + 'static {
    fn any(&self) -> &AnyAsyncValueRef;

    /// # Safety
    /// The caller gives up a reference to `cell`, whose payload, if it ever has one, suits
    /// `Self` (rule 7).
    unsafe fn adopt(cell: Cell) -> Self;

    /// Leaves the reference with the caller.
    #[inline(always)]
    fn into_cell(self) -> Cell {
        ManuallyDrop::new(self).any().0
    }
}

// SAFETY: as its docs say.
unsafe impl Handle for AnyAsyncValueRef {
    #[inline(always)]
    fn any(&self) -> &Self {
        self
    }

    #[inline(always)]
    unsafe fn adopt(cell: Cell) -> Self {
        Self(cell)
    }
}

/// Why a handle could not complete its value.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Completed,
    /// A promise, a task or a target will complete it.
    Reserved,
    WrongType {
        allocated: TypeId,
        given: TypeId,
    },
    NotIndirect,
}

impl Cell {
    /// By which the hooks know the value.
    #[inline(always)]
    pub(super) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Adds a waiter, unless the value is ready.
    ///
    /// # Safety
    /// The caller has a reference, and owns `link`, which is valid until it fires.
    #[inline(always)]
    pub(super) unsafe fn attach(self, link: NonNull<Link>) -> bool {
        // SAFETY: rule 1.
        let state = unsafe { &self.header().state };
        loop {
            let word = state.settled();
            if word.is_ready() {
                return false;
            }
            // SAFETY: rule 5: the link is not in the list yet.
            unsafe { (*link.as_ptr()).next = word.pointer() };
            if state.replace(word, word.with_link(link)) {
                return true;
            }
        }
    }

    /// As `attach`, and on success gives up the caller's reference before the waiter can be seen.
    /// Otherwise a completer that came between the two steps would make the value look shared.
    ///
    /// # Safety
    /// As for `attach`, and the caller owns the reference.
    #[inline(always)]
    pub(super) unsafe fn attach_giving_up(self, link: NonNull<Link>) -> bool {
        // SAFETY: rule 1, then rule 5; and we hold `BUSY` for `unlock_giving_up`.
        unsafe {
            let Some(word) = self.header().state.lock() else {
                return false;
            };
            (*link.as_ptr()).next = word.pointer();
            self.unlock_giving_up(word.with_link(link));
        }
        true
    }

    /// # Safety
    /// The caller holds `BUSY` and owns a reference. `word` is pending and describes the value.
    #[inline(always)]
    pub(super) unsafe fn unlock_giving_up(self, word: Word) {
        // SAFETY: rule 2, up to the store. After it we go on only with the last reference.
        unsafe {
            let last = self.header().count.release();
            self.header().state.store(word);
            if last {
                drop_last(self);
            }
        }
    }
}

impl AnyAsyncValueRef {
    #[inline(always)]
    pub(super) fn cell(&self) -> Cell {
        self.0
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.0.address()
    }

    #[inline(always)]
    pub(super) fn header(&self) -> &Header {
        // SAFETY: rule 1.
        unsafe { self.0.header() }
    }

    /// The value that holds the payload, if this one is available.
    #[inline(always)]
    pub(super) fn holder(&self) -> Option<(Cell, &Header)> {
        let holder = self.0.holder(self.header().state.load())?;
        // SAFETY: it is this value, or one that this value has a reference to for good.
        Some((holder, unsafe { holder.header() }))
    }

    /// Creates a value that has failed, and has no type.
    #[must_use]
    #[track_caller]
    pub fn create_error(device: impl Into<DeviceRef>, error: impl Into<Diagnostic>) -> Self {
        Self::new_error(
            device.into(),
            Layout::new::<()>(),
            TypeId::NONE,
            error.into(),
        )
    }

    /// `payload` must be the layout that is registered for `type_id`, or that of `()` for none.
    pub(super) fn new_error(
        device: DeviceRef,
        payload: Layout,
        type_id: TypeId,
        error: Diagnostic,
    ) -> Self {
        let value = Self(Cell::plain(payload, type_id, device.id(), Kind::Open));
        // SAFETY: rule 3: ours is the only reference.
        unsafe { value.0.body::<Diagnostic>().write(error) };
        value.header().state.store(Word::ERROR);
        value
    }

    /// Whether the value is available or has failed.
    #[inline]
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.header().state.load().is_ready()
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
        self.header().state.load() == Word::ERROR
    }

    /// Whether this is the only way to reach the value, and through an indirect value its target.
    /// A promise or task that has yet to complete the value counts, and so does a waiter from when
    /// the value is ready until it has run.
    #[inline]
    #[must_use]
    pub fn is_unique(&self) -> bool {
        // The count comes first. A completer that has dropped its reference may still be about to
        // forward the value, and `settled` waits for that.
        let header = self.header();
        header.count.get() == 1 && {
            header.state.settled();
            self.holder()
                .is_none_or(|(_, holder)| holder.count.get() == 1)
        }
    }

    /// The number of references to the value, counted as for [`is_unique`](Self::is_unique). The
    /// process aborts if it passes 2<sup>29</sup>.
    #[inline]
    #[must_use]
    pub fn ref_count(&self) -> u32 {
        self.header().count.get()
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
        self.is_error().then(|| {
            self.header().race_check.read();
            // SAFETY: rule 4, and the state says that the body holds a diagnostic.
            unsafe { &*self.0.body::<Diagnostic>() }
        })
    }

    /// The type of the payload, if that is known yet. An indirect value that was created without
    /// one reports its target's.
    #[inline]
    #[must_use]
    pub fn payload_type(&self) -> Option<TypeId> {
        self.header()
            .type_id
            .known()
            .or_else(|| match self.holder() {
                Some((_, holder)) => Some(holder.type_id),
                None => indirect::target_type(self),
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
        // SAFETY: rule 4, and we have checked the type.
        Some(unsafe { &*holder.body::<T>() })
    }

    /// Completes the value with a payload, if a handle may.
    #[inline(always)]
    pub(crate) fn try_fill<T: Payload>(self, payload: T) -> Result<(), (Refusal, T)> {
        let type_id = self.header().type_id;
        if type_id != TypeId::of::<T>() && type_id != TypeId::NONE && !self.is_ready() {
            let (allocated, given) = (type_id, TypeId::of::<T>());
            return Err((Refusal::WrongType { allocated, given }, payload));
        }
        // SAFETY: an open value that is pending has a type, and we have checked it.
        unsafe { self.try_fill_unchecked(payload) }
    }

    /// # Safety
    /// If the value is open and pending, it was allocated for `T`.
    #[inline(always)]
    pub(super) unsafe fn try_fill_unchecked<T: Payload>(
        self,
        payload: T,
    ) -> Result<(), (Refusal, T)> {
        if self.header().count.kind() == Kind::Indirect {
            return indirect::try_fill(self, payload);
        }
        match self.claim_open() {
            Ok(claim) => {
                // SAFETY: the caller's promise.
                queue(unsafe { claim.complete(Ok(payload)) });
                Ok(())
            }
            Err(refusal) => Err((refusal, payload)),
        }
    }

    /// Completes the value with an error, if a handle may.
    pub(crate) fn try_fail(self, error: Diagnostic) -> Result<(), Refusal> {
        let claim = match self.header().count.kind() {
            Kind::Indirect => indirect::Unresolved::claim(self, None)?.into_claim(),
            _ => self.claim_open()?,
        };
        claim.fail(error);
        Ok(())
    }

    #[inline(always)]
    fn claim_open(self) -> Result<Claim, Refusal> {
        if self.header().count.kind() != Kind::Open {
            return Err(self.refusal());
        }
        // SAFETY: we own a reference, and any handle may complete an open value.
        let claim = unsafe { Claim::new(self.0) }.ok_or(Refusal::Completed)?;
        self.into_cell();
        Ok(claim)
    }

    pub(super) fn refusal(&self) -> Refusal {
        if self.is_ready() {
            Refusal::Completed
        } else {
            Refusal::Reserved
        }
    }

    /// If the value comes straight from `spawn` and its task has not started, runs that here.
    pub(crate) fn run_unstarted(&self) -> bool {
        // SAFETY: we have a reference, and the vtable is this node's.
        node::vtable_of(self).is_some_and(|vtable| unsafe { (vtable.run_unstarted)(self.0) })
    }

    /// The tag that the value's future was spawned with.
    pub(crate) fn tag<X: Any>(&self) -> Option<&X> {
        // SAFETY: as above, and the tag lives as long as the value.
        unsafe { &*(node::vtable_of(self)?.tag)(self.0) }.downcast_ref()
    }
}

impl Clone for AnyAsyncValueRef {
    #[inline]
    fn clone(&self) -> Self {
        self.header().count.add(1);
        Self(self.0)
    }
}

impl Drop for AnyAsyncValueRef {
    #[inline]
    fn drop(&mut self) {
        if self.header().count.release() {
            // SAFETY: that was the last reference.
            unsafe { drop_last(self.0) }
        }
    }
}
