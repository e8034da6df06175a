//! The facade under loom, which has no clock: no deadline passes and no timed spin repeats.

use std::io;
use std::time::{Duration, Instant};

pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, fence};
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
pub(crate) use global;

pub(crate) struct Witness(loom::cell::UnsafeCell<()>);

impl Witness {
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

    pub(crate) fn snooze(&self) {
        loom::thread::yield_now();
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a model panicked under this lock")
    }
}

#[derive(Default)]
pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _deadline: Option<Instant>,
    ) -> MutexGuard<'a, T> {
        self.0
            .wait(guard)
            .expect("a model panicked under this lock")
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

pub(crate) fn has_passed(_deadline: Option<Instant>) -> bool {
    false
}

pub(crate) fn spin_for(_limit: Duration, _done: impl FnMut() -> bool) -> bool {
    false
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
