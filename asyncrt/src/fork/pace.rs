//! How many items a loop runs before it looks up from its work.
//!
//! Between two *batches* a loop checks for a failure elsewhere, for idle workers, and for work from
//! outside the pool. A trivial body needs long batches, to be vectorised, and a slow one needs short
//! batches, to be fair. So a long piece times its items now and then.

use crate::pool::context;
use crate::sync::Instant;

/// A piece has at least this many batches, if it has that many items.
const BATCHES_PER_PIECE: usize = 32;
/// Long enough for a trivial body to be vectorised.
const LONGEST_BATCH: usize = 256;
/// How long a batch should take.
const BATCH_NANOSECONDS: u128 = 4_000;
/// The batches before the first reading of the clock, and between later ones.
const FIRST_TIMED: usize = 4;
const LATER_TIMED: usize = 32;

pub(super) struct Pace {
    batch: usize,
    longest: usize,
    /// When the clock was last read, unless the batches have a fixed length.
    since: Option<Instant>,
    /// The batches since then, and how many there may be.
    batches: usize,
    limit: usize,
}

impl Pace {
    /// For a piece of `len` items.
    #[inline]
    pub(super) fn new(len: usize) -> Self {
        Self::up_to(len / BATCHES_PER_PIECE)
    }

    /// With no batch longer than `longest`.
    #[inline]
    pub(super) fn up_to(longest: usize) -> Self {
        let longest = longest.clamp(1, LONGEST_BATCH);
        let timed = longest > 1 && is_on_pool_with_workers();
        Self {
            batch: if timed { 1 } else { longest },
            longest,
            since: timed.then(Instant::now),
            batches: 0,
            limit: if timed { FIRST_TIMED } else { usize::MAX },
        }
    }

    /// Whether every batch is one item. Then all that [`look_up`](Self::look_up) has to do is
    /// [`context::let_outside_work_start`].
    #[inline]
    pub(super) fn is_one_by_one(&self) -> bool {
        self.longest == 1
    }

    /// The length of the next batch, with `left` items to go.
    #[inline]
    pub(super) fn batch(&self, left: usize) -> usize {
        self.batch.min(left)
    }

    /// To be called after each batch.
    #[inline]
    pub(super) fn look_up(&mut self) {
        self.batches += 1;
        let others_wait = context::let_outside_work_start();
        if self.batches >= self.limit || (others_wait && self.batch > 1) {
            self.measure();
        }
    }

    #[cold]
    fn measure(&mut self) {
        let batches = std::mem::take(&mut self.batches);
        if let Some(since) = &mut self.since {
            let now = Instant::now();
            let took = (now - std::mem::replace(since, now)).as_nanos().max(1);
            let batch = BATCH_NANOSECONDS * (batches * self.batch) as u128 / took;
            self.batch = batch.clamp(1, self.longest as u128) as usize;
            self.limit = LATER_TIMED;
        }
    }
}

/// Only there can work from outside start beside a loop. Elsewhere no clock is read.
fn is_on_pool_with_workers() -> bool {
    context::with_worker(context::worker_device(), |worker| {
        worker.is_some_and(|worker| worker.pool().has_workers())
    })
}
