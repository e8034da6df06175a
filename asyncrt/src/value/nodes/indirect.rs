//! Indirect values, which stand for a value that is chosen later.
//!
//! A resolved indirect value is a waiter of its target. When that is ready, it takes over the error,
//! or forwards to the value that holds the payload. So a read never follows more than one step.

use std::alloc::Layout;
use std::mem::{MaybeUninit, offset_of};
use std::ptr::{self, NonNull};

use super::union_find::Member;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::pool::closed;
use crate::probe::probe;
use crate::sync::{Acquire, AtomicU32, Relaxed, Release};
use crate::task::{Runnable, slab};
use crate::value::dispatch;
use crate::value::handle::{AnyAsyncValueRef, AsyncValueRef, Handle, Payload};
use crate::value::kernel::{
    CallbackVTable, Cell, Claim, Filled, Header, InlineWaiter, Link, PREFIX, Target, VTable,
};
use crate::value::misuse::Refusal;
use crate::value::registry::TypeId;
use crate::value::waiters::attach;

#[repr(C)]
struct Indirect {
    prefix: MaybeUninit<[u8; PREFIX]>,
    header: Header,
    body: MaybeUninit<InlineWaiter>,
    /// Its entry in the target's list.
    link: Link,
    /// Its place among the values that point at one another.
    set: Member,
    /// `UNRESOLVED`; or, for good, the target's type as far as it was known. Whoever changes it
    /// becomes the producer.
    ///
    /// ORDERING: the Release in `claim` hands the type's entry in the registry to the Acquire in
    /// `payload_type`.
    resolution: AtomicU32,
}

const _: () = assert!(offset_of!(Indirect, header) == PREFIX);
const _: () = assert!(size_of::<InlineWaiter>() >= size_of::<Diagnostic>());

const UNRESOLVED: u32 = u32::MAX;

/// How far the link lies past the header.
const LINK_AT: usize = offset_of!(Indirect, link) - PREFIX;

static INDIRECT: VTable = VTable::of_node(
    |_| unreachable!("an indirect value has no task"),
    // SAFETY: only `create` uses this table, for an `Indirect` from the slab. Its value is being
    // destroyed, so nothing will use it again.
    |cell| unsafe {
        let indirect = cell.prefix::<u8>().cast::<Indirect>();
        (&raw mut (*indirect.as_ptr()).set).drop_in_place();
        slab::free(indirect.cast(), Layout::new::<Indirect>());
    },
);

static FORWARD: CallbackVTable = CallbackVTable {
    wanted: |_| 1,
    // SAFETY: `resolve` put this link, inside its value, on the target's list, and left the
    // producer's reference with it. We asked for a reference to the target.
    fire: |link, target| unsafe {
        let producer = Unresolved::adopt(Cell(link.byte_sub(LINK_AT).cast()));
        Some(producer.forward(AnyAsyncValueRef::adopt(target)).publish())
    },
};

fn create(device: DeviceRef, type_id: TypeId) -> AnyAsyncValueRef {
    let memory = slab::allocate(Layout::new::<Indirect>());
    let indirect = memory.cast::<Indirect>().as_ptr();
    // SAFETY: the memory is fresh, has a node's layout, and is freed by this table. The body has
    // room for an inline waiter or a diagnostic, and is never given a payload.
    unsafe {
        (&raw mut (*indirect).link).write(Link::callback(&FORWARD));
        (&raw mut (*indirect).set).write(Member::default());
        (&raw mut (*indirect).resolution).write(AtomicU32::new(UNRESOLVED));
        let (header, prefix) = (memory.add(PREFIX), INDIRECT.task_header());
        AnyAsyncValueRef::adopt(Cell::node(header, prefix, false, type_id, device.id()))
    }
}

/// The indirect value that waits through `link`, if one does.
///
/// # Safety
/// `link` is allocated, and has not fired.
pub(super) unsafe fn waiting_through(link: NonNull<Link>) -> Option<Cell> {
    // SAFETY: only the link inside an `Indirect` has this table.
    unsafe {
        matches!(Link::target(link), Target::Callback(vtable) if ptr::eq(vtable, &FORWARD))
            .then(|| Cell(link.byte_sub(LINK_AT).cast()))
    }
}

