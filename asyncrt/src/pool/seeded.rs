//! Runs one task at a time, in a random order that a seed repeats.
//!
//! Tasks run only while a *driver*, a thread outside the device, is blocked on it, or while it
//! closes. They run on *runner* threads and not on the driver's stack, so that the driver can
//! return while a task stays blocked. Whenever a task ends or blocks, `step` draws the next from
//! the queued tasks and the blocked ones that can go on. It reads that from their signals, so the
//! draw does not depend on how fast threads wake.

use std::cell::RefCell;
use std::io;

use super::context;
use super::lane::WorkerStats;
use super::ledger::{Activity, Ledger};
use super::rng::Rng;
use super::scheduler::{Accounts, PanicHandler, Runner, Scheduler};
use super::signal::Signal;
use super::threads::{ThreadConfig, Threads};
use super::wait::{DeviceId, Mode, Wait};
use crate::diagnostic::Result;
use crate::sync::{Arc, Mutex};
use crate::task::Runnable;

pub(crate) struct Seeded {
    id: DeviceId,
    threads: Threads,
    state: Mutex<State>,
}

struct State {
    rng: Rng,
    queue: Vec<Runnable>,
    suspended: Vec<Suspended>,
    /// The runners that have no task, by their turn signals.
    idle: Vec<Arc<Signal>>,
    runners: usize,
    /// The task for the idle runner whose turn has just been set.
    drawn: Option<Runnable>,
    running: bool,
    drivers: Vec<Arc<Signal>>,
    /// Drivers that are done, and return once the running task has stopped.
    leaving: Vec<Arc<Signal>>,
    stats: WorkerStats,
    ledger: Ledger,
}

struct Suspended {
    signal: Arc<Signal>,
    timed_out: bool,
    turn: Arc<Signal>,
}

impl State {
    fn is_driven(&self) -> bool {
        self.ledger.closing || self.drivers.iter().any(|driver| !driver.is_over())
    }

    /// Starts or resumes one task, if it is time to.
    fn step(&mut self) {
        if self.running {
            return;
        }
        if !self.is_driven() {
            return self.leaving.drain(..).for_each(|driver| driver.set());
        }
        let can_resume =
            |&i: &usize| self.suspended[i].timed_out || self.suspended[i].signal.is_over();
        let resumable: Vec<usize> = (0..self.suspended.len()).filter(can_resume).collect();
        let startable = if self.idle.is_empty() {
            0
        } else {
            self.queue.len()
        };
        if startable + resumable.len() == 0 {
            if self.queue.is_empty() && self.ledger.quiet() {
                // A turn with no task drawn tells a runner to end.
                self.idle.drain(..).for_each(|turn| turn.set());
            }
            return self.leaving.drain(..).for_each(|driver| driver.set());
        }
        self.running = true;
        let choice = self.rng.below(startable + resumable.len());
        if choice < startable {
            self.stats.tasks = self.stats.tasks.wrapping_add(1);
            self.drawn = Some(self.queue.swap_remove(choice));
            self.idle
                .pop()
                .expect("a task is startable only with an idle runner")
                .set();
        } else {
            self.suspended
                .remove(resumable[choice - startable])
                .turn
                .set();
        }
    }
}

impl Seeded {
    pub(crate) fn new(
        id: DeviceId,
        seed: u64,
        config: ThreadConfig,
        finished: Arc<Signal>,
    ) -> Arc<Self> {
        let state = State {
            rng: Rng(seed),
            queue: Vec::new(),
            suspended: Vec::new(),
            idle: Vec::new(),
            runners: 0,
            drawn: None,
            running: false,
            drivers: Vec::new(),
            leaving: Vec::new(),
            stats: WorkerStats::default(),
            ledger: Ledger::new(finished),
        };
        Arc::new(Self {
            id,
            threads: Threads::new(config),
            state: Mutex::new(state),
        })
    }

    /// Starts the first runner.
    pub(crate) fn start(self: &Arc<Self>) -> io::Result<()> {
        self.add_runner(&mut self.state.lock(), |body| {
            self.threads.start(Some(0), body)
        })
    }

    fn add_runner<E>(
        self: &Arc<Self>,
        state: &mut State,
        start: impl FnOnce(Box<dyn FnOnce() + Send>) -> Result<(), E>,
    ) -> Result<(), E> {
        let turn = Signal::new(1);
        let index = (state.runners == 0).then_some(0);
        let runner = SeededRunner {
            seeded: self.clone(),
            turn: RefCell::new(turn.clone()),
        };
        start(Box::new(move || runner.run_thread(index)))?;
        state.runners += 1;
        state.idle.push(turn);
        Ok(())
    }

