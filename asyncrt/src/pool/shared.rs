//! The work-stealing pool: what its threads share, and how outsiders reach it.

use std::io;
use std::sync::Weak;

use super::deque::Deque;
use super::injector::Injector;
use super::lane::Lane;
use super::ledger::Ledger;
use super::sleep::{Hint, Sleepers, Tokens};
use super::spares::Spares;
use super::threads::Threads;
use super::worker::Role;
use super::{DeviceId, Mode, Scheduler, Signal, ThreadConfig, Wait, Worker, WorkerStats, context};
use crate::diagnostic::Diagnostic;
use crate::sync::{self, Arc, AtomicUsize, CachePadded, Mutex, Relaxed};
use crate::task::Runnable;

/// A pool with no workers is a single-threaded device: its tasks run on *guests*, the threads that
/// block on it.
pub(crate) struct Pool {
    pub(super) hint: CachePadded<Hint>,
    pub(super) injector: CachePadded<Injector>,
    pub(super) id: DeviceId,
    pub(super) this: Weak<Self>,
    pub(super) workers: Vec<Arc<Lane>>,
    /// The length of `State::lanes`, by which a thread knows that its copy is out of date.
    pub(super) lane_count: AtomicUsize,
    /// How many spare threads should stand down. Written under the lock.
    pub(super) surplus: AtomicUsize,
    pub(super) threads: Threads,
    pub(super) state: CachePadded<Mutex<State>>,
}

/// What changes only when a thread sleeps, wakes, blocks, comes or goes.
pub(super) struct State {
    pub(super) lanes: Vec<Arc<Lane>>,
    /// The lanes that no thread has, last to be taken first.
    free_lanes: Vec<(Arc<Lane>, Deque)>,
    /// How many threads can really run at once.
    pub(super) cpus: usize,
    pub(super) sleepers: Sleepers,
    pub(super) spares: Spares,
    pub(super) tokens: Option<Tokens>,
    pub(super) ledger: Ledger,
}

