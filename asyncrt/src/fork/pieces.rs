//! The one recursion behind the loops and maps: each item of a source becomes a result.
//!
//! A loop with no results collects a `Vec` of `()`, which takes neither memory nor time.

use std::convert::Infallible;
use std::mem;

use super::cutoff::Cutoff;
use super::pace::Pace;
use super::slots::{self, Slots};
use super::source::Source;
use super::splitter::{Share, Splitter};
use crate::DeviceRef;
use crate::pool::context;

/// `f(item)` for each item, in order.
pub(super) fn map<I: Source, R: Send>(
    device: DeviceRef,
    items: I,
    f: impl Fn(I::Item) -> R + Sync,
) -> Vec<R> {
    let step = move |(): &mut (), _, item| Ok::<R, Infallible>(f(item));
    let Ok(results) = try_map(Splitter::adaptive(device, items.len()), items, || (), step);
    results
}

/// `step(state, index, item)` for each item, in order, or the error with the lowest index. Each
/// piece gets its state from `init`.
pub(super) fn try_map<I: Source, S, R: Send, E: Send>(
    splitter: Splitter,
    items: I,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, usize, I::Item) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if items.len() == 0 {
        return Ok(Vec::new());
    }
    let body = Body {
        splitter,
        cutoff: Cutoff::new(),
        init,
        step,
    };
    slots::collect(items.len(), |slots| {
        body.splitter.start(|share| {
            let mut whole = Piece {
                first: 0,
                items,
                slots,
            };
            body.run(share, &mut whole)?;
            Ok(whole.slots)
        })
    })
}

struct Body<N, F> {
    splitter: Splitter,
    cutoff: Cutoff,
    init: N,
    step: F,
}

/// The items that have not run, and the slots for their results.
struct Piece<'id, I, R> {
    /// The index of the first of them.
    first: usize,
    items: I,
    slots: Slots<'id, R>,
}

impl<I: Source, R> Piece<'_, I, R> {
    /// Keeps the first `keep` items, and returns the others.
    #[inline]
    fn split_off(&mut self, keep: usize) -> Self {
        let back;
        (self.items, back) = mem::replace(&mut self.items, I::empty()).split_at(keep);
        Self {
            first: self.first + keep,
            items: back,
            slots: self.slots.split_off(keep),
        }
    }
}

impl<N: Sync, F: Sync> Body<N, F> {
    /// Runs a piece. Its slots are left unfilled only if a lower index failed or some item
    /// panicked, and then the caller has that to report.
    fn run<I: Source, S, R: Send, E: Send>(
        &self,
        mut share: Share<'_>,
        piece: &mut Piece<'_, I, R>,
    ) -> Result<(), E>
    where
        N: Fn() -> S,
        F: Fn(&mut S, usize, I::Item) -> Result<R, E>,
    {
        if self.is_wanted(piece) && !self.splitter.should_fork(&mut share, piece.items.len()) {
            self.cutoff
                .guard(|| self.run_until_fork(&mut share, piece))?;
        }
        if !self.is_wanted(piece) {
            return Ok(());
        }
        let mut back = piece.split_off(piece.items.len() / 2);
        let (front_ran, back_ran) = self.splitter.fork(
            share,
            |share| self.run(share, piece),
            |share, moved| match moved {
                true => self.run_moved(share, &mut back),
                false => self.run(share, &mut back),
            },
        );
        front_ran.and(back_ran)?;
        piece.slots.merge(back.slots);
        Ok(())
    }

    /// Runs a piece that lies in another thread's frame. It works on one in its own, so that no item
    /// writes to a cache line which that thread reads.
    #[cold]
    fn run_moved<I: Source, S, R: Send, E: Send>(
        &self,
        share: Share<'_>,
        piece: &mut Piece<'_, I, R>,
    ) -> Result<(), E>
    where
        N: Fn() -> S,
        F: Fn(&mut S, usize, I::Item) -> Result<R, E>,
    {
        let mut own = piece.split_off(0);
        self.run(share, &mut own)?;
        piece.slots.merge(own.slots);
        Ok(())
    }

    fn is_wanted<I: Source, R>(&self, piece: &Piece<'_, I, R>) -> bool {
        piece.items.len() > 0 && self.cutoff.allows(piece.first)
    }

    /// Runs batches of items until the piece ends, is cut off, or ought to fork. Out of line, so
    /// that the user's state and locals are not part of every frame of the recursion.
    #[inline(never)]
    fn run_until_fork<I: Source, S, R, E>(
        &self,
        share: &mut Share<'_>,
        piece: &mut Piece<'_, I, R>,
    ) -> Result<(), E>
    where
        N: Fn() -> S,
        F: Fn(&mut S, usize, I::Item) -> Result<R, E>,
    {
        let mut state = (self.init)();
        let mut pace = Pace::new(piece.items.len());
        if pace.is_one_by_one() {
            // With a constant length, a batch costs half the instructions.
            return self.run_batches(share, piece, &mut state, 1, |_| {
                context::let_outside_work_start();
                1
            });
        }
        let first_batch = pace.batch(piece.items.len());
        self.run_batches(share, piece, &mut state, first_batch, |left| {
            pace.look_up();
            pace.batch(left)
        })
    }

    /// The first batch has `count` items. `next` is given the number left after each, and says how
    /// many of those the next has.
    #[inline]
    fn run_batches<I: Source, S, R, E>(
        &self,
        share: &mut Share<'_>,
        piece: &mut Piece<'_, I, R>,
        state: &mut S,
        mut count: usize,
        mut next: impl FnMut(usize) -> usize,
    ) -> Result<(), E>
    where
        F: Fn(&mut S, usize, I::Item) -> Result<R, E>,
    {
        let (mut first, mut items) = (piece.first, mem::replace(&mut piece.items, I::empty()));
        loop {
            let batch;
            (batch, items) = items.split_at(count);
            piece.slots.try_fill(count, batch.items(), |at, item| {
                (self.step)(state, first + at, item)
                    .inspect_err(|_| self.cutoff.fail_at(first + at))
            })?;
            first += count;
            let left = items.len();
            count = next(left);
            if left == 0
                || !self.cutoff.allows(first)
                || self.splitter.should_fork_after_all(share, left)
            {
                (piece.first, piece.items) = (first, items);
                return Ok(());
            }
        }
    }
}
