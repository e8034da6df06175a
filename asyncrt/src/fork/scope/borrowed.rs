//! [`Scope`], whose tasks may borrow the scope itself.

use std::fmt;
use std::marker::PhantomData;

use super::queue::SpawnOrder;
use super::spawner::Spawner;
use super::tasks::Owner;
use crate::device::DeviceRef;
use crate::fork::idle::block_for_forks;

/// Spawns tasks that may borrow anything that outlives `'env`. See [`DeviceRef::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) spawner: Spawner<'env>,
    /// Invariant, so that it cannot be shortened to let a task borrow too little.
    scope: PhantomData<&'scope mut &'scope ()>,
}

impl<'env> Scope<'_, 'env> {
    /// Runs a scope on the calling thread, which is running as `device`.
    pub(in crate::fork) fn run<R>(
        device: DeviceRef,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        let scope = Scope {
            // SAFETY: only `f` is given the scope, and we call `finish` next. Neither step unwinds.
            spawner: unsafe { Spawner::open(device, SpawnOrder::Lifo, Owner::Works) },
            scope: PhantomData,
        };
        let tasks = scope.spawner.tasks();
        let result = tasks.run_body(|| f(&scope));
        tasks.finish(&mut block_for_forks);
        scope.spawner.close(result)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Spawns a task, which ends before the scope does. It may spawn more on the same scope.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn(&'scope self, task: impl FnOnce() + Send + 'scope) {
        // SAFETY: the task borrows for `'scope`, which lasts until `run` has seen the scope finish.
        // It cannot finish before the task has run: only the body and unfinished tasks, or what they
        // wait for, can have `&'scope self`, so the scope is busy, and the push keeps it so.
        self.spawner.tasks.push(unsafe { self.spawner.job(task) });
    }

    /// The device that the tasks run on.
    #[must_use]
    pub fn device(&self) -> DeviceRef {
        self.spawner.device()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
