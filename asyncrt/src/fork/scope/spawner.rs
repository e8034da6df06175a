//! The handle through which a scope's tasks are spawned, and the call that waits for them.

use std::fmt;
use std::marker::PhantomData;
use std::panic::resume_unwind;

use super::job::Job;
use super::queue::SpawnOrder;
use super::tasks::{Owner, Panic, Tasks};
use crate::device::DeviceRef;
use crate::pool::{Wait, forks};
use crate::probe::probe;
use crate::sync::Arc;

/// Spawns tasks that may borrow anything that outlives `'env`. See [`DeviceRef::scope_in_place`].
///
/// Unlike a [`Scope`](crate::Scope) it has one lifetime, and each task is handed the spawner.
// It lies on the owner's stack, and every thread reads it for each spawn. The alignment keeps it off
// the cache lines that the owner's next frames write for each task.
#[repr(align(128))]
pub struct Spawner<'env> {
    tasks: Arc<Tasks>,
    #[cfg(any(feature = "profile", feature = "tracing"))]
    family: Option<Box<crate::probe::Family>>,
    /// Invariant, so that it cannot be shortened to let a task borrow too little.
    env: PhantomData<&'env mut &'env ()>,
}

impl<'env> Spawner<'env> {
    /// # Safety
    /// The spawner is lent only to a body that [`Tasks::run_body`] runs, and to the scope's tasks.
    /// It is not moved or dropped, and `'env` does not end, until [`Tasks::finish`] has returned.
    pub(in crate::fork) unsafe fn open(device: DeviceRef, order: SpawnOrder, owner: Owner) -> Self {
        Self {
            #[cfg(any(feature = "profile", feature = "tracing"))]
            family: crate::probe::Family::of_scope(device),
            tasks: Tasks::open(device, order, owner),
            env: PhantomData,
        }
    }

    /// Runs a scope on the calling thread. When it must wait it calls `block`.
    pub(in crate::fork) fn run<R>(
        (device, order, owner): (DeviceRef, SpawnOrder, Owner),
        body: impl FnOnce(&Self) -> R,
        mut block: impl FnMut(&Arc<Tasks>, Wait),
    ) -> R {
        // SAFETY: only `body` is given it, and we call `finish` next. Neither of the two unwinds.
        let spawner = unsafe { Self::open(device, order, owner) };
        let result = spawner.tasks.run_body(|| body(&spawner));
        (spawner.tasks).finish(&mut |wait| block(&spawner.tasks, wait));
        spawner.close(result)
    }

    /// Ends a scope that has finished. Returns the body's result, or resumes the first panic.
    pub(in crate::fork) fn close<R>(&self, result: Result<R, Panic>) -> R {
        match (result, self.tasks.close()) {
            (Ok(result), None) => result,
            (Err(panic), None) => resume_unwind(panic),
            (result, Some(panic)) => forks::both::<R, ()>(result, Err(panic)).0,
        }
    }

    /// Spawns a task, which ends before the scope does. It is given this spawner.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn(&self, task: impl FnOnce(&Self) + Send + 'env) {
        // SAFETY: the task borrows for `'env`, and this spawner. Whoever opened the scope keeps both
        // until it has finished, and it cannot finish before the task has run: we were reached from
        // the body or a task, so the scope is busy, and the push keeps it so.
        self.tasks.push(unsafe { self.job(move || task(self)) });
    }

    /// Spawns a task that only the worker with that [index](DeviceRef::worker_index) may run, after
    /// those that this scope gave it earlier.
    ///
    /// A worker that is waiting for forks of its own runs it too, but only once the threads that run
    /// those are blocked or in such a task of the same scope, since they may be waiting for this task.
    /// On a device without workers of its own, this is [`spawn`](Self::spawn).
    ///
    /// ```
    /// use std::sync::OnceLock;
    ///
    /// let device = asyncrt::CpuDevice::builder().threads(3).build()?;
    /// let seen = [const { OnceLock::new() }; 3];
    /// device.scope_in_place(asyncrt::SpawnOrder::Lifo, |spawner| {
    ///     for (worker, seen) in seen.iter().enumerate() {
    ///         spawner.spawn_on(worker, |spawner| _ = seen.set(spawner.device().worker_index()));
    ///     }
    /// });
    /// assert_eq!(seen[2].get(), Some(&Some(2)));
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If the device is open, and `worker` is not below its [`parallelism`](DeviceRef::parallelism).
    #[track_caller]
    pub fn spawn_on(&self, worker: usize, task: impl FnOnce(&Self) + Send + 'env) {
        let count = self.device().parallelism();
        assert!(
            worker < count || !self.device().is_open(),
            "`spawn_on` was given worker {worker}, and the device has {count} workers"
        );
        // SAFETY: the task borrows for `'env`, and this spawner. Whoever opened the scope keeps both
        // until it has finished, and it cannot finish before the task has run: we were reached from
        // the body or a task, so the scope is busy, and `push_on` holds it so.
        (self.tasks).push_on(worker, unsafe { self.job(move || task(self)) });
    }

    /// The job for a user's task, which an observer sees as one.
    ///
    /// # Safety
    /// The job is run only while this spawner, and all that `task` borrows, are alive.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub(in crate::fork) unsafe fn job(&self, task: impl FnOnce() + Send) -> Job {
        probe!(if let Some(family) = &self.family {
            // SAFETY: the wrapper borrows only the task and our family, as the caller allows.
            return unsafe { Job::new(family.adopt(Box::new(task))) };
        });
        // SAFETY: the caller promises what this asks.
        unsafe { Job::new(task) }
    }

    /// The device that the tasks run on.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.tasks.device()
    }

    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(in crate::fork) fn family(&self) -> Option<&crate::probe::Family> {
        self.family.as_deref()
    }

    pub(in crate::fork) fn tasks(&self) -> &Tasks {
        &self.tasks
    }
}

impl fmt::Debug for Spawner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner")
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
