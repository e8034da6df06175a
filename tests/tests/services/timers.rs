use crate::{HOUR, SOON, closed_device, occupy};
use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind};
use asyncrt_tests::{
    Log, error_kind, leak_checked, on_each_device, pool, seeded, single_threaded, watchdog,
};
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn timers_set_one_after_another_all_fire_and_none_early() {
    on_each_device(|device| {
        for nanos in [0, 10, 100, 1_000, 300_000, 5_000_000] {
            let (start, delay) = (Instant::now(), Duration::from_nanos(nanos));
            device.wait(&device.timer(delay).value()).unwrap();
            assert!(start.elapsed() >= delay);
        }
    });
}

#[test]
fn timers_fire_in_the_order_that_they_are_due() {
    on_each_device(|device| {
        let start = Instant::now();
        let [a, b, c] = [1, 100, 10_000].map(|us| device.timer(Duration::from_micros(us)).value());
        device.wait(&c).unwrap();
        assert!(start.elapsed() >= Duration::from_millis(10));
        assert!(a.is_available() && b.is_available());
    });
}

#[test]
fn an_earlier_timer_shortens_the_sleep_even_from_the_longest() {
    on_each_device(|device| {
        let late = [Duration::MAX, Duration::from_secs(1 << 62), HOUR].map(|delay| {
            let late = device.timer(delay);
            // The second of these finds the thread asleep until `late`.
            for _ in 0..2 {
                device.wait(&device.timer(SOON).value()).unwrap();
            }
            late
        });
        assert!(late.iter().all(|timer| !timer.value().is_ready()));
    });
}

#[test]
fn cancelling_is_told_from_firing_and_leaves_other_timers_alone() {
    on_each_device(|device| {
        let start = Instant::now();
        let (cancelled, kept) = (device.timer(HOUR), device.timer(5 * SOON));
        cancelled.cancel();
        cancelled.cancel();
        assert_eq!(
            error_kind(cancelled.value().result().unwrap()),
            ErrorKind::Cancelled
        );
        device.wait(&kept.value()).unwrap();
        assert!(start.elapsed() >= 5 * SOON);
        kept.cancel();
        assert!(kept.value().is_available());
    });
}

#[test]
fn cancelling_as_the_timer_fires_completes_it_once() {
    leak_checked(|| {
        let device = pool(2);
        thread::scope(|s| {
            for _ in 0..2 {
                s.spawn(|| {
                    for nanos in 0..5_000 {
                        let timer = device.timer(Duration::from_nanos(nanos));
                        timer.cancel();
                        if let Err(error) = device.wait(&timer.value()) {
                            assert_eq!(error.kind(), ErrorKind::Cancelled);
                        }
                    }
                });
            }
        });
        assert_eq!(device.stats().timers, 0);
    });
}

#[test]
fn a_timer_can_be_awaited_and_its_waiters_are_tasks() {
    on_each_device(|device| {
        let slept = device.spawn_future(async move { device.timer(SOON).await.map(|_| 1) });
        let index = device
            .timer(SOON)
            .value()
            .map(move |()| device.worker_index());
        let (slept, index) = device.wait(&(&slept, &index)).unwrap();
        assert_eq!((*slept, index.is_some()), (1, true));
    });
}

#[test]
fn a_timer_fires_while_every_worker_is_busy() {
    watchdog(|| {
        let device = pool(2);
        let release = occupy(&device);
        device.wait(&device.timer(SOON).value()).unwrap();
        release.open();
    });
}

#[test]
fn closing_cancels_timers_and_their_waiters_take_part_in_the_shutdown() {
    leak_checked(|| {
        for owner in [pool(1), pool(3), seeded(1), single_threaded()] {
            let (device, seen) = (owner.handle(), Log::new());
            let timer = device.timer(HOUR);
            let (promise, relayed) = AsyncValueRef::promise(device);
            timer.value().and_then_async(move |result| {
                promise.emplace((error_kind(result), device.is_open(), DeviceRef::current()));
            });
            let log = seen.clone();
            device.add_task(move || log.push(device.wait_owned(relayed).ok()));
            owner.shutdown().unwrap();
            assert_eq!(
                seen.take(),
                [Some((ErrorKind::Cancelled, false, Some(device)))]
            );
            timer.cancel();
        }
    });
}

#[test]
fn a_timer_on_a_closed_device_is_cancelled_at_once() {
    let value = closed_device().timer(Duration::ZERO).value();
    assert_eq!(error_kind(value.result().unwrap()), ErrorKind::Cancelled);
}

#[test]
fn a_timer_set_during_the_drop_fires_or_is_cancelled() {
    leak_checked(|| {
        for _ in 0..100 {
            let owner = pool(1);
            let device = owner.handle();
            let setter = thread::spawn(move || {
                let delays = [HOUR, Duration::ZERO].into_iter().cycle().take(50);
                delays
                    .map(|delay| device.timer(delay).value())
                    .collect::<Vec<_>>()
            });
            thread::yield_now();
            drop(owner);
            let values = setter.join().unwrap();
            asyncrt_tests::eventually("all are ready", || values.iter().all(|v| v.is_ready()));
        }
    });
}

