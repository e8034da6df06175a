//! How a pool's threads sleep and wake without losing a wake-up.
//!
//! A thread is *awake* (running a task, or *searching* for one), *asleep*, or *blocked* in a task.
//! The failure to rule out is a task that stays queued while a thread that could run it stays asleep.
//! Every change to who is asleep is made under the pool's lock and ends in [`Pool::settle`], which
//! restores two invariants:
//!
//! 1. If any thread is awake, then one is searching, or none is asleep, or one sleeper is the
//!    *watcher*, which wakes at least once a millisecond to look at every queue.
//! 2. If no thread is awake, then no task is queued that a sleeper could run. (If a jobserver refuses
//!    the pool even one token, there is a watcher instead.) Mail for a worker that is blocked, or has
//!    no thread yet, waits for that worker.
//!
//! # A push inside the pool
//!
//! The pusher is awake, so by invariant 1 some thread will look. It reads the hint with no fence,
//! and a wake-up that it misses costs only time.
//!
//! Invariant 1 has one change that takes no lock: a searcher finds work. It leaves by a
//! read-modify-write of the hint, and `settle` publishes "no watcher" and reads the number of
//! searchers by another of the same word. The two are ordered. If the searcher's comes first,
//! `settle` sees no searcher and appoints a watcher. If it comes second, the last searcher sees the
//! flag and calls `settle` itself. The model is `watcher_finds_a_lone_local_task`.
//!
//! # A push from outside
//!
//! The last thread to sleep, block or leave looks at every deque under the lock, and their owners
//! push no more. That leaves the injector, which is a store-buffering race:
//!
//! | Submitter | Thread that stops looking |
//! |---|---|
//! | A1. push on the injector | B1. write the hint: not searching, and who is asleep |
//! | A2. `SeqCst` fence | B2. `SeqCst` fence |
//! | A3. read the hint; wake a sleeper if none is searching | B3. read the injector; if it has work, stay awake or wake a sleeper |
//!
//! The wake-up is lost only if A3 misses B1 and B3 misses A1. But the fences are totally ordered. If
//! A2 is first, B3 sees A1. If B2 is first, A3 sees B1, and either wakes a sleeper or sees another
//! thread awake, which has its own B1 to B3 still to come. The models `submit_against_*` fail if a
//! fence is removed.

use std::time::Duration;

use super::fairness::{self, HAS_CLOCK};
use super::lane::Lane;
use super::shared::{Pool, State};
use super::sleepers::{IdleIn, Sleeper, Sleepers};
use super::tokens::Tokens;
use super::wait::Wait;
use crate::sync::{Arc, Instant, Relaxed, SeqCst, fence, has_passed};
use crate::task::Runnable;

/// The watcher's first and longest interval.
pub(super) const FIRST_WATCH: Duration = Duration::from_micros(50);
pub(super) const LONGEST_WATCH: Duration = Duration::from_millis(1);

impl Pool {
    /// Queues a task for any thread: steps A1 to A3.
    pub(super) fn inject(&self, task: Runnable) {
        match fairness::is_timer_thread() {
            true => self.injector.push_ahead(task),
            false => self.injector.push(task),
        }
        // ORDERING: pairs with the fences in `sleep` and `settle_and_share`.
        fence(SeqCst);
        if HAS_CLOCK {
            self.attention.raise();
        }
        if self.hint.wants_work() {
            self.wake_one();
        }
    }

    #[cold]
    pub(super) fn wake_one(&self) {
        let mut state = self.state.lock();
        if self.hint.wants_work() {
            self.wake_any(&mut state);
            self.settle_if_refused(&mut state);
        }
    }

    /// Ends the caller's search. The last searcher passes on the duty to look for work.
    pub(super) fn end_search(&self, more_work: impl FnOnce() -> bool) {
        if self.hint.end_search(more_work) {
            self.settle_and_share(&mut self.state.lock());
        }
    }

