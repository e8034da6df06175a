//! Choosing what kind of device to open.

use std::alloc::GlobalAlloc;
use std::fmt;

use super::buffer::Heap;
use super::placement::{Placement, Request, unconfine};
use super::table::{self, Core};
use super::{CpuDevice, DeviceError};
use crate::diagnostic::Contained;
use crate::pool::{
    Hook, Host, Offload, Pool, Scheduler, Seeded, Signal, ThreadConfig, Timers, WorkQueue,
};
use crate::probe::probe;
use crate::sync::{Arc, available_cpus};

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
    max_blocking: usize,
    placement: Request,
    heap: Option<Arc<Heap>>,
    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(crate) probes: crate::probe::Options,
    #[cfg(feature = "jobserver")]
    jobserver: Option<jobserver::Client>,
}

impl Default for DeviceBuilder {
    fn default() -> Self {
        Self {
            kind: Kind::Pool(None),
            threads: ThreadConfig::default(),
            max_blocking: 512,
            placement: Request::default(),
            heap: None,
            #[cfg(any(feature = "profile", feature = "tracing"))]
            probes: crate::probe::Options::default(),
            #[cfg(feature = "jobserver")]
            jobserver: None,
        }
    }
}

impl DeviceBuilder {
    /// Runs tasks on `n` workers, from 1 to 32,768. The default is one for each CPU that this
    /// process may use, by its threads' affinity masks and its cgroup's quota, whichever thread opens
    /// the device.
    ///
    /// On Linux the limit is lower if `vm.max_map_count` is: by default it is about 15,000.
    pub fn threads(mut self, n: usize) -> Self {
        self.kind = Kind::Pool(Some(n));
        self
    }

