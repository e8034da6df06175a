//! Threads that have nothing to do. Each parks until it is called, and retires if it is not.

use std::time::Duration;

use super::signal::Signal;
use super::wait::{DeviceId, Mode, Wait};
use crate::sync::{Arc, Instant};

/// A thread that was started on demand ends when it has had nothing to do for this long.
pub(super) const RETIRE_AFTER: Duration = Duration::from_secs(1);

/// Kept under its owner's lock. The most recent thread is last, and is called first, so that the
/// others can retire.
#[derive(Default)]
pub(super) struct Reserve(Vec<Arc<Signal>>);

impl Reserve {
    /// Lists the calling thread, which then unlocks, parks on the result, and asks `was_called`.
    pub(super) fn enlist(&mut self) -> Wait {
        let signal = Signal::new(1);
        self.0.push(signal.clone());
        Wait {
            deadline: Some(Instant::now() + RETIRE_AFTER),
            ..Wait::new(DeviceId::NONE, signal, Mode::Patient)
        }
    }

    /// Whether the thread must go back to work. If not, it is taken off the list, and retires. The
    /// list decides and not the signal, so a call that races with the deadline is never lost.
    pub(super) fn was_called(&mut self, wait: &Wait) -> bool {
        let own = self.0.iter().position(|s| Arc::ptr_eq(s, &wait.signal));
        own.map(|own| self.0.remove(own)).is_none()
    }

    /// Calls one thread back to work, and returns whether there was one.
    pub(super) fn call(&mut self) -> bool {
        self.0.pop().inspect(|signal| signal.set()).is_some()
    }

    /// Wakes every thread without calling it, so that it retires.
    pub(super) fn dismiss(&self) {
        self.0.iter().for_each(|signal| signal.set());
    }
}
