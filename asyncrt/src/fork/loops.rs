//! Loops run for their effects, and the ways to share them out.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::cutoff::Cutoff;
use super::pace::Pace;
use super::pieces;
use super::splitter::Splitter;
use crate::DeviceRef;
use crate::probe::probe;

/// No loop is dealt out to more workers than this, whatever a host says that it has.
const MOST_LANES: usize = 4096;

/// How [`parallel_for_with`](DeviceRef::parallel_for_with) shares a range among workers.
///
/// For a loop that runs many times over the same uneven work, see also
/// [`Balancer`](crate::Balancer).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// Halves the range into about eight pieces a worker, and splits further wherever a worker
    /// runs short. It needs no tuning, and suits even and uneven loops.
    #[default]
    Auto,
    /// One contiguous piece a worker, all of the same length. It has the least overhead, but takes
    /// as long as its slowest piece.
    Static,
    /// Workers take `grain` indices at a time from a shared counter, in rising order. A small grain
    /// balances best, but each take moves a cache line between cores.
    Dynamic {
        /// The indices in one take. 0 counts as 1.
        grain: usize,
    },
}

impl DeviceRef {
    /// Calls `body` once for each index, in parallel, and returns when all have finished. An empty
    /// or reversed range does nothing.
    ///
    /// If `body` panics, the other pieces stop soon, and the panic then resumes in the caller.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    ///
    /// let device = asyncrt::CpuDevice::new()?;
    /// let callees = [2, 2, 0];
    /// let called = [const { AtomicBool::new(false) }; 3];
    /// device.parallel_for(0..3, |caller| called[callees[caller]].store(true, Relaxed));
    /// assert_eq!(called.map(AtomicBool::into_inner), [true, false, true]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_for(self, range: Range<usize>, body: impl Fn(usize) + Sync) {
        probe!(let _call = crate::probe::enter_fork(self));
        pieces::map(self, range, body);
    }

    /// [`parallel_for`](Self::parallel_for) under a [`Schedule`] of your choice.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_for_with(
        self,
        schedule: Schedule,
        range: Range<usize>,
        body: impl Fn(usize) + Sync,
    ) {
        probe!(let _call = crate::probe::enter_fork(self));
        match schedule {
            Schedule::Auto => self.parallel_for(range, body),
            Schedule::Static => self.for_static(range, body),
            Schedule::Dynamic { grain } => self.for_dynamic(grain.max(1), range, body),
        }
    }

    /// Calls `body` with each item and its index, in parallel, as
    /// [`parallel_for`](Self::parallel_for) does.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let mut names = vec!["tmp".to_owned(); 3];
    /// device.parallel_for_each_mut(&mut names, |index, name| *name += &index.to_string());
    /// assert_eq!(names, ["tmp0", "tmp1", "tmp2"]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn parallel_for_each_mut<'a, T: Send>(
        self,
        items: &'a mut [T],
        body: impl Fn(usize, &'a mut T) + Sync,
    ) {
        probe!(let _call = crate::probe::enter_fork(self));
        let splitter = Splitter::adaptive(self, items.len());
        let Ok(_) = pieces::try_map(
            splitter,
            items,
            || (),
            move |(), index, item| {
                body(index, item);
                Ok::<(), Infallible>(())
            },
        );
    }

    /// How many workers `pieces` pieces can keep busy.
    pub(super) fn lanes(self, pieces: usize) -> usize {
        self.parallelism().clamp(1, MOST_LANES).min(pieces)
    }

    fn for_static(self, range: Range<usize>, body: impl Fn(usize) + Sync) {
        let (len, cutoff) = (range.len(), Cutoff::new());
        let lanes = self.lanes(len);
        // The first `len % lanes` pieces get one index more.
        let border = |lane: usize| range.start + lane * (len / lanes) + lane.min(len % lanes);
        self.parallel_for(0..lanes, |lane| {
            cutoff.run(
                border(lane)..border(lane + 1),
                &mut Pace::new(len / lanes),
                &body,
            );
        });
    }

    fn for_dynamic(self, grain: usize, range: Range<usize>, body: impl Fn(usize) + Sync) {
        let (takes, cutoff) = (range.len().div_ceil(grain), Cutoff::new());
        // Counting takes, not indices, in 64 bits keeps the counter from wrapping.
        let next = CachePadded::new(AtomicU64::new(0));
        let take = || {
            // ORDERING: Relaxed, since the counter only deals out distinct numbers.
            let number = usize::try_from(next.fetch_add(1, Relaxed)).ok();
            let start = range.start + number.filter(|&number| number < takes)? * grain;
            Some(start..start + grain.min(range.end - start))
        };
        self.parallel_for(0..self.lanes(takes), |_| {
            let mut pace = Pace::up_to(grain.min(range.len() / 32));
            while take().is_some_and(|indices| cutoff.run(indices, &mut pace, &body)) {}
        });
    }
}
