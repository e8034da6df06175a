//! The counts that a 32-bit target wraps in minutes. The library starts them 1,024 short of that, so
//! each test here takes some across, on any target.
#![cfg(not(loom))]

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, WorkerStats};
use asyncrt_tests::{Counter, Gate, hosted_on_rayon, pool, watchdog};

const PAST_THE_WRAP: usize = 3000;

/// Each is a new backlog for the injector.
fn submit_one_by_one(device: DeviceRef) {
    for n in 0..PAST_THE_WRAP {
        assert_eq!(device.wait_owned(device.spawn(move || n)).unwrap(), n);
    }
}

#[test]
fn every_task_is_run_and_counted() {
    watchdog(|| {
        let single_threaded = CpuDevice::builder().single_threaded().build().unwrap();
        for device in [pool(1), single_threaded, hosted_on_rayon(1)] {
            submit_one_by_one(*device);
            assert_eq!(device.stats().total().tasks, PAST_THE_WRAP);
            device.shutdown().unwrap();
        }
    });
}

#[test]
fn outside_work_gets_its_turn_before_during_and_after() {
    fn stay_busy(device: DeviceRef, stop: Gate, laps: Counter) {
        laps.bump();
        if !stop.is_open() {
            device.add_local_task(move || stay_busy(device, stop, laps));
        }
    }
    watchdog(|| {
        let (device, stop, laps) = (pool(1), Gate::new(), Counter::default());
        stay_busy(*device, stop.clone(), laps.clone());
        submit_one_by_one(*device);
        stop.open();
        assert!(laps.get() > PAST_THE_WRAP);
    });
}

#[test]
fn a_deque_is_stolen_from_as_its_indices_pass_32_bits() {
    watchdog(|| {
        let (owner, runs) = (pool(3), Counter::default());
        let (device, counted) = (owner.handle(), runs.clone());
        // The owner takes none back, so each moves both ends on.
        device.add_task(move || {
            for batch in 1..=PAST_THE_WRAP / 100 {
                for runs in vec![counted.clone(); 100] {
                    device.add_task(move || _ = runs.bump());
                }
                counted.wait_for(batch * 100);
            }
        });
        owner.shutdown().unwrap();
        assert_eq!(runs.get(), PAST_THE_WRAP);
    });
}

#[test]
fn a_stall_is_still_found() {
    watchdog(|| {
        let owner = hosted_on_rayon(1);
        let device = owner.handle();
        submit_one_by_one(device);
        let (promise, value) = AsyncValueRef::<u8>::promise(device);
        let stuck = device.try_spawn(move || {
            device.add_task(move || promise.emplace(1));
            device.wait(&value).copied()
        });
        assert_eq!(device.wait(&stuck).unwrap_err().kind(), ErrorKind::Limit);
    });
}

#[test]
fn sums_of_counts_wrap() {
    let mut full = WorkerStats::default();
    (full.tasks, full.steals) = (usize::MAX, usize::MAX);
    (full.sleeps, full.spare_threads) = (usize::MAX, usize::MAX);
    let sum = full + full;
    let counts = [sum.tasks, sum.steals, sum.sleeps, sum.spare_threads];
    assert_eq!(counts, [usize::MAX - 1; 4]);
}
