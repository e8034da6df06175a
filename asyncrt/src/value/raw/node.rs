//! Nodes: values that share one block with the task that computes them.
//!
//! ```text
//! | tag | prefix | header | body: the task's state, and then the result |
//! ```
//!
//! The prefix starts with a [`NodeVTable`], so it is what the queues hold. The body is busy until
//! the task has run, so a node's waiters are all on its list.

use std::alloc::Layout;
use std::any::Any;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::cell::{Cell, cell_layout};
use super::complete::Claim;
use super::count::{Count, Kind};
use super::state::Word;
use super::{AnyAsyncValueRef, AsyncValueRef, Handle, Payload, TypeId};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::sync::capacity;
use crate::task::{Runnable, TaskHeader, TaskVTable, catch, slab};

const PREFIX: usize = capacity(16, 256);

#[repr(C)]
pub(super) struct NodeVTable {
    pub(super) task: TaskVTable,
    /// Called when the value is destroyed, after its body has been dropped.
    pub(super) free: unsafe fn(Cell),
    /// Runs the task here if it may be taken out of its queue, and says whether it did.
    pub(super) run_unstarted: unsafe fn(Cell) -> bool,
    pub(super) tag: unsafe fn(Cell) -> *const dyn Any,
    /// Whether `free` runs a destructor.
    pub(super) drops_tag: bool,
}

impl NodeVTable {
    /// For a node that only its queue can run, and that has no tag.
    pub(super) const fn new(
        run: unsafe fn(NonNull<TaskHeader>) -> Option<Runnable>,
        free: unsafe fn(Cell),
    ) -> Self {
        Self {
            task: TaskVTable::new(run),
            free,
            run_unstarted: |_| false,
            tag: |_| &(),
            drops_tag: false,
        }
    }

    #[inline(always)]
    pub(super) fn as_task(&'static self) -> *const TaskVTable {
        std::ptr::from_ref(self).cast()
    }
}

/// Where a node's prefix is. Its first word never changes.
///
/// # Safety
/// `cell` is a node whose block is alive.
#[inline(always)]
pub(super) unsafe fn prefix<P>(cell: Cell) -> NonNull<P> {
    const { assert!(size_of::<P>() <= PREFIX && align_of::<P>() <= 16) };
    // SAFETY: the prefix comes before the header, in the same block.
    unsafe { cell.0.byte_sub(PREFIX) }.cast()
}

/// # Safety
/// `task` is a node's prefix.
#[inline(always)]
pub(super) unsafe fn cell_of(task: NonNull<TaskHeader>) -> Cell {
    // SAFETY: the header follows the prefix, in the same block.
    Cell(unsafe { task.byte_add(PREFIX) }.cast())
}

/// # Safety
/// `cell` is a node whose block is alive.
#[inline(always)]
pub(super) unsafe fn vtable(cell: Cell) -> &'static NodeVTable {
    // SAFETY: every prefix starts with what `as_task` gave.
    unsafe { &*prefix::<TaskHeader>(cell).as_ref().vtable.cast() }
}

#[inline(always)]
pub(super) fn vtable_of(value: &AnyAsyncValueRef) -> Option<&'static NodeVTable> {
    // SAFETY: the handle keeps the block alive.
    (value.header().count.kind() == Kind::Node).then(|| unsafe { vtable(value.cell()) })
}

/// The layout of a node with the tag `X`, whose body holds a `B` and then an `R`.
pub(super) struct Shape<B, R, X = ()>(PhantomData<(B, R, X)>);

impl<B, R: Payload, X> Shape<B, R, X> {
    const CELL: Layout = cell_layout([Layout::new::<B>(), Layout::new::<R>()]);
    const ALIGN: usize = if align_of::<X>() > Self::CELL.align() {
        align_of::<X>()
    } else {
        Self::CELL.align()
    };
    const HEADER_AT: usize = (size_of::<X>() + PREFIX).next_multiple_of(Self::ALIGN);
    const LAYOUT: Layout =
        match Layout::from_size_align(Self::HEADER_AT + Self::CELL.size(), Self::ALIGN) {
            Ok(layout) => layout,
            Err(_) => panic!("this task is too large; box what it captures"),
        };

    /// Makes a node with two references: the handle's, and one for its task. The caller must write
    /// the body and the tag, and see that the task runs.
    #[inline(always)]
    pub(super) fn allocate<P>(device: DeviceRef, start: P) -> (Cell, AsyncValueRef<R>) {
        let type_id = TypeId::of::<R>();
        let block = slab::allocate(Self::LAYOUT);
        // SAFETY: the block is fresh, has room for all of these, and is allocated for `R`.
        unsafe {
            let count = Count::new(2, Kind::Node);
            let cell = Cell::init(
                block.add(Self::HEADER_AT),
                Word::OCCUPIED,
                count,
                type_id,
                device.id(),
            );
            prefix::<P>(cell).write(start);
            (cell, AsyncValueRef::adopt(cell))
        }
    }

    /// Where the tag is, which is also where the block starts.
    #[inline(always)]
    pub(super) fn tag(cell: Cell) -> *mut X {
        cell.0.as_ptr().wrapping_byte_sub(Self::HEADER_AT).cast()
    }

    /// # Safety
    /// `cell` has this shape, and nothing will use its block again.
    pub(super) unsafe fn free(cell: Cell) {
        // SAFETY: the caller's promise.
        unsafe { slab::free(NonNull::new_unchecked(Self::tag(cell).cast()), Self::LAYOUT) }
    }
}

/// Completes a node with what `compute` returns, or with its panic.
///
/// # Safety
/// The caller is the task of `cell`, a node for `R`, whose body is free once `compute` has ended.
#[inline(always)]
pub(super) unsafe fn finish<R>(
    cell: Cell,
    compute: impl FnOnce() -> Result<R>,
) -> Option<Runnable> {
    // SAFETY: the task has a reference.
    unsafe { prefetch_waiter(cell) };
    let result = catch(compute).and_then(|result| result);
    // SAFETY: the caller's promise.
    unsafe { Claim::of_producer(cell).complete(result) }
}

/// Starts fetching the newest waiter, which in a large graph has left the cache since it was made,
/// so that it arrives while the task computes.
///
/// # Safety
/// The caller has a reference to `cell`.
#[inline(always)]
#[cfg_attr(any(loom, not(target_arch = "x86_64")), expect(unused_variables))]
unsafe fn prefetch_waiter(cell: Cell) {
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    // SAFETY: rule 1. A prefetch reads nothing, so any address will do.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let link = cell.header().state.load().pointer::<i8>();
        if !link.is_null() {
            // A join's countdown lies a little before its edges.
            _mm_prefetch::<_MM_HINT_T0>(link.wrapping_sub(48));
            _mm_prefetch::<_MM_HINT_T0>(link);
        }
    }
}
