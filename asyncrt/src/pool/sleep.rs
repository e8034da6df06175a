//! How a pool's threads sleep and wake. `docs/architecture.md` has the argument in full.
//!
//! A thread is *awake* (running a task, or *searching* for one), *asleep*, or *blocked* in a task.
//! Two mechanisms keep tasks from being stranded:
//!
//! 1. **The watcher.** While any thread is running, one sleeper wakes at short intervals to look
//!    for work. So a push inside the pool needs no fence: a wake-up that it misses only costs time.
//! 2. **The handshake.** When the last thread sleeps there is no watcher, and only the injector can
//!    bring work. A submitter pushes, fences, and reads the [`Hint`]; a sleeper writes the hint,
//!    fences, and looks at the injector. One of them must see the other.

use std::time::{Duration, Instant};

use super::lane::Lane;
use super::shared::State;
use super::{Pool, Signal, Wait};
use crate::sync::{Arc, AtomicUsize, Relaxed, SeqCst, fence, has_passed};

/// The watcher's first and longest interval.
pub(super) const FIRST_WATCH: Duration = Duration::from_micros(50);
const LONGEST_WATCH: Duration = Duration::from_millis(1);

/// A summary of the pool's state that is read without the lock.
///
/// ORDERING: every access is Relaxed. It carries no data, decisions that must agree are made by
/// read-modify-writes of this one word, and the handshake has its fences.
pub(super) struct Hint(AtomicUsize);

/// Some thread is asleep, or a spare one could be called in.
const ASLEEP: usize = 1;
/// No sleeper is the watcher.
const UNWATCHED: usize = 2;
/// One more thread could not run: every CPU has one, or a jobserver token is awaited. A push wakes
/// nobody then. Some thread is awake, so the watcher or a searcher is on duty.
const CROWDED: usize = 4;
/// One searching thread. The flags above change only under the lock; this count changes freely.
const SEARCHER: usize = 8;

impl Hint {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Whether new work should wake a thread: one is asleep, and none is searching.
    #[inline(always)]
    pub(super) fn wants_work(&self) -> bool {
        self.0.load(Relaxed) & !UNWATCHED == ASLEEP
    }

    pub(super) fn start_search(&self) {
        self.0.fetch_add(SEARCHER, Relaxed);
    }

    /// Brings the flags up to date, and returns whether any thread is searching.
    fn publish(&self, state: &State) -> bool {
        let starved = |tokens: &Tokens| tokens.awaited && state.sleepers.awake > tokens.held.len();
        let crowded =
            state.sleepers.awake >= state.cpus || state.tokens.as_ref().is_some_and(starved);
        let wakeable = !state.sleepers.asleep.is_empty() || state.spares.has_vacancy();
        let flags = usize::from(wakeable) * ASLEEP
            + usize::from(state.sleepers.watcher.is_none()) * UNWATCHED
            + usize::from(crowded) * CROWDED;
        let changed = (self.0.load(Relaxed) % SEARCHER) ^ flags;
        self.0.fetch_xor(changed, Relaxed) >= SEARCHER
    }
}

struct Sleeper {
    lane: Arc<Lane>,
    signal: Arc<Signal>,
    /// Whether it is in its thread's own loop, and so ends with the pool.
    resident: bool,
}

#[derive(Default)]
pub(super) struct Sleepers {
    pub(super) awake: usize,
    /// Most recent last.
    asleep: Vec<Sleeper>,
    /// The watcher's lane index.
    watcher: Option<usize>,
}

impl Sleepers {
    fn position(&self, lane: &Lane) -> Option<usize> {
        self.asleep
            .iter()
            .rposition(|sleeper| sleeper.lane.index == lane.index)
    }
}

/// A jobserver's tokens. One thread may be awake without one.
pub(super) struct Tokens {
    held: Vec<Box<dyn Send>>,
    awaited: bool,
    request: Box<dyn Fn() + Send>,
}

/// On what terms a thread sleeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stay {
    /// In its thread's own loop.
    Resident,
    /// In a blocking call that was made outside the pool's tasks.
    Outsider,
    /// In a blocking call that one of the pool's tasks made.
    InTask,
}

impl Pool {
    /// Makes threads past the first wait for a token. `request` must lead to one call of `grant`,
    /// on another thread, whenever a token is to be had.
    #[cfg_attr(not(feature = "jobserver"), expect(dead_code))]
    pub(crate) fn require_tokens(&self, request: impl Fn() + Send + 'static) {
        let tokens = Tokens {
            held: Vec::new(),
            awaited: false,
            request: Box::new(request),
        };
        self.state.lock().tokens = Some(tokens);
    }

    /// Takes a token, which is dropped as soon as no thread needs it.
    #[cfg_attr(not(feature = "jobserver"), expect(dead_code))]
    pub(crate) fn grant(&self, token: Box<dyn Send>) {
        let mut state = self.state.lock();
        if let Some(tokens) = &mut state.tokens {
            tokens.awaited = false;
            tokens.held.push(token);
        }
        self.settle_and_share(&mut state);
    }

