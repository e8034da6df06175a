//! The jobserver tokens that bound how many of a pool's threads are awake.
//!
//! A pool has the tokens that it was granted, and perhaps the *implicit* one that the process was
//! started with. All pools share that one. A pool with no token at all queues for it, and its holder
//! hands it over between tasks. Nobody is told when it is free, as that would take one pool's lock
//! under another's: a pool that lacks a token looks every millisecond.
//!
//! A thread that holds a token may be blocked, unknown to us, on something that only a thread without
//! one can provide. So a resumed task, or a pool with no thread awake, that has been refused for
//! [`PATIENCE`] *overdraws*: it runs without. The pool is back within its bound when that task ends.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::signal::Signal;
use super::wait::{DeviceId, PATIENCE};
use crate::sync::{Arc, Instant, Mutex, Relaxed, global, has_passed};

/// How long a pool may keep the implicit token from one that has none.
const TURN: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Implicit {
    taken: bool,
    /// The pools that have work and no token, oldest first. Only the first may take it.
    queue: VecDeque<DeviceId>,
}

global! {
    static IMPLICIT: Mutex<Implicit> = Mutex::default();
}

/// Whether the queue for the implicit token is not empty.
///
/// ORDERING: Relaxed, and hidden from loom. It is written under the lock, and only prompts a look.
static WANTED: AtomicBool = AtomicBool::new(false);

pub(super) fn implicit_is_wanted() -> bool {
    WANTED.load(Relaxed)
}

/// Kept under the pool's lock. Each method is told how many threads are `awake`.
pub(super) struct Tokens {
    device: DeviceId,
    granted: Vec<Box<dyn Send>>,
    request: Box<dyn Fn() + Send>,
    /// Whether a request is open.
    awaited: bool,
    /// If the pool has the implicit token: when its turn ends.
    implicit: Option<Instant>,
    in_queue: bool,
    /// Whether the pool's only thread runs with no token. It does so until the pool gets one or idles.
    overdrawn: bool,
    overdraw_at: Option<Instant>,
    /// Threads whose wait is over, oldest first. They come before any task that has not started.
    resuming: VecDeque<Arc<Signal>>,
}

impl Tokens {
    pub(super) fn new(device: DeviceId, request: Box<dyn Fn() + Send>) -> Self {
        Self {
            device,
            granted: Vec::new(),
            request,
            awaited: false,
            implicit: None,
            in_queue: false,
            overdrawn: false,
            overdraw_at: None,
            resuming: VecDeque::new(),
        }
    }

    pub(super) fn grant(&mut self, token: Box<dyn Send>) {
        self.awaited = false;
        self.overdrawn = false;
        self.granted.push(token);
    }

    #[cfg(feature = "jobserver")]
    pub(super) fn return_granted(&mut self) {
        self.granted.clear();
    }

    fn count(&self) -> usize {
        self.granted.len() + usize::from(self.implicit.is_some() || self.overdrawn)
    }

    /// Whether it is no use to wake a thread for new work.
    pub(super) fn are_awaited(&self, awake: usize) -> bool {
        self.awaited && awake >= self.count().max(1)
    }

    /// Whether a thread should give way when its task ends.
    pub(super) fn are_short(&self, awake: usize) -> bool {
        self.has_resuming() || awake > self.count()
    }

    pub(super) fn has_resuming(&self) -> bool {
        !self.resuming.is_empty()
    }

    /// Whether one more thread may wake for new work. If not, asks for a token.
    pub(super) fn admit(&mut self, awake: usize) -> bool {
        !self.has_resuming() && self.acquire(awake, awake == 0)
    }

    /// Queues the caller, whose wait is over. The result is set once it is counted as awake.
    pub(super) fn queue_to_resume(&mut self) -> Arc<Signal> {
        let turn = Signal::new(1);
        self.resuming.push_back(turn.clone());
        turn
    }

    pub(super) fn is_next(&self, turn: &Arc<Signal>) -> bool {
        self.resuming.front().is_some_and(|s| Arc::ptr_eq(s, turn))
    }

    pub(super) fn admit_resuming(&mut self, awake: &mut usize) {
        while self.has_resuming() && self.acquire(*awake, true) {
            *awake += 1;
            self.resuming.pop_front().inspect(|turn| turn.set());
            // The first in the queue is the one that keeps looking.
            self.resuming.front().inspect(|next| next.unpark());
        }
    }

    fn acquire(&mut self, awake: usize, may_overdraw: bool) -> bool {
        if awake >= self.count() {
            self.take_implicit(awake == 0);
        }
        if awake >= self.count() {
            if !std::mem::replace(&mut self.awaited, true) {
                (self.request)();
            }
            if !may_overdraw {
                return false;
            }
            let patience = || Instant::now() + PATIENCE;
            if !has_passed(Some(*self.overdraw_at.get_or_insert_with(patience))) {
                return false;
            }
            self.overdrawn |= self.count() == 0;
        }
        self.overdraw_at = None;
        true
    }

    /// Between two tasks: passes the implicit token on if its turn is over, or takes it if it is
    /// needed and free.
    pub(super) fn share_implicit(&mut self, awake: usize) {
        if implicit_is_wanted() && has_passed(self.implicit) {
            self.release_implicit();
        } else if self.overdrawn || awake > self.count() {
            self.take_implicit(false);
        }
    }

    /// Gives back what no thread needs. `starved` says whether there is work and no thread awake.
    pub(super) fn trim(&mut self, awake: usize, starved: bool) {
        if awake == 0 {
            self.overdrawn = false;
            self.release_implicit();
        }
        let implicit = usize::from(self.implicit.is_some());
        self.granted.truncate(awake - implicit);
        if !starved && !self.has_resuming() {
            self.overdraw_at = None;
        }
        if self.in_queue && !starved && !self.overdrawn {
            self.set_in_queue(&mut IMPLICIT.lock(), false);
        }
    }

    fn take_implicit(&mut self, or_queue: bool) {
        if self.implicit.is_some() {
            return;
        }
        let mut implicit = IMPLICIT.lock();
        if !implicit.taken && implicit.queue.front().is_none_or(|&id| id == self.device) {
            implicit.taken = true;
            self.implicit = Some(Instant::now() + TURN);
            self.overdrawn = false;
            self.set_in_queue(&mut implicit, false);
        } else if or_queue {
            self.set_in_queue(&mut implicit, true);
        }
    }

    fn release_implicit(&mut self) {
        if self.implicit.take().is_some() {
            IMPLICIT.lock().taken = false;
        }
    }

    fn set_in_queue(&mut self, implicit: &mut Implicit, queued: bool) {
        match (std::mem::replace(&mut self.in_queue, queued), queued) {
            (false, true) => implicit.queue.push_back(self.device),
            (true, false) => implicit.queue.retain(|&id| id != self.device),
            _ => return,
        }
        WANTED.store(!implicit.queue.is_empty(), Relaxed);
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        self.trim(0, false);
    }
}
