//! Telling a device's workers apart.

use super::{DeviceRef, table};
use crate::pool::{Pool, Urgency, Worker, context};
use crate::sync::Arc;
use crate::task::Runnable;

impl DeviceRef {
    /// On one of this device's workers: its index, below [`parallelism`](Self::parallelism).
    ///
    /// Spare, blocking and donating threads have no index, and nor do those of a host's pool. So a
    /// table of per-worker state needs a place for `None`. On a single-threaded or seeded device,
    /// every task sees index 0.
    #[must_use]
    #[inline]
    pub fn worker_index(self) -> Option<usize> {
        context::with_frame_of(self.id(), |frame| frame?.runner.worker_index())
    }

    /// On a thread that is working for this device: runs one queued task or fork on top of the caller,
    /// and returns whether there was one. Elsewhere it returns `None`.
    ///
    /// It takes from this thread's own queues, and with `steal` from any. The task may be unrelated
    /// to the caller, so hold no lock that a task may take. A seeded device or a host's pool never
    /// has a task to give.
    ///
    /// ```
    /// let owner = asyncrt::CpuDevice::builder().threads(1).build()?;
    /// let device = owner.handle();
    /// assert_eq!(device.run_one_task(true), None);
    /// let ran = device.spawn(move || {
    ///     let child = device.spawn(|| ());
    ///     device.has_local_tasks() == Some(true)
    ///         && device.run_one_task(false) == Some(true)
    ///         && child.is_ready()
    /// });
    /// assert!(*device.wait(&ran)?);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn run_one_task(self, steal: bool) -> Option<bool> {
        self.ask_worker(|worker| worker.run_one(steal))
    }

    /// On a thread that is working for this device: whether it has queued tasks or forks that no other
    /// thread has taken yet. Elsewhere it returns `None`. See [`run_one_task`](Self::run_one_task).
    #[must_use]
    pub fn has_local_tasks(self) -> Option<bool> {
        self.ask_worker(Worker::has_own_work)
    }

    fn ask_worker(self, question: impl FnOnce(&Worker) -> bool) -> Option<bool> {
        context::with_worker(self.id(), |worker| worker.map(question))
            .or_else(|| context::with_frame_of(self.id(), |frame| frame.map(|_| false)))
    }

    /// Queues a task that only the worker with that index may run, after those given to it earlier.
    ///
    /// The task is never stolen, and no spare thread takes it. It waits for the worker's own thread
    /// even while that is blocked, so a task must not `wait` for one that is queued on its own
    /// worker. A closed device has no workers, and runs the task on the calling thread.
    ///
    /// A single-threaded or seeded device has the one worker 0, and treats the task like any other.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let owner = CpuDevice::builder().threads(4).build()?;
    /// let device = owner.handle();
    /// let (promise, ran_on) = AsyncValueRef::promise(device);
    /// device.add_task_on(2, move || promise.emplace(device.worker_index()));
    /// assert_eq!(*device.wait(&ran_on)?, Some(2));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If there is no such worker. A device on a host's pool has none.
    #[track_caller]
    pub fn add_task_on(self, worker: usize, task: impl FnOnce() + Send + 'static) {
        self.queue_of(worker)(self.bare_task(task));
    }

    /// What gives one task to `worker`. It may panic, so call it before making the task.
    #[track_caller]
    pub(crate) fn queue_of(self, worker: usize) -> impl FnOnce(Runnable) {
        // Either this pass or our being awake as a worker keeps the pool from finishing. But a worker
        // that was started late can run its start hook in a pool that has finished already.
        let open = table::enter(self.id());
        let own_pool = context::with_worker(self.id(), |own| Some(own?.pool().clone()));
        let workers: Option<(_, Option<Arc<Pool>>)> = match (&open, own_pool) {
            (None, Some(_)) if self.core().is_none() => None,
            (_, Some(pool)) => Some((pool.worker_count().max(1), Some(pool))),
            (Some(open), None) => Some((open.workers, open.scheduler.clone().as_pool())),
            (None, None) => None,
        };
        if let Some((count, _)) = workers {
            assert!(
                worker < count,
                "`add_task_on` was given worker {worker}, and the device has {count} workers of its \
                 own; pass a lower index, or use `add_task`"
            );
        }
        move |task| {
            match workers {
                Some((_, Some(pool))) if pool.has_workers() => pool.submit_to(worker, task),
                Some(_) => self.submit_shared(task),
                None => self.submit(task, Urgency::Parallel),
            }
            drop(open);
        }
    }
}
