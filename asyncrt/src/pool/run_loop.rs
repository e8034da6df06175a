//! The loop in which a pool's thread finds and runs tasks.

use std::iter;
use std::time::Duration;

use super::forks::Stolen;
use super::handover::Role;
use super::scheduler::{Accounts, Runner};
use super::signal::Signal;
use super::sleep::FIRST_WATCH;
use super::sleepers::IdleIn;
use super::wait::{Mode, Wait};
use super::worker::{Urgency, Work, Worker};
use super::{context, threadless};
use crate::diagnostic::Result;
use crate::stack;
use crate::sync::{self, HAS_THREADS, Relaxed, capacity, spin_for};
use crate::task::{Runnable, slab};

/// A search looks at every lane this many times, with a pause between, before the thread sleeps.
const SEARCH_ROUNDS: usize = if HAS_THREADS { capacity(24, 2) } else { 2 };
const SEARCH_PAUSE: Duration = Duration::from_micros(2);

impl Worker {
    pub(super) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        context::enter(self.pool.id, self, Some(self), f)
    }

    /// Wakes a thread, if one is wanted, for a fork that this thread's worker has just offered.
    #[cold]
    #[inline(never)]
    pub(crate) fn announce_fork() {
        context::with_worker(context::worker_device(), |worker| {
            if let Some(worker) = worker.filter(|worker| worker.pool.hint.wants_work()) {
                worker.pool.wake_one();
            }
        });
    }

    /// Discards the newest queued tasks for as long as they are spent.
    pub(crate) fn drop_spent_tasks(&self) {
        while let Some(task) = self.deque.pop() {
            if !task.is_spent() {
                return self.deque.push(task);
            }
            context::run(task);
        }
    }

    /// The whole life of a worker or a spare thread.
    pub(super) fn run_thread(self) {
        let pool = self.pool.clone();
        let index = self.worker_index();
        // The pool sets this signal when it has finished.
        let life = Wait::new(pool.id, Signal::new(1), Mode::Patient);
        self.enter(|| {
            pool.threads.started(index, &*pool);
            if self.role == Role::Worker {
                // Sleeping first means that no task starts without its jobserver token.
                pool.hint.start_search();
                pool.sleep(&self.lane, &life, IdleIn::MainLoop, &mut { FIRST_WATCH });
                self.end_search();
                return self.work(&life, IdleIn::MainLoop, || life.signal.is_over());
            }
            loop {
                // ORDERING: Relaxed, as `stand_down` checks again under the lock.
                let stop = || pool.surplus.load(Relaxed) > 0 || life.signal.is_over();
                self.work(&life, IdleIn::MainLoop, stop);
                self.hand_over_tasks();
                if life.signal.is_over() || !pool.stand_down() {
                    return;
                }
            }
        });
        let mut state = pool.state.lock();
        if self.role == Role::Spare {
            state.free_lanes.push(self.into_lane());
        }
        // A spare that retires left the count when it stood down.
        if life.signal.is_over() {
            state.sleepers.awake -= 1;
            pool.settle(&mut state);
        }
        drop(state);
        pool.threads.stopping(index, &*pool);
    }

    /// Runs any of the pool's tasks until `wait` is over.
    pub(super) fn work_until(&self, wait: &Wait, in_task: bool) {
        let idle_in = if in_task {
            IdleIn::Task
        } else {
            IdleIn::OutsideCall
        };
        self.with_task_stack(|| self.work(wait, idle_in, || wait.is_over()));
        self.pool.regain_token(self.role);
    }

    /// Runs one task or fork on top of the caller, and returns whether there was one. Unless `steal`,
    /// it takes only from this worker's own lane.
    pub(crate) fn run_one(&self, steal: bool) -> bool {
        iter::from_fn(|| self.take_one(steal)).any(|work| {
            self.lane.counters.tasks.bump();
            let is_spent = matches!(&work, Work::Runnable(task) if task.is_spent());
            let run = || match work {
                Work::Runnable(task) => context::run(task),
                Work::Fork(fork) => fork.run(self.forker()),
            };
            context::in_call(None, &|| None, || {
                self.with_task_stack(run);
                !is_spent && context::with_call(|call| call.is_some_and(|it| !it.ran_nothing.get()))
            })
        })
    }

    fn take_one(&self, steal: bool) -> Option<Work> {
        let own = self.deque.pop().map(Work::Runnable);
        let own = own.or_else(|| self.forker().steal(&self.lane.forks, 0).map(Work::Fork));
        let own = own.or_else(|| self.take_mail().map(Work::Runnable));
        let own = own.or_else(|| self.forker().steal_pinned().map(Work::Fork));
        // A task is stolen only once it has been seen twice.
        let any = || {
            self.take_submitted()
                .map(Work::Runnable)
                .or_else(|| (0..2).find_map(|_| self.steal()))
        };
        own.or_else(|| steal.then(any)?)
    }

    pub(crate) fn has_own_work(&self) -> bool {
        self.lane.has_work()
    }

    fn with_task_stack(&self, f: impl FnOnce()) {
        stack::for_tasks(self.pool.threads.config.stack_size, f);
    }

    /// Runs tasks until it finds none at once.
    pub(super) fn work_until_empty(&self) {
        let next = || self.deque.pop().or_else(|| self.pool.injector.pop());
        let Some(first) = next() else { return };
        self.with_task_stack(|| {
            for task in iter::once(first).chain(iter::from_fn(next)) {
                self.lane.counters.tasks.bump();
                context::run(task);
            }
        });
    }

    fn work(&self, wait: &Wait, idle_in: IdleIn, stop: impl Fn() -> bool) {
        self.keep_to_tokens(wait, idle_in, &stop);
        let (attention, lane) = (&self.pool.attention, &*self.lane);
        let place: &(_, _, &dyn Fn() -> bool) = &(wait, idle_in, &stop);
        let mut successor = None;
        while !stop() {
            let task = match successor.take().or_else(|| self.deque.pop()) {
                Some(task) => task,
                None => match self.search(wait, idle_in, &stop) {
                    Some(Work::Runnable(task)) => task,
                    Some(Work::Fork(fork)) => {
                        self.lane.counters.tasks.bump();
                        self.run_stolen(fork, &stop);
                        self.keep_to_tokens(wait, idle_in, &stop);
                        continue;
                    }
                    None => continue,
                },
            };
            let count = lane.counters.tasks.bump();
            successor = context::contain(|| task.run()).flatten();
            if count & attention.mask() == 0 && !self.looked_recently(count) {
                successor = self.between_tasks(successor, count, place);
            }
        }
        if let Some(task) = successor {
            self.push(task, Urgency::Next);
        }
    }

    #[inline(never)]
    fn run_stolen(&self, fork: Stolen, stop: &dyn Fn() -> bool) {
        let (pool, lane) = (&*self.pool, &*self.lane);
        let has_tasks = || self.deque.len() > 0 || lane.mail.has_work() || pool.injector.has_work();
        let is_free = || !(has_tasks() || pool.must_yield_token(self.role) || stop());
        fork.run_in_a_row(self.forker(), is_free, || {
            lane.counters.steals.bump();
            lane.counters.tasks.bump();
        });
    }

    #[cold]
    #[inline(never)]
    fn between_tasks(
        &self,
        successor: Option<Runnable>,
        count: usize,
        &(wait, idle_in, stop): &(&Wait, IdleIn, &dyn Fn() -> bool),
    ) -> Option<Runnable> {
        if !HAS_THREADS {
            // The tasks that we help with may wait for ours.
            successor.into_iter().for_each(|task| self.deque.push(task));
            threadless::help(self.pool.id, wait);
            return self.be_fair(None, count);
        }
        if !self.pool.must_yield_token(self.role) {
            return self.be_fair(successor, count);
        }
        if let Some(task) = successor {
            self.deque.push(task);
        }
        self.keep_to_tokens(wait, idle_in, stop);
        None
    }

    /// Sleeps for as long as the pool has too few jobserver tokens for this thread to start a task.
    fn keep_to_tokens(&self, wait: &Wait, idle_in: IdleIn, stop: &dyn Fn() -> bool) {
        while self.pool.must_yield_token(self.role) && !stop() {
            self.pool.hint.start_search();
            self.sleep(wait, idle_in, &mut { FIRST_WATCH });
            self.end_search();
        }
    }

    /// See [`Pool::sleep`](super::shared::Pool::sleep).
    fn sleep(&self, wait: &Wait, idle_in: IdleIn, watch: &mut Duration) -> bool {
        // We may be asleep inside a stolen fork, whose owner should then rest too.
        self.lane.forks.set_blocked(idle_in == IdleIn::Task);
        let as_watcher = self.pool.sleep(&self.lane, wait, idle_in, watch);
        self.lane.forks.set_blocked(false);
        as_watcher
    }

    /// What a search that has found nothing does on a target without threads.
    fn help_or_sleep(&self, wait: &Wait, idle_in: IdleIn) {
        self.end_search();
        let until_next_timer = threadless::help(self.pool.id, wait);
        self.pool.hint.start_search();
        if let Some(wait) = until_next_timer {
            self.sleep(&wait, idle_in, &mut { FIRST_WATCH });
        }
    }

    /// Finds work, sleeping as needed. With threads, it returns nothing only when `stop` says so.
    #[inline(never)]
    fn search(&self, wait: &Wait, idle_in: IdleIn, stop: &dyn Fn() -> bool) -> Option<Work> {
        if let Some(task) = self.take_submitted_when_idle() {
            return Some(Work::Runnable(task));
        }
        if self.role == Role::Spare {
            self.pool.end_extra_spare();
        }
        self.pool.hint.start_search();
        let mut watch = FIRST_WATCH;
        let mut rounds = SEARCH_ROUNDS;
        let work = 'search: loop {
            for round in 1..=rounds {
                if stop() {
                    break 'search None;
                }
                if let Some(work) = self
                    .take_submitted()
                    .map(Work::Runnable)
                    .or_else(|| self.steal())
                {
                    break 'search Some(work);
                }
                if round.is_multiple_of(4) {
                    sync::yield_now();
                }
                spin_for(SEARCH_PAUSE, || self.pool.injector.has_work() || stop());
            }
            if !HAS_THREADS {
                self.help_or_sleep(wait, idle_in);
                break None;
            }
            self.deque.shrink();
            slab::trim();
            self.lane.counters.sleeps.bump();
            let as_watcher = self.sleep(wait, idle_in, &mut watch);
            while self.pool.must_yield_token(self.role) && !stop() {
                self.sleep(wait, idle_in, &mut watch);
            }
            // Two looks are enough to tell a task that is stuck from one that is passing through.
            rounds = if as_watcher { 2 } else { SEARCH_ROUNDS };
        };
        self.end_search();
        work
    }
}

impl Runner for Worker {
    fn accounts(&self) -> &dyn Accounts {
        &*self.pool
    }

    fn submit(&self, task: Runnable) {
        // We may be aside, with no watcher on duty, so this takes the way with the fence.
        self.pool.inject(task);
    }

    fn step_aside(&self, wait: &Wait) -> Result<()> {
        let covered = self.pool.step_aside(&self.lane, self.role, wait);
        self.lane.forks.set_blocked(true);
        covered
    }

    fn step_back(&self, wait: &Wait) {
        self.pool.step_back(self.role, wait);
        self.lane.forks.set_blocked(false);
    }

    fn worker_index(&self) -> Option<usize> {
        match self.role {
            Role::Worker => Some(self.lane.index),
            Role::Guest if !self.pool.has_workers() => Some(0),
            Role::Guest | Role::Spare => None,
        }
    }
}
