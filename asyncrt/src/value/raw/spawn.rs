//! Nodes with no inputs, whose task a waiting thread may take out of the queue's hands.
//!
//! The queue's entry cannot be removed, and holds no reference. So one word settles both who runs
//! the task and who frees the block:
//!
//! | Word | Meaning | The entry, when it is run | The value, when it is destroyed |
//! |---|---|---|---|
//! | `QUEUED` | not started | runs the task | |
//! | `TAKEN` | a waiting thread ran it | leaves the block | leaves the block |
//! | `ENTRY_GONE` | | | frees the block |
//! | `VALUE_GONE` | | frees the block | |

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::cell::Cell;
use super::complete::queue;
use super::node::{self, NodeVTable, Shape};
use super::{AsyncValueRef, Payload};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::Urgency;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed};
use crate::task::{Runnable, TaskHeader, TaskVTable};

const QUEUED: usize = 0;
const TAKEN: usize = 1;
const ENTRY_GONE: usize = 2;
const VALUE_GONE: usize = 3;

#[repr(C)]
struct Prefix {
    task: TaskHeader,
    word: AtomicUsize,
}

/// # Safety
/// `cell` is a spawned node, and the caller is its entry or has a reference.
#[inline(always)]
unsafe fn word<'a>(cell: Cell) -> &'a AtomicUsize {
    // SAFETY: either keeps the block alive.
    unsafe { &(*node::prefix::<Prefix>(cell).as_ptr()).word }
}

struct Spawned<F, R>(PhantomData<(F, R)>);

impl<F: FnOnce() -> Result<R> + Send + 'static, R: Payload> Spawned<F, R> {
    const VTABLE: &'static NodeVTable = &NodeVTable {
        task: TaskVTable {
            run: Self::run_entry,
            // SAFETY: the caller owns the entry.
            // ORDERING: Relaxed, as `run_entry` looks again.
            is_spent: |task| unsafe { word(node::cell_of(task)) }.load(Relaxed) != QUEUED,
        },
        run_unstarted: Self::run_unstarted,
        ..NodeVTable::new(Self::run_entry, Self::free)
    };

    /// # Safety
    /// The caller has moved the word on from `QUEUED`.
    unsafe fn run(cell: Cell) -> Option<Runnable> {
        // SAFETY: that makes us the task, and rule 3 gives us the closure.
        unsafe {
            cell.header().race_check.write();
            node::finish(cell, cell.body::<F>().read())
        }
    }

    unsafe fn run_entry(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: we are the entry, and the table says what is ours.
        unsafe {
            let cell = node::cell_of(task);
            // ORDERING: Release puts our use of the block before the Acquires in `free`, and
            // Acquire meets the Release there.
            match word(cell).swap(ENTRY_GONE, AcqRel) {
                QUEUED => return Self::run(cell),
                VALUE_GONE => Shape::<F, R>::free(cell),
                _ => {}
            }
        }
        None
    }

    unsafe fn run_unstarted(cell: Cell) -> bool {
        // SAFETY: the caller has a reference.
        // ORDERING: Relaxed, as the closure was written before the caller's handle existed.
        let taken = unsafe { word(cell) }
            .compare_exchange(QUEUED, TAKEN, Relaxed, Relaxed)
            .is_ok();
        if taken {
            // SAFETY: we moved the word on.
            queue(unsafe { Self::run(cell) });
        }
        taken
    }

    unsafe fn free(cell: Cell) {
        // SAFETY: the value is being destroyed, and the table says whether the block is ours.
        unsafe {
            // ORDERING: these pair with the swap in `run_entry`.
            if word(cell).load(Acquire) == ENTRY_GONE
                || word(cell).swap(VALUE_GONE, AcqRel) == ENTRY_GONE
            {
                Shape::<F, R>::free(cell);
            }
        }
    }
}

#[inline(always)]
pub(crate) fn spawn<F, R>(device: DeviceRef, compute: F) -> AsyncValueRef<R>
where
    F: FnOnce() -> Result<R> + Send + 'static,
    R: Payload,
{
    let task = TaskHeader {
        vtable: Spawned::<F, R>::VTABLE.as_task(),
    };
    let (cell, value) = Shape::<F, R>::allocate(
        device,
        Prefix {
            task,
            word: AtomicUsize::new(QUEUED),
        },
    );
    // SAFETY: the node is ours until its entry is queued, and the entry keeps the block alive.
    let entry = unsafe {
        cell.body::<F>().write(compute);
        Runnable::from_raw(node::prefix(cell))
    };
    device.submit(entry, Urgency::Parallel);
    value
}
