//! The memory of a node that has a task: how it is laid out, made, completed and freed.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::sync::prefetch;
use crate::task::{Runnable, catch, slab};
use crate::value::dispatch;
use crate::value::handle::{AsyncValueRef, Handle, Payload};
use crate::value::kernel::{Cell, Claim, PREFIX, cell_layout};
use crate::value::registry::TypeId;

/// A value lives on after its task, so it makes room for at most this many bytes of the task's
/// state, or as many as its payload takes. A larger state gets memory of its own.
const MOST_IN_BODY: usize = 128;

/// A node whose task has the state `S`, and gives an `R`.
pub(super) struct Shape<S, R>(PhantomData<(S, R)>);

impl<S, R: Payload> Shape<S, R> {
    /// Whether the body holds the state itself, and not a pointer to it.
    const IN_BODY: bool = size_of::<S>() <= MOST_IN_BODY || size_of::<S>() <= size_of::<R>();
    const CELL: Layout = match Self::IN_BODY {
        true => cell_layout([Layout::new::<S>(), Layout::new::<R>()]),
        false => cell_layout([Layout::new::<*mut S>(), Layout::new::<R>()]),
    };
    const HEADER_AT: usize = PREFIX.next_multiple_of(Self::CELL.align());
    const LAYOUT: Layout =
        match Layout::from_size_align(Self::HEADER_AT + Self::CELL.size(), Self::CELL.align()) {
            Ok(layout) => layout,
            Err(_) => panic!("this payload is too large; box it"),
        };

    /// Makes a node with two references: the handle's, and one for its task. The caller then writes
    /// the [`state`](Self::state), and sees that the task runs.
    ///
    /// # Safety
    /// `prefix` starts with the `task_header` of a node's table, whose `free` leads to
    /// [`Self::free`].
    #[inline]
    pub(super) unsafe fn allocate<P>(device: DeviceRef, prefix: P) -> (Cell, AsyncValueRef<R>) {
        let type_id = TypeId::of::<R>();
        let memory = slab::allocate(Self::LAYOUT);
        // SAFETY: the memory is fresh, and its layout has room for the prefix, the header, and a
        // body for the state or its pointer, an `R` or a diagnostic. `HEADER_AT` keeps the header
        // aligned for each of those. The caller vouches for the table.
        unsafe {
            let header = memory.add(Self::HEADER_AT);
            let cell = Cell::node(header, prefix, true, type_id, device.id());
            if !Self::IN_BODY {
                let state = slab::allocate(Layout::new::<S>());
                cell.body::<*mut S>().write(state.as_ptr().cast());
            }
            (cell, AsyncValueRef::adopt(cell))
        }
    }

    /// Where the task's state is. It does not move.
    ///
    /// # Safety
    /// `cell` has this shape, the caller is its maker or its task, and has not freed the state.
    #[inline]
    pub(super) unsafe fn state(cell: Cell) -> *mut S {
        match Self::IN_BODY {
            true => cell.body(),
            // SAFETY: the body is the task's (rule 3), and `allocate` wrote the pointer there.
            false => unsafe { cell.body::<*mut S>().read() },
        }
    }

    /// Frees the state's own memory, if it has any.
    ///
    /// # Safety
    /// `cell` has this shape, and the caller is its task, which has moved or dropped the state and
    /// calls this once.
    #[inline]
    pub(super) unsafe fn free_state(cell: Cell) {
        if !Self::IN_BODY {
            // SAFETY: `allocate` took this memory from the slab, and nothing is left in it.
            unsafe {
                let state = NonNull::new_unchecked(Self::state(cell));
                slab::free(state.cast(), Layout::new::<S>());
            }
        }
    }

    /// Moves the state out, which leaves the body free.
    ///
    /// # Safety
    /// `cell` has this shape, its state was written, and the caller is its task and calls this once.
    #[inline]
    pub(super) unsafe fn take_state(cell: Cell) -> S {
        // SAFETY: the task's reference keeps the node allocated, and the state is the task's (rule 3).
        unsafe {
            cell.header().race_check.write();
            let state = Self::state(cell).read();
            Self::free_state(cell);
            state
        }
    }

    /// Completes the node with what `compute` returns, or with its panic. It may return a waiter for
    /// this thread's worker to run next.
    ///
    /// # Safety
    /// `cell` has this shape, and the caller is its task, which gives up its reference and has
    /// finished with its state.
    #[inline]
    pub(super) unsafe fn finish(
        cell: Cell,
        compute: impl FnOnce() -> Result<R>,
    ) -> Option<Runnable> {
        // SAFETY: the task has a reference.
        unsafe { prefetch_waiter(cell) };
        let result = catch(compute).and_then(|result| result);
        // SAFETY: the task is the producer, the body is free, and the node was allocated for `R`.
        dispatch::publish_and_hold(unsafe { Claim::of_producer(cell).complete(result) })
    }

    /// # Safety
    /// `cell` has this shape, and nothing will use its memory again.
    pub(super) unsafe fn free(cell: Cell) {
        // SAFETY: `allocate` took this layout from the slab, and put the header this far in.
        unsafe { slab::free(cell.0.byte_sub(Self::HEADER_AT).cast(), Self::LAYOUT) }
    }
}

/// Starts fetching the newest waiter, which in a large graph has left the cache since it was made,
/// so that it arrives while the task computes.
///
/// # Safety
/// The caller has a reference to `cell`.
#[inline]
unsafe fn prefetch_waiter(cell: Cell) {
    if !prefetch::WORKS {
        return;
    }
    // SAFETY: the caller has a reference.
    let link = unsafe { cell.newest_link() };
    if !link.is_null() {
        // A join's countdown lies a little before its edges.
        prefetch::prefetch(link.wrapping_byte_sub(48));
        prefetch::prefetch(link);
    }
}
