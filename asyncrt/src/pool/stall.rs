//! Ends the waits that would hang for lack of a thread, although the program has no cycle.
//!
//! There are two kinds.
//!
//! - **Uncovered.** A task blocked and no thread took its place: the spare threads are at their
//!   limit, or all of a host's threads are blocked. Queued tasks may then never start.
//! - **Nested.** A device without threads ran the waiting task on top of another call, which could
//!   go on by now but cannot until the task returns.
//!
//! Neither is known to be a deadlock, as a thread that we cannot see may be about to complete the
//! value. So such a wait looks at its device from time to time, and fails only once its device has not moved for
//! [`PATIENCE`]. What follows from the same stall fails at once, or a long queue would take hours.
//!
//! Blocking jobs can stall in the same way, when all of their threads wait and jobs that they made are
//! queued. Those waits do not fail: the device [overdraws](Offload::overdraw) its limit on threads.

use std::cell::Cell;
use std::iter;
use std::time::Duration;

use super::context::{self, Call, Frame};
use super::ledger::Activity;
use super::notice::{self, Notice};
use super::offload::Offload;
use super::scheduler::Scheduler;
use super::wait::{DeviceId, Mode, PATIENCE, Wait};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::sync::{Arc, HAS_THREADS, Instant, has_passed, local};

/// The interval between looks doubles from the first to the longest, so an idle process stays idle.
const FIRST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// A wait that starts this soon after one has failed, with none satisfied since, has the same cause.
const AFTERMATH: Duration = Duration::from_millis(250);
/// A `block_on` can fail only by a panic, so it outlasts this many stalls, in which other waits fail.
const BLOCK_ON_STALLS: u32 = 4;

local! {
    /// The end of the aftermath of this thread's last stall, its device, and [`Activity::resumed`] then.
    static LAST_STALL: Cell<Option<(Instant, DeviceId, usize)>> = Cell::new(None);
}

/// When a device will have stood still for long enough, and its counts when it stopped.
#[derive(Default)]
struct Standstill(Cell<Option<(Instant, (usize, usize))>>);

impl Standstill {
    fn time_left(&self) -> Option<Duration> {
        Some(self.0.get()?.0.saturating_duration_since(Instant::now()))
    }

    /// Notes whether the device is `stuck` now, and returns whether to give up. `backlog` says
    /// whether more waits may be lined up behind this one.
    fn is_final(&self, device: DeviceId, stuck: bool, backlog: bool, activity: Activity) -> bool {
        let counts = (activity.started, activity.resumed);
        let earlier = self.0.take().filter(|&(_, seen)| seen == counts);
        if !stuck {
            return false;
        }
        let now = Instant::now();
        let (deadline, _) = earlier.unwrap_or((now + PATIENCE, counts));
        let same_stall = |(until, stalled, resumed)| {
            (stalled, resumed) == (device, activity.resumed) && !has_passed(Some(until))
        };
        if has_passed(Some(deadline))
            || (backlog && LAST_STALL.with(Cell::get).is_some_and(same_stall))
        {
            LAST_STALL.with(|last| last.set(Some((now + AFTERMATH, device, activity.resumed))));
            return true;
        }
        self.0.set(Some((deadline, counts)));
        false
    }
}

/// Watches over one blocking call.
pub(super) struct Watchdog<'a> {
    pub(super) wait: &'a Wait,
    scheduler: &'a dyn Fn() -> Option<Arc<dyn Scheduler>>,
    /// Whether it lies on top of another call, and is one that only a failure might end.
    is_nested: bool,
    uncovered: Standstill,
    nested: Standstill,
    /// The threads of the wait's device for blocking jobs, if this is one of them.
    offload: Option<Arc<Offload>>,
    jobs: Standstill,
    /// [`Activity::started`] at the last stall that this wait outlasted, and how many in a row had it.
    stalls: Cell<(usize, u32)>,
    interval: Cell<Duration>,
    notice: Option<Notice>,
}

impl<'a> Watchdog<'a> {
    pub(super) fn new(
        wait: &'a Wait,
        scheduler: &'a dyn Fn() -> Option<Arc<dyn Scheduler>>,
    ) -> Self {
        // Without threads a wait that cannot end fails at once.
        let can_end = HAS_THREADS && wait.mode.reports_failure();
        let is_endless = wait.deadline.is_none() || wait.polls;
        Self {
            wait,
            scheduler,
            is_nested: can_end && is_endless && context::with_call(|c| c.is_some()),
            uncovered: Standstill::default(),
            nested: Standstill::default(),
            offload: Offload::of_this_thread(wait.device).filter(|_| is_endless),
            jobs: Standstill::default(),
            stalls: Cell::new((0, 0)),
            interval: Cell::new(FIRST_INTERVAL),
            notice: (notice::ENABLED && wait.site.is_some()).then(Notice::default),
        }
    }

