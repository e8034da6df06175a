//! One thread's queue of a scope's tasks.
//!
//! A queue that has tasks holds one unit of its scope's [`Busy`] count. It takes the unit when it
//! is pushed to without one, and gives it up only when it is found empty, so a thread that keeps
//! making and running tasks never touches the count.

use std::collections::VecDeque;

use super::job::Job;
use crate::sync::spin_lock::SpinLock;
use crate::sync::{Acquire, AtomicU64, AtomicUsize, Relaxed, Release, capacity};

/// From a queue this long a thief takes half, up to `MOST_STOLEN`. A shorter one is most likely the
/// spine of a tree, whose oldest task is half of the work.
const LONG: usize = capacity(32, 3);
const MOST_STOLEN: usize = 256;
/// A buffer that a burst has grown past this is freed when it is empty.
const KEPT: usize = 1024;

/// The order in which a thread runs the tasks that it has spawned in a scope. Other threads steal
/// the oldest either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpawnOrder {
    /// The newest first, which keeps a tree of tasks small and its data in the cache.
    #[default]
    Lifo,
    /// The oldest first.
    Fifo,
}

/// How many threads, queues and promised arrivals keep a scope from ending.
pub(super) struct Busy(AtomicUsize);

impl Busy {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Adds a unit. The caller has one, or holds the lock of a queue that has one, or is the owner.
    #[inline]
    pub(super) fn acquire(&self) {
        // ORDERING: Relaxed, as the unit that the caller relies on is released after this.
        self.0.fetch_add(1, Relaxed);
    }

    /// Gives up a unit, and returns whether it was the last.
    #[inline]
    pub(super) fn release(&self) -> bool {
        // ORDERING: Release hands what the unit's tasks did to the Acquire in `units`.
        self.0.fetch_sub(1, Release) == 1
    }

    #[inline]
    pub(super) fn units(&self) -> usize {
        // ORDERING: Acquire meets every earlier `release`, as all changes are read-modify-writes.
        self.0.load(Acquire)
    }
}

pub(super) struct Queue {
    jobs: SpinLock<Jobs>,
    /// ORDERING: Relaxed. It is written under the lock. A reader without the lock takes it as a
    /// hint, or has run the fence that pairs with the one in `Tasks::announce`.
    len: AtomicUsize,
    /// The number of the newest task. ORDERING: Relaxed, as it only chooses among panics.
    clock: AtomicU64,
}

struct Jobs {
    list: VecDeque<Job>,
    has_unit: bool,
}

impl Queue {
    pub(super) fn new() -> Self {
        Self {
            jobs: SpinLock::new(Jobs {
                list: VecDeque::new(),
                has_unit: false,
            }),
            len: AtomicUsize::new(0),
            clock: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.len.load(Relaxed) > 0
    }

    /// Queues `job`, and returns whether the queue was empty. The caller has a unit.
    #[inline]
    pub(super) fn push(&self, mut job: Job, busy: &Busy, owners: &Self) -> bool {
        let mut jobs = self.jobs.lock();
        if !jobs.has_unit {
            self.activate(&mut jobs, busy, owners);
        }
        job.number = self.clock.load(Relaxed) + 1;
        self.clock.store(job.number, Relaxed);
        jobs.list.push_back(job);
        self.len.store(jobs.list.len(), Relaxed);
        jobs.list.len() == 1
    }

    #[cold]
    fn activate(&self, jobs: &mut Jobs, busy: &Busy, after: &Self) {
        busy.acquire();
        jobs.has_unit = true;
        jobs.list.reserve(8);
        self.catch_up(after);
    }

    /// Numbers this queue's next tasks after those that `other` has had. Call it under the lock.
    fn catch_up(&self, other: &Self) {
        let clock = self.clock.load(Relaxed).max(other.clock.load(Relaxed));
        self.clock.store(clock, Relaxed);
    }

    /// Takes the next task, or the one that a seeded device has drawn. The caller has a unit.
    #[inline]
    pub(super) fn pop(&self, order: SpawnOrder, draw: Option<usize>, busy: &Busy) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        let len = jobs.list.len();
        if len == 0 {
            jobs.rest(busy);
            return None;
        }
        self.len.store(len - 1, Relaxed);
        match (draw, order) {
            (Some(draw), _) => jobs.list.swap_remove_back(draw % len),
            (None, SpawnOrder::Lifo) => jobs.list.pop_back(),
            (None, SpawnOrder::Fifo) => jobs.list.pop_front(),
        }
    }

    /// For a thread that has a unit, and stops popping before it has found the queue empty.
    pub(super) fn leave(&self, busy: &Busy) {
        let mut jobs = self.jobs.lock();
        if jobs.list.is_empty() {
            jobs.rest(busy);
        }
    }

    /// Gives the caller a unit if the queue has a task, and returns whether it did.
    pub(super) fn enter(&self, busy: &Busy) -> bool {
        let jobs = self.jobs.lock();
        let has_work = !jobs.list.is_empty();
        if has_work {
            busy.acquire();
        }
        has_work
    }

    /// Takes the oldest task of `victim`, and a unit with it. From a long queue it also moves a
    /// batch to this one, which must be another. `before` says which has the lower number.
    pub(super) fn steal(&self, victim: &Self, before: bool, busy: &Busy) -> Option<Job> {
        // Two threads may steal from each other, so the locks have an order.
        let (mut ours, mut theirs);
        if before {
            (ours, theirs) = (self.jobs.lock(), victim.jobs.lock());
        } else {
            (theirs, ours) = (victim.jobs.lock(), self.jobs.lock());
        }
        let len = theirs.list.len();
        let oldest = theirs.list.pop_front()?;
        if len >= LONG {
            if !ours.has_unit {
                self.activate(&mut ours, busy, victim);
            }
            (ours.list).extend(theirs.list.drain(..(len / 2).min(MOST_STOLEN)));
            self.len.store(ours.list.len(), Relaxed);
        }
        victim.len.store(theirs.list.len(), Relaxed);
        self.catch_up(victim);
        busy.acquire();
        if len == 1 {
            theirs.rest(busy);
        }
        Some(oldest)
    }
}

impl Jobs {
    /// Gives up the unit of an empty queue. The caller has another, so it is not the last.
    fn rest(&mut self, busy: &Busy) {
        if std::mem::take(&mut self.has_unit) {
            busy.release();
            if self.list.capacity() > KEPT {
                self.list = VecDeque::new();
            }
        }
    }
}
