//! A device's timers, and the thread that exists while any is set.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Weak;
use std::time::{Duration, Instant};

use super::callback::{Callback, RETIRE_AFTER, finish};
use super::scheduler::Runner;
use super::threads::Threads;
use super::{DeviceId, Scheduler, ThreadConfig, Wait, context};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::sync::{Arc, Condvar, Mutex};
use crate::task::Runnable;

/// When a timer is due, and a serial number that keeps timers of one instant in order.
type Key = (Duration, u64);

pub(crate) struct Timers {
    id: DeviceId,
    scheduler: Arc<dyn Scheduler>,
    threads: Threads,
    /// Times are counted from here. Unlike an `Instant`, a `Duration` can saturate.
    origin: Instant,
    state: Mutex<State>,
    bell: Condvar,
}

#[derive(Default)]
struct State {
    /// A tree and not a heap, so that a cancelled timer gives its memory back at once.
    set: BTreeMap<Key, Callback>,
    serial: u64,
    /// The thread will look at the timers again by this time. `None` if there is no thread.
    next_look: Option<Duration>,
    closed: bool,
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
            origin: Instant::now(),
            state: Mutex::default(),
            bell: Condvar::default(),
        })
    }

    /// Calls `callback` once `delay` has passed. The caller keeps the device open meanwhile.
    pub(crate) fn set(self: &Arc<Self>, delay: Duration, callback: Callback) -> Option<Alarm> {
        let due = self.origin.elapsed().saturating_add(delay);
        self.scheduler.hold();
        let mut state = self.state.lock();
        if state.next_look.is_none() {
            let this = self.clone();
            if let Err(error) = self.threads.start(Some(0), move |_| this.run_thread()) {
                drop(state);
                let message = format!("a timer needs a thread, and none could start: {error}");
                let refusal = Diagnostic::of_kind(ErrorKind::Limit, message);
                finish(callback, Err(refusal), &*self.scheduler);
                return None;
            }
            state.next_look = Some(Duration::ZERO);
        }
        state.serial += 1;
        let key = (due, state.serial);
        state.set.insert(key, callback);
        self.look_by(&mut state, due);
        Some(Alarm {
            timers: Arc::downgrade(self),
            key,
        })
    }

    /// Shortens the thread's sleep, if it would last past `time`.
    fn look_by(&self, state: &mut State, time: Duration) {
        if state.next_look > Some(time) {
            state.next_look = Some(time);
            self.bell.notify_one();
        }
    }

    fn run_thread(&self) {
        self.threads.started(None, &*self.scheduler);
        while let Some(callback) = self.await_due() {
            context::running_as(self.id, || finish(callback, Ok(()), &*self.scheduler));
        }
        self.threads.join_retired();
    }

    /// Sleeps until a timer is due. Returns nothing when the thread should end.
    fn await_due(&self) -> Option<Callback> {
        let mut state = self.state.lock();
        let mut idle = None;
        loop {
            let now = self.origin.elapsed();
            let serial = state.serial;
            let until = match state.set.first_entry() {
                Some(first) if first.key().0 <= now => return Some(first.remove()),
                Some(first) => first.key().0,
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
            state = self.bell.wait(state, self.origin.checked_add(until));
        }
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
        let seat = LastCall(&*self.scheduler);
        context::enter(self.id, &seat, None, usize::MAX, || {
            for callback in set.into_values() {
                finish(callback, Err(closed.clone()), &*self.scheduler);
            }
        });
    }

    /// What a timer of a closed device is told.
    pub(crate) fn closed() -> Diagnostic {
        let message = "the timer's device was closed before it was due";
        Diagnostic::of_kind(ErrorKind::Cancelled, message)
    }

    pub(crate) fn join_threads(&self) {
        self.threads.join_all();
    }
}

impl Alarm {
    /// Calls the timer's callback with a `Cancelled` error, unless it has been taken already.
    pub(crate) fn cancel(&self) {
        let Some(timers) = self.timers.upgrade() else {
            return;
        };
        let mut state = timers.state.lock();
        let Some(callback) = state.set.remove(&self.key) else {
            return;
        };
        if state.set.is_empty() {
            timers.look_by(&mut state, timers.origin.elapsed() + RETIRE_AFTER);
        }
        drop(state);
        let cancelled = Diagnostic::of_kind(ErrorKind::Cancelled, "the timer was cancelled");
        finish(callback, Err(cancelled), &*timers.scheduler);
    }
}

/// The seat of a thread that cancels a closing device's timers. Through it their waiters still
/// reach the scheduler's queues, and so take part in the shutdown like any task.
struct LastCall<'a>(&'a dyn Scheduler);

impl Runner for LastCall<'_> {
    fn keep_panic(&self, panic: Diagnostic) {
        self.0.keep_panic(panic);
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
