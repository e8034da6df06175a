//! Who polls a future, and who frees its node: one word of four flags and the number of wakers.
//! Wakers keep the node's memory, but not its value.
//!
//! | Flag | Meaning |
//! |---|---|
//! | `QUEUED` | a queue has the task; or, with `RUNNING`, it must be polled again |
//! | `RUNNING` | a thread has the future. It stays set once the future has ended |
//! | `CANCELLED` | the task must drop the future without polling it |
//! | `VALUE` | the value has not been destroyed |
//!
//! Whoever makes the word `QUEUED` without `RUNNING` queues the task. Whoever leaves it with no
//! waker and no `VALUE` frees the memory. A poll that is pending and leaves no waker abandons the
//! value. A suspended future that loses its last waker is polled once more, to that end.
//!
//! A *stopper* is a waker that is only ever used to end the future, such as its group's. It counts as
//! a waker, and again in two bits of its own. A future has at most two for long. More than three
//! would carry into the count of wakers, which only makes the future look able to go on.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::device::DeviceRef;
use crate::sync::{AcqRel, Acquire, AtomicUsize, Relaxed, Release};
use crate::task::{Runnable, TaskHeader};
use crate::value::kernel::{Cell, VTable};

const QUEUED: usize = 1;
const RUNNING: usize = 2;
const CANCELLED: usize = 4;
const VALUE: usize = 8;
const STOPPER: usize = 16;
const WAKER: usize = 64;

#[repr(C)]
pub(super) struct Prefix {
    task: TaskHeader,
    /// ORDERING: a poll starts with Acquire. Suspending and using a waker are Release, and
    /// `release_value`, which comes before every free, acquires. That hands the future from one poll to the next, what a waker announces to
    /// the poll that it causes, and every use of the memory to the thread that frees it.
    word: AtomicUsize,
}

impl Prefix {
    /// For a future whose task is about to be queued.
    #[inline]
    pub(super) fn new(vtable: &'static VTable) -> Self {
        Self {
            task: vtable.task_header(),
            word: AtomicUsize::new(QUEUED | VALUE),
        }
    }
}

/// A pointer to a node that has a [`Prefix`]. It owns nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node(pub(super) Cell);

/// What became of a future whose poll was pending.
pub(super) enum Suspend {
    /// A waker will queue it.
    Waiting,
    /// It was woken during the poll, and the caller must queue it.
    Woken,
    /// It has no waker, and the caller still has it.
    Stranded,
}

fn is_suspended(word: usize) -> bool {
    word & (QUEUED | RUNNING) == 0
}

/// The number of wakers that are not stoppers.
fn wakers_in(word: usize) -> usize {
    word / WAKER - word % WAKER / STOPPER
}

impl Node {
    /// # Safety
    /// The caller keeps the memory allocated: it is the task or the value, or has a waker.
    #[inline]
    unsafe fn word<'a>(self) -> &'a AtomicUsize {
        // SAFETY: the memory is allocated, and a future's node has this prefix.
        unsafe { &(*self.0.prefix::<Prefix>().as_ptr()).word }
    }

    /// # Safety
    /// The caller has the duty to queue the task.
    #[inline]
    pub(super) unsafe fn task(self) -> (DeviceRef, Runnable) {
        // SAFETY: the future has not ended, so the task's reference keeps the node allocated. Only
        // one thread at a time has the duty, so no other `Runnable` stands for this run.
        unsafe {
            let device = DeviceRef::from_id(self.0.header().device);
            (device, Runnable::from_raw(self.0.prefix()))
        }
    }

    /// Goes from `QUEUED` to `RUNNING`, which gives the caller the future. Returns false if that is
    /// cancelled.
    ///
    /// # Safety
    /// The caller is the task, and has just been taken from its queue.
    #[inline]
    pub(super) unsafe fn start(self) -> bool {
        // SAFETY: the task's reference keeps the node allocated.
        let word = unsafe { self.word() };
        if word.load(Acquire) == QUEUED | VALUE {
            // ORDERING: Relaxed. With no waker, nobody else can change the word.
            word.store(RUNNING | VALUE, Relaxed);
            return true;
        }
        word.fetch_xor(QUEUED | RUNNING, Acquire) & CANCELLED == 0
    }

