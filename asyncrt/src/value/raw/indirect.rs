//! Indirect values, which stand for a value that is chosen later.
//!
//! A resolved indirect value is a waiter of its target. When that is ready, it takes over the error,
//! or forwards to the value that holds the payload. So a read never follows more than one step.

use std::alloc::Layout;
use std::mem::{MaybeUninit, offset_of};
use std::ptr::NonNull;

use super::cell::{Cell, Header, InlineWaiter};
use super::complete::{Claim, Woken, abandoned, queue};
use super::count::{Count, Kind};
use super::link::{DirectVTable, Link};
use super::ring::Member;
use super::state::Word;
use super::{AnyAsyncValueRef, AsyncValueRef, Handle, Payload, Refusal, TypeId};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::pool::context;
use crate::probe::probe;
use crate::sync::{Acquire, AtomicU32, Relaxed, Release};
use crate::task::slab;

#[repr(C)]
struct Indirect {
    header: Header,
    body: MaybeUninit<InlineWaiter>,
    /// Its entry in the target's list.
    link: Link,
    ring: Member,
    /// `UNRESOLVED`; or, for good, the target's type as far as it was known. Whoever changes it
    /// becomes the producer.
    ///
    /// ORDERING: the Release in `claim` hands the type's entry in the registry to the Acquire in
    /// `target_type`.
    resolution: AtomicU32,
}

const UNRESOLVED: u32 = u32::MAX;

static FORWARD: DirectVTable = DirectVTable {
    claim: |_| true,
    // SAFETY: `resolve` put this link, inside its value, on the target's list, and left the
    // producer's reference with it. We claimed a reference to the target.
    fire: |link, target| unsafe {
        let cell = Cell(link.byte_sub(offset_of!(Indirect, link)).cast());
        Some(Unresolved::adopt(cell).forward(AnyAsyncValueRef::adopt(target)))
    },
};

pub(super) fn create(device: DeviceRef, type_id: TypeId) -> AnyAsyncValueRef {
    let block = slab::allocate(Layout::new::<Indirect>());
    let indirect = block.cast::<Indirect>().as_ptr();
    // SAFETY: the block is fresh, and starts with its header.
    unsafe {
        (&raw mut (*indirect).link).write(Link::direct(&FORWARD));
        (&raw mut (*indirect).ring).write(Member::default());
        (&raw mut (*indirect).resolution).write(AtomicU32::new(UNRESOLVED));
        let count = Count::new(1, Kind::Indirect);
        AnyAsyncValueRef::adopt(Cell::init(block, Word::EMPTY, count, type_id, device.id()))
    }
}

/// # Safety
/// As for `destroy::free`, and the value is indirect.
pub(super) unsafe fn free(cell: Cell) {
    // SAFETY: the caller's promise.
    unsafe {
        (&raw mut (*cell.0.cast::<Indirect>().as_ptr()).ring).drop_in_place();
        slab::free(cell.0.cast(), Layout::new::<Indirect>());
    }
}

/// The shared fields of `value`, if it is indirect.
fn fields(value: &AnyAsyncValueRef) -> Option<(&AtomicU32, &Member)> {
    let indirect = value.cell().0.cast::<Indirect>().as_ptr();
    // SAFETY: the kind gives the layout, the handle keeps the block alive, and both are atomic.
    (value.header().count.kind() == Kind::Indirect)
        .then(|| unsafe { (&(*indirect).resolution, &(*indirect).ring) })
}

pub(super) fn target_type(value: &AnyAsyncValueRef) -> Option<TypeId> {
    let (resolution, _) = fields(value)?;
    TypeId(u16::try_from(resolution.load(Acquire)).ok()?).known()
}

pub(super) fn try_fill<T: Payload>(
    value: AnyAsyncValueRef,
    payload: T,
) -> Result<(), (Refusal, T)> {
    let device = value.device();
    match Unresolved::claim(value, Some(TypeId::of::<T>())) {
        Ok(unresolved) => {
            unresolved.resolve(AsyncValueRef::create_ready(device, payload).into());
            Ok(())
        }
        Err(refusal) => Err((refusal, payload)),
    }
}

impl AnyAsyncValueRef {
    /// Creates a pending value that has no type until it is [resolved](Self::resolve_indirect) or
    /// given a payload. It lets a function return a value before it knows that value's type.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn create_indirect(device: impl Into<DeviceRef>) -> Self {
        let value = create(device.into(), TypeId::NONE);
        probe!(value.note_created("unknown"));
        value
    }

    pub(crate) fn try_resolve(self, target: Self) -> Result<(), Refusal> {
        Unresolved::claim(self, target.payload_type())?.resolve(target);
        Ok(())
    }
}

