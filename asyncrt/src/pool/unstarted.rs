//! A pool's worker that has no thread yet, so that the application can give it one.

use super::handover::Role;
use super::shared::{Pool, State};
use super::worker::Worker;
use crate::stack;
use crate::sync::Arc;

/// Until it runs it counts as neither awake nor asleep, so the other workers do the pool's work. If
/// it is dropped, spare threads take its place and its mail; with `workers_only` the other workers do, if
/// any are left. The pool does not finish while it
/// has mail.
pub(crate) struct Unstarted(Option<Worker>);

impl Pool {
    /// Gives out the workers, in the order of their indices. Call either this or `start`, once.
    pub(crate) fn workers(self: &Arc<Self>) -> Vec<Unstarted> {
        let mut state = self.state.lock();
        state.absent = (0..self.workers.len()).rev().collect();
        let lanes = std::mem::take(&mut state.free_lanes);
        drop(state);
        let worker = |lane| Unstarted(Some(Worker::new(self.clone(), lane, Role::Worker)));
        lanes.into_iter().rev().map(worker).collect()
    }
}

impl State {
    /// Returns whether the worker was absent.
    fn note_present(&mut self, index: usize) -> bool {
        let position = self.absent.iter().rposition(|&absent| absent == index);
        position
            .map(|position| self.absent.remove(position))
            .is_some()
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
        let mut state = worker.pool.state.lock();
        state.note_present(worker.lane.index);
        state.sleepers.awake += 1;
        drop(state);
        stack::for_tasks(worker.pool.threads.config.stack_size, || {
            worker.run_thread();
        });
    }

    /// Makes the calling thread this worker for the length of `f`. Others may steal what `f` queues.
    /// Once the pool has finished it is a plain call, so that what `f` queues is a closed device's work.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let worker = self.worker();
        /// Holds the worker's index, unless an enclosing call is the one that made it present.
        struct Leave<'a>(&'a Worker, Option<usize>);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.drop_spent_mail();
                let mut state = self.0.pool.state.lock();
                state.absent.extend(self.1);
                self.0.pool.leave(&mut state);
            }
        }
        let mut state = worker.pool.state.lock();
        if state.ledger.finished.is_set() {
            drop(state);
            return f();
        }
        let was_absent = state.note_present(self.index());
        worker.pool.arrive(&mut state);
        drop(state);
        let _leave = Leave(worker, was_absent.then_some(self.index()));
        worker.enter(f)
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Some(worker) = &self.0 {
            let mut state = worker.pool.state.lock();
            state.note_present(worker.lane.index);
            state.abandoned.push(worker.lane.index);
            let others_are_left = state.abandoned.len() < worker.pool.workers.len();
            if !(worker.pool.threads.config.workers_only && others_are_left) {
                state.spares.blocked += 1;
            }
            worker.pool.forward_abandoned_mail(&mut state, &worker.lane);
        }
    }
}
