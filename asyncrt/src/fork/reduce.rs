//! A reduction whose result does not depend on who ran what.

use std::ops::Range;

use super::cutoff::Cutoff;
use super::pace::Pace;
use super::splitter::{Share, Splitter};
use crate::DeviceRef;
use crate::probe::probe;

// These two fix the tree. Changing either changes the last bits of users' floating-point results.
/// A range is cut into at least this many leaves, or into single items, so that a large machine
/// can share out uneven work.
const MIN_LEAVES: usize = 2048;
const MAX_LEAF: usize = 1024;

impl DeviceRef {
    /// Combines `item(i)` for each index, in parallel. An empty or reversed range gives
    /// `identity()`, which is not used otherwise.
    ///
    /// `combine` always gets the lower indices on its left, so it should be associative but need
    /// not be commutative. The tree of calls depends on the range's length alone: a floating-point
    /// sum has the same bits on any number of workers, though not those of a serial sum.
    ///
    /// If a closure panics, the other pieces stop soon, and the panic then resumes in the caller.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let sizes = [120, 48, 4096, 16];
    /// let total = device.parallel_reduce(0..sizes.len(), || 0, |i| sizes[i], |a, b| a + b);
    /// assert_eq!(total, 4280);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_reduce<R: Send>(
        self,
        range: Range<usize>,
        identity: impl Fn() -> R + Sync,
        item: impl Fn(usize) -> R + Sync,
        combine: impl Fn(R, R) -> R + Sync,
    ) -> R {
        probe!(let _call = crate::probe::enter_fork(self));
        if range.is_empty() {
            return identity();
        }
        let tree = Tree {
            splitter: Splitter::adaptive(self, range.len()),
            leaf: (range.len() / MIN_LEAVES).clamp(1, MAX_LEAF),
            cutoff: Cutoff::new(),
            item,
            combine,
        };
        tree.splitter
            .start(|share| tree.reduce(share, range, &mut None))
            .expect("only a panic cuts a reduction short, and `join` resumes it")
    }
}

struct Tree<I, C> {
    splitter: Splitter,
    /// Ranges up to this long are folded from the left. Longer ones are halved.
    leaf: usize,
    cutoff: Cutoff,
    item: I,
    combine: C,
}

impl<R: Send, I: Fn(usize) -> R + Sync, C: Fn(R, R) -> R + Sync> Tree<I, C> {
    /// Reduces a range that is not empty, or gives `None` after a panic elsewhere. The splitter
    /// decides only whether two subtrees are offered to other threads, never their shape.
    fn reduce(
        &self,
        mut share: Share<'_>,
        range: Range<usize>,
        pace: &mut Option<Pace>,
    ) -> Option<R> {
        if !self.cutoff.allows(range.start) {
            return None;
        }
        if range.len() <= self.leaf {
            let pace = pace.get_or_insert_with(|| Pace::up_to(self.leaf));
            return Some(self.cutoff.guard(|| self.fold(range, pace)));
        }
        let middle = range.start + range.len() / 2;
        let (front, back) = (range.start..middle, middle..range.end);
        let (front, back) = if self.splitter.should_fork(&mut share, range.len()) {
            self.splitter.fork(
                share,
                |share| self.reduce(share, front.clone(), pace),
                |share, _| self.reduce(share, back.clone(), &mut None),
            )
        } else {
            (
                self.reduce(share, front, pace),
                self.reduce(share, back, pace),
            )
        };
        self.cutoff.guard(|| Some((self.combine)(front?, back?)))
    }

    fn fold(&self, mut range: Range<usize>, pace: &mut Pace) -> R {
        let mut result = (self.item)(range.start);
        range.start += 1;
        loop {
            let end = range.start + pace.batch(range.len());
            result = (range.start..end)
                .map(&self.item)
                .fold(result, &self.combine);
            range.start = end;
            pace.look_up();
            if range.is_empty() {
                return result;
            }
        }
    }
}