/// The shared fields of `value`, if it is indirect.
fn fields(value: &AnyAsyncValueRef) -> Option<(&AtomicU32, &Member)> {
    // SAFETY: the handle keeps the value allocated, only an `Indirect` has this table, and both
    // fields are atomic.
    unsafe {
        let vtable = value.cell().vtable()?;
        ptr::eq(vtable, &INDIRECT).then(|| {
            let indirect = value.cell().prefix::<u8>().cast::<Indirect>().as_ptr();
            (&(*indirect).resolution, &(*indirect).set)
        })
    }
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Creates a pending value that can later be pointed at another with
    /// [`resolve_indirect`](Self::resolve_indirect), or completed like any other.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn create_indirect(device: impl Into<DeviceRef>) -> Self {
        let value = create(device.into(), TypeId::of::<T>());
        // SAFETY: `forward` turns a payload of any other type into an error.
        let value = unsafe { Self::adopt(value.into_cell()) };
        probe!(value.note_created());
        value
    }
}

impl AnyAsyncValueRef {
    /// Creates a pending value that has no type until it is [resolved](Self::resolve_indirect) or
    /// given a payload. It lets a function return a value before it knows that value's type.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn create_indirect(device: impl Into<DeviceRef>) -> Self {
        let value = create(device.into(), TypeId::NONE);
        probe!(crate::probe::values::created(
            value.device(),
            value.address(),
            "unknown"
        ));
        value
    }

    /// The type of the payload, if that is known yet. An indirect value that was created without
    /// one reports its target's.
    #[inline]
    #[must_use]
    pub fn payload_type(&self) -> Option<TypeId> {
        (self.header().type_id.known()).or_else(|| match self.holder() {
            Some((_, holder)) => Some(holder.type_id),
            None => TypeId(u16::try_from(fields(self)?.0.load(Acquire)).ok()?).known(),
        })
    }

    /// Gives the handle a type, if the value is known by now to have that type.
    ///
    /// # Errors
    /// Otherwise it gives the handle back. [`cast`](Self::cast) can wait for the type.
    #[inline]
    pub fn downcast<T: Send + Sync + 'static>(self) -> Result<AsyncValueRef<T>, Self> {
        if self.payload_type() != Some(TypeId::of::<T>()) {
            return Err(self);
        }
        // SAFETY: a value reports its own type, its holder's, or that of the target that its
        // producer has bound itself to. It can only become available with that type.
        Ok(unsafe { AsyncValueRef::adopt(self.into_cell()) })
    }

    /// Points an unresolved indirect value at `target`.
    pub(in crate::value) fn try_resolve(self, target: Self) -> Result<(), Refusal> {
        // SAFETY: the type is the target's, and a value never stops reporting one.
        unsafe { Unresolved::claim(self, target.payload_type()) }?.resolve(target);
        Ok(())
    }

    /// Gives an unresolved indirect value a payload, in a value of its own.
    #[cold]
    pub(in crate::value) fn try_fill_indirect<T: Payload>(
        self,
        payload: T,
    ) -> Result<(), (Refusal, T)> {
        let device = self.device();
        // SAFETY: the target is made for a `T` below.
        match unsafe { Unresolved::claim(self, Some(TypeId::of::<T>())) } {
            Ok(producer) => {
                producer.resolve(AsyncValueRef::create_ready(device, payload).into());
                Ok(())
            }
            Err(refusal) => Err((refusal, payload)),
        }
    }

    /// Becomes the producer of an unresolved indirect value.
    pub(in crate::value) fn into_producer(self) -> Result<Unresolved, Refusal> {
        // SAFETY: we announce no type.
        unsafe { Unresolved::claim(self, None) }
    }

    pub(in crate::value) fn is_indirect(&self) -> bool {
        fields(self).is_some()
    }
}

/// The producer of an indirect value that has no target yet. Dropping it abandons the value.
pub(crate) struct Unresolved(Option<AnyAsyncValueRef>);

impl Unresolved {
    /// A typed indirect value that no handle can complete, and its producer.
    #[cfg_attr(feature = "profile", track_caller)]
    pub(crate) fn new<T: Payload>(device: DeviceRef) -> (Self, AsyncValueRef<T>) {
        let value = AsyncValueRef::<T>::create_indirect(device);
        let producer = value.as_any().clone().into_producer().ok();
        (producer.expect("a new value is unresolved"), value)
    }

