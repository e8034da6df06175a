//! Values and `DeviceRef`s that outlive their device.

use crate::common::*;
use asyncrt::{DeviceRef, ErrorKind};
use asyncrt_tests::{Counter, Log, leak_checked, on_small_stack, pool, seeded, single_threaded};
use std::thread;
use std::time::Duration;

/// Runs `test` on a closed device of each kind.
#[track_caller]
fn closed(test: fn(DeviceRef)) {
    leak_checked(move || {
        for build in [single_threaded, || pool(2), || seeded(1)] {
            let device = build().handle();
            assert!(!device.is_open());
            test(device);
        }
    });
}

#[test]
fn work_runs_on_the_thread_that_gives_it() {
    closed(|device| {
        let (log, value) = (Log::new(), pending(device));
        let [a, b, c, d, e, f] = [(); 6].map(|()| {
            let log = log.clone();
            move || log.push(this_thread())
        });
        device.add_task(a);
        device.add_local_task(b);
        drop(device.spawn(c));
        ready(device, 1).and_then_async(move |_| d());
        assert_eq!(log.take(), [this_thread(); 4]);

        value.and_then_sync(move |_| e());
        drop(device.spawn_after(value.clone(), move |_| f()));
        let completer = thread::spawn(|| value.emplace(1));
        let completer_id = completer.thread().id();
        completer.join().unwrap();
        assert_eq!(log.take(), [completer_id; 2]);
    });
}

#[test]
fn tasks_that_add_tasks_run_in_a_loop() {
    fn step(device: DeviceRef, steps: Counter) {
        if steps.bump() < 100_000 {
            device.add_task(move || step(device, steps));
        }
    }
    closed(|device| {
        on_small_stack(move || {
            let steps = Counter::new();
            step(device, steps.clone());
            assert_eq!(steps.get(), 100_000);
        });
    });
}

#[test]
fn wait_the_forks_and_block_on_still_work_even_inside_a_task() {
    closed(|device| {
        let check = move || {
            assert_eq!(finish(device.spawn(|| 1).map(|n| n + 1)), 2);
            assert_eq!(device.join(|| 1, || 2), (1, 2));
            let mut slots = [0; 3];
            device.scope(|s| slots.iter_mut().for_each(|slot| s.spawn(|| *slot = 1)));
            assert_eq!(slots, [1; 3]);
            let future = device.spawn_future(async move {
                yield_once().await;
                device.spawn(|| 3).take().await
            });
            assert_eq!(device.block_on(future.take()).unwrap(), 3);
        };
        check();
        finish(device.spawn(check));
    });
}

#[test]
fn wait_blocks_for_a_value_that_another_thread_completes() {
    closed(|device| {
        let (producer, value) = promise::<u32>(device);
        let doubled = value.map(|n| n * 2);
        let early = device.wait_timeout(&doubled, Duration::from_millis(5));
        assert_eq!(outcome(early), Err(ErrorKind::TimedOut));
        let completer = thread::spawn(|| producer.emplace(1));
        assert_eq!(waited(&doubled), Ok(2));
        completer.join().unwrap();
    });
}

#[test]
fn an_outside_wait_that_began_before_the_drop_still_gets_its_value() {
    leak_checked(|| {
        for device in [single_threaded(), pool(2), seeded(1)] {
            let (producer, value) = promise::<u32>(&device);
            let doubled = value.map(|n| n * 2);
            let waiter = thread::spawn(move || waited(&doubled));
            // Gives the thread time to block. The result is the same if it is late.
            thread::sleep(Duration::from_millis(10));
            drop(device);
            producer.emplace(1);
            assert_eq!(waiter.join().unwrap(), Ok(2));
        }
    });
}

#[test]
fn panics_and_abandonment_still_become_errors() {
    closed(|device| {
        assert_eq!(
            waited(&device.spawn(|| -> u32 { panic!("bad") })),
            Err(ErrorKind::Panicked)
        );
        assert_eq!(
            waited(&pending(device).map_owned(|n| n)),
            Err(ErrorKind::Abandoned)
        );
        assert_eq!(finish(device.spawn(|| 1)), 1);
    });
}
