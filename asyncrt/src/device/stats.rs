//! A device's counters.

use super::{BufferStats, DeviceRef};
use crate::pool::WorkerStats;

/// What a device has done and what it holds, from [`DeviceRef::stats`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceStats {
    /// The counts of each worker, by its index. Empty for a single-threaded device and for a
    /// host's pool, whose tasks run on threads that are not the device's.
    pub workers: Vec<WorkerStats>,
    /// The sum for all other threads that ran its tasks: spare ones, callers and a host's.
    pub other_threads: WorkerStats,
    /// The buffers that came from its allocator.
    pub buffers: BufferStats,
    /// Timers and time limits that are set.
    pub timers: usize,
    /// Threads that it has for [`spawn_blocking`](DeviceRef::spawn_blocking), busy or idle.
    pub blocking_threads: usize,
}

impl DeviceStats {
    /// The sum over the workers and the other threads.
    #[must_use]
    pub fn total(&self) -> WorkerStats {
        let workers = self.workers.iter();
        workers.fold(self.other_threads, |sum, &worker| sum + worker)
    }
}

impl DeviceRef {
    /// Reads the device's counters. They are always on, and are read one by one while work goes on.
    /// A device that has shut down has none, and gives zeros.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::builder().threads(2).build()?;
    /// let squares: Vec<_> = (0..100).map(|n| device.spawn(move || n * n)).collect();
    /// device.wait(&squares)?;
    /// let stats = device.stats();
    /// assert_eq!(stats.workers.len(), 2);
    /// assert_eq!(stats.total().tasks, 100);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    pub fn stats(self) -> DeviceStats {
        self.core().map_or_else(DeviceStats::default, |core| {
            let (workers, other_threads) = core.scheduler.stats();
            DeviceStats {
                workers,
                other_threads,
                buffers: core.heap.stats(),
                timers: core.timers.count(),
                blocking_threads: core.offload.thread_count(),
            }
        })
    }
}
