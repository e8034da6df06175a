//! Time, for the models that need some. Without a [`Clock`] no deadline ever passes.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::{Mutex, MutexGuard};

std::thread_local! {
    /// These are for the whole model, whose threads share one real thread.
    static CLOCK: RefCell<Weak<Clock>> = const { RefCell::new(Weak::new()) };
    static PASSED: RefCell<Vec<Instant>> = const { RefCell::new(Vec::new()) };
}

/// Lets a thread of the model end timed waits. A tick passes exactly the deadlines that threads are
/// sleeping towards, so real time decides nothing.
#[derive(Debug)]
pub struct Clock {
    state: loom::sync::Mutex<State>,
    changed: loom::sync::Condvar,
}

#[derive(Debug, Default)]
struct State {
    awaited: Vec<Instant>,
    stopped: bool,
}

impl Clock {
    /// Governs the timed waits that start while it is alive.
    pub fn start() -> Arc<Self> {
        let clock = Arc::new(Self {
            state: loom::sync::Mutex::default(),
            changed: loom::sync::Condvar::new(),
        });
        CLOCK.set(Arc::downgrade(&clock));
        PASSED.take();
        clock
    }

    /// Ends the timed waits that are under way, if there are any.
    pub fn tick(&self) {
        self.change(|state| PASSED.with_borrow_mut(|passed| passed.append(&mut state.awaited)));
    }

    /// Blocks until a timed wait is under way, and ticks. Returns false instead once stopped.
    pub fn tick_when_awaited(&self) -> bool {
        let stopped = self.until(|s| s.stopped || !s.awaited.is_empty()).stopped;
        if !stopped {
            self.tick();
        }
        !stopped
    }

    /// Ends [`tick_when_awaited`](Self::tick_when_awaited), now and for good.
    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
    }

    fn until(&self, done: impl Fn(&State) -> bool) -> loom::sync::MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        while !done(&state) {
            state = self.changed.wait(state).unwrap();
        }
        state
    }
}

fn clock() -> Option<Arc<Clock>> {
    CLOCK.with_borrow(Weak::upgrade)
}

pub(crate) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| PASSED.with_borrow(|passed| passed.contains(&deadline)))
}

/// For one sleeper at a time.
#[derive(Default)]
pub(crate) struct Condvar {
    untimed: loom::sync::Condvar,
    /// Whether the sleeper is with the clock, and has not been notified. Hidden from loom.
    timed: AtomicBool,
}

impl Condvar {
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
    ) -> MutexGuard<'a, T> {
        let mutex: &Mutex<T> = guard.mutex;
        let Some((deadline, clock)) = deadline.zip(clock()) else {
            let held = self.untimed.wait(guard.held).unwrap();
            return MutexGuard { mutex, held };
        };
        self.timed.store(true, Relaxed);
        drop(guard);
        clock.change(|state| state.awaited.push(deadline));
        let mut state = clock.until(|_| !self.timed.load(Relaxed) || has_passed(Some(deadline)));
        state.awaited.retain(|&awaited| awaited != deadline);
        self.timed.store(false, Relaxed);
        drop(state);
        mutex.lock()
    }

    pub(crate) fn notify_one(&self) {
        self.untimed.notify_one();
        if let Some(clock) = clock().filter(|_| self.timed.load(Relaxed)) {
            clock.change(|_| self.timed.store(false, Relaxed));
        }
    }
}
