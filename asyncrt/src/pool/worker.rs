//! One thread of a pool: its own queues, and where it takes a task from.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::deque::{self, Deque, distance};
use super::fairness::{HAS_CLOCK, PERIOD, STRIDE, Stopwatch};
use super::forks::{Forker, Ownership, Stolen};
use super::handover::Role;
use super::injector::Mark;
use super::lane::Lane;
use super::rng::Rng;
use super::shared::Pool;
use crate::sync::{Arc, HAS_THREADS, Instant, Relaxed};
use crate::task::Runnable;

/// How often, at most, a busy worker runs its own oldest task. Doing so more often would turn a
/// depth-first computation into a breadth-first one.
const OLDEST_PERIOD: Duration = Duration::from_millis(1);
/// How many outside tasks a worker starts ahead of its own work while what they queued is unfinished.
/// Past that, each that leaves work behind ends the turn, or a long backlog would run breadth-first
/// and hold all its memory at once.
const MAX_UNFINISHED: usize = 256;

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

pub(super) enum Work {
    Runnable(Runnable),
    Fork(Stolen),
}

/// What a worker remembers in order to let outside work go ahead of its own. A *depth* is the number
/// of its own tasks that are ready to run.
#[derive(Default)]
struct OutsideWork {
    waited: Stopwatch,
    /// If tasks are tiny: the count of tasks when `waited` was last read.
    read_at: Cell<Option<usize>>,
    /// While outside work has its turn: how far that goes, in the mail and in the injector.
    turn: Cell<Option<(Mark, Mark)>>,
    /// The depth when the last task started, if that went ahead.
    started_at: Cell<Option<usize>>,
    /// How many that went ahead have left work behind, and the depth beneath the first of them.
    unfinished: Cell<(usize, usize)>,
    /// For [`Worker::let_outside_work_start`]: how long the injector has stood at `taken` tasks.
    stuck: Stopwatch,
    taken: Cell<usize>,
    /// How many more of its calls need not read `stuck`.
    skips: Cell<usize>,
}

impl OutsideWork {
    fn forget(&self) {
        self.waited.reset();
        self.turn.set(None);
        self.started_at.set(None);
        self.unfinished.set((0, 0));
    }
}