    /// Puts a searching thread to sleep until it is woken for work or `wait` is over. It is
    /// searching again on return, and the result says whether it woke itself as the watcher.
    pub(super) fn sleep(
        &self,
        lane: &Arc<Lane>,
        wait: &Wait,
        idle_in: IdleIn,
        watch: &mut Duration,
    ) -> bool {
        let mut state = self.state.lock();
        if idle_in != IdleIn::MainLoop {
            state.ledger.add(wait, idle_in == IdleIn::Task);
        }
        state.sleepers.awake -= 1;
        state.sleepers.asleep.push(Sleeper {
            lane: lane.clone(),
            signal: wait.signal.clone(),
            idle_in,
        });
        self.publish(&state);
        self.hint.end_search(|| false);
        // ORDERING: pairs with the fence in `inject`.
        fence(SeqCst);
        if self.injector.has_work() || lane.mail.has_work() {
            let position = state.sleepers.asleep.len() - 1;
            self.try_wake(&mut state, position);
        }
        // A spare thread that became surplus while it searched must go and stand down.
        self.wake_surplus(&mut state);
        self.settle(&mut state);

        let mut ticked = false;
        let mut next_tick = None;
        while let Some(position) = state.sleepers.position(lane) {
            if wait.is_over() {
                self.wake(&mut state, position);
            } else if state.sleepers.watcher != Some(lane.index) {
                next_tick = None;
            } else if next_tick.is_none() {
                next_tick = Some(Instant::now() + *watch);
            } else if has_passed(next_tick) {
                *watch = LONGEST_WATCH.min(*watch * 2);
                next_tick = Some(Instant::now() + *watch);
                ticked = self.has_work(&state) && self.try_wake(&mut state, position);
                if !ticked {
                    self.settle_if_refused(&mut state);
                }
            }
            if state.sleepers.position(lane).is_some() {
                drop(state);
                wait.park_once(next_tick);
                state = self.state.lock();
            }
        }
        if idle_in != IdleIn::MainLoop {
            state.ledger.remove(wait, idle_in == IdleIn::Task);
        }
        ticked
    }

    /// Restores both invariants, after any change to who is awake.
    pub(super) fn settle(&self, state: &mut State) {
        if let Some(tokens) = &mut state.tokens {
            tokens.admit_resuming(&mut state.sleepers.awake);
        }
        if state.sleepers.awake == 0 {
            state.sleepers.watcher = None;
            self.wake_for_mail(state);
        }
        let mut starved = false;
        if state.sleepers.awake == 0 {
            let wants_token = |tokens: &Tokens| {
                let mut asleep = state.sleepers.asleep.iter();
                tokens.has_resuming() || asleep.any(|s| s.lane.mail.has_work())
            };
            if self.has_work(state) || state.tokens.as_ref().is_some_and(wants_token) {
                self.wake_any(state);
                starved = state.sleepers.awake == 0 && state.tokens.is_some();
            } else if !self.has_mail_for_absent(state) && state.ledger.quiet() {
                let asleep = state.sleepers.asleep.iter();
                let residents = asleep.filter(|s| s.idle_in == IdleIn::MainLoop);
                residents.for_each(|sleeper| sleeper.signal.set());
                state.spares.reserve.dismiss();
            }
        }
        if let Some(tokens) = &mut state.tokens {
            tokens.trim(state.sleepers.awake, starved);
            let short = tokens.are_short(state.sleepers.awake);
            self.tokens_short.store(short, Relaxed);
        }
        // A searcher that we count here will see our flags when it stops, and come to `settle`.
        let searching = self.publish(state);
        let Sleepers {
            awake,
            asleep,
            watcher,
        } = &mut state.sleepers;
        if (*awake > 0 || starved)
            && !searching
            && watcher.is_none()
            && let Some(sleeper) = asleep.last()
        {
            *watcher = Some(sleeper.lane.index);
            sleeper.signal.unpark();
            self.publish(state);
        }
    }

