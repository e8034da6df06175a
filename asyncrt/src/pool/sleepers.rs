//! Which of a pool's threads are asleep, and the summary of that which is read without the lock.

use super::lane::Lane;
use super::signal::Signal;
use crate::sync::{Arc, AtomicUsize, Relaxed};

/// A summary of the pool's state that is read without the lock.
///
/// ORDERING: every access is Relaxed. It carries no data, decisions that must agree are made by
/// read-modify-writes of this one word, and a push from outside has its fences.
pub(super) struct Hint(AtomicUsize);

/// Some thread is asleep, or a spare one could be called in.
const ASLEEP: usize = 1;
/// No sleeper is the watcher.
const UNWATCHED: usize = 2;
/// One more thread could not run: every CPU has one, or a jobserver token is awaited. A push wakes
/// nobody then. Some thread is awake, so a searcher or the watcher is on duty, unless nobody sleeps and
/// `ASLEEP` stands for a vacancy: then the task waits until an awake thread comes to it or blocks.
const CROWDED: usize = 4;
/// One searching thread. The flags above change only under the lock; this count changes freely.
const SEARCHER: usize = 8;

impl Hint {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Whether new work should wake a thread: one is asleep, and none is searching.
    #[inline]
    pub(super) fn wants_work(&self) -> bool {
        self.0.load(Relaxed) & !UNWATCHED == ASLEEP
    }

    pub(super) fn is_searching(&self) -> bool {
        self.0.load(Relaxed) >= SEARCHER
    }

    pub(super) fn start_search(&self) {
        self.0.fetch_add(SEARCHER, Relaxed);
    }

    /// Ends the caller's search. Returns whether it was the last searcher and must settle the pool:
    /// some thread is asleep, and either none is the watcher or there is `more_work`.
    pub(super) fn end_search(&self, more_work: impl FnOnce() -> bool) -> bool {
        let hint = self.0.fetch_sub(SEARCHER, Relaxed) - SEARCHER;
        hint < SEARCHER && hint & ASLEEP != 0 && (hint & UNWATCHED != 0 || more_work())
    }

    /// Sets the flags, and returns whether any thread is searching. The caller holds the lock.
    pub(super) fn publish(&self, asleep: bool, unwatched: bool, crowded: bool) -> bool {
        let flags = usize::from(asleep) * ASLEEP
            + usize::from(unwatched) * UNWATCHED
            + usize::from(crowded) * CROWDED;
        let changed = (self.0.load(Relaxed) % SEARCHER) ^ flags;
        self.0.fetch_xor(changed, Relaxed) >= SEARCHER
    }
}

/// Where a thread is when it runs out of work, which decides what the ledger is told of its sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdleIn {
    /// Its thread's own loop, which ends with the pool.
    MainLoop,
    /// A blocking call that was made outside the pool's tasks.
    OutsideCall,
    /// A blocking call that one of the pool's tasks made.
    Task,
}

pub(super) struct Sleeper {
    pub(super) lane: Arc<Lane>,
    pub(super) signal: Arc<Signal>,
    pub(super) idle_in: IdleIn,
}

#[derive(Default)]
pub(super) struct Sleepers {
    pub(super) awake: usize,
    /// Most recent last.
    pub(super) asleep: Vec<Sleeper>,
    /// The watcher's lane index.
    pub(super) watcher: Option<usize>,
}

impl Sleepers {
    pub(super) fn position(&self, lane: &Lane) -> Option<usize> {
        self.asleep
            .iter()
            .rposition(|sleeper| sleeper.lane.index == lane.index)
    }
}
