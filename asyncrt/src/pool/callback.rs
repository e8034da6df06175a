//! What timers and blocking threads share: work that waits outside a scheduler's queues.

use std::time::Duration;

use super::Scheduler;
use crate::diagnostic::Result;
use crate::task::catch;

/// A timer thread or a blocking thread ends when it has had nothing to do for this long.
pub(super) const RETIRE_AFTER: Duration = Duration::from_secs(1);

/// Called once: with `Ok` when its turn has come, or with the reason why it never will.
pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// Calls an callback, and releases the hold that was taken for it. By then whatever the callback made
/// runnable is queued, so the scheduler never looks quiet in between.
pub(super) fn finish(callback: Callback, turn: Result<()>, scheduler: &dyn Scheduler) {
    if let Err(panic) = catch(|| callback(turn)) {
        scheduler.keep_panic(panic);
    }
    scheduler.release();
}
