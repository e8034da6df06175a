//! The one recursion behind the loops and maps: each item of a slice becomes a result.
//!
//! A loop with no items of its own sweeps a slice of `()`, and one with no results collects a `Vec`
//! of `()`. Neither takes memory or time.

use std::convert::Infallible;

use super::cutoff::{Cutoff, block_len};
use super::slots::{self, Slots};
use super::splitter::Splitter;
use crate::DeviceRef;

/// `f(index)` for each index below `len`, in order.
pub(super) fn map_indices<R: Send>(
    device: DeviceRef,
    len: usize,
    f: impl Fn(usize) -> R + Sync,
) -> Vec<R> {
    let step = |(): &mut (), index, (): &mut ()| Ok::<R, Infallible>(f(index));
    let Ok(results) = sweep(
        Splitter::adaptive(device, len),
        &mut vec![(); len],
        || (),
        step,
    );
    results
}

/// `step(state, index, item)` for each item, in order, or the error with the lowest index. Each
/// piece gets its state from `init`.
pub(super) fn sweep<T: Send, S, R: Send, E: Send>(
    splitter: Splitter<'_>,
    items: &mut [T],
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, usize, &mut T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let sweep = Sweep {
        cutoff: Cutoff::new(),
        init,
        step,
    };
    slots::collect(items.len(), |slots| {
        let whole = Piece {
            first: 0,
            items,
            slots,
        };
        splitter.start(|splitter| sweep.run(splitter, whole))
    })
}

struct Sweep<I, F> {
    cutoff: Cutoff,
    init: I,
    step: F,
}

/// The items that have not run, and the slots for their results.
struct Piece<'a, 'id, T, R> {
    /// The index of `items[0]`.
    first: usize,
    items: &'a mut [T],
    slots: Slots<'id, R>,
}

impl<T, R> Piece<'_, '_, T, R> {
    fn halve(mut self) -> (Self, Self) {
        let half = self.items.len() / 2;
        let (front, back) = self.items.split_at_mut(half);
        let back = Self {
            first: self.first + half,
            items: back,
            slots: self.slots.split_off(half),
        };
        (
            Self {
                items: front,
                ..self
            },
            back,
        )
    }
}

impl<I: Sync, F: Sync> Sweep<I, F> {
    /// Runs a piece. Its slots come back unfilled only if a lower index failed or some item
    /// panicked, and then the caller has that to report.
    fn run<'id, T: Send, S, R: Send, E: Send>(
        &self,
        mut splitter: Splitter<'_>,
        mut piece: Piece<'_, 'id, T, R>,
    ) -> Result<Slots<'id, R>, E>
    where
        I: Fn() -> S,
        F: Fn(&mut S, usize, &mut T) -> Result<R, E>,
    {
        if self.is_wanted(&piece) && !splitter.should_fork(piece.items.len()) {
            self.cutoff
                .guard(|| self.run_until_fork(&mut splitter, &mut piece))?;
        }
        if !self.is_wanted(&piece) {
            return Ok(piece.slots);
        }
        let (front, back) = piece.halve();
        let (front, back) = splitter.fork(
            |splitter| self.run(splitter, front),
            |splitter| self.run(splitter, back),
        );
        Ok(front?.merge(back?))
    }

    fn is_wanted<T, R>(&self, piece: &Piece<'_, '_, T, R>) -> bool {
        !piece.items.is_empty() && self.cutoff.allows(piece.first)
    }

    /// Runs blocks of items until the piece ends, is cut off, or ought to fork. Out of line, so
    /// that the user's state and locals are not part of every frame of the recursion.
    #[inline(never)]
    fn run_until_fork<T, S, R, E>(
        &self,
        splitter: &mut Splitter<'_>,
        piece: &mut Piece<'_, '_, T, R>,
    ) -> Result<(), E>
    where
        I: Fn() -> S,
        F: Fn(&mut S, usize, &mut T) -> Result<R, E>,
    {
        let mut state = (self.init)();
        let block = block_len(piece.items.len());
        loop {
            let count = block.min(piece.items.len());
            let (items, rest) = std::mem::take(&mut piece.items).split_at_mut(count);
            let first = piece.first;
            (piece.first, piece.items) = (first + count, rest);
            piece.slots.try_fill(count, |at| {
                (self.step)(&mut state, first + at, &mut items[at])
                    .inspect_err(|_| self.cutoff.fail_at(first + at))
            })?;
            if !self.is_wanted(piece) || splitter.should_fork(piece.items.len()) {
                return Ok(());
            }
        }
    }
}