impl Pool {
    /// Makes the pool. Nothing runs on its workers until `start`.
    pub(crate) fn new(
        id: DeviceId,
        workers: usize,
        config: ThreadConfig,
        finished: Arc<Signal>,
    ) -> Arc<Self> {
        let free_lanes: Vec<_> = (0..workers).rev().map(Lane::new).collect();
        let lanes: Vec<_> = free_lanes
            .iter()
            .rev()
            .map(|(lane, _)| lane.clone())
            .collect();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            hint: CachePadded::new(Hint::new()),
            injector: CachePadded::new(Injector::new()),
            id,
            workers: lanes.clone(),
            lane_count: AtomicUsize::new(workers),
            surplus: AtomicUsize::new(0),
            threads: Threads::new(config),
            state: CachePadded::new(Mutex::new(State {
                lanes,
                free_lanes,
                cpus: sync::cpu_count(),
                sleepers: Sleepers::default(),
                spares: Spares::default(),
                tokens: None,
                ledger: Ledger::new(finished),
            })),
        })
    }

    /// Starts the workers. After a failure, those that did start run until the pool is closed.
    pub(crate) fn start(self: &Arc<Self>) -> Result<(), (usize, io::Error)> {
        let mut state = self.state.lock();
        let lanes = std::mem::take(&mut state.free_lanes);
        for (index, lane) in lanes.into_iter().rev().enumerate() {
            let worker = Worker::new(self.clone(), lane, Role::Worker);
            let body = move |stack_floor| worker.run_thread(stack_floor);
            self.threads
                .start(Some(index), body)
                .map_err(|error| (index, error))?;
            state.sleepers.awake += 1;
        }
        Ok(())
    }

    pub(super) fn take_lane(&self, state: &mut State) -> (Arc<Lane>, Deque) {
        state.free_lanes.pop().unwrap_or_else(|| {
            let (lane, deque) = Lane::new(state.lanes.len());
            state.lanes.push(lane.clone());
            // ORDERING: Relaxed, as the lanes themselves are read under the lock.
            self.lane_count.store(state.lanes.len(), Relaxed);
            (lane, deque)
        })
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.workers.len()
    }

    pub(crate) fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    /// Whether a thread that blocks on this pool in `mode` runs its tasks meanwhile.
    pub(super) fn works_during(&self, mode: Mode) -> bool {
        mode == Mode::Donate || (mode != Mode::Fork && !self.has_workers())
    }

    /// Runs `f` with the calling thread as a guest: a worker that comes and goes.
    pub(crate) fn visit<R>(self: &Arc<Self>, f: impl FnOnce(&Worker) -> R) -> R {
        /// How much of a stack of unknown size we dare to use where there is a choice.
        const GUEST_STACK: usize = 64 << 10;

        struct Visit(Option<Worker>);
        impl Drop for Visit {
            fn drop(&mut self) {
                let worker = self.0.take().expect("a visit ends once");
                worker.pool().clone().end_visit(worker);
            }
        }

        let mut state = self.state.lock();
        let worker = Worker::new(self.clone(), self.take_lane(&mut state), Role::Guest);
        state.sleepers.awake += 1;
        self.settle(&mut state);
        drop(state);

        let visit = Visit(Some(worker));
        let worker = visit.0.as_ref().expect("set just above");
        let stack_floor = match self.has_workers() {
            true => context::stack_position().saturating_sub(GUEST_STACK),
            false => 0,
        };
        worker.enter(stack_floor, || f(worker))
    }

    fn end_visit(&self, worker: Worker) {
        worker.hand_over_tasks();
        let mut state = self.state.lock();
        // Nobody else will run what is left on a closing device that has no workers.
        if !self.has_workers() && state.ledger.closing {
            drop(state);
            worker.enter(0, || worker.work_until_empty());
            state = self.state.lock();
        }
        state.return_lane(worker);
        state.sleepers.awake -= 1;
        self.settle_and_share(&mut state);
    }

    /// Queues a task that only the worker `index` may run.
    pub(crate) fn submit_to(&self, index: usize, task: Runnable) {
        self.workers[index].mail.push(task);
        // The worker looks at its mail under this lock before it sleeps.
        self.wake_for_mail(&mut self.state.lock());
    }
}

impl State {
    pub(super) fn return_lane(&mut self, worker: Worker) {
        self.free_lanes.push(worker.into_lane());
    }
}

impl Scheduler for Pool {
    fn submit(&self, task: Runnable) {
        self.injector.push(task);
        self.announce_injected();
    }

    fn attend(self: Arc<Self>, wait: &Wait) {
        if self.works_during(wait.mode) {
            return self.visit(|guest| guest.work_until(wait, false));
        }
        let mut state = self.state.lock();
        state.ledger.add(wait, false);
        self.settle(&mut state);
        drop(state);
        wait.park();
        self.state.lock().ledger.remove(wait, false);
    }

    fn close(self: Arc<Self>) {
        let mut state = self.state.lock();
        state.ledger.closing = true;
        self.settle(&mut state);
        drop(state);
        if !self.has_workers() && context::with_frame_of(self.id, |frame| frame.is_none()) {
            // A guest that leaves a closing device runs all that is left.
            self.visit(|_| ());
        }
    }

    fn join_threads(&self) {
        self.threads.join_all();
    }

    fn hold(&self) {
        self.state.lock().ledger.holds += 1;
    }

    fn release(&self) {
        let mut state = self.state.lock();
        state.ledger.holds -= 1;
        self.settle(&mut state);
    }

    fn keep_panic(&self, panic: Diagnostic) {
        self.state.lock().ledger.keep_panic(panic);
    }

    fn take_panic(&self) -> Option<Diagnostic> {
        self.state.lock().ledger.panic.take()
    }

    fn as_pool(self: Arc<Self>) -> Option<Arc<Pool>> {
        Some(self)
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