    fn park(&self, signal: Arc<Signal>) {
        Wait::new(self.id, signal, Mode::Patient).park();
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.step();
    }
}

struct SeededRunner {
    seeded: Arc<Seeded>,
    /// Set when this runner may go on.
    turn: RefCell<Arc<Signal>>,
}

impl SeededRunner {
    fn new_turn(&self) -> Arc<Signal> {
        let turn = Signal::new(1);
        self.turn.replace(turn.clone());
        turn
    }

    fn await_turn(&self) {
        self.seeded.park(self.turn.borrow().clone());
    }

    fn run_thread(self, index: Option<usize>) {
        let seeded = &*self.seeded;
        // Outside the frame: the hook runs without a turn, so it has no place to give up.
        context::running_as(seeded.id, || seeded.threads.started(index, seeded));
        context::enter(seeded.id, &self, None, || {
            loop {
                self.await_turn();
                let Some(task) = seeded.state.lock().drawn.take() else {
                    return;
                };
                context::run(task);
                seeded.change(|state| {
                    state.running = false;
                    state.idle.push(self.new_turn());
                });
            }
        });
        seeded.threads.stopping(index, seeded);
    }
}

impl Runner for SeededRunner {
    fn accounts(&self) -> &dyn Accounts {
        &*self.seeded
    }

    fn submit(&self, task: Runnable) {
        self.seeded.submit(task);
    }

    fn step_aside(&self, wait: &Wait) -> Result<()> {
        let threads = &self.seeded.threads;
        let mut state = self.seeded.state.lock();
        let mut covered = Ok(());
        if state.idle.is_empty() {
            let spare = threads.check_spare_limit(state.runners - 1);
            covered = spare.and_then(|()| {
                self.seeded
                    .add_runner(&mut state, |body| threads.start_spare(body))
            });
        }
        state.stats.spare_threads = state.stats.spare_threads.wrapping_add(1);
        state.ledger.add(wait, true);
        let turn = self.new_turn();
        state.suspended.push(Suspended {
            signal: wait.signal.clone(),
            timed_out: false,
            turn,
        });
        state.running = false;
        state.step();
        covered
    }

    fn step_back(&self, wait: &Wait) {
        self.seeded.change(|state| {
            let turn = self.turn.borrow();
            let own = state
                .suspended
                .iter_mut()
                .find(|task| Arc::ptr_eq(&task.turn, &turn));
            if let Some(own) = own {
                own.timed_out = !wait.signal.is_over();
            }
        });
        self.await_turn();
        self.seeded.state.lock().ledger.remove(wait, true);
    }

    fn worker_index(&self) -> Option<usize> {
        Some(0)
    }
}

impl Accounts for Seeded {
    fn update(&self, change: &mut dyn FnMut(&mut Ledger)) {
        self.change(|state| change(&mut state.ledger));
    }

    fn panic_handler(&self) -> Option<&PanicHandler> {
        self.threads.config.on_panic.as_ref()
    }

    fn activity(&self) -> Activity {
        let state = self.state.lock();
        Activity {
            running: state.running,
            queued: !state.queue.is_empty(),
            out_of_threads: state.idle.is_empty() && state.is_driven(),
            started: state.stats.tasks,
            ..state.ledger.activity()
        }
    }
}

impl Scheduler for Seeded {
    fn submit(&self, task: Runnable) {
        self.change(|state| state.queue.push(task));
    }

    fn attend(self: Arc<Self>, wait: &Wait) {
        self.change(|state| {
            state.drivers.push(wait.signal.clone());
            state.ledger.add(wait, false);
        });
        wait.park();

        let mut state = self.state.lock();
        state
            .drivers
            .retain(|driver| !Arc::ptr_eq(driver, &wait.signal));
        state.ledger.remove(wait, false);
        // If our caller ran beside a task, the order of what they queue would be up to timing.
        if state.running && !state.is_driven() {
            let stopped = Signal::new(1);
            state.leaving.push(stopped.clone());
            drop(state);
            Wait {
                deadline: wait.deadline,
                ..Wait::new(self.id, stopped, Mode::Patient)
            }
            .park();
        }
    }

    fn close(self: Arc<Self>) {
        self.change(|state| state.ledger.closing = true);
    }

    fn join_threads(&self) {
        self.threads.join_all();
    }

    fn drop_spent_tasks(&self) {
        let pop = || self.state.lock().queue.pop_if(|task| task.is_spent());
        while let Some(task) = pop() {
            context::run(task);
        }
    }

    fn pick(&self, choices: usize) -> Option<usize> {
        Some(self.state.lock().rng.below(choices))
    }

    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats) {
        (vec![self.state.lock().stats], WorkerStats::default())
    }
}