/// The producer of an indirect value that has no target yet. Dropping it abandons the value.
pub(crate) struct Unresolved(Option<AnyAsyncValueRef>);

impl Unresolved {
    /// A typed indirect value that no handle can complete, and its producer.
    #[cfg_attr(feature = "profile", track_caller)]
    pub(crate) fn new<T: Payload>(device: DeviceRef) -> (Self, AsyncValueRef<T>) {
        let value = AsyncValueRef::<T>::create_indirect(device);
        let producer = Self::claim(value.clone().into(), None).ok();
        (producer.expect("a new value is unresolved"), value)
    }

    /// Becomes the producer. A `target_type` binds the caller to a target that reports that type.
    pub(super) fn claim(
        value: AnyAsyncValueRef,
        target_type: Option<TypeId>,
    ) -> Result<Self, Refusal> {
        let (resolution, _) = fields(&value).ok_or(Refusal::NotIndirect)?;
        // An abandoned value was never claimed. None can be abandoned now, as we hold a handle.
        if value.is_ready() {
            return Err(Refusal::Completed);
        }
        let resolved = u32::from(target_type.unwrap_or(TypeId::NONE).0);
        match resolution.compare_exchange(UNRESOLVED, resolved, Release, Relaxed) {
            Ok(_) => Ok(Self(Some(value))),
            Err(_) => Err(value.refusal()),
        }
    }

    /// # Safety
    /// The caller has the reference that `into_cell` left.
    unsafe fn adopt(cell: Cell) -> Self {
        // SAFETY: the caller's promise.
        Self(Some(unsafe { AnyAsyncValueRef::adopt(cell) }))
    }

    fn value(&self) -> &AnyAsyncValueRef {
        self.0.as_ref().expect("taken only when consumed")
    }

    fn into_cell(mut self) -> Cell {
        self.0.take().expect("taken only when consumed").into_cell()
    }

    pub(super) fn into_claim(self) -> Claim {
        // SAFETY: we are the producer, with its reference.
        unsafe { Claim::of_producer(self.into_cell()) }
    }

    pub(crate) fn fail(self, error: Diagnostic) {
        self.into_claim().fail(error);
    }

    /// The error for a target that is known to have another type than ours.
    fn mismatch(&self, target: &AnyAsyncValueRef) -> Option<Diagnostic> {
        let (wanted, found) = (
            self.value().header().type_id.known()?,
            target.payload_type()?,
        );
        (wanted != found).then(|| {
            let message = format!(
                "expected a value of type `{}`, and found `{}`",
                wanted.name(),
                found.name()
            );
            Diagnostic::of_kind(ErrorKind::TypeMismatch, message)
        })
    }

    pub(crate) fn resolve(self, target: AnyAsyncValueRef) {
        probe!(self.value().note_resolved(&target));
        if target.is_ready() {
            return queue(self.forward(target).dispatch());
        }
        if let Some(mismatch) = self.mismatch(&target) {
            return self.fail(mismatch);
        }
        if let Some(((_, ours), (_, theirs))) = fields(self.value()).zip(fields(&target))
            && !ours.unite(theirs)
        {
            drop(target);
            let message = "an indirect value was resolved to itself, directly or through others";
            return self.fail(Diagnostic::of_kind(ErrorKind::Cycle, message));
        }
        let (cell, target) = (self.into_cell(), target.into_cell());
        // SAFETY: only the producer uses the link, once, and the producer's reference keeps it alive
        // until it fires. If the target is ready, both references are still ours.
        unsafe {
            let link: NonNull<Link> = cell.0.byte_add(offset_of!(Indirect, link)).cast();
            if !target.attach_giving_up(link) {
                Self::adopt(cell).resolve(AnyAsyncValueRef::adopt(target));
            }
        }
    }

    /// Takes on the outcome of a ready `target`. It does not unwind.
    fn forward(self, target: AnyAsyncValueRef) -> Woken {
        probe!(self.value().note_forwarded(&target));
        let error = target
            .diagnostic()
            .cloned()
            .or_else(|| self.mismatch(&target));
        let outcome = match error {
            Some(error) => Err(error),
            None => {
                let (holder, header) = target.holder().expect("a ready value that has not failed");
                header.count.add(1);
                Ok(holder)
            }
        };
        context::contain(|| drop(target));
        let claim = self.into_claim();
        let word = match outcome {
            Ok(holder) => Word::forwarded(holder.0),
            Err(error) => claim.write_error(error),
        };
        claim.publish(word)
    }
}

impl Drop for Unresolved {
    fn drop(&mut self) {
        if self.0.is_some() {
            Self(self.0.take()).fail(abandoned("the value was never given its target"));
        }
    }
}
