//! Noticing, at next to no cost, that work from outside a pool has waited too long.
//!
//! A busy worker reads no clock until a submitter raises the pool's [`Attention`]. From then on it
//! times the wait with a [`Stopwatch`], and lowers the flag when it finds that the work has gone.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, fence};
use std::time::{Duration, Instant};

use crate::sync::{Relaxed, SeqCst};

/// Where time cannot be read, or must decide nothing, fairness goes by count alone.
pub(super) const HAS_CLOCK: bool = !cfg!(any(loom, target_family = "wasm"));

/// Whatever the time, a busy worker looks beyond its own newest task once in this many.
pub(super) const PERIOD: usize = 64;
/// How long a worker goes on with its own work once it has seen that outside work is waiting.
const GRACE: Duration = Duration::from_millis(5);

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

/// Times one wait of outside work. While its calls come microseconds apart, it reads the clock on
/// only one in [`STRIDE`](Self::STRIDE).
#[derive(Default)]
pub(super) struct Stopwatch {
    /// The first reading and the last.
    readings: Cell<Option<(Instant, Instant)>>,
    /// The calls since two readings were last far apart.
    quick_calls: Cell<usize>,
}

impl Stopwatch {
    const STRIDE: usize = 8;
    const QUICK: Duration = Duration::from_micros(20);

    pub(super) fn reset(&self) {
        self.readings.set(None);
        self.quick_calls.set(0);
    }

    /// Whether the [`GRACE`] has passed since the first call. If so, the next call is a first again.
    pub(super) fn has_run_out(&self) -> bool {
        let calls = self.quick_calls.replace(self.quick_calls.get() + 1);
        if !HAS_CLOCK || (calls > 2 * Self::STRIDE && !calls.is_multiple_of(Self::STRIDE)) {
            return false;
        }
        let now = Instant::now();
        let (first, last) = self.readings.get().unwrap_or((now, now));
        self.readings.set(Some((first, now)));
        if now - last > Self::QUICK {
            self.quick_calls.set(0);
        }
        let run_out = now - first >= GRACE;
        if run_out {
            self.reset();
        }
        run_out
    }
}
