//! Deciding when a piece of a loop forks.
//!
//! A loop is halved until there are about [`PIECES_PER_WORKER`] pieces a worker. That alone would
//! leave the other workers idle while the last piece runs. So each piece also watches its
//! *reserve*: the newest half that its thread has forked and not yet come back for. Thieves take
//! the oldest half first, so once the reserve has started, this thread has nothing left to offer.
//! The piece then splits the items that remain, into one piece for each worker.
//!
//! Every fork halves its piece, so a thread never has more than log2(n) halves on offer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::DeviceRef;

const PIECES_PER_WORKER: usize = 8;

/// The reserve of a whole loop, which has forked nothing yet.
static NO_RESERVE: AtomicBool = AtomicBool::new(true);

/// One of the ways to make a splitter, for a device and a number of items.
pub(super) type Kind = fn(DeviceRef, usize) -> Splitter;

/// What holds for all the pieces of a loop.
#[derive(Clone, Copy)]
pub(super) struct Splitter {
    device: DeviceRef,
    /// The whole loop's [`Share::grain`].
    grain: usize,
    /// No piece is shorter than this, unless the whole loop is.
    shortest: usize,
    /// Whether a piece that runs out of reserve splits again.
    adaptive: bool,
}

/// What holds for one piece. It is two words, so that it is passed in registers.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    /// A longer piece forks.
    grain: usize,
    /// Whether the reserve has started.
    // ORDERING: Relaxed, as a hint: a stale read only changes where the loop is cut.
    reserve_taken: &'a AtomicBool,
}

impl Splitter {
    /// For a loop of `len` items whose pieces cost nothing to start.
    #[inline]
    pub(super) fn adaptive(device: DeviceRef, len: usize) -> Self {
        let pieces = (device.parallelism().max(1)).saturating_mul(PIECES_PER_WORKER);
        Self {
            device,
            grain: len.div_ceil(pieces).max(1),
            shortest: 1,
            adaptive: true,
        }
    }

    /// For a loop that pays for each piece, and so is split only once.
    #[inline]
    pub(super) fn coarse(device: DeviceRef, len: usize) -> Self {
        Self {
            adaptive: false,
            ..Self::adaptive(device, len)
        }
    }

    /// The same, with no piece shorter than `shortest`.
    #[inline]
    pub(super) fn at_least(self, shortest: usize) -> Self {
        Self { shortest, ..self }
    }

    /// Starts the loop on the device, so that a loop too short to fork runs where a long one would.
    #[inline]
    pub(super) fn start<R: Send>(&self, whole: impl FnOnce(Share<'_>) -> R + Send) -> R {
        self.device.inside(|| {
            whole(Share {
                grain: self.grain,
                reserve_taken: &NO_RESERVE,
            })
        })
    }

    /// Whether a piece with `len` items to go should fork now. Never so for a single item.
    #[inline]
    pub(super) fn should_fork(&self, share: &mut Share<'_>, len: usize) -> bool {
        if len / 2 < self.shortest.max(1) {
            return false;
        }
        if len <= share.grain && self.adaptive && share.reserve_taken.load(Relaxed) {
            share.grain = len.div_ceil(self.device.parallelism().max(2));
        }
        len > share.grain
    }

    /// As [`should_fork`](Self::should_fork), for a piece that had no need to when it was longer.
    #[inline]
    pub(super) fn should_fork_after_all(&self, share: &mut Share<'_>, len: usize) -> bool {
        share.reserve_taken.load(Relaxed) && self.should_fork(share, len)
    }

    /// Runs the two halves of a piece, each once. The back half is the front one's reserve, and is
    /// told whether it has moved to another thread.
    #[inline]
    pub(super) fn fork<A: Send, B: Send>(
        &self,
        share: Share<'_>,
        front: impl FnMut(Share<'_>) -> A + Send,
        back: impl FnMut(Share<'_>, bool) -> B + Send,
    ) -> (A, B) {
        // Each half is handed one pointer. Larger closures would be copied into the fork by wide
        // loads, which stall on the narrow stores that have just made them.
        let reserve_taken = AtomicBool::new(false);
        let front_share = Share {
            reserve_taken: &reserve_taken,
            ..share
        };
        let front = &mut (front, front_share);
        let back = &mut (back, share, &reserve_taken);
        self.device.join_context(
            move |_| {
                let (run, share) = front;
                run(*share)
            },
            move |context| {
                let (run, share, started) = back;
                started.store(true, Relaxed);
                run(*share, context.migrated())
            },
        )
    }
}
