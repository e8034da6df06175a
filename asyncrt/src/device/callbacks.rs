//! The ways that work reaches a device's timers and blocking threads.

use std::time::Duration;

use super::{DeviceRef, table};
use crate::pool::{Alarm, Callback, Timers, context};
use crate::task::Runnable;

impl DeviceRef {
    /// Calls `callback` after `delay`, or with an error if the timer is cancelled or cannot be set.
    pub(crate) fn set_alarm(self, delay: Duration, callback: Callback) -> Option<Alarm> {
        let Some(open) = table::enter(self.id()) else {
            callback(Err(Timers::closed()));
            return None;
        };
        open.timers.set(delay, callback)
    }

    /// Calls `callback` on a blocking thread. A closed device has none, and runs it as any task.
    pub(crate) fn offload(self, callback: Callback) {
        if let Some(open) = table::enter(self.id()) {
            return open.offload.submit(callback);
        }
        // A shutdown cannot finish while one of the device's tasks is running.
        match context::with_frame_of(self.id(), |frame| frame.and_then(|_| self.core())) {
            Some(closing) => closing.offload.submit(callback),
            None => self.submit_shared(Runnable::new(|| callback(Ok(())))),
        }
    }
}
