//! A model's threads.

use std::mem;
use std::sync::Arc;

use loom::sync::{Condvar, Mutex};

use crate::start_exploring;

/// In words.
const STACK_SIZE: usize = 1 << 16;

/// Runs `there` on a new thread and `here` on this one.
pub(crate) fn on_new_thread<T: Send, H>(
    there: impl FnOnce() -> T + Send,
    here: impl FnOnce() -> H,
) -> (T, H) {
    let mut theirs = None;
    let work: Box<dyn FnOnce() + Send + '_> = Box::new(|| theirs = Some(there()));
    // SAFETY: only the lifetime changes. We join the thread below, and a panic ends the process.
    let work =
        unsafe { mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(work) };
    let thread = loom::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(work);
    let ours = here();
    thread.unwrap().join().unwrap();
    (theirs.unwrap(), ours)
}

/// Runs both at once: `a` on this thread, and `b` on a new one.
pub fn race<A, B: Send>(a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
    start_exploring();
    let (b, a) = on_new_thread(b, a);
    (a, b)
}

/// Runs all three at once.
pub fn race3<A, B: Send, C: Send>(
    a: impl FnOnce() -> A,
    b: impl FnOnce() -> B + Send,
    c: impl FnOnce() -> C + Send,
) -> (A, B, C) {
    let ((a, c), b) = race(|| race(a, c), b);
    (a, b, c)
}

/// Blocks a thread without the library's knowledge. If it is never opened, loom reports a deadlock.
#[derive(Clone, Debug, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    /// Opens it for good.
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// Blocks until it is open.
    pub fn wait(&self) {
        let mut open = self.0.0.lock().unwrap();
        while !*open {
            open = self.0.1.wait(open).unwrap();
        }
    }
}
