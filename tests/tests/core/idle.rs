//! An idle device costs nothing.

use crate::common::*;
use asyncrt_tests::usage::{cpu_time, sleeps};
use asyncrt_tests::{Counter, alone, in_task, pool, seeded, single_threaded};
use std::thread;
use std::time::{Duration, Instant};

/// Passes once the other threads neither wake nor spin for a whole window. A busy machine can
/// delay their last steps, so there are several tries; a thread that polls spoils them all.
#[track_caller]
fn assert_falls_silent() {
    let mut windows = Vec::new();
    for _ in 0..20 {
        let before = (sleeps(), cpu_time());
        thread::sleep(Duration::from_millis(400));
        let (slept, used) = (sleeps() - before.0, cpu_time() - before.1);
        if slept <= 1 && used < Duration::from_millis(5) {
            return;
        }
        windows.push((slept, used));
    }
    panic!("threads kept running; sleeps and CPU time in each window: {windows:?}");
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer's own thread wakes")]
fn no_thread_wakes_once_the_work_is_done() {
    alone(|| {
        let device = pool(8);
        let handle = device.handle();
        in_task(handle, move || {
            let tasks: Vec<_> = (0..1000)
                .map(|i| handle.spawn(move || i).map(|i| i + 1))
                .collect();
            handle.wait(&tasks).unwrap();
            handle.join(|| (), || ());
        });
        assert_falls_silent();
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer's own thread wakes")]
fn no_thread_wakes_while_everything_is_blocked() {
    alone(|| {
        let (devices, started) = ([pool(4), single_threaded(), seeded(1)], Counter::new());
        let (producer, value) = promise::<u32>(&devices[0]);
        thread::scope(|s| {
            let waiters = devices.each_ref().map(|device| {
                let (device, value, started) = (device.handle(), value.clone(), started.clone());
                s.spawn(move || {
                    in_task(device, move || {
                        started.bump();
                        outcome(device.wait(&value))
                    })
                })
            });
            // Dropped by a failure, which frees the waiters.
            let producer = producer;
            started.wait_for(3);
            assert_falls_silent();
            producer.emplace(1);
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(1); 3]);
        });
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer multiplies CPU time")]
fn a_lightly_loaded_pool_uses_under_a_tenth_of_a_core() {
    alone(|| {
        let device = pool(8);
        let (start, before) = (Instant::now(), cpu_time());
        for _ in 0..100 {
            device.add_task(|| ());
            thread::sleep(Duration::from_millis(10));
        }
        let (used, elapsed) = (cpu_time() - before, start.elapsed());
        assert!(used < elapsed / 10, "{used:?} of CPU time in {elapsed:?}");
    });
}
