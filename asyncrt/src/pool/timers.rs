//! A device's timers, and the thread that exists while any is set. On a target without threads,
//! whoever blocks fires them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Occupied;
use std::sync::{OnceLock, Weak};
use std::time::Duration;
use std::{iter, mem};

use super::callback::finish;
use super::ledger::Hold;
use super::reserve::RETIRE_AFTER;
use super::scheduler::{Accounts, Runner, Scheduler};
use super::threads::{ThreadConfig, Threads};
use super::wait::{DeviceId, Wait};
use super::{closed, context, fairness};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::sync::{Arc, Condvar, HAS_THREADS, Instant, Mutex, start_clock};
use crate::task::Runnable;

/// When a timer is due, and a serial number that keeps timers of one instant in order.
type Key = (Duration, u64);

/// A timer with a longer delay is a [`Hold::Distant`].
const IMMINENT: Duration = Duration::from_secs(10);
/// Fewer timers than this are never searched for unwanted ones as another is set.
const MIN_PURGE: usize = 64;

/// What a timer does.
pub(crate) trait OnDue: Send {
    /// Called once: with `Ok` when the timer is due, or with the reason why it never will be.
    fn call(self: Box<Self>, turn: Result<()>);

    /// Whether nobody could tell if the timer were cancelled. It is asked under the timers' lock.
    fn is_unwanted(&self) -> bool;

    /// See [`Timers::refuse`]. It is asked by the call that sets the timer.
    fn may_stay_pending(&self) -> bool {
        false
    }
}

struct Entry {
    action: Box<dyn OnDue>,
    hold: Hold,
}

pub(crate) struct Timers {
    pub(super) id: DeviceId,
    pub(super) scheduler: Arc<dyn Scheduler>,
    threads: Threads,
    /// Times are counted from the first timer. Unlike an `Instant`, a `Duration` can saturate.
    origin: OnceLock<Instant>,
    state: Mutex<State>,
    bell: Condvar,
}

#[derive(Default)]
struct State {
    /// A tree and not a heap, so that a cancelled timer gives its memory back at once.
    set: BTreeMap<Key, Entry>,
    serial: u64,
    /// The serial number and the number of timers, when unwanted ones were last removed.
    purged: (u64, usize),
    /// When the last timer was set, and when the thread will next look for unwanted ones.
    last_set: Duration,
    next_purge: Option<Duration>,
    /// The thread will look at the timers again by this time. `None` if there is no thread.
    next_look: Option<Duration>,
    closed: bool,
}

impl State {
    /// Whether enough timers have been set since the last purge to pay for a look at every one.
    fn is_worth_purging(&self) -> bool {
        self.serial - self.purged.0 > self.purged.1 as u64
    }

    /// Has the thread purge after as long again as no timer has been set, so that a quiet device
    /// wakes ever more seldom, and after long enough that purging takes a small share of the time.
    fn plan_purge(&mut self, now: Duration) -> Duration {
        let quiet_for = now.saturating_sub(self.last_set).max(RETIRE_AFTER);
        let time = now + quiet_for + Duration::from_micros(self.set.len() as u64);
        *self
            .next_purge
            .insert(self.next_purge.map_or(time, |planned| planned.min(time)))
    }

    /// Removes the timers that nobody wants. The caller cancels them once it has unlocked.
    fn purge(&mut self) -> Vec<Entry> {
        let unwanted = self.set.iter().filter(|(_, e)| e.action.is_unwanted());
        let keys: Vec<Key> = unwanted.map(|(&key, _)| key).collect();
        let entries = keys.iter().filter_map(|key| self.set.remove(key)).collect();
        self.purged = (self.serial, self.set.len());
        entries
    }
}

/// The means to cancel one timer.
pub(crate) struct Alarm {
    timers: Weak<Timers>,
    key: Key,
}

impl Timers {
    pub(crate) fn new(
        id: DeviceId,
        scheduler: Arc<dyn Scheduler>,
        mut config: ThreadConfig,
    ) -> Arc<Self> {
        config.name.push_str("-timer");
        Arc::new(Self {
            id,
            scheduler,
            threads: Threads::new(config),
            origin: OnceLock::new(),
            state: Mutex::default(),
            bell: Condvar::default(),
        })
    }

