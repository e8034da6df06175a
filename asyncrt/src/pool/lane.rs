//! The part of a pool's thread that other threads see.

use std::ops::Add;

use super::deque::{Deque, Stealer};
use super::forks::ForkStack;
use super::injector::Injector;
use crate::sync::{Arc, CachePadded, FIRST_COUNT, Relaxed};

/// Counts of what one thread, or a group of threads, has done since its device opened. They wrap,
/// which a long run on a 32-bit target can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerStats {
    /// Tasks taken from a queue and run. Unstolen forks and tasks run by `wait` are calls, and do
    /// not count.
    pub tasks: usize,
    /// Times it took work from another thread.
    pub steals: usize,
    /// Times it went to sleep for lack of work.
    pub sleeps: usize,
    /// Times it blocked and gave its place to a spare thread.
    pub spare_threads: usize,
}

impl Add for WorkerStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tasks: self.tasks.wrapping_add(other.tasks),
            steals: self.steals.wrapping_add(other.steals),
            sleeps: self.sleeps.wrapping_add(other.sleeps),
            spare_threads: self.spare_threads.wrapping_add(other.spare_threads),
        }
    }
}

/// A count that one thread raises and any thread reads. Nothing depends on its ordering, so it is
/// hidden from loom.
pub(super) struct Counter(std::sync::atomic::AtomicUsize);

impl Default for Counter {
    fn default() -> Self {
        Self(FIRST_COUNT.into())
    }
}

impl Counter {
    #[inline(always)]
    pub(super) fn bump(&self) -> usize {
        let count = self.0.load(Relaxed).wrapping_add(1);
        self.0.store(count, Relaxed);
        count
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed).wrapping_sub(FIRST_COUNT)
    }
}

#[derive(Default)]
pub(super) struct Counters {
    pub(super) tasks: Counter,
    pub(super) steals: Counter,
    pub(super) sleeps: Counter,
    pub(super) spare_threads: Counter,
}

/// Workers keep their lanes for good. Spare threads and guests borrow theirs.
pub(super) struct Lane {
    /// Its place in the pool's list. The workers' lanes come first, in order.
    pub(super) index: usize,
    pub(super) tasks: Arc<Stealer>,
    pub(super) forks: Arc<ForkStack>,
    /// Tasks that only this worker may run.
    pub(super) mail: Injector,
    pub(super) counters: CachePadded<Counters>,
}

impl Lane {
    pub(super) fn new(index: usize, newest_first: bool) -> (Arc<Self>, Deque) {
        let deque = match newest_first {
            true => Deque::strictly_lifo(),
            false => Deque::new(),
        };
        let lane = Self {
            index,
            tasks: deque.stealer(),
            forks: ForkStack::new(),
            mail: Injector::new(),
            counters: CachePadded::default(),
        };
        (Arc::new(lane), deque)
    }

    /// Whether there seems to be something to steal.
    pub(super) fn has_work(&self) -> bool {
        self.tasks.has_work() || self.forks.has_work()
    }

    pub(super) fn stats(&self) -> WorkerStats {
        WorkerStats {
            tasks: self.counters.tasks.get(),
            steals: self.counters.steals.get(),
            sleeps: self.counters.sleeps.get(),
            spare_threads: self.counters.spare_threads.get(),
        }
    }
}
