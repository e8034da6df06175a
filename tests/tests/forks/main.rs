//! Scopes, their values, plans and loop options, and how forks share a device.
#![cfg(not(loom))]

mod entry;
mod fairness;
mod options;
mod plans;
mod programs;
mod scopes;
mod stacks;
mod values;

use std::thread;

use asyncrt::{CpuDevice, DeviceBuilder, DeviceRef, Task, WorkQueue};
use asyncrt_tests::{Counter, Gate, on_each_device, pool, watchdog};

/// A host that claims this parallelism, and gives each task a thread.
struct ThreadPerTask(usize);

impl WorkQueue for ThreadPerTask {
    fn add_task(&self, task: Task) {
        thread::spawn(|| task.run());
    }

    fn parallelism(&self) -> usize {
        self.0
    }
}

fn hosted(parallelism: usize) -> DeviceBuilder {
    CpuDevice::builder().work_queue(ThreadPerTask(parallelism))
}

/// Runs `test` on every kind of device, a host's and a closed one too.
fn everywhere(test: fn(DeviceRef)) {
    on_each_device(test);
    watchdog(move || test(hosted(2).build().unwrap().handle()));
    watchdog(move || {
        let closed = pool(1).handle();
        test(closed);
    });
}

/// A pool on which a thread that blocks is not replaced.
fn without_spares(threads: usize) -> CpuDevice {
    let builder = CpuDevice::builder().threads(threads);
    builder.max_spare_threads(0).build().unwrap()
}

/// Keeps every worker busy until the returned gate opens.
fn occupy(device: DeviceRef) -> Gate {
    let (started, release) = (Counter::new(), Gate::new());
    for worker in 0..device.parallelism() {
        let (started, release) = (started.clone(), release.clone());
        device.add_task_on(worker, move || {
            started.bump();
            release.wait();
        });
    }
    started.wait_for(device.parallelism());
    release
}
