use crate::{HOUR, SOON, closed_device};
use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind};
use asyncrt_tests::{
    Drops, SMALL_STACK, error_kind, eventually, leak_checked, on_each_device, on_small_stack, pool,
    single_threaded, watchdog,
};
use std::time::{Duration, Instant};

#[test]
fn a_value_in_time_passes_through_unique_and_frees_its_timer() {
    on_each_device(|device| {
        for limit in [HOUR, Duration::MAX] {
            let (promise, input) = AsyncValueRef::promise(device);
            let limited = device.with_timeout(input, limit);
            assert_eq!(device.stats().timers, 1);
            device.add_task(|| promise.emplace("moved".to_owned()));
            assert_eq!(device.wait_owned(limited).unwrap(), "moved");
            assert_eq!(device.stats().timers, 0);
        }
    });
}

#[test]
fn a_ready_input_beats_a_limit_of_zero_and_errors_pass_on() {
    on_each_device(|device| {
        let ready = device.with_timeout(AsyncValueRef::create_ready(device, 1), Duration::ZERO);
        assert_eq!(*ready.get(), 1);
        let failing = device.try_spawn::<()>(|| Err("its own".into()));
        let error = device.wait_owned(device.with_timeout(failing, HOUR));
        assert_eq!(error.unwrap_err().message(), "its own");
    });
}

#[test]
fn a_late_value_times_out_not_early_and_is_let_go() {
    on_each_device(|device| {
        let (promise, input) = AsyncValueRef::promise(device);
        let start = Instant::now();
        let limited = device.with_timeout(input.clone(), 5 * SOON);
        assert_eq!(error_kind(device.wait(&limited)), ErrorKind::TimedOut);
        assert!(start.elapsed() >= 5 * SOON);
        promise.emplace(7);
        assert_eq!(input.try_unwrap().unwrap(), 7);
    });
}

#[test]
fn a_limit_does_not_keep_its_input_alive() {
    on_each_device(|device| {
        let input = AsyncValueRef::<u32>::allocate(device);
        let limited = device.with_timeout(input.clone(), HOUR);
        assert_eq!(input.ref_count(), 1);
        drop(input);
        assert_eq!(error_kind(device.wait(&limited)), ErrorKind::Abandoned);

        let limited = device.with_timeout(AsyncValueRef::<u32>::allocate(device), HOUR);
        assert_eq!(error_kind(device.wait(&limited)), ErrorKind::Abandoned);
        assert_eq!(device.stats().timers, 0);
    });
}

#[test]
fn a_value_that_was_in_time_wins_although_no_task_has_run_since() {
    watchdog(|| {
        let device = single_threaded();
        let mut limit = SOON;
        let limited = loop {
            let (start, (promise, input)) = (Instant::now(), AsyncValueRef::promise(&device));
            let limited = device.with_timeout(input, limit);
            promise.emplace(1);
            if start.elapsed() < limit {
                break limited;
            }
            limit *= 2;
        };
        eventually("the limit has passed", || limited.is_ready());
        assert_eq!(*limited.get(), 1);
    });
}

#[test]
fn closing_the_device_lifts_the_limit() {
    watchdog(|| {
        let device = pool(2);
        let (promise, input) = AsyncValueRef::promise(&device);
        let before = device.with_timeout(input.clone(), HOUR);
        drop(device);
        let after = closed_device().with_timeout(input, Duration::ZERO);
        assert!(!before.is_ready() && !after.is_ready());
        promise.emplace(3);
        assert_eq!((*before.get(), *after.get()), (3, 3));
    });
}

#[test]
fn an_input_that_races_its_limit_is_dropped_once() {
    leak_checked(|| {
        let (device, drops) = (pool(2), Drops::new());
        for micros in (0..40).cycle().take(5_000) {
            let token = drops.token();
            let limited =
                device.with_timeout(device.spawn(|| token), Duration::from_micros(micros));
            if let Err(error) = device.wait_owned(limited) {
                assert_eq!(error.kind(), ErrorKind::TimedOut);
            }
        }
        device.shutdown().unwrap();
        assert_eq!(drops.alive(), 0);
    });
}

#[test]
fn a_long_chain_of_limits_needs_no_stack() {
    on_small_stack(|| {
        let open = CpuDevice::builder().threads(1).stack_size(SMALL_STACK);
        let open = open.build().unwrap();
        for device in [open.handle(), closed_device()] {
            let (promise, first) = AsyncValueRef::promise(device);
            let last = (0..50_000).fold(first, |value, _| device.with_timeout(value, HOUR));
            promise.emplace(1);
            assert_eq!(device.wait_owned(last).unwrap(), 1);
        }
    });
}

#[test]
fn a_burst_of_limits_whose_results_are_dropped_is_freed_with_no_further_call() {
    watchdog(|| {
        let device = pool(1);
        let (promise, input) = AsyncValueRef::<u32>::promise(&device);
        let limit = |_| device.with_timeout(input.clone(), HOUR);
        let mut limited: Vec<_> = (0..1000).map(limit).collect();
        assert_eq!(device.stats().timers, 1000);
        limited.truncate(1);
        eventually("the limits are freed", || device.stats().timers == 1);
        promise.emplace(1);
        assert_eq!(*device.wait(&limited[0]).unwrap(), 1);
    });
}