    /// Sets each thread's stack size. The default is 8 MiB, as a main thread usually has, and less
    /// than 64 KiB counts as 64 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.threads.stack_size = bytes.clamp(MIN_STACK_SIZE, isize::MAX as usize);
        self
    }

    /// Names the workers `prefix-0`, `prefix-1` and so on, spare threads `prefix-spare`,
    /// blocking threads `prefix-io-N` and the timer thread `prefix-timer-0`. The default is `asyncrt`.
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
    /// no timer or other thread takes part. Its tasks should not block on a single-threaded device,
    /// whose tasks would end up on top of them.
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

    /// Limits the threads of [`spawn_blocking`](crate::DeviceRef::spawn_blocking). Past it, blocking
    /// tasks wait their turn. The default is 512, and 0 counts as 1.
    pub fn max_blocking_threads(mut self, n: usize) -> Self {
        self.max_blocking = n.max(1);
        self
    }

    /// Runs `f` on each worker, spare thread and blocking thread, before its first task.
    ///
    /// [`DeviceRef::current`](crate::DeviceRef::current) works there, and on a pool so does
    /// `worker_index`. `build` does not wait for it. The device keeps a panic, as it does that of a
    /// bare task, and the thread goes on.
    pub fn on_thread_start(mut self, f: impl Fn() + Send + Sync + 'static) -> Self {
        self.threads.on_start = Some(hook(f));
        self
    }

    /// Runs `f` on each worker, spare thread and blocking thread, after its last task. The thread has
    /// no worker index by then. The device's drop waits for it, and keeps a panic.
    pub fn on_thread_stop(mut self, f: impl Fn() + Send + Sync + 'static) -> Self {
        self.threads.on_stop = Some(hook(f));
        self
    }

    /// Keeps each worker to one CPU. It is off by default, and works only on Linux.
    ///
    /// Workers take the CPUs of the calling thread's affinity mask, or of the
    /// [`numa_node`](Self::numa_node), in ascending order, and start over if there are more workers.
    /// So two pinned devices share the lowest CPUs unless their masks or nodes differ. The device's
    /// other threads may use all of those CPUs, but a thread or process that a task starts inherits
    /// its worker's one. A device that is opened inside a task takes the CPUs of the whole process.
    #[cfg(feature = "placement")]
    pub fn pin_threads(mut self, yes: bool) -> Self {
        self.placement.pin = yes;
        self
    }

    /// Keeps the device's threads to the CPUs of one of the [`numa_nodes`](crate::numa_nodes). It
    /// works only on Linux.
    ///
    /// The default number of workers becomes the number of those CPUs, within the cgroup's quota.
    /// Memory is not bound: by default Linux puts a page on the node that first writes to it.
    #[cfg(feature = "placement")]
    pub fn numa_node(mut self, node: usize) -> Self {
        self.placement.node = Some(node);
        self
    }

    /// Takes the memory of [`Buffer`](crate::Buffer)s from `allocator`. The default is the system's.
    /// Values and tasks do not use it.
    pub fn allocator(mut self, allocator: impl GlobalAlloc + Send + Sync + 'static) -> Self {
        self.heap = Some(Heap::new(allocator));
        self
    }

    /// Shares the machine with the other jobs of a `make` or Cargo build. One worker runs on the
    /// token that every job starts with. Each further one runs only while it holds a token of
    /// `client`, and gives it back when it finds no work.
    ///
    /// So tasks must not count on running side by side, except through `wait`: a blocked worker's
    /// token goes to its spare thread. When the worker resumes, both run until one finishes its task.
    /// Blocking threads and callers from outside the pool take no token, and a device that is not a
    /// pool ignores `client`.
    ///
    /// Drop the device before the process exits, or tokens may be lost. If the jobserver fails, the
    /// device asks for no more tokens, and [`shutdown`](CpuDevice::shutdown) says why. On Unix the
    /// `jobserver` crate takes over `SIGUSR1`, to interrupt its thread.
    ///
    /// ```
    /// // Under `make`, the client comes from `jobserver::Client::from_env`.
    /// let client = jobserver::Client::new(3)?;
    /// let device = asyncrt::CpuDevice::builder().jobserver(client.clone()).build()?;
    /// assert_eq!(device.join(|| 1, || 2), (1, 2));
    /// device.shutdown()?;
    /// assert_eq!(client.available()?, 3);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg(feature = "jobserver")]
    pub fn jobserver(mut self, client: jobserver::Client) -> Self {
        self.jobserver = Some(client);
        self
    }

    /// Opens the device.
    ///
    /// # Errors
    /// If the options are invalid, 255 devices are open, or a thread cannot start or be placed.
    pub fn build(self) -> Result<CpuDevice, DeviceError> {
        let placement = self.placement.resolve()?;
        self.open(placement)
    }

    fn parallelism(&self, placement: Option<&Placement>) -> Result<usize, DeviceError> {
        match &self.kind {
            Kind::Pool(Some(0)) => Err(DeviceError::ZeroThreads),
            &Kind::Pool(Some(requested)) => match thread_limit(requested) {
                limit if requested > limit => Err(DeviceError::TooManyThreads { requested, limit }),
                _ => Ok(requested),
            },
            Kind::Pool(None) => {
                let quota = available_cpus().unwrap_or(1);
                Ok(placement.map_or(quota, |placement| placement.workers(quota)))
            }
            Kind::SingleThreaded | Kind::Seeded(_) => Ok(1),
            Kind::Host(queue) => Ok(queue.parallelism().clamp(1, MAX_THREADS)),
        }
    }

    pub(super) fn open(self, placement: Option<Placement>) -> Result<CpuDevice, DeviceError> {
        if self.threads.name.contains('\0') {
            return Err(DeviceError::InvalidThreadName);
        }
        let parallelism = self.parallelism(placement.as_ref())?;
        let (runs_unattended, workers, started) = match self.kind {
            Kind::Pool(_) => (true, parallelism, parallelism),
            Kind::SingleThreaded => (false, 1, 0),
            Kind::Seeded(_) => (false, 1, 1),
            Kind::Host(_) => (true, 0, 0),
        };

        let mut threads = self.threads;
        // The timer thread runs no tasks, so it has no use for the user's hooks.
        let mut timer_thread = ThreadConfig {
            on_start: None,
            on_stop: None,
            ..threads.clone()
        };
        if placement.is_none() {
            unconfine(&mut timer_thread);
            unconfine(&mut threads);
        }
        let reports = placement.as_ref().map(|placement| {
            placement.install(&mut timer_thread);
            placement.install(&mut threads)
        });

        let finished = Signal::new(1);
        let id = table::reserve(&finished)?;
        let blocking_threads = threads.clone();
        // The device is open before its threads start, as their hooks may use it. If one fails to
        // start, dropping the device stops the others.
        let open = |scheduler: Arc<dyn Scheduler>| {
            let core = Core {
                timers: Timers::new(id, scheduler.clone(), timer_thread),
                offload: Offload::new(id, scheduler.clone(), blocking_threads, self.max_blocking),
                heap: self.heap.unwrap_or_else(Heap::system),
                #[cfg(feature = "jobserver")]
                tokens: Arc::default(),
                finished: finished.clone(),
                scheduler,
                parallelism,
                runs_unattended,
                workers,
                placement,
            };
            CpuDevice::open(id, core)
        };
        let refused = |(worker, source)| DeviceError::ThreadStart { worker, source };
        let device = match self.kind {
            Kind::Pool(_) => {
                let pool = Pool::new(id, parallelism, threads, finished.clone());
                let device = open(pool.clone());
                #[cfg(feature = "jobserver")]
                if let Some(client) = self.jobserver {
                    let served = device.core.tokens.serve(&pool, client);
                    served.map_err(|source| DeviceError::Jobserver { source })?;
                }
                pool.start().map_err(refused)?;
                device
            }
            Kind::SingleThreaded => open(Pool::new(id, 0, threads, finished.clone())),
            Kind::Seeded(seed) => {
                let seeded = Seeded::new(id, seed, threads, finished.clone());
                let device = open(seeded.clone());
                seeded.start().map_err(|source| refused((0, source)))?;
                device
            }
            Kind::Host(queue) => open(Host::new(id, queue, finished.clone(), table::close)),
        };
        reports.map_or(Ok(()), |reports| reports.check(started))?;
        probe!(let device = device.observed(self.probes)?);
        Ok(device)
    }
}

/// The most workers that a device can have, as far as it matters for `requested`.
///
/// Each thread takes four memory mappings, and the standard library aborts the process if a thread
/// that has started cannot make its last two.
fn thread_limit(requested: usize) -> usize {
    const OTHER_MAPPINGS: usize = 4096;
    let mappings = || {
        let text = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
        text.trim().parse::<usize>().ok()
    };
    let limit = (1024..=MAX_THREADS)
        .contains(&requested)
        .then(mappings)
        .flatten();
    limit.map_or(MAX_THREADS, |limit| {
        MAX_THREADS.min(limit.saturating_sub(OTHER_MAPPINGS) / 4)
    })
}

fn hook(f: impl Fn() + Send + Sync + 'static) -> Hook {
    let f = Contained::new(f);
    Arc::new(move |_| (*f)())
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
        .field("max_blocking_threads", &self.max_blocking)
        .field("pin_threads", &self.placement.pin)
        .field("numa_node", &self.placement.node)
        .finish_non_exhaustive()
    }
}
