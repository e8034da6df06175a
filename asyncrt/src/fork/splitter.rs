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
pub(super) type Kind = fn(DeviceRef, usize) -> Splitter<'static>;

#[derive(Clone, Copy)]
pub(super) struct Splitter<'a> {
    device: DeviceRef,
    /// Longer pieces fork.
    grain: usize,
    /// No piece is shorter than this, unless the whole loop is.
    shortest: usize,
    /// Whether a piece that runs out of reserve splits again.
    adaptive: bool,
    /// Whether the reserve has started.
    // ORDERING: Relaxed, as a hint: a stale read only changes where the loop is cut.
    reserve_taken: &'a AtomicBool,
}

impl Splitter<'_> {
    /// For a loop of `len` items whose pieces cost nothing to start.
    #[inline]
    pub(super) fn adaptive(device: DeviceRef, len: usize) -> Self {
        Self {
            device,
            grain: grain(device, len),
            shortest: 1,
            adaptive: true,
            reserve_taken: &NO_RESERVE,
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
    pub(super) fn start<R: Send>(self, whole: impl FnOnce(Self) -> R + Send) -> R {
        self.device.inside(|| whole(self))
    }

    /// Whether a piece with `len` items to go should fork now. Never so for a single item.
    #[inline]
    pub(super) fn should_fork(&mut self, len: usize) -> bool {
        if len <= self.grain && self.adaptive && self.reserve_taken.load(Relaxed) {
            self.grain = len.div_ceil(self.device.parallelism().max(2)).max(1);
        }
        len > self.grain && len / 2 >= self.shortest
    }

    /// As [`should_fork`](Self::should_fork), for a piece that had no need to when it was longer.
    #[inline]
    pub(super) fn should_fork_after_all(&mut self, len: usize) -> bool {
        self.reserve_taken.load(Relaxed) && self.should_fork(len)
    }

    /// Runs the two halves of a piece. The back half is the front one's reserve.
    #[inline]
    pub(super) fn fork<A: Send, B: Send>(
        self,
        front: impl FnOnce(Splitter<'_>) -> A + Send,
        back: impl FnOnce(Splitter<'_>) -> B + Send,
    ) -> (A, B) {
        let reserve_taken = &AtomicBool::new(false);
        self.device.join(
            move || {
                front(Splitter {
                    reserve_taken,
                    ..self
                })
            },
            move || {
                reserve_taken.store(true, Relaxed);
                back(self)
            },
        )
    }
}

#[inline]
fn grain(device: DeviceRef, len: usize) -> usize {
    let pieces = device
        .parallelism()
        .max(1)
        .saturating_mul(PIECES_PER_WORKER);
    len.div_ceil(pieces).max(1)
}