    fn has_mail_for_absent(&self, state: &State) -> bool {
        let has_mail = |&index: &usize| self.workers[index].mail.has_work();
        state.absent.iter().any(has_mail)
    }

    /// As `settle`, first waking a thread if there is work that nobody is searching for.
    pub(super) fn settle_and_share(&self, state: &mut State) {
        self.wake_for_mail(state);
        let searching = self.publish(state);
        // ORDERING: pairs with the fence in `inject`. A thread that blocks or leaves
        // comes here and not to `sleep`, and a submitter may have counted on it.
        fence(SeqCst);
        if !searching && self.has_work(state) {
            self.wake_any(state);
        }
        self.settle(state);
    }

    /// After a wake-up that may have been refused for lack of a token, so that it is tried again.
    pub(super) fn settle_if_refused(&self, state: &mut State) {
        if state.tokens.is_some() {
            self.settle(state);
        }
    }

    /// Brings the hint up to date, and returns whether any thread is searching.
    fn publish(&self, state: &State) -> bool {
        let Sleepers {
            awake,
            asleep,
            watcher,
        } = &state.sleepers;
        let no_token = |tokens: &Tokens| tokens.are_awaited(*awake);
        self.hint.publish(
            !asleep.is_empty() || state.spares.has_vacancy(),
            watcher.is_none(),
            *awake >= state.cpus || state.tokens.as_ref().is_some_and(no_token),
        )
    }

    pub(super) fn wake_for_mail(&self, state: &mut State) {
        while let Some(position) = state
            .sleepers
            .asleep
            .iter()
            .position(|s| s.lane.mail.has_work())
            && self.try_wake(state, position)
        {}
    }

    /// Wakes a sleeping spare thread, if one should stand down.
    pub(super) fn wake_surplus(&self, state: &mut State) {
        let is_spare =
            |s: &Sleeper| s.idle_in == IdleIn::MainLoop && s.lane.index >= self.workers.len();
        if state.spares.surplus() > 0
            && let Some(position) = state.sleepers.asleep.iter().rposition(is_spare)
        {
            self.wake(state, position);
        }
    }

    /// Wakes the most recent sleeper, sparing the watcher if there is a choice.
    pub(super) fn wake_any(&self, state: &mut State) {
        let Sleepers {
            asleep, watcher, ..
        } = &state.sleepers;
        if !asleep.is_empty() {
            let other = asleep
                .iter()
                .rposition(|sleeper| Some(sleeper.lane.index) != *watcher);
            self.try_wake(state, other.unwrap_or(0));
        } else if state.spares.has_vacancy() && (state.sleepers.awake == 0 || self.has_token(state))
        {
            // A spare that has no token goes to sleep, and can then be the watcher.
            state.spares.refused = self.call_spare(state).is_err();
            self.publish(state);
        }
    }

    fn try_wake(&self, state: &mut State, position: usize) -> bool {
        let allowed = self.has_token(state);
        if allowed {
            self.wake(state, position);
        }
        allowed
    }

    /// Whether one more thread may be awake. If not, asks the jobserver for a token.
    fn has_token(&self, state: &mut State) -> bool {
        let awake = state.sleepers.awake;
        let admitted = state
            .tokens
            .as_mut()
            .is_none_or(|tokens| tokens.admit(awake));
        if !admitted {
            self.publish(state);
        }
        admitted
    }

    /// Makes a sleeper a searcher, on its behalf, so that others see the change at once.
    fn wake(&self, state: &mut State, position: usize) {
        let sleeper = state.sleepers.asleep.remove(position);
        state
            .sleepers
            .watcher
            .take_if(|index| *index == sleeper.lane.index);
        state.sleepers.awake += 1;
        self.hint.start_search();
        self.publish(state);
        sleeper.signal.unpark();
    }
}
