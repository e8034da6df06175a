//! How the right to run passes between a pool's threads: to a spare when a task blocks, back when it
//! resumes, and to and from a jobserver.

use super::fairness::HAS_CLOCK;
use super::lane::Lane;
use super::ledger::{Activity, Ledger};
use super::scheduler::{Accounts, PanicHandler};
use super::shared::{Pool, State};
use super::sleep::LONGEST_WATCH;
use super::tokens::{self, Tokens};
use super::wait::{Mode, Wait};
use crate::diagnostic::Result;
use crate::sync::{Instant, MutexGuard, Relaxed};

/// A pool may have as many extra spares as workers, or this many if that is more.
const MIN_EXTRA_SPARES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Worker,
    Spare,
    /// A caller from outside. It gets no spare when it blocks, and never waits for a token.
    Guest,
}

impl Pool {
    /// Records that a thread is about to block. An error says why no spare thread stands in.
    pub(super) fn step_aside(&self, lane: &Lane, role: Role, wait: &Wait) -> Result<()> {
        let mut state = self.state.lock();
        let mut covered = Ok(());
        if self.wants_stand_in(role, wait) {
            let has_surplus = state.spares.surplus() > 0;
            if !has_surplus && wait.mode == Mode::Fork && wait.device == self.id {
                covered = self.threads.check_spare_limit(state.spares.active);
            } else {
                if !has_surplus {
                    covered = self.call_spare(&mut state);
                }
                if covered.is_ok() {
                    lane.counters.spare_threads.bump();
                }
            }
            state.spares.blocked += 1;
            self.publish_surplus(&state);
        }
        state.ledger.add(wait, true);
        self.leave(&mut state);
        covered
    }

    fn wants_stand_in(&self, role: Role, wait: &Wait) -> bool {
        role != Role::Guest && !(wait.mode == Mode::Fork && self.threads.config.workers_only)
    }

    pub(super) fn step_back(&self, role: Role, wait: &Wait) {
        let mut state = self.state.lock();
        state.ledger.remove(wait, true);
        state.spares.blocked -= usize::from(self.wants_stand_in(role, wait));
        state.spares.refused = false;
        self.publish_surplus(&state);
        self.wake_surplus(&mut state);
        self.resume(state, role);
    }

