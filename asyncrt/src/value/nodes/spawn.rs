//! Nodes with no inputs, whose task a waiting thread may take out of the queue's hands.
//!
//! The queue's entry cannot be removed, and holds no reference. So one word settles both who runs
//! the task and who frees the memory:
//!
//! | Word | Meaning | The entry, when it is run | The value, when it is destroyed |
//! |---|---|---|---|
//! | `QUEUED` | not started | runs the task | |
//! | `TAKEN` | a waiting thread ran it | leaves the memory | leaves the memory |
//! | `ENTRY_GONE` | | | frees the memory |
//! | `VALUE_GONE` | | frees the memory | |

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::shape::Shape;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::Urgency;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed};
use crate::task::{Runnable, TaskHeader, TaskVTable};
use crate::value::dispatch;
use crate::value::handle::{AsyncValueRef, Payload};
use crate::value::kernel::{Cell, VTable};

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
/// `cell` is a spawned node, and the caller is its entry or its value, and has not let go.
#[inline]
unsafe fn word<'a>(cell: Cell) -> &'a AtomicUsize {
    // SAFETY: the memory is freed only once both have let go, and `spawn` wrote this prefix.
    unsafe { &(*cell.prefix::<Prefix>().as_ptr()).word }
}

struct Spawned<F, R>(PhantomData<(F, R)>);

impl<F: FnOnce() -> Result<R> + Send + 'static, R: Payload> Spawned<F, R> {
    const VTABLE: &'static VTable = &VTable {
        task: TaskVTable {
            run: Self::run_entry,
            // SAFETY: the caller owns the entry, which has not run.
            // ORDERING: Relaxed, as `run_entry` looks again.
            is_spent: |task| unsafe { word(Cell::of_prefix(task)) }.load(Relaxed) != QUEUED,
        },
        run_unstarted: Self::run_unstarted,
        ..VTable::of_node(Self::run_entry, Self::free)
    };

    /// # Safety
    /// `cell` is a node of this type, whose word the caller has moved on from `QUEUED`.
    unsafe fn run(cell: Cell) -> Option<Runnable> {
        // SAFETY: only one thread moves the word from `QUEUED`, and that makes it the task, with the
        // closure and the producer's reference.
        unsafe { Shape::<F, R>::finish(cell, Shape::<F, R>::take_state(cell)) }
    }

    /// # Safety
    /// `task` is the entry of a node of this type, and this is its one run.
    unsafe fn run_entry(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: the entry keeps the memory until the swap. If that finds `QUEUED`, the producer's
        // reference is ours and keeps it. If it finds `VALUE_GONE`, we are the last to let go.
        unsafe {
            let cell = Cell::of_prefix(task);
            // ORDERING: Release puts our use of the memory before the Acquires in `free`, and
            // Acquire meets the Release there.
            match word(cell).swap(ENTRY_GONE, AcqRel) {
                QUEUED => return Self::run(cell),
                VALUE_GONE => Shape::<F, R>::free(cell),
                _ => {}
            }
        }
        None
    }

    /// # Safety
    /// The caller has a reference to `cell`, a node of this type.
    unsafe fn run_unstarted(cell: Cell) -> bool {
        // SAFETY: the caller's reference keeps the value from letting go.
        // ORDERING: Relaxed, as the closure was written before the caller's handle existed.
        let taken = unsafe { word(cell) }
            .compare_exchange(QUEUED, TAKEN, Relaxed, Relaxed)
            .is_ok();
        if taken {
            // SAFETY: we moved the word on from `QUEUED`.
            dispatch::queue(unsafe { Self::run(cell) });
        }
        taken
    }

    /// # Safety
    /// `cell` is a node of this type, whose value is being destroyed.
    unsafe fn free(cell: Cell) {
        // SAFETY: the value keeps the memory until the swap, and we free it only if the entry has
        // let go. Otherwise the entry will find `VALUE_GONE`.
        unsafe {
            // ORDERING: the Acquires meet the Release in `run_entry`, and the Release its Acquire.
            if word(cell).load(Acquire) == ENTRY_GONE
                || word(cell).swap(VALUE_GONE, AcqRel) == ENTRY_GONE
            {
                Shape::<F, R>::free(cell);
            }
        }
    }
}

/// The value that `compute` gives, as a task of `device`.
#[inline]
pub(crate) fn spawn<F, R>(device: DeviceRef, compute: F) -> AsyncValueRef<R>
where
    F: FnOnce() -> Result<R> + Send + 'static,
    R: Payload,
{
    let prefix = Prefix {
        task: Spawned::<F, R>::VTABLE.task_header(),
        word: AtomicUsize::new(QUEUED),
    };
    // SAFETY: the table's `free` and the entry between them free the node once. It is ours until
    // the entry is queued, and the closure may run on any thread at any time.
    let (entry, value) = unsafe {
        let (cell, value) = Shape::<F, R>::allocate(device, prefix);
        Shape::<F, R>::state(cell).write(compute);
        (Runnable::from_raw(cell.prefix()), value)
    };
    device.submit(entry, Urgency::Parallel);
    value
}
