//! The functions that the macros' expansions call. Not part of the API: they change with the
//! macros, which are versioned in step with this crate.

use std::fmt::{self, Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{env, thread};

use crate::diagnostic::{discard_panic, panic_text};
use crate::{AsyncValueRef, CpuDevice, DeviceRef, Diagnostic, Inputs};

/// Fixed, so that a test meets real concurrency on any machine.
const TEST_THREADS: usize = 4;
const TEST_TIMEOUT_SECS: u64 = 30;
/// As much as a worker has, since a seeded device runs tasks on the test's thread.
const TEST_STACK: usize = 8 << 20;
const SEED_VARIABLE: &str = "ASYNCRT_SEED";

/// `DeviceRef::try_spawn_after`, for any error that converts to a `Diagnostic`.
#[cfg_attr(feature = "profile", track_caller)]
pub fn try_spawn_after<I, R, E>(
    device: DeviceRef,
    inputs: I,
    f: impl FnOnce(I::Values<'_>) -> Result<R, E> + Send + 'static,
) -> AsyncValueRef<R>
where
    I: Inputs + Send + 'static,
    R: Send + Sync + 'static,
    E: Into<Diagnostic>,
{
    device.try_spawn_after(inputs, move |values| f(values).map_err(Into::into))
}

/// Runs `body` on the calling thread with a new device, and shuts the device down.
#[track_caller]
pub fn run_main<R>(threads: Option<usize>, body: impl FnOnce(DeviceRef) -> R) -> R {
    let device = match threads {
        Some(threads) => CpuDevice::builder().threads(threads).build(),
        None => CpuDevice::new(),
    };
    let device = match device {
        Ok(device) => device,
        Err(error) => panic!("cannot start the device: {error}"),
    };
    let result = body(device.handle());
    if let Err(panic) = device.shutdown() {
        panic!("{panic}; nothing waited for that task, so it fails the program");
    }
    result
}

/// What a test may return.
#[diagnostic::on_unimplemented(
    message = "an `#[asyncrt::test]` function cannot return `{Self}`",
    label = "return `()`, or a `Result<(), E>` whose error is `Debug`"
)]
pub trait TestOutcome {
    /// Why the test failed, if it did.
    fn failure(self) -> Option<String>;
}

#[diagnostic::do_not_recommend]
impl TestOutcome for () {
    fn failure(self) -> Option<String> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<E: Debug> TestOutcome for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err()
            .map(|error| format!("returned an error: {error:?}"))
    }
}

/// The device of one run of a test.
#[derive(Clone, Copy)]
enum Run {
    Pool { threads: usize },
    Seeded { seed: u64 },
}

impl Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool { threads } => write!(f, "on a pool (threads = {threads})"),
            Self::Seeded { seed } => {
                write!(f, "on seed {seed} (repeat with {SEED_VARIABLE}={seed})")
            }
        }
    }
}

/// Runs `body` on a pool and then on each seeded device, and panics at the first failure.
#[track_caller]
pub fn run_test<T: TestOutcome + 'static>(
    threads: Option<usize>,
    seeds: Option<u64>,
    timeout_secs: Option<u64>,
    body: fn(DeviceRef) -> T,
) {
    let threads = threads.unwrap_or(TEST_THREADS);
    let limit = Duration::from_secs(timeout_secs.unwrap_or(TEST_TIMEOUT_SECS));
    let seeds = seeds.unwrap_or(0);
    let (first, seeds) = match chosen_seed() {
        Some(seed) if seeds > 0 => (Run::Seeded { seed }, 0),
        _ => (Run::Pool { threads }, seeds),
    };
    for run in std::iter::once(first).chain((0..seeds).map(|seed| Run::Seeded { seed })) {
        if let Err(failure) = watch(run, limit, body) {
            panic!("{run}, the test {failure}");
        }
    }
}

#[track_caller]
fn chosen_seed() -> Option<u64> {
    let text = env::var_os(SEED_VARIABLE)?;
    match text.to_string_lossy().parse() {
        Ok(seed) => Some(seed),
        Err(_) => panic!("{SEED_VARIABLE} is {text:?}: set it to a whole number, or unset it"),
    }
}

/// Makes one run on a thread of its own, so that this one is free to notice a hang. A hung run
/// cannot be stopped: its threads stay until the process ends.
fn watch<T: TestOutcome + 'static>(
    run: Run,
    limit: Duration,
    body: fn(DeviceRef) -> T,
) -> Result<(), String> {
    let builder = match run {
        Run::Pool { threads } => CpuDevice::builder().threads(threads),
        Run::Seeded { seed } => CpuDevice::builder().seeded(seed),
    };
    #[cfg(feature = "profile")]
    let builder = builder.watch_pending();
    let device = builder
        .build()
        .map_err(|error| format!("could not start its device: {error}"))?;

    let handle = device.handle();
    let (report, verdict) = channel();
    let runner = thread::Builder::new()
        .name(thread::current().name().unwrap_or("test").to_owned())
        .stack_size(TEST_STACK)
        .spawn(move || {
            // A failed body reports before its device closes, which may hang on the tasks that
            // the body left behind. Sending fails only once the watchdog has given up.
            let _ = match attempt(body, device.handle()) {
                Some(failure) => report.send(Err(failure)),
                None => report.send(
                    device
                        .shutdown()
                        .map_err(|panic| format!("left a panic that nothing saw: {panic}")),
                ),
            };
        })
        .map_err(|error| format!("could not start its thread: {error}"))?;

    verdict.recv_timeout(limit).unwrap_or_else(|_| {
        Err(format!(
            "hung: it had not finished after {limit:?} (if it is only slow, raise `timeout_secs`){}",
            pending(handle)
        ))
    })?;
    runner
        .join()
        .map_err(|_| "panicked as its thread ended".to_owned())
}

/// What a hung device has left unfinished.
#[cfg(feature = "profile")]
fn pending(device: DeviceRef) -> String {
    let report = device.stall_report();
    report.map_or_else(String::new, |report| format!("\n{report}"))
}

#[cfg(not(feature = "profile"))]
fn pending(_: DeviceRef) -> &'static str {
    "\nWith asyncrt's `profile` feature, this message also says what is waiting on what."
}

/// Runs `body`, and says why it failed.
fn attempt<T: TestOutcome>(body: fn(DeviceRef) -> T, device: DeviceRef) -> Option<String> {
    catch_unwind(AssertUnwindSafe(|| body(device).failure())).unwrap_or_else(|payload| {
        let failure = format!("panicked: {}", panic_text(&*payload));
        discard_panic(payload);
        Some(failure)
    })
}
