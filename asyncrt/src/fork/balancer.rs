//! Static pieces whose borders follow measured time.

use std::ops::Range;

use super::cutoff::Cutoff;
use super::pace::Pace;
use super::pieces;
use crate::DeviceRef;
use crate::probe::probe;
use crate::sync::Instant;

/// Each piece is timed in this many slices, to learn where inside it the time goes.
const SLICES_PER_PIECE: usize = 8;

/// A schedule for a loop that runs many times over much the same work, such as one round of a
/// fixed-point analysis.
///
/// Like [`Schedule::Static`](crate::Schedule::Static), it makes one contiguous piece a worker. It
/// also times them, and moves the borders so that they take equally long on the next run. Borders
/// are kept as fractions of the range, so the range may change between runs.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
///
/// let device = asyncrt::CpuDevice::new()?;
/// let visits = [const { AtomicUsize::new(0) }; 100];
/// let mut balancer = asyncrt::Balancer::new(&device);
/// for _round in 0..5 {
///     balancer.run(0..visits.len(), |block| {
///         visits[block].fetch_add(1, Relaxed);
///     });
/// }
/// assert!(visits.iter().all(|count| count.load(Relaxed) == 5));
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Balancer {
    device: DeviceRef,
    /// Where each slice starts, as a fraction of the range. It starts at 0 and never falls.
    starts: Vec<f64>,
}

impl Balancer {
    /// A balancer whose first run has pieces of equal length.
    #[must_use]
    pub fn new(device: impl Into<DeviceRef>) -> Self {
        let device = device.into();
        let slices = device.lanes(usize::MAX) * SLICES_PER_PIECE;
        let starts = (0..slices)
            .map(|slice| slice as f64 / slices as f64)
            .collect();
        Self { device, starts }
    }

    /// Calls `body` once for each index, as [`parallel_for`](DeviceRef::parallel_for) does, and
    /// then moves the borders. A run that panics leaves them where they were.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn run(&mut self, range: Range<usize>, body: impl Fn(usize) + Sync) {
        probe!(let _call = crate::probe::enter_fork(self.device));
        if range.is_empty() {
            return;
        }
        let (offsets, cutoff) = (self.offsets(range.len()), Cutoff::new());
        let time = |slice: usize| {
            let indices = range.start + offsets[slice]..range.start + offsets[slice + 1];
            if indices.is_empty() {
                return 0.0;
            }
            let began = Instant::now();
            let mut pace = Pace::new(indices.len());
            cutoff.run(indices, &mut pace, &body);
            began.elapsed().as_secs_f64()
        };
        let seconds = pieces::map(
            self.device,
            0..self.starts.len() / SLICES_PER_PIECE,
            |piece| {
                std::array::from_fn::<_, SLICES_PER_PIECE, _>(|slice| {
                    time(piece * SLICES_PER_PIECE + slice)
                })
            },
        );
        if let Some(starts) = equal_time_starts(&offsets, seconds.as_flattened()) {
            self.starts = starts;
        }
    }

    /// The pieces into which the next run would cut `range`, one a worker and at most 4,096. Some
    /// may be empty.
    #[must_use]
    pub fn pieces(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let offsets = self.offsets(range.len());
        let pieces = offsets
            .windows(SLICES_PER_PIECE + 1)
            .step_by(SLICES_PER_PIECE);
        pieces
            .map(|piece| range.start + piece[0]..range.start + piece[SLICES_PER_PIECE])
            .collect()
    }

    /// The slices' borders in a range of `len`, from 0 to exactly `len`.
    fn offsets(&self, len: usize) -> Vec<usize> {
        let offset = |fraction: &f64| ((fraction * len as f64).round() as usize).min(len);
        self.starts.iter().map(offset).chain([len]).collect()
    }
}

/// New starts that give each slice the same time, supposing that the time of each old slice was
/// spread evenly over it. `None` if the clock was too coarse to measure anything.
fn equal_time_starts(offsets: &[usize], seconds: &[f64]) -> Option<Vec<f64>> {
    let share = seconds.iter().sum::<f64>() / seconds.len() as f64;
    if share <= 0.0 {
        return None;
    }
    let len = offsets[seconds.len()] as f64;
    let mut starts = vec![0.0];
    let mut before = 0.0;
    for (borders, &took) in offsets.windows(2).zip(seconds) {
        let (from, to) = (borders[0] as f64, borders[1] as f64);
        while starts.len() < seconds.len() && starts.len() as f64 * share < before + took {
            let part = (starts.len() as f64 * share - before) / took;
            // The `min` keeps rounding from carrying a start past the next slice's.
            starts.push((from + part * (to - from)).min(to) / len);
        }
        before += took;
    }
    starts.resize(seconds.len(), 1.0);
    Some(starts)
}

#[cfg(test)]
mod tests {
    use super::equal_time_starts;

    #[test]
    fn borders_move_towards_the_time() {
        let offsets = [0, 100, 200, 300, 400];
        let starts = |seconds: [f64; 4]| equal_time_starts(&offsets, &seconds);
        assert_eq!(starts([1.0; 4]), Some(vec![0.0, 0.25, 0.5, 0.75]));
        assert_eq!(
            starts([0.0, 0.0, 0.0, 4.0]),
            Some(vec![0.0, 0.8125, 0.875, 0.9375])
        );
        assert_eq!(
            starts([4.0, 0.0, 2.0, 2.0]),
            Some(vec![0.0, 0.125, 0.5, 0.75])
        );
        assert_eq!(starts([0.0; 4]), None);
    }
}
