//! A pool's worker that has no thread yet, so that the application can give it one.

use super::handover::Role;
use super::shared::Pool;
use super::worker::Worker;
use crate::stack;
use crate::sync::Arc;

/// Until it runs it counts as neither awake nor asleep, so the other workers do the pool's work. If
/// it is dropped, spare threads take its place and its mail.
pub(crate) struct Unstarted(Option<Worker>);

impl Pool {
    /// Gives out the workers, in the order of their indices. Call either this or `start`, once.
    pub(crate) fn workers(self: &Arc<Self>) -> Vec<Unstarted> {
        let lanes = std::mem::take(&mut self.state.lock().free_lanes);
        let worker = |lane| Unstarted(Some(Worker::new(self.clone(), lane, Role::Worker)));
        lanes.into_iter().rev().map(worker).collect()
    }
}

impl Unstarted {
    fn worker(&self) -> &Worker {
        self.0.as_ref().expect("only `run` takes the worker")
    }

    pub(crate) fn index(&self) -> usize {
        self.worker().lane.index
    }

    /// Makes the calling thread this worker until the pool has finished.
    pub(crate) fn run(mut self) {
        let worker = self.0.take().expect("only `run` takes the worker");
        worker.pool.state.lock().sleepers.awake += 1;
        stack::for_tasks(worker.pool.threads.config.stack_size, || {
            worker.run_thread();
        });
    }

    /// Makes the calling thread this worker for the length of `f`. Others may steal what `f` queues.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let worker = self.worker();
        struct Leave<'a>(&'a Pool);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.leave(&mut self.0.state.lock());
            }
        }
        worker.pool.arrive(&mut worker.pool.state.lock());
        let _leave = Leave(&worker.pool);
        worker.enter(f)
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Some(worker) = &self.0 {
            let mut state = worker.pool.state.lock();
            state.spares.blocked += 1;
            state.abandoned.push(worker.lane.index);
            worker.pool.forward_abandoned_mail(&mut state, &worker.lane);
        }
    }
}