#[test]
fn a_set_timer_keeps_a_kept_panic_from_ending_a_wait() {
    watchdog(|| {
        let device = pool(1);
        let timer = device.timer(25 * SOON);
        device.add_task(|| panic!("kept"));
        device.wait(&timer.value()).unwrap();
        let never = AsyncValueRef::<()>::allocate(&device);
        assert_eq!(error_kind(device.wait(&never)), ErrorKind::Panicked);
    });
}

#[test]
fn a_timer_that_nobody_can_see_is_freed_and_one_that_has_a_waiter_is_not() {
    on_each_device(|device| {
        let waiter = device.timer(25 * SOON).value().map(|()| 1);
        drop(device.timer(HOUR));
        assert!(device.stats().timers <= 1);
        for _ in 0..2000 {
            drop(device.timer(HOUR).value());
            let mut sleep = std::pin::pin!(device.timer(HOUR).into_future());
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            assert!(sleep.as_mut().poll(&mut context).is_pending());
            assert!(device.stats().timers < 100);
        }
        assert_eq!(*device.wait(&waiter).unwrap(), 1);
    });
}

#[test]
fn a_burst_of_timers_whose_values_are_dropped_is_freed_with_no_further_call() {
    watchdog(|| {
        let device = pool(1);
        let values: Vec<_> = (0..1000).map(|_| device.timer(HOUR).value()).collect();
        assert_eq!(device.stats().timers, 1000);
        drop(values);
        asyncrt_tests::eventually("the timers are freed", || device.stats().timers == 0);
    });
}

#[test]
fn closing_ends_futures_that_loop_over_timers_or_blocking_jobs_and_ignore_errors() {
    watchdog(|| {
        for owner in [pool(2), seeded(1), single_threaded()] {
            let device = owner.handle();
            let sleeps = device.spawn_future::<()>(async move {
                loop {
                    _ = device.timer(SOON).await;
                }
            });
            let blocks = device.spawn_future::<()>(async move {
                loop {
                    _ = device.spawn_blocking(|| thread::sleep(SOON)).await;
                }
            });
            device.wait(&device.timer(3 * SOON).value()).unwrap();
            drop(owner);
            for ended in [sleeps, blocks] {
                assert_eq!(error_kind(device.wait(&ended)), ErrorKind::Cancelled);
            }
        }
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "the last waiter leaks")]
fn closing_ends_a_waiter_that_always_sets_its_timer_again() {
    fn tick(device: asyncrt::DeviceRef, ticks: asyncrt_tests::Counter) {
        ticks.bump();
        let timer = device.timer(Duration::from_millis(1));
        timer.value().and_then_async(move |_| {
            std::thread::sleep(Duration::from_micros(100));
            tick(device, ticks);
        });
    }
    watchdog(|| {
        let (device, ticks) = (pool(2), asyncrt_tests::Counter::default());
        tick(*device, ticks.clone());
        ticks.wait_for(3);
        let closed = device.handle();
        device.shutdown().unwrap();
        let before = ticks.get();
        assert!(before > 512, "a short run of timers is left alone");
        // So does one that runs on the thread that gives it to the closed device.
        tick(closed, ticks.clone());
        assert!(ticks.get() > before + 512);
    });
}

#[test]
fn separate_calls_on_a_closed_device_each_have_their_timer_cancelled() {
    watchdog(|| {
        let device = closed_device();
        let sleep = || device.install(|| error_kind(device.wait(&device.timer(HOUR).value())));
        // As many, for as long, as would make one call look endless.
        for pause in [Duration::from_millis(2100), Duration::ZERO] {
            (0..600).for_each(|_| assert_eq!(sleep(), ErrorKind::Cancelled));
            thread::sleep(pause);
        }
    });
}

#[test]
fn a_closed_device_s_work_does_not_stop_the_timers_of_another() {
    watchdog(|| {
        let (closed, open) = (closed_device(), pool(2));
        let handle = open.handle();
        // Long enough that the work is waiting by the time it fires.
        let input = || handle.timer(Duration::from_millis(100)).value();
        let sleep = move || handle.wait(&handle.timer(SOON).value()).is_ok();

        let spawned = closed.spawn_after(input(), move |_| sleep());
        assert!(*closed.wait(&spawned).unwrap());

        let first = input();
        let future = closed.spawn_future(async move { first.await.map(|_| sleep()) });
        assert!(*closed.wait(&future).unwrap());

        assert!(closed.scope(|s| *s.wait(s.compute_after(input(), |_| sleep())).unwrap()));
    });
}
