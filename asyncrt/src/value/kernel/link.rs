//! The entries of a waiter list. Each lives inside the waiter that it stands for, so joining a list
//! takes no memory of the value's.

use std::ptr::{self, NonNull};

use super::cell::Cell;
use super::node::VTable;
use crate::pool::DeviceId;
use crate::sync::{AcqRel, Acquire, AtomicU32, RaceCheck};
use crate::task::{Runnable, TaskHeader};

/// One entry of a list.
///
/// # Firing
///
/// Whoever lists a link vouches that it may fire on any thread at any later time. It stays allocated
/// until then. A task link's task can run once it is given a reference. An edge's join is alive, and
/// has not counted that input. A callback's functions can be called with the link.
#[repr(C, align(8))]
#[expect(missing_debug_implementations, reason = "only a sealed trait names it")]
pub struct Link {
    /// A pointer with one of the tags below. In a task link it is also the task's header.
    target: *const (),
    /// The next link, which in a pending value's list is older. When a task link fires, this becomes the value.
    pub(super) next: *mut Link,
    race_check: RaceCheck,
}

const TASK: usize = 0;
const EDGE: usize = 1;
const CALLBACK: usize = 2;
/// An edge that wants no reference, as its join has a handle all along.
const BORROWED_EDGE: usize = 3;
const TAG: usize = 0b11;

const _: () = assert!(align_of::<VTable>() > TAG && align_of::<Countdown>() > TAG);
const _: () = assert!(align_of::<CallbackVTable>() > TAG);

/// The three kinds of link.
pub(in crate::value) enum Target {
    /// The link is itself the start of a task, which runs on the value's device with a reference.
    Task,
    /// The link is one input of a join.
    Edge(NonNull<Countdown>),
    /// The completer serves the link itself.
    Callback(&'static CallbackVTable),
}

/// The functions of a callback link. Each is called once, with the link, and must not unwind.
pub(in crate::value) struct CallbackVTable {
    /// Says how many references the waiter takes. It is called before the value is ready, while
    /// others may spin, so it must not run users' code.
    pub(in crate::value) wanted: unsafe fn(NonNull<Link>) -> usize,
    /// Called once the value is ready. The value may be gone, unless the waiter still has a reference.
    /// If it completes another value, it returns that one's waiters, so that chains run in a loop.
    pub(in crate::value) fire: unsafe fn(NonNull<Link>, Cell) -> Option<Woken>,
}

/// The waiters of a value that has just become ready. Their references are counted, and they have
/// not fired.
#[must_use = "the waiters must be dispatched"]
pub(in crate::value) struct Woken {
    /// It may be gone, unless `is_last`, or an unfired link still has the reference that it wanted.
    pub(super) value: Cell,
    pub(super) device: DeviceId,
    pub(super) links: *mut Link,
    /// Whether the completer's reference was the last, and so is still ours.
    pub(super) is_last: bool,
}

/// The start of a join: a task that waits for several values.
#[repr(C)]
pub(in crate::value) struct Countdown {
    task: TaskHeader,
    missing: AtomicU32,
    pub(in crate::value) device: DeviceId,
}

impl Countdown {
    #[inline]
    pub(in crate::value) fn new(vtable: &'static VTable, inputs: u32, device: DeviceId) -> Self {
        Self {
            task: vtable.task_header(),
            missing: AtomicU32::new(inputs),
            device,
        }
    }

    /// Counts `inputs` as ready, and returns the task if they were the last.
    ///
    /// # Safety
    /// Those inputs have not been counted before, and the task may run once all are.
    #[inline]
    pub(in crate::value) unsafe fn arrive(this: NonNull<Self>, inputs: u32) -> Option<Runnable> {
        // SAFETY: the task cannot run, and so be freed, before our inputs are counted.
        let missing = unsafe { &(*this.as_ptr()).missing };
        // ORDERING: Release hands our input to whoever counts the last one, whose Acquire, on the
        // load or on the subtraction, gathers them all.
        let last = missing.load(Acquire) == inputs || missing.fetch_sub(inputs, AcqRel) == inputs;
        // SAFETY: only one thread counts the last input, and a countdown starts with a task header.
        last.then(|| unsafe { Runnable::from_raw(this.cast()) })
    }
}

impl Link {
    #[inline]
    fn new<T>(target: *const T, tag: usize) -> Self {
        Self {
            target: target.map_addr(|address| address | tag).cast(),
            next: ptr::null_mut(),
            race_check: RaceCheck::new(),
        }
    }

    #[inline]
    pub(in crate::value) fn task(vtable: &'static VTable) -> Self {
        Self::new(vtable.task_header().vtable, TASK)
    }

    /// An edge from a handle that the join has given up gets a reference in return.
    #[inline]
    pub(in crate::value) fn edge(join: NonNull<Countdown>, given_up: bool) -> Self {
        Self::new(join.as_ptr(), if given_up { EDGE } else { BORROWED_EDGE })
    }

    #[inline]
    pub(in crate::value) fn callback(vtable: &'static CallbackVTable) -> Self {
        Self::new(vtable, CALLBACK)
    }

    /// # Safety
    /// `this` is allocated, and has not fired.
    #[inline]
    pub(in crate::value) unsafe fn target(this: NonNull<Self>) -> Target {
        // SAFETY: the field never changes, and its tag says which constructor made the link, and so
        // what it points to.
        unsafe {
            (*this.as_ptr()).race_check.read();
            let target = (*this.as_ptr()).target;
            let pointer = target.map_addr(|address| address & !TAG);
            match target.addr() & TAG {
                TASK => Target::Task,
                CALLBACK => Target::Callback(&*pointer.cast()),
                _ => Target::Edge(NonNull::new_unchecked(pointer.cast_mut().cast())),
            }
        }
    }

    /// Asks how many references the waiter takes.
    ///
    /// # Safety
    /// The caller is the completer, and has not asked before.
    #[inline]
    pub(super) unsafe fn wanted(this: NonNull<Self>) -> usize {
        // SAFETY: the link is the completer's (rule 5), and is asked only this once.
        unsafe {
            (*this.as_ptr()).race_check.write();
            match Self::target(this) {
                Target::Callback(vtable) => (vtable.wanted)(this),
                _ => usize::from((*this.as_ptr()).target.addr() & TAG != BORROWED_EDGE),
            }
        }
    }

    /// Turns a task link into its task, giving it a reference to the ready `value`.
    ///
    /// # Safety
    /// The caller owns the link, which is a task link whose task may run, and that reference.
    #[inline]
    pub(in crate::value) unsafe fn into_task(this: NonNull<Self>, value: Cell) -> Runnable {
        // SAFETY: the link is ours to write. A task link's tag is 0, so it starts with a task header.
        unsafe {
            (*this.as_ptr()).next = value.0.as_ptr().cast();
            Runnable::from_raw(this.cast())
        }
    }

    /// The value that `into_task` gave to a running task.
    ///
    /// # Safety
    /// `task` came from `into_task`, and the caller is running it.
    #[inline]
    pub(in crate::value) unsafe fn value_of(task: NonNull<TaskHeader>) -> Cell {
        let link = task.cast::<Self>().as_ptr();
        // SAFETY: the link is the running task's, and `into_task` left a value in `next`.
        unsafe {
            (*link).race_check.write();
            Cell(NonNull::new_unchecked((*link).next.cast()))
        }
    }
}

/// A link with the waiter's own data after it.
#[repr(C)]
pub(in crate::value) struct Waiter<T> {
    pub(in crate::value) link: Link,
    pub(in crate::value) data: T,
}
