//! Choosing what kind of device to open.

use std::alloc::GlobalAlloc;
use std::fmt;

use super::buffer::Heap;
use super::placement::Request;
use super::{CpuDevice, DeviceError};
use crate::diagnostic::{Contained, Diagnostic};
use crate::pool::{Hook, ThreadConfig, WorkQueue};
use crate::sync::Arc;
use crate::task::catch;

pub(super) const MAX_THREADS: usize = 1 << 15;
const MIN_STACK_SIZE: usize = 64 << 10;

pub(crate) enum Kind {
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
    pub(crate) kind: Kind,
    pub(crate) threads: ThreadConfig,
    pub(super) handles_panics: bool,
    /// Whether dropping the device, as a failed open does too, waits for its threads.
    pub(crate) drop_waits: bool,
    pub(super) max_blocking: usize,
    pub(super) placement: Request,
    pub(super) heap: Option<Arc<Heap>>,
    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(crate) probes: crate::probe::Options,
    #[cfg(feature = "jobserver")]
    pub(crate) jobserver: Option<jobserver::Client>,
}

impl Default for DeviceBuilder {
    fn default() -> Self {
        Self {
            kind: Kind::Pool(None),
            threads: ThreadConfig::default(),
            handles_panics: false,
            drop_waits: true,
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

    /// Sets the stack that every task starts with, wherever it runs: on a worker, inside a `wait`, on
    /// a caller's or a host's thread, or on a closed device. It gets at least 31/32 of it. The default
    /// is 8 MiB, as a main thread usually has, and less than 64 KiB counts as 64 KiB.
    ///
    /// The device's threads reserve twice as much address space (at most 64 MiB more), so that tasks
    /// can nest. Where too little is left, the task runs on a new segment, which takes some
    /// microseconds to map.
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
    /// tasks. A task that waits for one beneath it gets a [`Limit`](crate::ErrorKind::Limit) error once
    /// the device has made no progress for 1.5 seconds.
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

    /// Limits the threads that stand in for blocked workers. The default is 512.
    ///
    /// Past it, a `wait` blocks without a spare. If that leaves no thread and the device makes no
    /// progress for 1.5 seconds, waits fail with [`Limit`](crate::ErrorKind::Limit) until it can go on.
    pub fn max_spare_threads(mut self, n: usize) -> Self {
        self.threads.max_spares = n;
        self
    }

    /// Limits the threads of [`spawn_blocking`](crate::DeviceRef::spawn_blocking). Past it, blocking
    /// tasks wait their turn. The default is 512, and 0 counts as 1.
    ///
    /// So a blocking task that waits for a later one can hang. One case is caught: when all are blocked
    /// on this device, and that has had no timer and made no progress for 1.5 seconds, one more thread
    /// runs those that they have queued themselves.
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

    /// Gives `handler` the panics that have no value to go to: those of bare tasks, waiters and
    /// hooks. The device then keeps none, so no `wait` or [`shutdown`](CpuDevice::shutdown) fails with
    /// one.
    ///
    /// It runs on the thread that panicked. A panic of its own goes no further than the panic hook.
    ///
    /// ```
    /// let (report, reports) = std::sync::mpsc::channel();
    /// let device = asyncrt::CpuDevice::builder().on_panic(move |panic| _ = report.send(panic)).build()?;
    /// device.add_task(|| panic!("out of registers"));
    /// assert!(reports.recv().unwrap().message().contains("out of registers"));
    /// device.shutdown()?;
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn on_panic(mut self, handler: impl Fn(Diagnostic) + Send + Sync + 'static) -> Self {
        let handler = Contained::new(handler);
        self.threads.on_panic = Some(Arc::new(move |panic| _ = catch(|| (*handler)(panic))));
        self.handles_panics = true;
        self
    }

    /// Starts no spare thread for a worker that waits in a `join`, a scope, a loop or
    /// [`install`](crate::DeviceRef::install). It is off by default; see
    /// [`build_global`](Self::build_global) for the global device.
    ///
    /// Then, in a program that enters by `install` and never waits for a value, every task sees a
    /// [`worker_index`](crate::DeviceRef::worker_index). The price is that other work waits while
    /// every worker does.
    pub fn workers_only(mut self, yes: bool) -> Self {
        self.threads.workers_only = yes;
        self
    }

    /// Has each worker run the tasks that it queued strictly newest first. It is off by default: a
    /// worker then takes its oldest now and again, so that a task which keeps respawning starves none,
    /// and thieves take batches from a long queue.
    pub fn strict_lifo(mut self, yes: bool) -> Self {
        self.threads.newest_first = yes;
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

    /// Shares the machine with the other jobs of a `make` or Cargo build. The devices of a process
    /// share the one token that every job starts with. Each further worker runs only while it holds a token of
    /// `client`, and gives it back when it finds no work.
    ///
    /// So tasks must not count on running side by side, except through `wait`: a blocked worker's
    /// token goes to its spare thread. A task that resumes waits for a token, ahead of new tasks.
    /// After 1.5 seconds without one it runs anyway, since the holder may be blocked on it; so does a
    /// device that has none at all.
    /// Blocking threads and callers from outside the pool take no token, and a device that is not a
    /// pool ignores `client`.
    ///
    /// Drop the device before the process exits, or tokens may be lost; the global device gives its own
    /// back at exit, on Unix. If the jobserver fails, the device asks for no more tokens, and
    /// [`shutdown`](CpuDevice::shutdown) says why. On Unix the `jobserver` crate takes over `SIGUSR1`,
    /// to interrupt its thread.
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
        self.open(None)
    }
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
