//! Deadlines, which turn a hang into a failure.

use std::panic::resume_unwind;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

/// How long one step of a test may take. A whole test gets twice this, so that a stuck step
/// reports first. It only has to tell a hang from a very busy machine.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// The stack on which graphs of any size must work.
pub const SMALL_STACK: usize = 256 << 10;

/// How deep the deepest graphs are: a million, or what meets the deadline under a sanitizer or an
/// emulator. Even that would overflow a small stack at three bytes a node.
pub const DEEP: u32 = if cfg!(asyncrt_no_cache) || option_env!("ASYNCRT_TEST_SHALLOW").is_some() {
    100_000
} else {
    1_000_000
};

/// Runs `test` on a new thread, and panics if it does not finish in time.
#[track_caller]
pub fn watchdog<R: Send + 'static>(test: impl FnOnce() -> R + Send + 'static) -> R {
    watch(8 << 20, test)
}

/// As [`watchdog`], on a stack of [`SMALL_STACK`] bytes.
#[track_caller]
pub fn on_small_stack<R: Send + 'static>(test: impl FnOnce() -> R + Send + 'static) -> R {
    watch(SMALL_STACK, test)
}

#[track_caller]
fn watch<R: Send + 'static>(stack: usize, test: impl FnOnce() -> R + Send + 'static) -> R {
    let (running, finished) = channel::<()>();
    // The test's name goes with it, for panic messages and for `alone`.
    let name = thread::current().name().unwrap_or("test").to_owned();
    let thread = thread::Builder::new()
        .name(name)
        .stack_size(stack)
        .spawn(move || {
            let _running = running;
            test()
        })
        .expect("the test's thread starts");
    let limit = 4 * DEADLINE;
    if finished.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
        panic!("the test hung: it was still running after {limit:?}");
    }
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// Polls `condition` until it holds, and panics after [`DEADLINE`]. For events that cannot open a
/// [`Gate`](crate::Gate).
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(200));
    }
}