    /// The wait to sleep on, once the thread has stepped aside.
    pub(super) fn watched_wait(&self) -> Wait {
        let check: fn() -> _ = || context::with_call(|call| (call?.watchdog)());
        let watched = self.is_nested
            || self.offload.is_some()
            || self.notice.is_some()
            || context::with_frame(|top| uncovered(top).is_some());
        Wait {
            signal: self.wait.signal.clone(),
            watchdog: watched.then_some(check),
            ..*self.wait
        }
    }

    /// See [`Wait::watchdog`].
    pub(super) fn check(&self) -> Option<Duration> {
        let is_uncovered = context::with_frame(|top| {
            uncovered(top)
                .inspect(|(frame, why)| self.check_uncovered(frame, why))
                .is_some()
        });
        if self.is_nested {
            self.check_nested();
        }
        if let Some(offload) = &self.offload {
            let (stuck, now) = offload.is_stuck();
            if self.jobs.is_final(self.wait.device, stuck, false, now) {
                offload.overdraw();
            }
        }
        let notice = self.notice.as_ref();
        let notice = notice.and_then(|notice| notice.check(self.wait.device, self.scheduler));
        let interval = self
            .interval
            .replace(LONGEST_INTERVAL.min(2 * self.interval.get()));
        // The counts show whether the device has moved, so a standstill needs no look before its end.
        let standstill = [&self.uncovered, &self.nested, &self.jobs]
            .into_iter()
            .find_map(Standstill::time_left);
        let stall = (is_uncovered || self.is_nested || self.offload.is_some())
            .then(|| standstill.unwrap_or(interval));
        stall.into_iter().chain(notice).min()
    }

    fn check_uncovered(&self, frame: &Frame<'_>, why: &Diagnostic) {
        let accounts = frame.runner.accounts();
        let now = accounts.activity();
        let stuck = now.out_of_threads && !now.running && now.imminent == 0;
        if !self
            .uncovered
            .is_final(frame.device, stuck, now.queued, now)
        {
            return;
        }
        let message = format!(
            "the device has made no progress for {PATIENCE:?}: {}",
            why.message()
        );
        let why = Diagnostic::of_kind(ErrorKind::Limit, message);
        if self.wait.mode.can_fail() {
            self.wait.signal.interrupt(why);
        } else if now.queued {
            accounts.update(&mut |ledger| ledger.interrupt_newest(&why));
            let (seen, stalls) = self.stalls.get();
            let stalls = if seen == now.started { stalls + 1 } else { 1 };
            self.stalls.set((now.started, stalls));
            if self.wait.mode == Mode::BlockOn && stalls >= BLOCK_ON_STALLS {
                self.wait.signal.interrupt(why);
            }
        }
    }

    fn check_nested(&self) {
        // The look that a polling wait is due to take is one that we take too, if we poll.
        let has_ended = |wait: &Wait| match wait.polls && self.wait.polls {
            true => wait.signal.is_over(),
            false => wait.is_over(),
        };
        let could_go_on = |call: &Call<'_>| call.wait.is_none_or(has_ended);
        let holds_up_another = context::with_call(|own| {
            iter::successors(own, |call| call.beneath)
                .skip(1)
                .any(could_go_on)
        });
        let scheduler = holds_up_another.then(self.scheduler).flatten();
        let now = scheduler.map_or_else(Activity::default, |scheduler| scheduler.activity());
        let stuck = holds_up_another && !now.running && !now.queued && !now.held;
        if self.nested.is_final(self.wait.device, stuck, true, now) {
            let message = format!(
                "this wait cannot end: its task runs on top of another call on the same thread (as on \
                 a single-threaded or closed device, or in `donate_until`), that call cannot go on \
                 until the task returns, and the device has made no progress for {PATIENCE:?}; use a \
                 continuation or a future in place of the wait, or a device with threads"
            );
            self.wait
                .signal
                .interrupt(Diagnostic::of_kind(ErrorKind::Limit, message));
        }
    }
}

/// The innermost frame whose place no thread has taken, and why not.
fn uncovered<'a>(top: Option<&'a Frame<'a>>) -> Option<(&'a Frame<'a>, Diagnostic)> {
    let mut frames = iter::successors(top, |frame| frame.parent);
    frames.find_map(|frame| Some((frame, frame.uncovered.borrow().clone()?)))
}
