//! What a device offers beside its tasks: timers, blocking threads, placement, buffers, a jobserver
//! and a host's pool. One binary, because linking is slow.
#![cfg(not(loom))]

mod blocking;
mod buffers;
mod donating;
mod hooks;
mod hosts;
#[cfg(all(unix, feature = "jobserver"))]
mod jobserver;
mod named_workers;
mod owned_parts;
#[cfg(target_os = "linux")]
mod placement;
#[cfg(target_os = "linux")]
mod resources;
mod stats;
mod timeouts;
mod timers;

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef};
use asyncrt_tests::{Counter, Gate, pool};
use std::thread::{self, ThreadId};
use std::time::Duration;

const SOON: Duration = Duration::from_millis(2);
/// Longer than any test may take.
const HOUR: Duration = Duration::from_secs(3600);

fn this_thread() -> ThreadId {
    thread::current().id()
}

fn closed_device() -> DeviceRef {
    pool(1).handle()
}

/// Keeps all the workers of `device` busy until the returned gate opens.
fn occupy(device: &CpuDevice) -> Gate {
    let (started, release) = (Counter::new(), Gate::new());
    for _ in 0..device.parallelism() {
        let (started, release) = (started.clone(), release.clone());
        device.add_task(move || {
            started.bump();
            release.wait();
        });
    }
    started.wait_for(device.parallelism());
    release
}

/// `spawn`, for one worker.
fn spawn_on<R: Send + Sync + 'static>(
    device: impl Into<DeviceRef>,
    worker: usize,
    f: impl FnOnce() -> R + Send + 'static,
) -> AsyncValueRef<R> {
    let device = device.into();
    let (promise, value) = AsyncValueRef::promise(device);
    device.add_task_on(worker, || promise.emplace(f()));
    value
}

/// Runs `f` on a spare thread of a device that has one worker.
fn on_a_spare<R: Send + Sync + 'static>(
    device: &CpuDevice,
    f: impl FnOnce() -> R + Send + 'static,
) -> R {
    let device = device.handle();
    // `wait` cannot run a `map` in place.
    let blocked = move || device.wait_owned(AsyncValueRef::create_ready(device, ()).map(|()| f()));
    let result = device.wait_owned(spawn_on(device, 0, blocked));
    result.unwrap().unwrap()
}