    /// Counts the caller, which is in the middle of a task, as awake once it may be.
    fn resume<'a>(&'a self, mut state: MutexGuard<'a, State>, role: Role) {
        let Some(tokens) = state.tokens.as_mut().filter(|_| role != Role::Guest) else {
            return self.arrive(&mut state);
        };
        let turn = tokens.queue_to_resume();
        self.settle(&mut state);
        while !turn.is_set() {
            let is_next = state.tokens.as_ref().is_some_and(|t| t.is_next(&turn));
            drop(state);
            turn.park(is_next.then(|| Instant::now() + LONGEST_WATCH));
            state = self.state.lock();
            self.settle(&mut state);
        }
    }

    /// For a task that worked while it waited, and so may have been woken without a token.
    pub(super) fn regain_token(&self, role: Role) {
        if self.must_yield_token(role) {
            let mut state = self.state.lock();
            state.sleepers.awake -= 1;
            self.resume(state, role);
        }
    }

    /// Whether a thread that is between tasks must sleep, so that the pool keeps to its tokens.
    pub(super) fn must_yield_token(&self, role: Role) -> bool {
        let in_doubt = self.has_jobserver.load(Relaxed)
            && role != Role::Guest
            && (self.tokens_short.load(Relaxed) || tokens::implicit_is_wanted());
        if !in_doubt {
            return false;
        }
        let state = &mut *self.state.lock();
        let awake = state.sleepers.awake;
        state.tokens.as_mut().is_some_and(|tokens| {
            tokens.share_implicit(awake);
            let short = tokens.are_short(awake);
            self.tokens_short.store(short, Relaxed);
            short
        })
    }

    /// Makes each thread wait for a token. `request` must lead to one call of `grant`, on another
    /// thread, whenever a token is to be had.
    #[cfg_attr(not(any(feature = "jobserver", loom)), expect(dead_code))]
    pub(crate) fn require_tokens(&self, request: impl Fn() + Send + 'static) {
        self.state.lock().tokens = Some(Tokens::new(self.id, Box::new(request)));
        self.has_jobserver.store(true, Relaxed);
        self.attention.raise();
    }

    /// Takes a token, which is dropped as soon as no thread needs it.
    #[cfg_attr(not(any(feature = "jobserver", loom)), expect(dead_code))]
    pub(crate) fn grant(&self, token: Box<dyn Send>) {
        let mut state = self.state.lock();
        if let Some(tokens) = &mut state.tokens {
            tokens.grant(token);
        }
        self.settle_and_share(&mut state);
    }

    /// Gives back the tokens that were granted, although threads are awake.
    #[cfg(feature = "jobserver")]
    pub(crate) fn return_tokens(&self) {
        if let Some(tokens) = &mut self.state.lock().tokens {
            tokens.return_granted();
        }
    }

    /// Finds a thread for the injector, which has been stuck at `taken` tasks for too long. The
    /// caller is `in_place` if it is running a task of `scope_in_place` or `install`.
    pub(super) fn call_extra_spare(&self, taken: usize, in_place: bool) {
        let config = &self.threads.config;
        let may_add = !config.workers_only || (config.fair_loops && !in_place);
        let mut state = self.state.lock();
        if !may_add && state.sleepers.asleep.is_empty() && !state.spares.has_vacancy() {
            return;
        }
        // Every busy thread notices at about the same time, and one spare is enough.
        if state.spares.extra_called_at.replace(taken) == Some(taken) {
            return;
        }
        if state.sleepers.asleep.is_empty()
            && !state.spares.has_vacancy()
            && state.spares.extra < self.workers.len().max(MIN_EXTRA_SPARES)
        {
            state.spares.extra += 1;
            self.publish_surplus(&state);
        }
        self.wake_any(&mut state);
        self.settle(&mut state);
    }

    /// Called by a spare thread that has no task of its own and finds the injector empty.
    pub(super) fn end_extra_spare(&self) {
        // Without a clock none is ever called.
        if HAS_CLOCK {
            let mut state = self.state.lock();
            state.spares.extra = state.spares.extra.saturating_sub(1);
            self.publish_surplus(&state);
        }
    }

    /// Counts a thread from outside as awake.
    pub(super) fn arrive(&self, state: &mut State) {
        state.sleepers.awake += 1;
        self.settle(state);
    }

    pub(super) fn leave(&self, state: &mut State) {
        state.sleepers.awake -= 1;
        self.settle_and_share(state);
    }

    /// If the lane's worker will never run, gives its mail to the other threads.
    pub(super) fn forward_abandoned_mail(&self, state: &mut State, lane: &Lane) {
        if state.abandoned.contains(&lane.index) {
            while let Some(task) = self.took_mail(lane.mail.pop()) {
                self.injector.push(task);
            }
            self.publish_surplus(state);
            self.settle_and_share(state);
        }
    }

    fn publish_surplus(&self, state: &State) {
        // ORDERING: Relaxed, as `stand_down` checks again under the lock.
        self.surplus.store(state.spares.surplus(), Relaxed);
    }

    /// Moves a surplus spare thread, which has no queued tasks, to the reserve. Returns whether it
    /// should go on working, rather than retire.
    pub(super) fn stand_down(&self) -> bool {
        let mut state = self.state.lock();
        if state.spares.surplus() == 0 {
            return true;
        }
        let wait = state.spares.reserve.enlist();
        state.spares.active -= 1;
        state.sleepers.awake -= 1;
        self.publish_surplus(&state);
        self.wake_surplus(&mut state);
        self.settle_and_share(&mut state);
        drop(state);
        wait.park();
        self.state.lock().spares.reserve.was_called(&wait)
    }
}

impl Accounts for Pool {
    fn update(&self, change: &mut dyn FnMut(&mut Ledger)) {
        let mut state = self.state.lock();
        change(&mut state.ledger);
        self.settle(&mut state);
    }

    fn panic_handler(&self) -> Option<&PanicHandler> {
        self.threads.config.on_panic.as_ref()
    }

    fn activity(&self) -> Activity {
        let state = self.state.lock();
        let started = state.lanes.iter().map(|lane| lane.stats().tasks);
        let resuming = state.tokens.as_ref().is_some_and(Tokens::has_resuming);
        Activity {
            running: state.sleepers.awake > 0 || resuming,
            queued: self.has_work(&state),
            out_of_threads: state.sleepers.asleep.is_empty(),
            started: started.fold(0, usize::wrapping_add),
            ..state.ledger.activity()
        }
    }
}
