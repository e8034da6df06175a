//! The ways that work reaches threads other than a device's workers, and its timers.

use std::time::Duration;

use super::{DeviceRef, table};
use crate::pool::{self, Alarm, BlockingTicket, Callback, OnDue, Timers, Urgency, closed, context};
use crate::sync::HAS_THREADS;
use crate::task::Runnable;

impl DeviceRef {
    /// Calls `action` after `delay`, or with an error if the timer is cancelled or cannot be set.
    pub(crate) fn set_timer(self, delay: Duration, action: Box<dyn OnDue>) -> Option<Alarm> {
        let Some(open) = table::enter(self.id()) else {
            Timers::refuse(self.id(), action);
            return None;
        };
        open.timers.set(delay, action)
    }

    /// As `submit`, for a waker, whose caller may hold a lock that the task takes. So a closed
    /// device's task runs on another thread, unless this one is in a loop that will come to it.
    #[inline]
    pub(crate) fn submit_woken(self, task: Runnable) {
        context::with_worker(self.id(), |worker| match worker {
            Some(worker) => worker.push(task, Urgency::Next),
            None if closed::is_deferring() => closed::while_waking(|| self.submit_shared(task)),
            None => closed::while_waking(|| self.submit_or(task, pool::run_in_background)),
        });
    }

    /// Calls `callback` on a blocking thread. A closed device or a target without threads has none,
    /// and runs it as any task.
    pub(crate) fn offload(self, callback: Callback) -> Option<BlockingTicket> {
        if HAS_THREADS {
            if let Some(open) = table::enter(self.id()) {
                return open.offload.submit(callback);
            }
            // A shutdown cannot finish while one of the device's tasks is running.
            let closing =
                context::with_frame_of(self.id(), |frame| frame.and_then(|_| self.core()));
            if let Some(closing) = closing {
                return closing.offload.submit(callback);
            }
        }
        self.submit_shared(Runnable::new(|| callback(Ok(()))));
        None
    }
}
