//! The entries of a waiter list. Each lives inside the waiter that it stands for, so joining a list
//! takes no memory of the value's.

use std::ptr::{self, NonNull};

use super::cell::Cell;
use super::complete::Woken;
use crate::pool::DeviceId;
use crate::sync::{AcqRel, Acquire, AtomicU32, RaceCheck};
use crate::task::{Runnable, TaskHeader, TaskVTable};

#[repr(C, align(8))]
#[expect(missing_debug_implementations, reason = "only a sealed trait names it")]
pub struct Link {
    /// A pointer with one of the tags below. In a task link it is also the task's header.
    target: *const (),
    /// The next older link. When a task link fires, this becomes the value.
    pub(super) next: *mut Link,
    pub(super) race_check: RaceCheck,
}

const TASK: usize = 0;
const EDGE: usize = 1;
const DIRECT: usize = 2;
const BORROWED_EDGE: usize = 3;
const TAG: usize = 0b11;

const _: () = assert!(align_of::<TaskVTable>() > TAG && align_of::<Countdown>() > TAG);
const _: () = assert!(align_of::<DirectVTable>() > TAG);

/// What a link asks of the completer.
pub(super) enum Action {
    /// Queue the link itself as a task, on the value's device, with a reference.
    Task,
    /// Count this join down.
    Edge(NonNull<Countdown>),
    /// Call these.
    Direct(&'static DirectVTable),
}

/// A waiter that the completer serves itself.
pub(super) struct DirectVTable {
    /// Says whether the waiter takes a reference. Called before the value is ready, while others may
    /// spin, so it must not unwind or run users' code.
    pub(super) claim: unsafe fn(NonNull<Link>) -> bool,
    /// Called once the value is ready. It must not unwind. If it completes another value, it
    /// returns that one's waiters, so that chains run in a loop.
    pub(super) fire: unsafe fn(NonNull<Link>, Cell) -> Option<Woken>,
}

/// The start of a task that waits for several values.
#[repr(C)]
pub(super) struct Countdown {
    pub(super) task: TaskHeader,
    pub(super) missing: AtomicU32,
    pub(super) device: DeviceId,
}

impl Countdown {
    /// Counts `inputs` as ready, and returns the task if they were the last.
    ///
    /// # Safety
    /// Those inputs have not been counted before.
    #[inline(always)]
    pub(super) unsafe fn arrive(this: NonNull<Self>, inputs: u32) -> Option<Runnable> {
        // SAFETY: the task cannot run, and so be freed, before our inputs are counted.
        let missing = unsafe { &(*this.as_ptr()).missing };
        // ORDERING: Release hands our input to whoever counts the last one, whose Acquire, on the
        // load or on the subtraction, gathers them all.
        let last = missing.load(Acquire) == inputs || missing.fetch_sub(inputs, AcqRel) == inputs;
        // SAFETY: only one thread counts the last input, and the task may run then.
        last.then(|| unsafe { Runnable::from_raw(this.cast()) })
    }
}

impl Link {
    #[inline(always)]
    fn new<T>(target: *const T, tag: usize) -> Self {
        let target = target.map_addr(|address| address | tag).cast();
        Self {
            target,
            next: ptr::null_mut(),
            race_check: RaceCheck::new(),
        }
    }

    #[inline(always)]
    pub(super) fn task(vtable: *const TaskVTable) -> Self {
        Self::new(vtable, TASK)
    }

    /// An edge from a handle that the join has given up gets a reference in return.
    #[inline(always)]
    pub(super) fn edge(join: NonNull<Countdown>, given_up: bool) -> Self {
        Self::new(join.as_ptr(), if given_up { EDGE } else { BORROWED_EDGE })
    }

    #[inline(always)]
    pub(super) fn direct(vtable: &'static DirectVTable) -> Self {
        Self::new(vtable, DIRECT)
    }

    /// # Safety
    /// `this` is alive.
    #[inline(always)]
    pub(super) unsafe fn action(this: NonNull<Self>) -> Action {
        // SAFETY: the tag says which constructor made the link, and so what it points to.
        unsafe {
            let target = (*this.as_ptr()).target;
            let pointer = target.map_addr(|address| address & !TAG);
            match target.addr() & TAG {
                TASK => Action::Task,
                DIRECT => Action::Direct(&*pointer.cast()),
                _ => Action::Edge(NonNull::new_unchecked(pointer.cast_mut().cast())),
            }
        }
    }

    /// Asks whether the waiter takes a reference.
    ///
    /// # Safety
    /// The caller is the completer, and has not asked before (rule 5).
    #[inline(always)]
    pub(super) unsafe fn claim(this: NonNull<Self>) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            (*this.as_ptr()).race_check.write();
            match Self::action(this) {
                Action::Direct(vtable) => (vtable.claim)(this),
                _ => (*this.as_ptr()).target.addr() & TAG != BORROWED_EDGE,
            }
        }
    }

    /// Turns a task link into its task, giving it a reference to the ready `value`.
    ///
    /// # Safety
    /// The caller owns the link, which is a task link, and that reference.
    #[inline(always)]
    pub(super) unsafe fn into_task(this: NonNull<Self>, value: Cell) -> Runnable {
        // SAFETY: the caller's promise. The tag is 0, so the link starts with a task's header.
        unsafe {
            (*this.as_ptr()).next = value.0.as_ptr().cast();
            Runnable::from_raw(this.cast())
        }
    }

    /// The value that `into_task` gave to a running task.
    ///
    /// # Safety
    /// `task` came from `into_task`.
    #[inline(always)]
    pub(super) unsafe fn value_of(task: NonNull<TaskHeader>) -> Cell {
        let link = task.cast::<Self>().as_ptr();
        // SAFETY: the caller's promise.
        unsafe {
            (*link).race_check.write();
            Cell(NonNull::new_unchecked((*link).next.cast()))
        }
    }
}

/// A task link with its closure. The inline waiter moves into one when its value completes.
#[repr(C)]
pub(super) struct Waiter<F> {
    pub(super) link: Link,
    pub(super) closure: F,
}