    /// Whether the future has been woken since its poll started, as a hint.
    ///
    /// # Safety
    /// The caller has `RUNNING`.
    pub(super) unsafe fn is_woken(self) -> bool {
        // SAFETY: the task's reference keeps the node allocated while the future has not ended.
        // ORDERING: Relaxed, as `suspend` looks again.
        unsafe { self.word() }.load(Relaxed) & QUEUED != 0
    }

    /// The number of wakers that are not stoppers, as a hint.
    ///
    /// # Safety
    /// The caller has `RUNNING`.
    pub(super) unsafe fn wakers(self) -> usize {
        // SAFETY: the task's reference keeps the node allocated while the future has not ended.
        // ORDERING: Relaxed, as no access depends on it.
        wakers_in(unsafe { self.word() }.load(Relaxed))
    }

    /// Gives up `RUNNING`, unless nothing could wake the future.
    ///
    /// # Safety
    /// The caller has `RUNNING`, and does not use the node again unless the result says so.
    #[inline]
    pub(super) unsafe fn suspend(self) -> Suspend {
        let suspend = |word| (word != RUNNING | VALUE).then_some(word & !RUNNING);
        // SAFETY: the task's reference keeps the node allocated up to the update.
        match unsafe { self.word() }.fetch_update(Release, Relaxed, suspend) {
            Ok(before) if before & QUEUED == 0 => Suspend::Waiting,
            Ok(_) => Suspend::Woken,
            Err(_) => Suspend::Stranded,
        }
    }

    /// Takes `RUNNING` of a suspended future without polling it, so that it cannot end. Returns its
    /// number of wakers that are not stoppers.
    ///
    /// # Safety
    /// The memory is allocated during the call.
    pub(super) unsafe fn pause(self) -> Option<usize> {
        let pause = |word| is_suspended(word).then_some(word | RUNNING);
        // SAFETY: the caller keeps the memory allocated.
        // ORDERING: Relaxed, as the caller does not touch the future, and this update continues the
        // release sequence of the last poll. The lock under which it found the node orders its
        // reads of the header, and the state word's Acquire those of the links.
        let before = unsafe { self.word() }.fetch_update(Relaxed, Relaxed, pause);
        before.ok().map(wakers_in)
    }

    /// Undoes `pause`, and returns the task if it must be queued: because of `cancel`, or of a wake
    /// or the loss of the last waker meanwhile.
    ///
    /// # Safety
    /// The caller paused the future, and does not use the node again.
    pub(super) unsafe fn resume(self, cancel: bool) -> Option<(DeviceRef, Runnable)> {
        let next = |word: usize| match word & !RUNNING {
            // A wake shows that the caller was wrong to think that none could come.
            word if word & QUEUED != 0 => word,
            word if cancel => word | CANCELLED | QUEUED,
            word if word < WAKER => word | QUEUED,
            word => word,
        };
        // SAFETY: the task's reference keeps the node allocated up to the update. After it we go on
        // only if we left the word `QUEUED` without `RUNNING`, which is the duty to queue the task.
        unsafe {
            // ORDERING: Release puts the caller's reading of the value's waiters before the next
            // poll's Acquire, and so before the completion that frees them.
            let (Ok(before) | Err(before)) =
                (self.word()).fetch_update(Release, Relaxed, |word| Some(next(word)));
            (!is_suspended(next(before))).then(|| self.task())
        }
    }

    /// Lets go of the memory for the value, and returns whether it must be freed now.
    ///
    /// # Safety
    /// Either the value is being destroyed, or it was and the caller has just given up the last waker.
    #[inline]
    pub(super) unsafe fn release_value(self) -> bool {
        // SAFETY: `VALUE` keeps the memory until we clear it, or else we are its last user. With the
        // future gone, only a waker can make another, so a count of none is final.
        let word = unsafe { self.word() };
        word.load(Acquire) < WAKER || word.fetch_and(!VALUE, AcqRel) < WAKER
    }

