//! Choosing what kind of device to open.

use std::fmt;
use std::num::NonZero;

use super::table::{self, Core};
use super::{CpuDevice, DeviceError};
use crate::pool::{Host, Pool, Scheduler, Seeded, Signal, ThreadConfig, WorkQueue};
use crate::sync::Arc;

const MAX_THREADS: usize = 1 << 15;
const MIN_STACK_SIZE: usize = 64 << 10;

enum Kind {
    /// With this many workers, or one per CPU.
    Pool(Option<usize>),
    SingleThreaded,
    Seeded(u64),
    Host(Arc<dyn WorkQueue>),
}

/// The options for opening a [`CpuDevice`].
///
/// [`threads`](Self::threads), [`single_threaded`](Self::single_threaded),
/// [`seeded`](Self::seeded) and [`work_queue`](Self::work_queue) each choose a kind of device, and
/// the last one called counts.
///
/// ```
/// let device = asyncrt::CpuDevice::builder().threads(4).thread_name("compile").build()?;
/// assert_eq!(device.parallelism(), 4);
/// # Ok::<(), asyncrt::DeviceError>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct DeviceBuilder {
    kind: Kind,
    threads: ThreadConfig,
}

impl Default for DeviceBuilder {
    fn default() -> Self {
        Self {
            kind: Kind::Pool(None),
            threads: ThreadConfig {
                name: "asyncrt".into(),
                stack_size: 8 << 20,
                max_spares: 512,
                on_start: None,
                on_stop: None,
            },
        }
    }
}

impl DeviceBuilder {
    /// Runs tasks on `n` workers, from 1 to 32,768. The default is one for each CPU that this
    /// process may use, by its affinity mask and its cgroup's quota.
    pub fn threads(mut self, n: usize) -> Self {
        self.kind = Kind::Pool(Some(n));
        self
    }

    /// Sets each thread's stack size. The default is 8 MiB, as a main thread usually has, and less
    /// than 64 KiB counts as 64 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.threads.stack_size = bytes.max(MIN_STACK_SIZE);
        self
    }

    /// Names the workers `prefix-0`, `prefix-1` and so on, and spare threads `prefix-spare`. The
    /// default is `asyncrt`.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.threads.name = prefix.into();
        self
    }

    /// Starts no threads. Tasks run inside the device's own blocking calls, on the calling thread,
    /// and when it shuts down.
    ///
    /// So a `wait` here has to run unrelated tasks on its own stack: do not wait while holding a
    /// lock that another task takes. If several threads block on the device at once, each runs
    /// tasks.
    pub fn single_threaded(mut self) -> Self {
        self.kind = Kind::SingleThreaded;
        self
    }

    /// For tests: runs one task at a time, in a random order that `seed` repeats.
    ///
    /// As on a single-threaded device, tasks run only during blocking calls and at shutdown. But
    /// they run on threads of the device, and one that blocks hands over to a spare thread, so no
    /// task ends up beneath another. The order repeats as long as one thread drives the device and
    /// no timer or other thread takes part.
    pub fn seeded(mut self, seed: u64) -> Self {
        self.kind = Kind::Seeded(seed);
        self
    }

    /// Starts no threads, and gives each task to the application's own pool.
    ///
    /// The device's drop does not wait for tasks that the host still has, and `worker_index` is
    /// always `None`. See [`WorkQueue`] for what else becomes the host's business.
    pub fn work_queue(mut self, queue: impl WorkQueue) -> Self {
        self.kind = Kind::Host(Arc::new(queue));
        self
    }

    /// Limits the threads that stand in for blocked workers. Past it, a `wait` that would block a
    /// worker returns a [`Limit`](crate::ErrorKind::Limit) error. The default is 512.
    pub fn max_spare_threads(mut self, n: usize) -> Self {
        self.threads.max_spares = n;
        self
    }

    /// Opens the device.
    ///
    /// # Errors
    /// If the options are invalid, 255 devices are open, or a thread cannot start.
    pub fn build(self) -> Result<CpuDevice, DeviceError> {
        let Self { kind, threads } = self;
        if threads.name.contains('\0') {
            return Err(DeviceError::InvalidThreadName);
        }
        let parallelism = match &kind {
            Kind::Pool(Some(0)) => return Err(DeviceError::ZeroThreads),
            &Kind::Pool(Some(requested)) if requested > MAX_THREADS => {
                return Err(DeviceError::TooManyThreads {
                    requested,
                    limit: MAX_THREADS,
                });
            }
            Kind::Pool(Some(n)) => *n,
            Kind::Pool(None) => std::thread::available_parallelism().map_or(1, NonZero::get),
            Kind::SingleThreaded | Kind::Seeded(_) => 1,
            Kind::Host(queue) => queue.parallelism().max(1),
        };

        let finished = Signal::new(1);
        let id = table::reserve(&finished)?;
        // The device is open before its threads start, as their hooks may use it. If one fails to
        // start, dropping the device stops the others.
        let runs_unattended = matches!(kind, Kind::Pool(_) | Kind::Host(_));
        let open = |scheduler: Arc<dyn Scheduler>| {
            let finished = finished.clone();
            CpuDevice::open(
                id,
                Core {
                    scheduler,
                    parallelism,
                    runs_unattended,
                    finished,
                },
            )
        };
        let refused = |(worker, source)| DeviceError::ThreadStart { worker, source };
        match kind {
            Kind::Pool(_) => {
                let pool = Pool::new(id, parallelism, threads, finished.clone());
                let device = open(pool.clone());
                pool.start().map(|()| device).map_err(refused)
            }
            Kind::SingleThreaded => Ok(open(Pool::new(id, 0, threads, finished.clone()))),
            Kind::Seeded(seed) => {
                let seeded = Seeded::new(id, seed, threads, finished.clone());
                let device = open(seeded.clone());
                seeded
                    .start()
                    .map(|()| device)
                    .map_err(|source| refused((0, source)))
            }
            Kind::Host(queue) => Ok(open(Host::new(id, queue, finished.clone(), table::close))),
        }
    }
}

impl fmt::Debug for DeviceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("DeviceBuilder");
        match &self.kind {
            Kind::Pool(threads) => fields.field("threads", threads),
            Kind::SingleThreaded => fields.field("single_threaded", &true),
            Kind::Seeded(seed) => fields.field("seed", seed),
            Kind::Host(_) => fields.field("work_queue", &true),
        }
        .field("thread_name", &self.threads.name)
        .field("stack_size", &self.threads.stack_size)
        .field("max_spare_threads", &self.threads.max_spares)
        .finish_non_exhaustive()
    }
}