    fn origin(&self) -> Instant {
        *self.origin.get_or_init(Instant::now)
    }

    /// Calls `action` once `delay` has passed. The caller keeps the device open meanwhile.
    pub(crate) fn set(self: &Arc<Self>, delay: Duration, action: Box<dyn OnDue>) -> Option<Alarm> {
        if !start_clock() {
            let message = "a timer needs a clock, and this target has none";
            action.call(Err(Diagnostic::of_kind(ErrorKind::Limit, message)));
            return None;
        }
        let now = self.origin().elapsed();
        let due = now.saturating_add(delay);
        let hold = if delay > IMMINENT {
            Hold::Distant
        } else {
            Hold::Imminent
        };
        self.scheduler.hold(hold);
        let entry = Entry { action, hold };
        let mut state = self.state.lock();
        if HAS_THREADS && state.next_look.is_none() {
            let this = self.clone();
            if let Err(error) = self.threads.start(Some(0), move || this.run_thread()) {
                drop(state);
                let message = format!("a timer needs a thread, and none could start: {error}");
                self.call(entry, Err(Diagnostic::of_kind(ErrorKind::Limit, message)));
                return None;
            }
            state.next_look = Some(Duration::ZERO);
        }
        let crowded = state.set.len() >= MIN_PURGE && state.is_worth_purging();
        let unwanted = if crowded { state.purge() } else { Vec::new() };
        state.serial += 1;
        let key = (due, state.serial);
        state.set.insert(key, entry);
        state.last_set = now;
        let purge_at = state.plan_purge(now);
        self.look_by(&mut state, due.min(purge_at));
        drop(state);
        unwanted.into_iter().for_each(|entry| self.cancel(entry));
        Some(Alarm {
            timers: Arc::downgrade(self),
            key,
        })
    }

    fn call(&self, entry: Entry, turn: Result<()>) {
        finish(&*self.scheduler, entry.hold, || entry.action.call(turn));
    }

    fn cancel(&self, entry: Entry) {
        self.call(entry, Err(cancelled()));
    }

    /// Shortens the thread's sleep, if it would last past `time`.
    fn look_by(&self, state: &mut State, time: Duration) {
        if state.next_look > Some(time) {
            state.next_look = Some(time);
            self.bell.notify_one();
        }
    }

    fn run_thread(&self) {
        fairness::become_timer_thread();
        self.threads.started(None, &*self.scheduler);
        while let Some(entry) = self.await_due() {
            context::running_as(self.id, || self.call(entry, Ok(())));
        }
        self.threads.join_retired();
    }

    /// Sleeps until a timer is due. Returns nothing when the thread should end.
    fn await_due(&self) -> Option<Entry> {
        let mut state = self.state.lock();
        let mut idle = None;
        loop {
            let now = self.origin().elapsed();
            let serial = state.serial;
            let purge_at = state.plan_purge(now);
            let until = match state.set.first_entry() {
                Some(first) if first.key().0 <= now => return Some(first.remove()),
                Some(_) if purge_at <= now => {
                    let unwanted = state.purge();
                    state.next_purge = None;
                    drop(state);
                    unwanted.into_iter().for_each(|entry| self.cancel(entry));
                    state = self.state.lock();
                    continue;
                }
                Some(first) => first.key().0.min(purge_at),
                None => {
                    // The idle time starts again if any timer has come and gone during it.
                    idle = idle.filter(|&(seen, _)| seen == serial);
                    idle.get_or_insert((serial, now + RETIRE_AFTER)).1
                }
            };
            if state.closed || until <= now {
                state.next_look = None;
                state.set = BTreeMap::new();
                return None;
            }
            state.next_look = Some(until);
            state = self.bell.wait(state, self.origin().checked_add(until));
        }
    }

