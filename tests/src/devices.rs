//! Running one test on several kinds of device.

use crate::{alone, watchdog};
use asyncrt::{
    CpuDevice, DeviceBuilder, DeviceRef, ErrorKind, Result, Task, WorkQueue, live_values,
};

/// A device with `threads` workers.
pub fn pool(threads: usize) -> CpuDevice {
    CpuDevice::builder()
        .threads(threads)
        .build()
        .expect("the pool starts")
}

/// A device with no threads.
pub fn single_threaded() -> CpuDevice {
    CpuDevice::builder()
        .single_threaded()
        .build()
        .expect("the device opens")
}

/// A device that runs tasks in the order that `seed` picks.
pub fn seeded(seed: u64) -> CpuDevice {
    CpuDevice::builder()
        .seeded(seed)
        .build()
        .expect("the device opens")
}

/// Builders for a pool of two, a single-threaded device and a seeded one.
pub fn builders() -> [DeviceBuilder; 3] {
    let builder = CpuDevice::builder;
    [
        builder().threads(2),
        builder().single_threaded(),
        builder().seeded(1),
    ]
}

/// A device whose tasks run on a rayon pool of `threads` threads.
pub fn hosted_on_rayon(threads: usize) -> CpuDevice {
    struct Host(rayon::ThreadPool);
    impl WorkQueue for Host {
        fn add_task(&self, task: Task) {
            self.0.spawn(|| task.run());
        }

        fn parallelism(&self) -> usize {
            self.0.current_num_threads()
        }
    }
    let host = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    CpuDevice::builder()
        .work_queue(Host(host.expect("the host starts")))
        .build()
        .expect("the device opens")
}

/// Runs `test` under a watchdog on pools of 1, 2 and 4 workers. A panic that the device kept fails
/// the test.
pub fn on_each_pool(test: impl Fn(DeviceRef) + Clone + Send + 'static) {
    for threads in [1, 2, 4] {
        run(
            &format!("{threads} workers"),
            move || pool(threads),
            test.clone(),
        );
    }
}

/// As [`on_each_pool`], and on single-threaded and seeded devices. Those run work only inside
/// their own blocking calls, so `test` cannot wait for a task at a [`Gate`](crate::Gate).
pub fn on_each_device(test: impl Fn(DeviceRef) + Clone + Send + 'static) {
    run("a single-threaded device", single_threaded, test.clone());
    on_each_pool(test.clone());
    for seed in [1, 2] {
        run(&format!("seed {seed}"), move || seeded(seed), test.clone());
    }
}

fn run(
    name: &str,
    build: impl FnOnce() -> CpuDevice + Send + 'static,
    test: impl FnOnce(DeviceRef) + Send + 'static,
) {
    println!("on {name}");
    watchdog(move || {
        let device = build();
        test(device.handle());
        device.shutdown().expect("no task or waiter panicked");
    });
}

/// As [`alone`], and in a debug build no value may be alive once `test` returns.
#[track_caller]
pub fn leak_checked(test: impl FnOnce() + Send + 'static) {
    alone(|| {
        test();
        assert_eq!(live_values().unwrap_or(0), 0, "values leaked");
    });
}

/// Runs `f` as a task of `device` and returns its result. A panic in `f` fails the caller.
#[track_caller]
pub fn in_task<R: Send + Sync + 'static>(
    device: impl Into<DeviceRef>,
    f: impl FnOnce() -> R + Send + 'static,
) -> R {
    let device = device.into();
    device
        .wait_owned(device.spawn(f))
        .expect("the task succeeds")
}

/// The kind of the error that `result` must hold.
#[track_caller]
pub fn error_kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the result is an error").kind()
}
