//! One thread of a pool: its own queues, and the loop that finds and runs tasks.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::deque::{self, Deque, distance};
use super::forks::{Forker, Ownership, Stolen};
use super::lane::Lane;
use super::rng::Rng;
use super::scheduler::Runner;
use super::sleep::{FIRST_WATCH, Stay};
use super::{Mode, Pool, Scheduler, Signal, Wait, context};
use crate::diagnostic::{Diagnostic, Result};
use crate::sync::{self, Arc, Relaxed, capacity, spin_for};
use crate::task::{Runnable, slab};

/// A busy worker looks at its mail and the injector once in this many tasks.
const FAIRNESS_PERIOD: usize = 64;
/// How often, at most, a busy worker runs its own oldest task. Doing so more often would turn a
/// depth-first computation into a breadth-first one.
const OLDEST_PERIOD: Duration = Duration::from_millis(1);
/// A search looks at every lane this many times, with a pause between, before the thread sleeps.
const SEARCH_ROUNDS: usize = capacity(24, 2);
const SEARCH_PAUSE: Duration = Duration::from_micros(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Worker,
    Spare,
    Guest,
}

/// Whether a task that is alone in its deque is worth waking a thread for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// No: this worker will most likely run it next. If not, the watcher finds it.
    Next,
    /// Yes: it is meant to run beside what this worker is doing.
    Parallel,
}

struct Victim {
    lane: Arc<Lane>,
    /// Its tail when we last looked. We steal only what was there then, unless the deque is long:
    /// a serial chain of short tasks stays on one worker, and a producer is left in peace until it
    /// has a batch.
    seen_tail: u64,
}

enum Work {
    Runnable(Runnable),
    Fork(Stolen),
}

pub(crate) struct Worker {
    pool: Arc<Pool>,
    deque: Deque,
    forks: Ownership,
    lane: Arc<Lane>,
    role: Role,
    victims: RefCell<Vec<Victim>>,
    rng: Cell<Rng>,
    last_oldest: Cell<Option<Instant>>,
}

impl Worker {
    pub(super) fn new(pool: Arc<Pool>, (lane, deque): (Arc<Lane>, Deque), role: Role) -> Self {
        Self {
            forks: Ownership::new(lane.forks.clone()),
            rng: Cell::new(Rng(lane.index as u64)),
            pool,
            deque,
            lane,
            role,
            victims: RefCell::default(),
            last_oldest: Cell::new(None),
        }
    }

