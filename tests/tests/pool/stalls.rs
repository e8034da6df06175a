//! A program with no cycle finishes, or a wait says why it cannot.

use crate::hosted;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Result};
use asyncrt_tests::{alone_output, in_task, pool, single_threaded, watchdog};
use std::thread;
use std::time::{Duration, Instant};

/// How long a device must stand still before a wait fails, and a time that is surely longer.
const PATIENCE: Duration = Duration::from_millis(1500);
const LONGER: Duration = Duration::from_millis(2000);

fn waiter(device: DeviceRef, value: &AsyncValueRef<u32>) -> AsyncValueRef<u32> {
    let value = value.clone();
    device.try_spawn(move || device.wait(&value).copied())
}

/// Runs the cases side by side, as each mostly sleeps.
fn together<const N: usize>(cases: [fn(); N]) {
    watchdog(move || thread::scope(|s| cases.into_iter().for_each(|case| _ = s.spawn(case))));
}

#[track_caller]
fn assert_limit<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.message().contains(cause), "{error}");
}

fn capped(builder: asyncrt::DeviceBuilder) -> CpuDevice {
    builder.max_spare_threads(3).build().unwrap()
}

#[test]
fn no_wait_fails_at_the_cap_while_its_producer_makes_progress() {
    fn check(device: CpuDevice, produce: fn(DeviceRef) -> AsyncValueRef<u32>) {
        let value = produce(*device);
        let tasks: Vec<_> = (0..1000).map(|_| waiter(*device, &value)).collect();
        assert!(device.wait(&tasks).unwrap().iter().all(|n| *n == 1));
    }
    fn slow() -> u32 {
        thread::sleep(LONGER);
        1
    }
    together([
        || check(capped(CpuDevice::builder().threads(2)), |d| d.spawn(slow)),
        || {
            check(capped(CpuDevice::builder().threads(1)), |d| {
                d.spawn_blocking(slow)
            })
        },
        || {
            check(capped(CpuDevice::builder().seeded(1)), |d| {
                d.spawn_blocking(slow)
            })
        },
        || check(hosted().build().unwrap(), |d| d.spawn_blocking(slow)),
        || {
            let owner = capped(CpuDevice::builder().threads(1));
            let (device, timer) = (owner.handle(), owner.timer(LONGER).value());
            let start =
                |timer: AsyncValueRef<()>| device.try_spawn(move || device.wait(&timer).copied());
            let tasks: Vec<_> = vec![timer; 100].into_iter().map(start).collect();
            device.wait(&tasks).unwrap();
        },
    ]);
}

#[test]
fn a_device_that_is_out_of_threads_fails_waits_after_one_pause_and_goes_on() {
    fn check(device: CpuDevice, cause: &str) {
        let _time_limit = device.timer(Duration::from_secs(3600));
        let (start, (promise, value)) = (Instant::now(), AsyncValueRef::promise(&device));
        let tasks: Vec<_> = (0..200).map(|_| waiter(*device, &value)).collect();
        let last = device.spawn(|| promise.emplace(1));
        device.wait(&last).unwrap();
        assert!(start.elapsed() >= PATIENCE);
        assert_limit(device.wait(&tasks), cause);
        assert_eq!(device.wait_owned(waiter(*device, &value)).unwrap(), 1);
    }
    together([
        || check(capped(CpuDevice::builder().threads(2)), "max_spare_threads"),
        || check(capped(CpuDevice::builder().seeded(1)), "max_spare_threads"),
        || check(hosted().build().unwrap(), "host's pool"),
    ]);
}

#[test]
fn a_blocking_job_that_waits_for_a_queued_task_is_no_progress() {
    watchdog(|| {
        let owner = CpuDevice::builder()
            .threads(1)
            .max_spare_threads(0)
            .build()
            .unwrap();
        let (device, (promise, value)) = (owner.handle(), AsyncValueRef::promise(&owner));
        let job = device.try_spawn_blocking(move || device.wait_owned(value));
        let task = waiter(device, &job);
        device.add_task(|| promise.emplace(1));
        assert_limit(device.wait(&task), "max_spare_threads");
        assert_eq!(*device.wait(&job).unwrap(), 1);
    });
}