    /// Becomes the producer.
    ///
    /// # Safety
    /// With a `target_type`, the result is resolved only to a target that reports that type.
    unsafe fn claim(value: AnyAsyncValueRef, target_type: Option<TypeId>) -> Result<Self, Refusal> {
        let (resolution, _) = fields(&value).ok_or(Refusal::NotIndirect)?;
        // An abandoned value was never claimed. None can be abandoned now, as we hold a handle.
        if value.is_ready() {
            return Err(Refusal::Completed);
        }
        let resolved = u32::from(target_type.unwrap_or(TypeId::NONE).0);
        match resolution.compare_exchange(UNRESOLVED, resolved, Release, Relaxed) {
            Ok(_) => Ok(Self(Some(value))),
            Err(_) => Err(Refusal::of(&value)),
        }
    }

    /// # Safety
    /// The caller has the reference that `into_cell` left.
    unsafe fn adopt(cell: Cell) -> Self {
        // SAFETY: the caller gives up the producer's reference, which `Self` never simply drops.
        Self(Some(unsafe { AnyAsyncValueRef::adopt(cell) }))
    }

    pub(crate) fn value(&self) -> &AnyAsyncValueRef {
        self.0.as_ref().expect("taken only when consumed")
    }

    /// Whether the value has no handle and no waiter. It runs no code of the user's.
    pub(crate) fn is_unobserved(&self) -> bool {
        // SAFETY: our handle is the producer's reference.
        unsafe { self.value().is_unobserved() }
    }

    fn into_cell(mut self) -> Cell {
        self.0.take().expect("taken only when consumed").into_cell()
    }

    fn into_claim(self) -> Claim {
        // SAFETY: we are the producer and own its reference. The body holds at most an inline waiter.
        unsafe { Claim::of_producer(self.into_cell()) }
    }

    pub(crate) fn fail(self, error: Diagnostic) {
        dispatch::publish(self.into_claim().fail(error));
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
        probe!(let (device, address) = (self.value().device(), self.value().address()));
        probe!(crate::probe::values::resolved(
            device,
            address,
            target.address()
        ));
        if target.is_ready() {
            return dispatch::publish(self.forward(target));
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
            let link: NonNull<Link> = cell.0.byte_add(LINK_AT).cast();
            if !attach(target, true, link) {
                Self::adopt(cell).resolve(AnyAsyncValueRef::adopt(target));
            }
        }
    }

    /// Takes on the outcome of a ready `target`. It does not unwind.
    fn forward(self, target: AnyAsyncValueRef) -> Filled {
        // Whoever completed the target has not read it.
        crate::pool::observer::unobserved(|| self.take_outcome(target))
    }

    fn take_outcome(self, target: AnyAsyncValueRef) -> Filled {
        probe!(let (device, address) = (self.value().device(), self.value().address()));
        probe!(crate::probe::values::forwarded(
            device,
            address,
            target.address()
        ));
        let error = target
            .diagnostic()
            .cloned()
            .or_else(|| self.mismatch(&target));
        let outcome = match error {
            Some(error) => Err(error),
            None => {
                let (holder, header) = target.holder().expect("a ready value that has not failed");
                header.retain();
                Ok(holder)
            }
        };
        if outcome.is_err() && target.is_available() {
            drop_after_waiters(target);
        } else {
            // What it holds lives on in the outcome, so this runs no destructor of the user's.
            drop(target);
        }
        let claim = self.into_claim();
        match outcome {
            // SAFETY: we added a reference to the holder. Its type is ours, if we have one, by
            // `mismatch`, and is the one that we announced, if any, by the condition of `claim`.
            Ok(holder) => unsafe { claim.forward(holder) },
            Err(error) => claim.fail(error),
        }
    }
}

/// Gives up a handle whose payload nobody wants. Its destructor may wait for a waiter that the
/// current completion has yet to fire, so it runs after those.
#[cold]
fn drop_after_waiters(value: AnyAsyncValueRef) {
    let (device, cell) = (value.device().id(), value.into_cell());
    // SAFETY: we own the handle's reference. If it is the last, `release` leaves it with us, and it
    // goes back into a handle.
    let last = unsafe { cell.release().map(|_| AnyAsyncValueRef::adopt(cell)) };
    if let Some(last) = last {
        closed::run(device, Runnable::new(|| drop(last)));
    }
}

impl Drop for Unresolved {
    fn drop(&mut self) {
        if self.0.is_some() {
            let why = "the value was never given its target";
            Self(self.0.take()).fail(Diagnostic::of_kind(ErrorKind::Abandoned, why));
        }
    }
}
