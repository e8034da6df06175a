//! The facade under loom. No timed spin repeats, and only a model's [`Clock`] passes a deadline.

#[allow(unsafe_code)]
mod atomic;
mod clock;
#[allow(unsafe_code)]
mod heap;

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

pub(crate) use atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
pub use clock::Clock;
pub(crate) use clock::{Condvar, has_passed};
pub(crate) use heap::{alloc, dealloc};
pub(crate) use loom::sync::atomic::fence;
pub(crate) use loom::thread::JoinHandle;

macro_rules! local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;) => {
        loom::thread_local!($(#[$doc])* static $name: $type = $init);
    };
}
pub(crate) use local;

macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;) => {
        loom::lazy_static! { $(#[$doc])* static ref $name: $type = $init; }
    };
}
pub(crate) use {global, global as constant};

macro_rules! repeat {
    ($item:expr; $len:expr) => {
        std::array::from_fn(|_| $item)
    };
}
pub(crate) use repeat;

macro_rules! const_fn {
    ($function:item) => {
        $function
    };
}
pub(crate) use const_fn;

pub(crate) struct RaceCheck(loom::cell::UnsafeCell<()>);

impl RaceCheck {
    #[track_caller]
    pub(crate) fn new() -> Self {
        Self(loom::cell::UnsafeCell::new(()))
    }

    #[track_caller]
    pub(crate) fn read(&self) {
        self.0.with(|_| ());
    }

    #[track_caller]
    pub(crate) fn write(&self) {
        self.0.with_mut(|_| ());
    }
}

pub(crate) struct Backoff;

impl Backoff {
    pub(crate) fn new() -> Self {
        Self
    }

    /// A round of spinning changes nothing, so a run that spins is like one in which the thread
    /// simply came later, and loom tries that too. This run is finished, but not varied any further:
    /// two threads that spin would give it endless variants.
    pub(crate) fn snooze(&self) {
        loom::skip_branch();
        loom::thread::yield_now();
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    #[allow(dead_code, reason = "only some features use it")]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().expect("a model panicked under this lock")
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let held = self.0.lock().expect("a model panicked under this lock");
        MutexGuard { mutex: self, held }
    }
}

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: loom::sync::MutexGuard<'a, T>,
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}

pub(crate) fn spin_for(_limit: Duration, _done: impl FnMut() -> bool) -> bool {
    false
}

/// So that what a model explores does not depend on the machine.
pub(crate) fn cpu_count() -> usize {
    usize::MAX
}

pub(crate) fn yield_now() {}

pub(crate) fn spawn_thread(
    name: String,
    _stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    loom::thread::Builder::new()
        .name(name)
        .stack_size(1 << 16)
        .spawn(body)
}

pub(crate) fn has_ended(_thread: &JoinHandle<()>) -> bool {
    false
}

pub(crate) fn join_thread(thread: JoinHandle<()>) {
    _ = thread.join();
}