    /// Does the timer thread's work on the caller's, and returns whether there was any.
    pub(super) fn fire_due(&self) -> bool {
        let take = || {
            let mut state = self.state.lock();
            let first = state.set.first_entry()?;
            let is_due = first.key().0 <= self.origin().elapsed();
            (is_due || first.get().action.is_unwanted()).then(|| (first.remove(), is_due))
        };
        let fire = |(entry, is_due)| {
            let turn = if is_due { Ok(()) } else { Err(cancelled()) };
            let runner = Forwarder(&*self.scheduler);
            context::enter(self.id, &runner, None, || self.call(entry, turn));
        };
        iter::from_fn(take).map(fire).count() > 0
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        let &(due, _) = self.state.lock().set.first_key_value()?.0;
        self.origin().checked_add(due)
    }

    /// How many timers are set.
    pub(crate) fn count(&self) -> usize {
        self.state.lock().set.len()
    }

    /// Cancels every timer. Call it once no more can be set, and before the scheduler is closed.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        self.look_by(&mut state, Duration::ZERO);
        let set = mem::take(&mut state.set);
        drop(state);
        if set.is_empty() {
            return;
        }
        let closed = Self::closed();
        context::enter(self.id, &Forwarder(&*self.scheduler), None, || {
            for entry in set.into_values() {
                self.call(entry, Err(closed.clone()));
            }
        });
    }

    /// Cancels a timer that was set on a device that is not open.
    ///
    /// A waiter that ignores the error and sets the timer again would keep the shutdown from ending. So
    /// a device that has refused many timers for long leaves the next pending. Its waiters leak, as a
    /// task cannot be dropped without being run.
    pub(crate) fn refuse(device: DeviceId, action: Box<dyn OnDue>) {
        let mut is_endless = false;
        context::with_frame_of(device, |frame| match frame {
            _ if !action.may_stay_pending() => {}
            Some(frame) => (frame.runner.accounts())
                .update(&mut |ledger| is_endless = ledger.refused_timers.spend()),
            // A timer that fires just as the device closes has its waiters run on the timer thread.
            None => is_endless = closed::count_refused_timer(),
        });
        match is_endless {
            true => mem::forget(action),
            false => action.call(Err(Self::closed())),
        }
    }

    /// What a timer of a closed device is told.
    fn closed() -> Diagnostic {
        let message = "the timer's device was closed before it was due";
        Diagnostic::of_kind(ErrorKind::Cancelled, message)
    }

    pub(crate) fn join_threads(&self) {
        self.threads.join_all();
    }
}

fn cancelled() -> Diagnostic {
    Diagnostic::of_kind(ErrorKind::Cancelled, "the timer was cancelled")
}

impl Alarm {
    /// Calls the timer's action with a `Cancelled` error, unless it has been taken already.
    pub(crate) fn cancel(&self) {
        self.cancel_if(|_| true);
    }

    /// As `cancel`, if nobody could tell.
    pub(crate) fn cancel_if_unwanted(&self) {
        self.cancel_if(|action| action.is_unwanted());
    }

    fn cancel_if(&self, condition: fn(&dyn OnDue) -> bool) {
        let Some(timers) = self.timers.upgrade() else {
            return;
        };
        let mut state = timers.state.lock();
        let entry = match state.set.entry(self.key) {
            Occupied(entry) if condition(&*entry.get().action) => entry.remove(),
            _ => return,
        };
        if state.set.is_empty() {
            timers.look_by(&mut state, timers.origin().elapsed() + RETIRE_AFTER);
        }
        drop(state);
        timers.cancel(entry);
    }
}

/// The runner of a thread that ends timers in passing. Through it their waiters reach the scheduler's
/// queues even while the device closes, and so take part in the shutdown like any task.
struct Forwarder<'a>(&'a dyn Scheduler);

impl Runner for Forwarder<'_> {
    fn accounts(&self) -> &dyn Accounts {
        self.0
    }

    fn submit(&self, task: Runnable) {
        self.0.submit(task);
    }

    fn step_aside(&self, _: &Wait) -> Result<()> {
        Ok(())
    }

    fn step_back(&self, _: &Wait) {}

    fn worker_index(&self) -> Option<usize> {
        None
    }
}