#[test]
fn a_wait_on_top_of_what_it_needs_gets_an_error_that_says_so() {
    together([
        || {
            let device = single_threaded();
            let (promise, value) = AsyncValueRef::promise(&device);
            let first = waiter(*device, &value);
            let last = (0..100).fold(first.clone(), |last, _| waiter(*device, &last));
            device.add_task(|| promise.emplace(1));
            assert_limit(device.wait(&last), "on top of");
            assert_eq!(*first.get(), 1);
        },
        || {
            // The caller would complete the value once its own wait had returned.
            let device = single_threaded();
            let (_promise, value) = AsyncValueRef::promise(&device);
            let task = waiter(*device, &value);
            device.wait(&device.spawn(|| ())).unwrap();
            assert_limit(device.wait(&task), "on top of");
        },
        || {
            let closed = pool(1).handle();
            let (_promise, value) = AsyncValueRef::promise(closed);
            assert_limit(closed.wait(&waiter(closed, &value)), "on top of");
        },
        || {
            let owner = pool(1);
            let (device, (promise, value)) = (owner.handle(), AsyncValueRef::promise(&owner));
            let (result, donor) = AsyncValueRef::promise(device);
            let on_top = in_task(device, move || {
                let on_top = device.try_spawn(move || {
                    promise.emplace(1);
                    device.wait_owned(donor)
                });
                result.emplace(*device.donate_until(&value).unwrap());
                on_top
            });
            assert_limit(device.wait(&on_top), "on top of");
        },
    ]);
}

#[test]
fn a_slow_wait_that_holds_nothing_up_or_is_for_the_device_s_own_work_does_not_fail() {
    together([
        || {
            let device = single_threaded();
            let (promise, value) = AsyncValueRef::promise(&device);
            thread::spawn(|| {
                thread::sleep(LONGER);
                promise.emplace(1);
            });
            assert_eq!(device.wait_owned(waiter(*device, &value)).unwrap(), 1);
        },
        || {
            let device = single_threaded();
            let after = |delay| waiter(*device, &device.timer(delay).value().map(|()| 1));
            let tasks = [after(Duration::from_millis(50)), after(LONGER)];
            assert_eq!(device.wait(&tasks).unwrap(), [&1, &1]);
        },
    ]);
}

#[test]
#[cfg(debug_assertions)]
fn a_debug_build_names_the_waits_of_a_device_that_hangs() {
    let output = alone_output(|| {
        let device = pool(2);
        let (promise, value) = AsyncValueRef::promise(&device);
        let tasks = [(); 3].map(|()| waiter(*device, &value));
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(6500));
            promise.emplace(1);
        });
        device.wait(&tasks).unwrap();
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        stderr.matches("asyncrt: every thread").count(),
        1,
        "{stderr}"
    );
    for count in [1, 3] {
        assert!(
            stderr.contains(&format!("{count} at {}:", file!())),
            "{stderr}"
        );
    }
}

#[test]
fn block_on_with_no_thread_left_for_its_producer_panics_with_the_cause() {
    asyncrt_tests::watchdog(|| {
        let builder = asyncrt::CpuDevice::builder().threads(1);
        let device = builder.max_spare_threads(0).build().unwrap();
        let handle = device.handle();
        let blocked = device.spawn(move || *handle.block_on(handle.spawn(|| 1)).unwrap());
        let error = device.wait(&blocked).unwrap_err();
        assert!(error.message().contains("no progress"), "{error}");
    });
}

#[test]
#[cfg(debug_assertions)]
fn a_debug_build_names_every_kind_of_wait_that_hangs() {
    let output = alone_output(|| {
        let ways: [fn(DeviceRef, AsyncValueRef<u32>) -> bool; 4] = [
            |device, value| device.block_on(value).is_ok(),
            |device, value| device.scope(|s| s.wait(value).is_ok()),
            |device, value| device.wait_timeout(&value, Duration::MAX).is_ok(),
            |device, value| {
                let job = device.spawn_blocking(move || device.wait(&value).is_ok());
                device.wait_owned(job).unwrap()
            },
        ];
        thread::scope(|threads| {
            let promises = ways.map(|way| {
                let device = pool(1);
                let (promise, value) = AsyncValueRef::promise(&device);
                threads.spawn(move || assert!(way(*device, value)));
                promise
            });
            thread::sleep(Duration::from_millis(7500));
            promises.into_iter().for_each(|promise| promise.emplace(1));
        });
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    let count = |text: &str| stderr.matches(text).count();
    let counts = (
        count("asyncrt: every thread"),
        count(&format!("1 at {}:", file!())),
    );
    assert_eq!(counts, (4, 5), "{stderr}");
}
