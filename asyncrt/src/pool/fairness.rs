//! Noticing, at next to no cost, that work from outside a pool has waited too long.
//!
//! A busy worker reads no clock until a submitter raises the pool's [`Attention`]. From then on it
//! times the wait with a [`Stopwatch`], and lowers the flag when it finds that the work has gone.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, fence};
use std::time::Duration;

use crate::sync::{Instant, Relaxed, SeqCst};

std::thread_local! {
    /// What a fired timer queues is late already, so it does not wait behind other outside work.
    static IS_TIMER_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread, for the rest of its life, as one that only fires timers. Loom's threads
/// share one real thread, so there it marks none.
pub(super) fn become_timer_thread() {
    IS_TIMER_THREAD.set(!cfg!(loom));
}

#[inline]
pub(super) fn is_timer_thread() -> bool {
    IS_TIMER_THREAD.get()
}

/// Where time cannot be read, or must decide nothing, fairness goes by count alone.
pub(super) const HAS_CLOCK: bool = !cfg!(any(loom, no_threads));

/// Whatever the time, a busy worker looks beyond its own newest task once in this many.
pub(super) const PERIOD: usize = 64;
/// How long a worker goes on with its own work once it has seen that outside work is waiting.
pub(super) const GRACE: Duration = Duration::from_millis(5);

/// A flag, kept as the mask for a worker's count of tasks, so that one test covers both the flag and
/// the [`PERIOD`].
///
/// ORDERING: Relaxed, and hidden from loom. It carries no data, and if a raise were lost the period
/// would still serve the work.
pub(super) struct Attention(AtomicUsize);

impl Attention {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(PERIOD - 1))
    }

    #[inline]
    pub(super) fn mask(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_raised(&self) -> bool {
        self.mask() == 0
    }

    /// Call it after queueing the work and a `SeqCst` fence.
    pub(super) fn raise(&self) {
        // A stream of submissions only reads the line that every worker reads.
        if !self.is_raised() {
            self.0.store(0, Relaxed);
        }
    }

    pub(super) fn lower_unless(&self, has_work: impl Fn() -> bool) {
        if self.is_raised() && !has_work() {
            self.0.store(PERIOD - 1, Relaxed);
            // ORDERING: pairs with the fence before `raise`. Either that sees the flag lowered, or
            // we see the work.
            fence(SeqCst);
            if has_work() {
                self.raise();
            }
        }
    }
}

/// While a [`Stopwatch`] is quick, its user reads it only once in this many tasks.
pub(super) const STRIDE: usize = 8;

/// Times the waits of outside work, and notices when the tasks in between are too short to be worth
/// a reading each.
#[derive(Default)]
pub(super) struct Stopwatch {
    /// The first reading of this wait.
    first: Cell<Option<Instant>>,
    last: Cell<Option<Instant>>,
    /// How many readings in a row came within [`QUICK`](Self::QUICK) of the one before.
    quick_readings: Cell<u8>,
}

impl Stopwatch {
    const QUICK: Duration = Duration::from_micros(100);

    /// Ends the present wait.
    pub(super) fn reset(&self) {
        self.first.set(None);
    }

    pub(super) fn is_quick(&self) -> bool {
        self.quick_readings.get() >= 16
    }

    /// Reads the clock. If the [`GRACE`] has passed since the wait began, ends it and returns true.
    pub(super) fn has_run_out(&self) -> bool {
        if !HAS_CLOCK {
            return false;
        }
        let now = Instant::now();
        let first = self.first.get().unwrap_or(now);
        let run_out = now >= first + GRACE;
        self.first.set((!run_out).then_some(first));
        let last = self.last.replace(Some(now));
        let quick = !run_out && last.is_some_and(|last| now <= last + Self::QUICK);
        let readings = self.quick_readings.get();
        self.quick_readings
            .set(if quick { readings.saturating_add(1) } else { 0 });
        run_out
    }
}
