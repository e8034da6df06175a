//! The one way in which a thread blocks.

use super::context::{self, Frame};
use super::{Scheduler, Wait, closed};
use crate::diagnostic::Result;
use crate::probe::probe;
use crate::sync::Arc;

/// Blocks until `wait` is over, first giving up every seat that the thread holds. `scheduler`
/// finds that of the wait's device, if it still has one.
///
/// Fails if the wait was interrupted, or if it needed a spare thread and got none.
pub(crate) fn block(
    wait: &Wait,
    scheduler: impl FnOnce() -> Option<Arc<dyn Scheduler>>,
) -> Result<()> {
    probe!(let _pause = crate::probe::pause());
    closed::drain_then(wait, || {
        if wait.is_over() {
            return Ok(());
        }
        context::with_frame(|top| {
            let Some(own) = top.filter(|frame| frame.device == wait.device) else {
                return aside(top, wait, || match scheduler() {
                    Some(scheduler) => scheduler.attend(wait),
                    None => wait.park(),
                });
            };
            context::with_worker(wait.device, |worker| match worker {
                Some(worker) if worker.pool().works_during(wait.mode) => {
                    aside(own.parent, wait, || worker.work_until(wait, true))
                }
                _ => aside(top, wait, || wait.park()),
            })
        })
    })?;
    let verdict = wait.mode.can_fail().then(|| wait.signal.take_verdict());
    verdict.flatten().map_or(Ok(()), Err)
}

/// Calls `sleep` with the seats of `frame` and of those below it given up.
fn aside(frame: Option<&Frame<'_>>, wait: &Wait, sleep: impl FnOnce()) -> Result<()> {
    // An enclosing blocking call has dealt with a frame that is aside, and with all below it.
    let Some(frame) = frame.filter(|frame| !frame.aside.get()) else {
        sleep();
        return Ok(());
    };
    frame.runner.step_aside(wait)?;
    frame.aside.set(true);
    let result = aside(frame.parent, wait, sleep);
    frame.aside.set(false);
    frame.runner.step_back(wait);
    result
}
