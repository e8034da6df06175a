//! What the kernel knows of nodes: values that a client lays out in memory of its own.
//!
//! ```text
//! | prefix: a pointer to a VTable, and the client's fields | header | body | the client's fields |
//! ```
//!
//! The prefix starts as every queued task does, so the queues can hold it as it is.

use std::ptr::{self, NonNull};

use super::cell::Cell;
use super::count::{Count, Kind};
use super::state::Word;
use crate::pool::DeviceId;
use crate::sync::capacity;
use crate::task::{Runnable, TaskHeader, TaskVTable};
use crate::value::registry::TypeId;

/// The size of a node's prefix. Loom's atomics need more room.
pub(in crate::value) const PREFIX: usize = capacity(16, 256);

/// The functions of a node, or of a waiter that runs as a task and has no value of its own.
#[repr(C)]
pub(in crate::value) struct VTable {
    pub(in crate::value) task: TaskVTable,
    pub(in crate::value) is_node: bool,
    /// Called when the value is destroyed, after its body has been dropped. It must not unwind. If
    /// the client has other users of the memory, the last of those frees it.
    pub(in crate::value) free: unsafe fn(Cell),
    /// Called by the owner of a reference. Runs the task here if it has not started and may be
    /// taken from its queue, and says whether it did.
    pub(in crate::value) run_unstarted: unsafe fn(Cell) -> bool,
}

type Run = unsafe fn(NonNull<TaskHeader>) -> Option<Runnable>;

impl VTable {
    pub(in crate::value) const fn of_waiter(run: Run) -> Self {
        Self {
            is_node: false,
            ..Self::of_node(run, |_| ())
        }
    }

    pub(in crate::value) const fn of_node(run: Run, free: unsafe fn(Cell)) -> Self {
        Self {
            task: TaskVTable::new(run),
            is_node: true,
            free,
            run_unstarted: |_| false,
        }
    }

    /// The first word of a task that has this table.
    #[inline]
    pub(in crate::value) fn task_header(&'static self) -> TaskHeader {
        TaskHeader {
            vtable: ptr::from_ref(self).cast(),
        }
    }

    /// # Safety
    /// `task` is allocated, and starts with what `task_header` gave.
    #[inline]
    pub(in crate::value) unsafe fn of(task: NonNull<TaskHeader>) -> &'static Self {
        // SAFETY: `task_header` made the pointer from a reference to a whole static table.
        unsafe { &*task.as_ref().vtable.cast() }
    }
}

impl Cell {
    /// Makes a pending node, and writes its prefix.
    ///
    /// With `has_task`, the body is the task's, and there are two references: the task's, and one
    /// for a handle. Without, the body is free for an inline waiter, and there is one reference.
    ///
    /// # Safety
    /// `header` has `PREFIX` bytes before it and a body after it, all in one fresh allocation, which
    /// the table's `free` frees. It is aligned for a header and for all that the body will hold. The body has room for a diagnostic, for any payload that will be
    /// written there, and without `has_task` for an `InlineWaiter`. `prefix` starts with a
    /// `task_header`, which never changes.
    #[inline]
    pub(in crate::value) unsafe fn node<P>(
        header: NonNull<u8>,
        prefix: P,
        has_task: bool,
        type_id: TypeId,
        device: DeviceId,
    ) -> Self {
        let (word, count) = match has_task {
            true => (Word::OCCUPIED, Count::new(2, Kind::Node)),
            false => (Word::EMPTY, Count::new(1, Kind::Node)),
        };
        // SAFETY: the caller gives us fresh memory for both, and `prefix` checks that a `P` fits.
        unsafe {
            let cell = Self::init(header, word, count, type_id, device);
            cell.prefix::<P>().write(prefix);
            cell
        }
    }

    /// # Safety
    /// The value is a node whose memory has not been freed.
    #[inline]
    pub(in crate::value) unsafe fn prefix<P>(self) -> NonNull<P> {
        const { assert!(size_of::<P>() <= PREFIX && align_of::<P>() <= 16) };
        // SAFETY: a node's prefix comes before its header, in the same allocation.
        unsafe { self.0.byte_sub(PREFIX) }.cast()
    }

    /// # Safety
    /// `task` is the prefix of a node whose memory has not been freed.
    #[inline]
    pub(in crate::value) unsafe fn of_prefix(task: NonNull<TaskHeader>) -> Self {
        // SAFETY: a node's header follows its prefix, in the same allocation.
        Self(unsafe { task.byte_add(PREFIX) }.cast())
    }

    /// The value's table, if it is a node.
    ///
    /// # Safety
    /// The value's memory has not been freed.
    #[inline]
    pub(in crate::value) unsafe fn vtable(self) -> Option<&'static VTable> {
        // SAFETY: the memory is allocated. Only `node` makes a value of this kind, and it wrote a
        // prefix that starts with a `task_header`.
        unsafe { (self.header().kind() == Kind::Node).then(|| VTable::of(self.prefix())) }
    }
}
