//! The event that a blocked thread sleeps on.

use std::task::Wake;

use crate::diagnostic::Diagnostic;
use crate::sync::{Acquire, Arc, AtomicUsize, Condvar, Instant, Mutex, Relaxed, Release};

/// Counts down to zero and wakes one thread. Whoever signals holds an `Arc` of it, so the woken
/// thread may free everything else at once.
pub(crate) struct Signal {
    /// The number of events still missing, and [`INTERRUPTED`].
    missing: AtomicUsize,
    parker: AtomicUsize,
    /// Why the wait was interrupted. Its lock also guards the sleep.
    verdict: Mutex<Option<Diagnostic>>,
    bell: Condvar,
}

const INTERRUPTED: usize = 1 << (usize::BITS - 1);

const AWAKE: usize = 0;
const PARKED: usize = 1;
/// The next `park` returns at once.
const NOTIFIED: usize = 2;

impl Signal {
    pub(crate) fn new(missing: usize) -> Arc<Self> {
        Arc::new(Self {
            missing: AtomicUsize::new(missing),
            parker: AtomicUsize::new(AWAKE),
            verdict: Mutex::new(None),
            bell: Condvar::default(),
        })
    }

    /// Whether every event has happened.
    pub(crate) fn is_set(&self) -> bool {
        // ORDERING: Acquire meets the Release in `count_down` and `set`.
        self.missing.load(Acquire) & !INTERRUPTED == 0
    }

    /// Whether the signal is set or interrupted.
    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        // ORDERING: Acquire meets the Release in `count_down`, `set` and `interrupt`.
        let missing = self.missing.load(Acquire);
        missing == 0 || missing >= INTERRUPTED
    }

    pub(crate) fn count_down(&self) {
        // ORDERING: Release hands what the event stands for to `is_over`. Later events continue
        // the release sequence.
        if self.missing.fetch_sub(1, Release) == 1 {
            self.unpark();
        }
    }

    /// Sets the signal, however often it is called.
    pub(crate) fn set(&self) {
        // ORDERING: Release, to `is_over` and `rearm`.
        self.missing.fetch_and(INTERRUPTED, Release);
        self.unpark();
    }

    /// Makes a signal of one event ready for another `set`.
    pub(crate) fn rearm(&self) {
        // ORDERING: Acquire meets the Release of a `set` that we overwrite, so that the caller
        // sees what it announced.
        self.missing.fetch_or(1, Acquire);
    }

    /// Ends the wait early, with `why` as its result.
    pub(crate) fn interrupt(&self, why: Diagnostic) {
        let earlier = self.verdict.lock().replace(why);
        // ORDERING: Release, to `is_over`, so that the waiter locks after we have.
        self.missing.fetch_or(INTERRUPTED, Release);
        self.unpark();
        drop(earlier);
    }

    pub(crate) fn take_verdict(&self) -> Option<Diagnostic> {
        self.verdict.lock().take()
    }

    /// Sleeps until `unpark` or `deadline`, or for no reason. Only one thread may call it.
    pub(crate) fn park(&self, deadline: Option<Instant>) {
        let guard = self.verdict.lock();
        // ORDERING: the Acquire meets the Release in `unpark`, whichever swap took the notification,
        // so we see whatever was done before it.
        if self.parker.swap(PARKED, Relaxed) == AWAKE {
            drop(self.bell.wait(guard, deadline));
        }
        self.parker.swap(AWAKE, Acquire);
    }

    /// Ends the current or the next `park`. It locks only if the thread is asleep.
    pub(crate) fn unpark(&self) {
        // ORDERING: Release, to `park`.
        if self.parker.swap(NOTIFIED, Release) == PARKED {
            // The sleeper holds the lock from announcing itself until it is in the condvar.
            drop(self.verdict.lock());
            self.bell.notify_one();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.set();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.set();
    }
}
