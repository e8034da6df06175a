//! The work-stealing pool as a scheduler: how it starts and closes, and how outsiders reach it.

use std::any::Any;
use std::io;

use super::background::run_in_background;
use super::fairness::{HAS_CLOCK, PERIOD};
use super::handover::Role;
use super::lane::WorkerStats;
use super::scheduler::{Accounts, Scheduler};
use super::shared::Pool;
use super::signal::Signal;
use super::threads::ThreadConfig;
use super::wait::{DeviceId, Wait};
use super::worker::Worker;
use super::{closed, context};
use crate::sync::{Arc, Relaxed, SeqCst, fence};
use crate::task::Runnable;

impl dyn Scheduler {
    pub(crate) fn as_pool(self: Arc<Self>) -> Option<Arc<Pool>> {
        (self as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

impl Pool {
    /// Makes the pool. Nothing runs on its workers until `start`.
    pub(crate) fn new(
        id: DeviceId,
        workers: usize,
        config: ThreadConfig,
        finished: Arc<Signal>,
    ) -> Arc<Self> {
        Self::with_spare_main(id, workers, config, finished, |pool| {
            let lane = pool.take_lane(&mut pool.state.lock());
            Worker::new(pool.clone(), lane, Role::Spare).run_thread();
            pool.threads.join_retired();
        })
    }

    /// Starts the workers. After a failure, those that did start run until the pool is closed.
    pub(crate) fn start(self: &Arc<Self>) -> Result<(), (usize, io::Error)> {
        // A call from outside needs a slot only if it finds an idle worker. With the opener's cache
        // filled now, the memory that its calls take does not depend on that.
        if !cfg!(loom) {
            context::run(Runnable::new(|| ()));
        }
        let mut state = self.state.lock();
        let lanes = std::mem::take(&mut state.free_lanes);
        for (index, lane) in lanes.into_iter().rev().enumerate() {
            let worker = Worker::new(self.clone(), lane, Role::Worker);
            let body = move || worker.run_thread();
            self.threads
                .start(Some(index), body)
                .map_err(|error| (index, error))?;
            state.sleepers.awake += 1;
        }
        Ok(())
    }

    /// Runs `f` with the calling thread as a guest: a worker that comes and goes.
    pub(crate) fn visit<R>(self: &Arc<Self>, f: impl FnOnce(&Worker) -> R) -> R {
        struct Visit(Option<Worker>);
        impl Drop for Visit {
            fn drop(&mut self) {
                let worker = self.0.take().expect("a visit ends once");
                worker.pool().clone().end_visit(worker);
            }
        }

        let mut state = self.state.lock();
        let worker = Worker::new(self.clone(), self.take_lane(&mut state), Role::Guest);
        self.arrive(&mut state);
        drop(state);

        let visit = Visit(Some(worker));
        let worker = visit.0.as_ref().expect("set just above");
        worker.enter(|| f(worker))
    }

    fn end_visit(&self, worker: Worker) {
        worker.hand_over_tasks();
        let mut state = self.state.lock();
        // Nobody else will run what is left on a closing device that has no workers.
        if !self.has_workers() && state.ledger.closing {
            drop(state);
            worker.enter(|| worker.work_until_empty());
            state = self.state.lock();
        }
        state.free_lanes.push(worker.into_lane());
        self.leave(&mut state);
    }

    /// Queues a task that only the worker `index` may run.
    pub(crate) fn submit_to(&self, index: usize, task: Runnable) {
        let lane = &self.workers[index];
        self.mail_count.fetch_add(1, Relaxed);
        lane.mail.push(task);
        if HAS_CLOCK {
            // ORDERING: pairs with the fence in `Attention::lower_unless`.
            fence(SeqCst);
            self.attention.raise();
        }
        // The worker looks at its mail under this lock before it sleeps.
        let mut state = self.state.lock();
        self.forward_abandoned_mail(&mut state, lane);
        self.wake_for_mail(&mut state);
        self.settle_if_refused(&mut state);
    }
}

impl Scheduler for Pool {
    fn submit(&self, task: Runnable) {
        self.inject(task);
    }

    fn attend(self: Arc<Self>, wait: &Wait) {
        if self.works_during(wait.mode) {
            return self.visit(|guest| guest.work_until(wait, false));
        }
        self.update(&mut |ledger| ledger.add(wait, false));
        wait.park();
        self.state.lock().ledger.remove(wait, false);
    }

    fn close(self: Arc<Self>) {
        self.update(&mut |ledger| ledger.closing = true);
        if !self.has_workers() && context::with_frame_of(self.id, |frame| frame.is_none()) {
            // A guest that leaves a closing device runs all that is left.
            match closed::is_waking() {
                true => run_in_background(self.id, Runnable::new(move || self.visit(|_| ()))),
                false => self.visit(|_| ()),
            }
        }
    }

    fn run_some(self: Arc<Self>, stop: &dyn Fn() -> bool) -> bool {
        let run = |guest: &Worker| {
            (0..PERIOD)
                .take_while(|_| !stop() && guest.run_one(true))
                .count()
        };
        !self.has_workers() && self.activity().queued && self.visit(run) > 0
    }

    fn join_threads(&self) {
        self.threads.join_all();
    }

    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats) {
        let state = self.state.lock();
        let mut lanes = state.lanes.iter().map(|lane| lane.stats());
        let workers = lanes.by_ref().take(self.workers.len()).collect();
        (
            workers,
            lanes.fold(WorkerStats::default(), |sum, lane| sum + lane),
        )
    }
}