    pub(super) fn into_lane(self) -> (Arc<Lane>, Deque) {
        (self.lane, self.deque)
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub(super) fn role(&self) -> Role {
        self.role
    }

    pub(super) fn enter<R>(&self, stack_floor: usize, f: impl FnOnce() -> R) -> R {
        context::enter(self.pool.id, self, Some(self), stack_floor, f)
    }

    #[inline(always)]
    pub(crate) fn push(&self, task: Runnable, urgency: Urgency) {
        self.deque.push(task);
        if self.pool.hint.wants_work() && (urgency == Urgency::Parallel || self.deque.len() > 1) {
            self.pool.wake_one();
        }
    }

    pub(super) fn forker(&self) -> &Forker {
        self.forks.forker()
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

    /// Moves the queued tasks to the injector, before leaving. The caller then settles the pool.
    pub(super) fn hand_over_tasks(&self) {
        while let Some(task) = self.deque.pop_oldest() {
            self.pool.injector.push(task);
        }
        self.deque.shrink();
    }

    /// The whole life of a worker or a spare thread.
    pub(super) fn run_thread(self, stack_floor: usize) {
        let pool = self.pool.clone();
        let index = self.worker_index();
        // The pool sets this signal when it has finished.
        let life = Wait::new(pool.id, Signal::new(1), Mode::Patient);
        self.enter(stack_floor, || {
            pool.threads.started(index, &*pool);
            if self.role == Role::Worker {
                // Sleeping first means that no task starts without its jobserver token.
                pool.hint.start_search();
                pool.sleep(&self.lane, &life, Stay::Resident, &mut { FIRST_WATCH });
                self.end_search();
                return self.work(&life, Stay::Resident, || life.signal.is_over());
            }
            loop {
                // ORDERING: Relaxed, as `stand_down` checks again under the lock.
                let stop = || pool.surplus.load(Relaxed) > 0 || life.signal.is_over();
                self.work(&life, Stay::Resident, stop);
                self.hand_over_tasks();
                if life.signal.is_over() || !pool.stand_down() {
                    return;
                }
            }
        });
        let mut state = pool.state.lock();
        if self.role == Role::Spare {
            state.return_lane(self);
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
        let stay = if in_task {
            Stay::InTask
        } else {
            Stay::Outsider
        };
        self.work(wait, stay, || wait.is_over());
    }

    /// Runs tasks until it finds none at once.
    pub(super) fn work_until_empty(&self) {
        while let Some(task) = self.deque.pop().or_else(|| self.pool.injector.pop()) {
            self.lane.counters.tasks.bump();
            context::run(task);
        }
    }

    fn work(&self, wait: &Wait, stay: Stay, stop: impl Fn() -> bool) {
        let mut successor = None;
        while !stop() {
            let task = match successor.take().or_else(|| self.deque.pop()) {
                Some(task) => task,
                None => match self.search(wait, stay, &stop) {
                    Some(Work::Runnable(task)) => task,
                    Some(Work::Fork(fork)) => {
                        self.lane.counters.tasks.bump();
                        fork.run();
                        continue;
                    }
                    None => continue,
                },
            };
            let count = self.lane.counters.tasks.bump();
            successor = context::contain(|| task.run()).flatten();
            if count.is_multiple_of(FAIRNESS_PERIOD) {
                successor = self.be_fair(successor, count / FAIRNESS_PERIOD);
            }
        }
        if let Some(task) = successor {
            self.push(task, Urgency::Next);
        }
    }

    /// Picks a task that could otherwise wait for ever behind work that keeps respawning.
    #[inline(never)]
    fn be_fair(&self, successor: Option<Runnable>, turn: usize) -> Option<Runnable> {
        let sources: [&dyn Fn() -> Option<Runnable>; 3] = [
            &|| self.lane.mail.pop(),
            &|| self.pool.injector.pop(),
            &|| self.take_overdue(),
        ];
        // Each source comes first in its turn, so that none starves another.
        let Some(task) = (0..3).find_map(|offset| sources[(turn + offset) % 3]()) else {
            return successor;
        };
        if let Some(successor) = successor {
            self.push(successor, Urgency::Parallel);
        }
        Some(task)
    }

    fn take_overdue(&self) -> Option<Runnable> {
        if self.deque.len() == 0 {
            return None;
        }
        let now = Instant::now();
        let last = self.last_oldest.get().unwrap_or(now);
        let overdue = now - last >= OLDEST_PERIOD;
        self.last_oldest.set(Some(if overdue { now } else { last }));
        overdue.then(|| self.deque.pop_oldest())?
    }

    /// Finds work, sleeping as needed. Returns nothing only when `stop` says so.
    #[inline(never)]
    fn search(&self, wait: &Wait, stay: Stay, stop: &dyn Fn() -> bool) -> Option<Work> {
        if let Some(task) = self.take_submitted() {
            return Some(Work::Runnable(task));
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
            self.deque.shrink();
            slab::trim();
            self.lane.counters.sleeps.bump();
            // Two looks are enough to tell a task that is stuck from one that is passing through.
            // We may be asleep inside a stolen fork, whose owner should then rest too.
            self.lane.forks.set_blocked(stay == Stay::InTask);
            let as_watcher = self.pool.sleep(&self.lane, wait, stay, &mut watch);
            self.lane.forks.set_blocked(false);
            rounds = if as_watcher { 2 } else { SEARCH_ROUNDS };
        };
        self.end_search();
        work
    }

    fn end_search(&self) {
        self.pool.end_search(|| {
            self.pool.injector.has_work() || self.victims.borrow().iter().any(|v| v.lane.has_work())
        });
    }

    fn take_submitted(&self) -> Option<Runnable> {
        self.lane.mail.pop().or_else(|| self.pool.injector.pop())
    }

    /// Looks at every lane once, from a random one on. That includes our own, whose forks are
    /// there for the taking when a task further down our stack is waiting.
    fn steal(&self) -> Option<Work> {
        let mut victims = self.victims.borrow_mut();
        // ORDERING: Relaxed. A lane that we miss now is found on a later round.
        if victims.len() != self.pool.lane_count.load(Relaxed) {
            let state = self.pool.state.lock();
            let new = state.lanes[victims.len()..].iter();
            victims.extend(new.map(|lane| Victim {
                lane: lane.clone(),
                seen_tail: 0,
            }));
        }
        let mut rng = self.rng.get();
        let start = rng.below(victims.len());
        self.rng.set(rng);
        let (before, after) = victims.split_at_mut(start);
        let work = after
            .iter_mut()
            .chain(before)
            .find_map(|victim| self.steal_from(victim))?;
        self.lane.counters.steals.bump();
        Some(work)
    }

    fn steal_from(&self, victim: &mut Victim) -> Option<Work> {
        if let Some(fork) = self.forker().steal(&victim.lane.forks, 0) {
            return Some(Work::Fork(fork));
        }
        let (head, tail) = victim.lane.tasks.ends();
        let len = distance(head, tail);
        if len > 0 && (len >= deque::LONG as i64 || distance(head, victim.seen_tail) > 0) {
            return victim.lane.tasks.steal(&self.deque).map(Work::Runnable);
        }
        victim.seen_tail = tail;
        None
    }
}

impl Runner for Worker {
    fn keep_panic(&self, panic: Diagnostic) {
        self.pool.keep_panic(panic);
    }

    fn submit(&self, task: Runnable) {
        // We may be aside, with no watcher on duty, so this takes the way with the handshake.
        self.pool.submit(task);
    }

    fn step_aside(&self, wait: &Wait) -> Result<()> {
        if self.pool.step_aside(self, wait)? {
            self.lane.counters.spare_threads.bump();
        }
        self.lane.forks.set_blocked(true);
        Ok(())
    }

    fn step_back(&self, wait: &Wait) {
        self.lane.forks.set_blocked(false);
        self.pool.step_back(self, wait);
    }

    fn worker_index(&self) -> Option<usize> {
        match self.role {
            Role::Worker => Some(self.lane.index),
            Role::Guest if !self.pool.has_workers() => Some(0),
            Role::Guest | Role::Spare => None,
        }
    }
}