    /// # Safety
    /// The memory is allocated during the call.
    #[inline]
    unsafe fn add_waker(self, count: usize) {
        // SAFETY: the caller keeps the memory allocated.
        // ORDERING: Relaxed, as the new waker reaches another thread only by synchronising.
        if unsafe { self.word() }.fetch_add(count, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// A waker that is only lent, and so is not counted.
    ///
    /// # Safety
    /// The caller has `RUNNING` for as long as the result is used.
    #[inline]
    pub(super) unsafe fn lend_waker(self) -> ManuallyDrop<Waker> {
        // SAFETY: the table's functions need only that the memory is allocated, which the running
        // task sees to for this waker, and the count for its clones. They are all thread-safe.
        ManuallyDrop::new(unsafe { Waker::new(self.0.0.as_ptr().cast(), &WAKER_VTABLE) })
    }

    /// The future that `waker` wakes, if it is one of ours and not a stopper.
    pub(super) fn of(waker: &Waker) -> Option<Self> {
        let cell = NonNull::new(waker.data().cast_mut().cast()).map(Cell)?;
        ptr::eq(waker.vtable(), &WAKER_VTABLE).then_some(Self(cell))
    }
}

static WAKER_VTABLE: RawWakerVTable = RawWakerVTable::new(
    clone_waker,
    use_waker::<true, WAKER>,
    use_waker::<true, 0>,
    use_waker::<false, WAKER>,
);

static STOPPER_VTABLE: RawWakerVTable = RawWakerVTable::new(
    clone_waker,
    use_waker::<true, { WAKER + STOPPER }>,
    use_waker::<true, 0>,
    use_waker::<false, { WAKER + STOPPER }>,
);

/// A clone of `waker`, for a holder that wakes a future only to end it. It does not keep a closing
/// device from dropping the future.
pub(crate) fn stopper(waker: &Waker) -> Waker {
    let Some(node) = Node::of(waker) else {
        return waker.clone();
    };
    // SAFETY: `waker` keeps the memory allocated. From then on the new waker's count does, which is
    // what its table gives up. The table's functions are all thread-safe.
    unsafe {
        node.add_waker(WAKER + STOPPER);
        Waker::new(waker.data(), &STOPPER_VTABLE)
    }
}

/// # Safety
/// `data` is that of a live waker with one of our tables.
unsafe fn node_of(data: *const ()) -> Node {
    // SAFETY: `lend_waker` made it from a cell, which is not null.
    Node(Cell(unsafe {
        NonNull::new_unchecked(data.cast_mut().cast())
    }))
}

/// # Safety
/// `data` is that of a live waker with one of our tables.
unsafe fn clone_waker(data: *const ()) -> RawWaker {
    // SAFETY: the waker that is cloned keeps the memory allocated.
    unsafe { node_of(data).add_waker(WAKER) };
    RawWaker::new(data, &WAKER_VTABLE)
}

/// Wakes the future, gives up the waker, or both. It never polls, as its caller may hold a lock.
///
/// # Safety
/// `data` is that of a live waker with one of our tables. `GIVE_UP` is 0, or else the waker
/// is consumed, and that is what it added to the word.
unsafe fn use_waker<const WAKE: bool, const GIVE_UP: usize>(data: *const ()) {
    let next = |before: usize| {
        let after = before - GIVE_UP;
        let stranded = after < WAKER && is_suspended(after);
        after | (usize::from(WAKE || stranded) * QUEUED)
    };
    // SAFETY: the waker keeps the memory allocated up to the update. After it we go on only with the
    // duty to queue the task, or as the last user of the memory, with no waker and no `VALUE` left.
    // Then the table's `free` finds the same, and frees it.
    unsafe {
        let node = node_of(data);
        let (Ok(before) | Err(before)) =
            (node.word()).fetch_update(Release, Relaxed, |word| Some(next(word)));
        if is_suspended(before) && !is_suspended(next(before)) {
            let (device, task) = node.task();
            device.submit_woken(task);
        } else if GIVE_UP > 0 && next(before) < VALUE {
            (VTable::of(node.0.prefix()).free)(node.0);
        }
    }
}