pub(crate) struct Worker {
    pub(super) pool: Arc<Pool>,
    pub(super) deque: Deque,
    forks: Ownership,
    pub(super) lane: Arc<Lane>,
    pub(super) role: Role,
    victims: RefCell<Vec<Victim>>,
    rng: Cell<Rng>,
    last_oldest: Cell<Option<Instant>>,
    outside: OutsideWork,
    took_mail_last: Cell<bool>,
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
            outside: OutsideWork::default(),
            took_mail_last: Cell::new(false),
        }
    }

    pub(super) fn into_lane(self) -> (Arc<Lane>, Deque) {
        (self.lane, self.deque)
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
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

    /// A small number that no other thread of the pool has now.
    #[inline]
    pub(crate) fn lane_index(&self) -> usize {
        self.lane.index
    }

    /// Moves the queued tasks to the injector, before leaving. The caller then settles the pool.
    pub(super) fn hand_over_tasks(&self) {
        while let Some(task) = self.deque.pop_oldest() {
            self.pool.injector.push(task);
            if HAS_CLOCK {
                // ORDERING: pairs with the fence in `Attention::lower_unless`.
                std::sync::atomic::fence(crate::sync::SeqCst);
                self.pool.attention.raise();
            }
        }
        self.deque.shrink();
    }

    /// For a thread that is busy inside a task, with a scope, a loop or tasks that `wait` runs. If
    /// outside work has waited too long, finds another thread for it. Nothing runs on this stack.
    /// Returns whether any outside work is queued.
    #[inline]
    pub(crate) fn let_outside_work_start(&self, in_place: bool) -> bool {
        self.pool.attention.is_raised() && self.check_injector(in_place)
    }

    #[cold]
    fn check_injector(&self, in_place: bool) -> bool {
        let (pool, outside) = (&*self.pool, &self.outside);
        if !pool.injector.has_work() {
            self.lower_attention();
            return false;
        }
        let taken = pool.injector.taken();
        let skips = outside.skips.take();
        if outside.taken.replace(taken) != taken {
            outside.stuck.reset();
        } else if skips > 0 {
            outside.skips.set(skips - 1);
        } else if pool.has_workers() && outside.stuck.has_run_out() {
            pool.call_extra_spare(taken, in_place);
        } else if outside.stuck.is_quick() {
            outside.skips.set(STRIDE - 1);
        }
        true
    }

    fn lower_attention(&self) {
        let pool = &*self.pool;
        if !pool.has_jobserver.load(Relaxed) {
            pool.attention
                .lower_unless(|| pool.injector.has_work() || pool.mail_count.load(Relaxed) > 0);
        }
    }

    /// Whether `be_fair` has nothing to do after the `count`th task, although a flag is raised.
    #[inline]
    pub(super) fn looked_recently(&self, count: usize) -> bool {
        let recent = |read_at: usize| count.wrapping_sub(read_at) < STRIDE;
        !count.is_multiple_of(PERIOD) && self.outside.read_at.get().is_some_and(recent)
    }

    /// For a worker that has no task of its own, and so turns to outside work anyway.
    pub(super) fn take_submitted_when_idle(&self) -> Option<Runnable> {
        self.outside.forget();
        self.take_submitted()
    }

    /// Picks the next task, from `successor` and those that could otherwise wait too long behind it.
    pub(super) fn be_fair(&self, successor: Option<Runnable>, count: usize) -> Option<Runnable> {
        // Each source comes first in its turn, so that none starves another.
        let source = |offset| match (count / PERIOD + offset) % 3 {
            0 => self.take_mail(),
            1 => self.pool.injector.pop(),
            _ => self.take_oldest(),
        };
        let by_count = || (0..3).find_map(source);
        let by_time = || {
            if !self.pool.attention.is_raised() {
                self.outside.forget();
                return None;
            }
            self.take_overdue(count, self.deque.len() + usize::from(successor.is_some()))
        };
        let task = count.is_multiple_of(PERIOD).then(by_count).flatten();
        let Some(task) = task.or_else(|| HAS_CLOCK.then(by_time).flatten()) else {
            return successor;
        };
        if let Some(successor) = successor {
            self.push(successor, Urgency::Parallel);
        }
        Some(task)
    }

    /// Once outside work has waited too long, gives all that is queued by then, one task a call. What
    /// comes later waits again, so a future that keeps yielding cannot take the worker over.
    fn take_overdue(&self, count: usize, depth: usize) -> Option<Runnable> {
        let (outside, mail, injector) = (&self.outside, &self.lane.mail, &*self.pool.injector);
        if depth == 0 {
            return None;
        }
        if !mail.has_work() && !injector.has_work() {
            self.lower_attention();
            outside.forget();
            return None;
        }
        let left_work_above = outside.started_at.take().filter(|&before| depth > before);
        let (unfinished, floor) = match (outside.unfinished.get(), left_work_above) {
            ((0, _), Some(before)) => (1, before),
            ((n, floor), Some(_)) => (n.saturating_add(1), floor),
            ((_, floor), _) if depth <= floor => (0, 0),
            (unchanged, _) => unchanged,
        };
        outside.unfinished.set((unfinished, floor));
        if unfinished >= MAX_UNFINISHED && left_work_above.is_some() {
            outside.turn.set(None);
        }
        let new_turn = || {
            let run_out = outside.waited.has_run_out();
            // A jobserver's tokens are checked after every task.
            let may_skip = outside.waited.is_quick() && !self.pool.has_jobserver.load(Relaxed);
            outside.read_at.set(may_skip.then_some(count));
            run_out.then(|| (mail.mark(), injector.mark()))
        };
        let turn = outside.turn.take().or_else(new_turn)?;
        let from_mail = || self.pool.took_mail(mail.pop_up_to(turn.0));
        let task = self.in_turn(from_mail, || injector.pop_up_to(turn.1))?;
        outside.turn.set(Some(turn));
        outside.started_at.set(Some(depth));
        Some(task)
    }

    fn take_oldest(&self) -> Option<Runnable> {
        if self.deque.len() == 0 || self.pool.threads.config.newest_first {
            return None;
        }
        if !HAS_THREADS {
            return self.deque.pop_oldest();
        }
        let now = Instant::now();
        let last = self.last_oldest.get().unwrap_or(now);
        let overdue = now - last >= OLDEST_PERIOD;
        self.last_oldest.set(Some(if overdue { now } else { last }));
        overdue.then(|| self.deque.pop_oldest())?
    }

    pub(super) fn end_search(&self) {
        self.pool.end_search(|| {
            self.pool.injector.has_work() || self.victims.borrow().iter().any(|v| v.lane.has_work())
        });
    }

    pub(super) fn take_mail(&self) -> Option<Runnable> {
        self.pool.took_mail(self.lane.mail.pop())
    }

    /// Discards the oldest mail for as long as it is spent.
    pub(crate) fn drop_spent_mail(&self) {
        while let Some(task) = self.pool.took_mail(self.lane.mail.pop_spent()) {
            _ = task.run();
        }
    }

    pub(super) fn take_submitted(&self) -> Option<Runnable> {
        self.in_turn(|| self.take_mail(), || self.pool.injector.pop())
    }

    /// Takes from the mail and the injector by turns, so that a backlog in one holds up neither.
    fn in_turn(
        &self,
        mail: impl Fn() -> Option<Runnable>,
        injector: impl Fn() -> Option<Runnable>,
    ) -> Option<Runnable> {
        if self.took_mail_last.replace(false) {
            return injector().or_else(|| mail().inspect(|_| self.took_mail_last.set(true)));
        }
        (mail().inspect(|_| self.took_mail_last.set(true))).or_else(injector)
    }

    /// Looks at every lane once, from a random one on. That includes our own, whose forks are
    /// there for the taking when a task further down our stack is waiting.
    pub(super) fn steal(&self) -> Option<Work> {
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
