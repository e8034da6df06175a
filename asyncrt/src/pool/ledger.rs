//! Who is blocked on a device, and what becomes of them when nothing can run.

use super::{Signal, Wait};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::sync::Arc;

struct Blocked {
    signal: Arc<Signal>,
    /// Whether the thread is in the middle of one of the device's tasks.
    in_task: bool,
    interruptible: bool,
}

/// Each scheduler keeps one under its lock.
pub(super) struct Ledger {
    blocked: Vec<Blocked>,
    /// See [`Scheduler::hold`](super::Scheduler::hold).
    pub(super) holds: usize,
    pub(super) closing: bool,
    pub(super) panic: Option<Diagnostic>,
    pub(super) finished: Arc<Signal>,
}

impl Ledger {
    pub(super) fn new(finished: Arc<Signal>) -> Self {
        Self {
            blocked: Vec::new(),
            holds: 0,
            closing: false,
            panic: None,
            finished,
        }
    }

    pub(super) fn add(&mut self, wait: &Wait, in_task: bool) {
        self.blocked.push(Blocked {
            signal: wait.signal.clone(),
            in_task,
            interruptible: wait.mode.can_fail(),
        });
    }

    pub(super) fn remove(&mut self, wait: &Wait, in_task: bool) {
        let matches = |b: &Blocked| Arc::ptr_eq(&b.signal, &wait.signal) && b.in_task == in_task;
        let position = self.blocked.iter().rposition(matches);
        self.blocked
            .swap_remove(position.expect("a wait is removed once, after it was added"));
    }

    pub(super) fn keep_panic(&mut self, panic: Diagnostic) {
        self.panic.get_or_insert(panic);
    }

    /// To be called whenever nothing is queued and every started task is blocked. Interrupts the
    /// waits that could otherwise hang, and returns whether the shutdown is complete.
    pub(super) fn quiet(&mut self) -> bool {
        let resuming = |b: &Blocked| b.in_task && b.signal.is_over();
        if self.holds > 0 || self.blocked.iter().any(resuming) {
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
