//! The facade as it ships.

use std::io;
use std::time::Duration;

use super::{HAS_THREADS, Instant};

pub(crate) use crossbeam_utils::Backoff;
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub(crate) use std::thread::JoinHandle;

/// Declares a thread-local that needs no lazy set-up. Its type must have no destructor: then it
/// stays usable while the thread's other locals are being destroyed.
macro_rules! local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $type = const { $init });
        const _: () = assert!(!std::mem::needs_drop::<$type>());
    };
}
pub(crate) use local;

/// Declares a static that is built on first use.
macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $init:expr;) => {
        $(#[$doc])* static $name: once_cell::sync::Lazy<$type> = once_cell::sync::Lazy::new(|| $init);
    };
}
pub(crate) use global;

/// Declares a static whose initialiser is a constant. Loom's types have no constant constructors, so
/// there this, `repeat` and `const_fn` run theirs later.
macro_rules! constant {
    (static $name:ident: $type:ty = $init:expr;) => {
        static $name: $type = $init;
    };
}
pub(crate) use constant;

macro_rules! repeat {
    ($item:expr; $len:expr) => {
        [const { $item }; $len]
    };
}
pub(crate) use repeat;

macro_rules! const_fn {
    ($vis:vis fn $($rest:tt)*) => {
        $vis const fn $($rest)*
    };
}
pub(crate) use const_fn;

/// Stands for nearby memory that is reached through raw pointers, so that loom can check those
/// accesses for races. Here it is nothing at all.
pub(crate) struct RaceCheck;

impl RaceCheck {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self
    }

    #[inline]
    pub(crate) fn read(&self) {}

    #[inline]
    pub(crate) fn write(&self) {}
}

#[derive(Default)]
pub(crate) struct Condvar(parking_lot::Condvar);

impl Condvar {
    /// Sleeps until notified or until `deadline`. May also wake for no reason.
    pub(crate) fn wait<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
    ) -> MutexGuard<'a, T> {
        match deadline {
            #[cfg(no_threads)]
            Some(deadline) => super::threadless::sleep_until(deadline),
            #[cfg(not(no_threads))]
            Some(deadline) => _ = self.0.wait_until(&mut guard, deadline),
            None => self.0.wait(&mut guard),
        }
        guard
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

pub(crate) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Polls `done` for about `limit` without sleeping, and returns its last answer.
pub(crate) fn spin_for(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    /// When threads outnumber CPUs, the one we wait for may need ours.
    const YIELD_EVERY: Duration = Duration::from_micros(4);
    if done() {
        return true;
    } else if !HAS_THREADS {
        return false;
    }
    let start = Instant::now();
    let mut next_yield = YIELD_EVERY;
    loop {
        for _ in 0..8 {
            std::hint::spin_loop();
            if done() {
                return true;
            }
        }
        let spent = start.elapsed();
        if spent >= limit {
            return false;
        }
        if spent >= next_yield {
            yield_now();
            next_yield = spent + YIELD_EVERY;
        }
    }
}

/// The number of CPUs that this process may use, if that can be known. It is the same on every thread.
pub(crate) fn cpu_count() -> usize {
    super::available_cpus().unwrap_or(usize::MAX)
}

pub(crate) fn yield_now() {
    std::thread::yield_now();
}

pub(crate) fn spawn_thread(
    name: String,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    if !HAS_THREADS {
        let why = "this target has no threads; leave the kind of device to `CpuDevice::new()`";
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    }
    // On a 32-bit target the thread may start all the same, without such a stack.
    if isize::try_from(stack_size).is_err() {
        let why = "no stack can be that large; lower `stack_size`";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    }
    std::thread::Builder::new()
        .name(name)
        .stack_size(stack_size)
        .spawn(body)
}

pub(crate) fn has_ended(thread: &JoinHandle<()>) -> bool {
    thread.is_finished()
}

/// Waits for `thread` to end, unless it is the calling thread.
pub(crate) fn join_thread(thread: JoinHandle<()>) {
    if thread.thread().id() != std::thread::current().id() {
        // Our threads catch every panic of the code they run, so there is no error to pass on.
        _ = thread.join();
    }
}
