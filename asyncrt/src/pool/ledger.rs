//! Who is blocked on a device, and what becomes of them when nothing can run.

use super::grace::RefusedTimers;
use super::signal::Signal;
use super::wait::{Site, Wait};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::sync::{Arc, FIRST_COUNT};

struct Blocked {
    signal: Arc<Signal>,
    /// Whether the thread is in the middle of one of the device's tasks.
    in_task: bool,
    interruptible: bool,
    site: Option<Site>,
}

/// Work outside the queues that may yet make a task runnable.
#[derive(Clone, Copy)]
pub(crate) enum Hold {
    /// A blocking job, or a timer that is due within seconds.
    Imminent,
    /// A later timer, which is likely a time limit that is not meant to be reached.
    Distant,
}

/// What a device is doing at one moment. Two of them tell whether it has moved in between.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Whether a thread is running a task, or is about to.
    pub(super) running: bool,
    pub(super) queued: bool,
    /// Whether every thread that could start a task is blocked.
    pub(super) out_of_threads: bool,
    /// How many tasks have started. It wraps.
    pub(super) started: usize,
    /// How many of the tasks' waits have got what they waited for. It wraps.
    pub(super) resumed: usize,
    /// Whether there is any [`Hold`] or a distant one, and how many imminent ones are not blocked.
    pub(super) held: bool,
    pub(super) distant: bool,
    pub(super) imminent: usize,
}

/// Each scheduler keeps one under its lock.
pub(crate) struct Ledger {
    /// Oldest first.
    blocked: Vec<Blocked>,
    /// How many there are of each kind of [`Hold`].
    holds: [usize; 2],
    /// How many blocking jobs are themselves waiting on the device.
    pub(super) waiting_jobs: usize,
    resumed: usize,
    pub(super) hang_reported: bool,
    pub(super) closing: bool,
    pub(super) refused_timers: RefusedTimers,
    pub(super) panic: Option<Diagnostic>,
    pub(super) finished: Arc<Signal>,
}

impl Ledger {
    pub(super) fn new(finished: Arc<Signal>) -> Self {
        Self {
            blocked: Vec::new(),
            holds: [0; 2],
            waiting_jobs: 0,
            resumed: FIRST_COUNT,
            hang_reported: false,
            closing: false,
            refused_timers: RefusedTimers::UNUSED,
            panic: None,
            finished,
        }
    }

    pub(super) fn add(&mut self, wait: &Wait, in_task: bool) {
        self.blocked.push(Blocked {
            signal: wait.signal.clone(),
            in_task,
            interruptible: wait.mode.can_fail(),
            site: wait.site,
        });
    }

    pub(super) fn remove(&mut self, wait: &Wait, in_task: bool) {
        let matches = |b: &Blocked| Arc::ptr_eq(&b.signal, &wait.signal) && b.in_task == in_task;
        let position = self.blocked.iter().rposition(matches);
        self.blocked
            .remove(position.expect("a wait is removed once, after it was added"));
        if in_task && wait.signal.is_set() {
            self.resumed = self.resumed.wrapping_add(1);
        }
    }

    pub(super) fn holds(&mut self, hold: Hold) -> &mut usize {
        &mut self.holds[hold as usize]
    }

    pub(super) fn blocked_tasks(&self) -> usize {
        self.blocked.iter().filter(|b| b.in_task).count()
    }

    pub(super) fn sites(&self) -> impl Iterator<Item = Site> {
        self.blocked.iter().filter_map(|blocked| blocked.site)
    }

    /// The part of the device's activity that the ledger knows.
    pub(super) fn activity(&self) -> Activity {
        Activity {
            resumed: self.resumed,
            held: self.holds != [0; 2],
            distant: self.holds[Hold::Distant as usize] > 0,
            imminent: self.holds[Hold::Imminent as usize].saturating_sub(self.waiting_jobs),
            ..Activity::default()
        }
    }

    /// Interrupts the newest wait of a task that can report it, which frees one thread.
    pub(super) fn interrupt_newest(&self, why: &Diagnostic) {
        let can_end = |b: &&Blocked| b.in_task && b.interruptible && !b.signal.is_over();
        if let Some(blocked) = self.blocked.iter().rfind(can_end) {
            blocked.signal.interrupt(why.clone());
        }
    }

    /// To be called whenever nothing is queued and every started task is blocked. Interrupts the
    /// waits that could otherwise hang, and returns whether the shutdown is complete.
    pub(super) fn quiet(&mut self) -> bool {
        let resuming = |b: &Blocked| b.in_task && b.signal.is_over();
        if self.holds != [0; 2] || self.blocked.iter().any(resuming) {
            return false;
        }
        // A wait from outside outlives the shutdown, as one that began after it would.
        let has_panic = self.panic.is_some();
        let stuck =
            |b: &&Blocked| b.interruptible && !b.signal.is_over() && (b.in_task || has_panic);
        let mut stuck = self.blocked.iter().filter(stuck).peekable();
        if stuck.peek().is_some()
            && let Some(why) = self.panic.take().or_else(|| self.closing.then(closed))
        {
            stuck.for_each(|blocked| blocked.signal.interrupt(why.clone()));
        }
        let finished = self.closing && !self.blocked.iter().any(|blocked| blocked.in_task);
        if finished {
            self.finished.set();
        }
        finished
    }
}

fn closed() -> Diagnostic {
    Diagnostic::of_kind(
        ErrorKind::Cancelled,
        "the device was closed, and nothing left on it could complete the awaited value",
    )
}
