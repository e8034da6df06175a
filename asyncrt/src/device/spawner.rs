//! Workers on threads that the application provides.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, io};

use super::{CpuDevice, DeviceBuilder, DeviceError, DeviceRef};
use crate::pool::{DeviceId, Pool, ThreadConfig, Unstarted, context};
use crate::stack;
use crate::sync::Arc;

/// One of a pool's workers, which needs a thread. See [`DeviceBuilder::build_with`].
///
/// Until it runs, the other workers do the pool's work. If it is dropped, spare threads take its
/// place. A task that was [given to it](DeviceRef::add_task_on) waits for one or the other, and so does
/// the device's drop.
#[must_use = "a worker does nothing until `run` is called"]
pub struct WorkerThread {
    worker: Unstarted,
    device: DeviceRef,
    workers: usize,
    name: String,
    stack_size: usize,
}

// No user code runs while a worker's state is half changed.
impl UnwindSafe for WorkerThread {}
impl RefUnwindSafe for WorkerThread {}

impl DeviceBuilder {
    /// As [`build`](Self::build), but `spawn` starts the workers. It is called for each in the order
    /// of their indices, and should arrange for [`WorkerThread::run`] to be called on a new thread.
    ///
    /// The device's drop waits for the work to finish, and leaves joining those threads to you. The
    /// device still starts its own spare, blocking and timer threads. If it is not a pool, `spawn` is
    /// not called. A worker that cannot be [pinned](Self::pin_threads) runs where it is.
    ///
    /// ```
    /// use std::thread;
    ///
    /// thread::scope(|threads| {
    ///     let device = asyncrt::CpuDevice::builder().threads(2).build_with(|worker| {
    ///         let thread = thread::Builder::new().stack_size(worker.stack_size());
    ///         thread.spawn_scoped(threads, || worker.run()).map(drop)
    ///     })?;
    ///     assert_eq!(device.join(|| 1, || 2), (1, 2));
    ///     Ok::<(), asyncrt::DeviceError>(())
    /// })?;
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Errors
    /// As for `build`. An error of `spawn` becomes [`ThreadStart`](DeviceError::ThreadStart).
    pub fn build_with(
        self,
        mut spawn: impl FnMut(WorkerThread) -> io::Result<()>,
    ) -> Result<CpuDevice, DeviceError> {
        self.open(Some(&mut spawn))
    }
}

impl WorkerThread {
    /// Gives each of the pool's workers to `spawn`, until that fails.
    pub(super) fn hand_out(
        pool: &Arc<Pool>,
        id: DeviceId,
        config: &ThreadConfig,
        spawn: &mut dyn FnMut(Self) -> io::Result<()>,
    ) -> Result<(), (usize, io::Error)> {
        pool.workers().into_iter().try_for_each(|worker| {
            let index = worker.index();
            let thread = Self {
                worker,
                device: DeviceRef::from_id(id),
                workers: pool.worker_count(),
                name: format!("{}-{index}", config.name),
                stack_size: stack::with_headroom(config.stack_size),
            };
            spawn(thread).map_err(|error| (index, error))
        })
    }

    /// The [`worker_index`](DeviceRef::worker_index) that its tasks will see.
    #[must_use]
    pub fn index(&self) -> usize {
        self.worker.index()
    }

    /// How many workers its pool has.
    #[must_use]
    pub fn pool_size(&self) -> usize {
        self.workers
    }

    /// The device that it works for.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.device
    }

    /// The name that the device would have given its thread.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stack that the device would have given its thread. On a smaller one, `run` maps its own.
    #[must_use]
    pub fn stack_size(&self) -> usize {
        self.stack_size
    }

    /// Makes the calling thread this worker, hooks included, until the device has shut down.
    pub fn run(self) {
        self.worker.run();
    }

    /// Makes the calling thread this worker for the length of `f`, with no hooks. It takes no task
    /// but those that `f` waits for or [asks for](DeviceRef::run_one_task).
    ///
    /// On a device that has shut down it is a plain call.
    ///
    /// This lets a thread that has other duties, such as the main one, be one of the pool's.
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        match context::worker_device() == self.device.id() {
            true => f(),
            false => self.worker.enter(f),
        }
    }
}

impl fmt::Debug for WorkerThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerThread")
            .field("device", &self.device)
            .field("index", &self.index())
            .finish_non_exhaustive()
    }
}
