//! The one way in which a thread blocks.

use super::context::{self, Frame};
use super::scheduler::Scheduler;
use super::signal::Signal;
use super::stall::Watchdog;
use super::wait::{DeviceId, Mode, Wait};
use super::{closed, threadless};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::probe::probe;
use crate::stack;
use crate::sync::{Arc, HAS_THREADS};

/// Blocks until `wait` is over, with every runner of this thread stepped aside. `scheduler` finds
/// that of the wait's device, if it still has one.
///
/// Fails if the wait was interrupted.
pub(crate) fn block(wait: &Wait, scheduler: impl Fn() -> Option<Arc<dyn Scheduler>>) -> Result<()> {
    if wait.mode.reports_failure() {
        check_stack()?;
    }
    probe!(let _pause = crate::probe::pause());
    let wait = &Wait {
        signal: wait.signal.clone(),
        site: context::take_site().or(wait.site),
        ..*wait
    };
    let watchdog = Watchdog::new(wait, &scheduler);
    context::in_call(Some(wait), &|| watchdog.check(), || {
        let sleep = || {
            if !wait.is_over() {
                context::with_frame(|top| sleep(top, &watchdog, &scheduler));
            }
        };
        match wait.mode {
            Mode::Thread => sleep(),
            _ => closed::drain_then(wait, sleep),
        }
    });
    let verdict = (wait.mode.reports_failure()).then(|| wait.signal.take_verdict());
    verdict.flatten().map_or(Ok(()), Err)
}

/// Fails if the caller may not run tasks on top of itself, for lack of a stack that can grow.
#[inline]
pub(crate) fn check_stack() -> Result<()> {
    stack::refusal().map_or(Ok(()), |why| {
        Err(Diagnostic::of_kind(ErrorKind::Limit, why))
    })
}

/// Blocks until another thread, which is running, sets `signal`. No task runs on top of the caller.
pub(crate) fn block_for_thread(signal: &Arc<Signal>) {
    let wait = Wait::new(DeviceId::NONE, signal.clone(), Mode::Thread);
    block(&wait, || None).expect("a wait for a thread cannot fail");
}

fn sleep(
    top: Option<&Frame<'_>>,
    watchdog: &Watchdog<'_>,
    scheduler: &dyn Fn() -> Option<Arc<dyn Scheduler>>,
) {
    let wait = watchdog.wait;
    let Some(own) = top.filter(|frame| frame.device == wait.device) else {
        return aside(top, wait, || match scheduler() {
            Some(scheduler) => attend(scheduler, &watchdog.watched_wait()),
            None => park(&watchdog.watched_wait()),
        });
    };
    context::with_worker(wait.device, |worker| match worker {
        Some(worker) if worker.pool().works_during(wait.mode) => aside(own.parent, wait, || {
            worker.work_until(&watchdog.watched_wait(), true);
        }),
        _ => aside(top, wait, || park(&watchdog.watched_wait())),
    });
}

/// Sleeps on a thread that has no place in the wait's device.
fn park(wait: &Wait) {
    while !HAS_THREADS && !matches!(wait.mode, Mode::Thread | Mode::Fork) && !wait.is_over() {
        threadless::help(DeviceId::NONE, wait).inspect(Wait::park);
    }
    wait.park();
}

fn attend(scheduler: Arc<dyn Scheduler>, wait: &Wait) {
    // The device's work that has no runner is a blocking job, which is no progress while it waits.
    if context::running() != Some(wait.device) {
        return scheduler.attend(wait);
    }
    scheduler.update(&mut |ledger| ledger.waiting_jobs += 1);
    scheduler.clone().attend(wait);
    scheduler.update(&mut |ledger| ledger.waiting_jobs -= 1);
}

/// Calls `sleep` with the runners of `frame` and of those below it stepped aside.
fn aside(frame: Option<&Frame<'_>>, wait: &Wait, sleep: impl FnOnce()) {
    // An enclosing blocking call has dealt with a frame that is aside, and with all below it.
    let Some(frame) = frame.filter(|frame| !frame.aside.get()) else {
        return sleep();
    };
    frame.uncovered.replace(frame.runner.step_aside(wait).err());
    frame.aside.set(true);
    aside(frame.parent, wait, sleep);
    frame.aside.set(false);
    frame.uncovered.take();
    frame.runner.step_back(wait);
}