    /// The submitter's half of the handshake.
    pub(super) fn announce_injected(&self) {
        // ORDERING: pairs with the fences in `sleep` and `settle_and_share`.
        fence(SeqCst);
        if self.hint.wants_work() {
            self.wake_one();
        }
    }

    #[cold]
    pub(super) fn wake_one(&self) {
        let mut state = self.state.lock();
        if self.hint.wants_work() {
            self.wake_any(&mut state);
        }
    }

    /// Ends the caller's search. The last searcher passes on the duty to look for work.
    pub(super) fn end_search(&self, more_work: impl FnOnce() -> bool) {
        let hint = self.hint.0.fetch_sub(SEARCHER, Relaxed) - SEARCHER;
        if hint < SEARCHER && hint & ASLEEP != 0 && (hint & UNWATCHED != 0 || more_work()) {
            self.settle_and_share(&mut self.state.lock());
        }
    }

    /// Puts a searching thread to sleep until it is woken for work or `wait` is over. It is
    /// searching again on return, and the result says whether it woke itself as the watcher.
    pub(super) fn sleep(
        &self,
        lane: &Arc<Lane>,
        wait: &Wait,
        stay: Stay,
        watch: &mut Duration,
    ) -> bool {
        let mut state = self.state.lock();
        let resident = stay == Stay::Resident;
        if !resident {
            state.ledger.add(wait, stay == Stay::InTask);
        }
        state.sleepers.awake -= 1;
        state.sleepers.asleep.push(Sleeper {
            lane: lane.clone(),
            signal: wait.signal.clone(),
            resident,
        });
        self.hint.publish(&state);
        self.hint.0.fetch_sub(SEARCHER, Relaxed);
        // ORDERING: pairs with the fence in `announce_injected`.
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
            }
            if state.sleepers.position(lane).is_some() {
                drop(state);
                wait.signal
                    .park(next_tick.into_iter().chain(wait.deadline).min());
                state = self.state.lock();
            }
        }
        if !resident {
            state.ledger.remove(wait, stay == Stay::InTask);
        }
        ticked
    }

    /// Restores the invariants after any change to who is awake: if nobody is, then no task is
    /// queued; if somebody is, then a thread searches or watches, or none is asleep.
    pub(super) fn settle(&self, state: &mut State) {
        if state.sleepers.awake == 0 {
            state.sleepers.watcher = None;
            self.wake_for_mail(state);
        }
        if state.sleepers.awake == 0 {
            if self.has_work(state) {
                self.wake_any(state);
            } else if state.ledger.quiet() {
                let residents = state
                    .sleepers
                    .asleep
                    .iter()
                    .filter(|sleeper| sleeper.resident);
                residents.for_each(|sleeper| sleeper.signal.set());
                state.spares.dismiss();
            }
        }
        if let Some(tokens) = &mut state.tokens {
            tokens.held.truncate(state.sleepers.awake.saturating_sub(1));
        }
        // A searcher that we count here will see our flags when it stops, and come to `settle`.
        let searching = self.hint.publish(state);
        let Sleepers {
            awake,
            asleep,
            watcher,
        } = &mut state.sleepers;
        if *awake > 0
            && !searching
            && watcher.is_none()
            && let Some(sleeper) = asleep.last()
        {
            *watcher = Some(sleeper.lane.index);
            sleeper.signal.unpark();
            self.hint.publish(state);
        }
    }

    /// As `settle`, first waking a thread if there is work that nobody is searching for.
    pub(super) fn settle_and_share(&self, state: &mut State) {
        self.wake_for_mail(state);
        let searching = self.hint.publish(state);
        // ORDERING: pairs with the fence in `announce_injected`. A thread that blocks or leaves
        // comes here and not to `sleep`, and a submitter may have counted on it.
        fence(SeqCst);
        if !searching && self.has_work(state) {
            self.wake_any(state);
        }
        self.settle(state);
    }

    fn has_work(&self, state: &State) -> bool {
        self.injector.has_work() || state.lanes.iter().any(|lane| lane.has_work())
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
        let is_spare = |s: &Sleeper| s.resident && s.lane.index >= self.workers.len();
        if state.spares.surplus() > 0
            && let Some(position) = state.sleepers.asleep.iter().rposition(is_spare)
        {
            self.wake(state, position);
        }
    }

    /// Wakes the most recent sleeper, sparing the watcher if there is a choice.
    fn wake_any(&self, state: &mut State) {
        let Sleepers {
            asleep, watcher, ..
        } = &state.sleepers;
        if !asleep.is_empty() {
            let other = asleep
                .iter()
                .rposition(|sleeper| Some(sleeper.lane.index) != *watcher);
            self.try_wake(state, other.unwrap_or(0));
        } else if state.spares.has_vacancy() && self.has_token(state) {
            self.fill_vacancy(state);
            self.hint.publish(state);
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
        let Some(tokens) = state
            .tokens
            .as_mut()
            .filter(|tokens| awake > tokens.held.len())
        else {
            return true;
        };
        if !std::mem::replace(&mut tokens.awaited, true) {
            (tokens.request)();
        }
        self.hint.publish(state);
        false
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
        self.hint.publish(state);
        sleeper.signal.unpark();
    }
}
