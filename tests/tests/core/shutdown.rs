//! Dropping a device.

use crate::common::*;
use asyncrt::{CpuDevice, DeviceRef, ErrorKind};
use asyncrt_tests::{
    Counter, Gate, Log, OnDrop, eventually, in_task, leak_checked, pool, seeded, single_threaded,
    watchdog,
};
use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::thread;

const DEVICES: [fn() -> CpuDevice; 4] = [single_threaded, || pool(1), || pool(4), || seeded(1)];

/// Bumps `ended` when the calling thread's thread-locals are destroyed.
fn count_this_thread_s_end(ended: Counter) {
    thread_local!(static AT_EXIT: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    AT_EXIT.with_borrow_mut(|actions| actions.push(OnDrop::new(move || _ = ended.bump())));
}

/// Has each of a pool's workers call [`count_this_thread_s_end`].
fn count_workers_ends(device: DeviceRef) -> Counter {
    let (ended, barrier, workers) = (Counter::new(), Counter::new(), device.parallelism());
    for (ended, barrier) in vec![(ended.clone(), barrier.clone()); workers] {
        device.add_task(move || {
            count_this_thread_s_end(ended);
            barrier.meet(workers);
        });
    }
    barrier.wait_for(workers);
    ended
}

#[test]
fn drop_runs_every_queued_task_and_what_those_queue() {
    fn spread(device: DeviceRef, depth: u32, ran: Counter) {
        ran.bump();
        if depth > 0 {
            let [a, b, c] = [(); 3].map(|()| ran.clone());
            device.add_task(move || spread(device, depth - 1, a));
            device.add_local_task(move || spread(device, depth - 1, b));
            drop(ready(device, ()).map(move |()| spread(device, depth - 1, c)));
        }
    }
    leak_checked(|| {
        for build in DEVICES {
            let (device, ran) = (build(), Counter::new());
            let handle = device.handle();
            assert!(handle.is_open());
            spread(handle, 6, ran.clone());
            drop(device);
            assert!(!handle.is_open());
            assert_eq!(
                ran.get(),
                (0..=6).map(|level| 3_usize.pow(level)).sum::<usize>()
            );
        }
    });
}

#[test]
fn a_running_task_sees_the_device_close_and_may_still_wait_fork_and_complete_under_a_lock() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let handle = device.handle();
            let task = device.spawn(move || {
                eventually("the drop has begun", || !handle.is_open());
                let (lock, value) = (Arc::new(Mutex::new(0)), pending(handle));
                let shared = lock.clone();
                let sum = value.map(move |n| n + *shared.lock().unwrap());
                let mut guard = lock.lock().unwrap();
                value.emplace(1);
                *guard = 2;
                drop(guard);
                (finish(sum), handle.join(|| 4, || 5))
            });
            device.shutdown().unwrap();
            assert_eq!(*task.get(), (3, (4, 5)));
        }
    });
}

#[test]
fn the_threads_have_ended_when_drop_returns() {
    watchdog(|| {
        for _ in 0..20 {
            let device = pool(4);
            let ended = count_workers_ends(device.handle());
            drop(device);
            assert_eq!(ended.get(), 4);
        }
    });
}

#[test]
fn spare_threads_have_ended_when_drop_returns() {
    watchdog(|| {
        let (device, ended) = (pool(1), Counter::new());
        let (handle, counted) = (device.handle(), ended.clone());
        in_task(handle, move || {
            finish(ready(handle, ()).map(|()| count_this_thread_s_end(counted)))
        });
        drop(device);
        assert_eq!(ended.get(), 1);
    });
}

#[test]
fn drop_does_not_wait_for_pending_values_or_suspended_futures() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let (producer, value) = promise::<u32>(&device);
            let awaited = value.clone();
            let results = [
                value.map(|n| *n),
                device.spawn_future(async { Ok(*awaited.await?) }),
            ];
            device.shutdown().unwrap();
            assert!(!value.is_ready() && !results[0].is_ready() && !results[1].is_ready());
            producer.emplace(1);
            assert_eq!(results.map(finish), [1, 1]);
        }
    });
}

#[test]
fn drop_cancels_the_waits_of_tasks_that_nothing_can_wake() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let value = pending(&device);
            let tasks = [(); 6].map(|()| value.clone()).map(|value| {
                // A wait that begins after the first was cancelled must not hang either.
                device.spawn(move || [waited(&value), waited(&value)])
            });
            device.shutdown().unwrap();
            assert!(!value.is_ready());
            assert_eq!(
                tasks.map(|task| *task.get()),
                [[Err(ErrorKind::Cancelled); 2]; 6]
            );
        }
    });
}

#[test]
fn drop_does_not_cancel_a_wait_that_a_running_task_will_satisfy() {
    watchdog(|| {
        let (device, waiting) = (pool(2), Gate::new());
        let (handle, (producer, value)) = (device.handle(), promise::<u32>(&device));
        let opener = waiting.clone();
        let consumer = device.spawn(move || {
            opener.open();
            waited(&value)
        });
        device.add_task(move || {
            waiting.wait();
            eventually("the drop has begun", || !handle.is_open());
            // Gives a wrong cancellation time to happen.
            thread::sleep(std::time::Duration::from_millis(20));
            producer.emplace(1);
        });
        device.shutdown().unwrap();
        assert_eq!(*consumer.get(), Ok(1));
    });
}

#[test]
fn a_worker_may_drop_its_own_device() {
    watchdog(|| {
        for threads in [1, 3] {
            let (device, log, dropped) = (pool(threads), Log::new(), Gate::new());
            let (handle, ended) = (device.handle(), count_workers_ends(device.handle()));
            let task_log = log.clone();
            handle.add_task(move || {
                // The drop must return while this sibling is still queued or running.
                let (sibling_log, after_drop) = (task_log.clone(), dropped.clone());
                handle.add_task(move || {
                    after_drop.wait();
                    sibling_log.push("sibling");
                });
                drop(device);
                task_log.push(if handle.is_open() { "open" } else { "closed" });
                dropped.open();
            });
            assert_eq!(log.wait_for(2), ["closed", "sibling"]);
            ended.wait_for(threads);
        }
    });
}

#[test]
fn a_task_of_a_device_without_workers_may_drop_it() {
    watchdog(|| {
        for device in [single_threaded(), seeded(1)] {
            let handle = device.handle();
            let after = handle
                .spawn(|| drop(device))
                .map(move |()| handle.is_open());
            assert!(!finish(after));
        }
    });
}

#[test]
fn a_task_submitted_during_the_drop_runs_once() {
    leak_checked(|| {
        for round in 0..200 {
            let (device, ran) = (DEVICES[round % 4](), Counter::new());
            let (handle, start) = (device.handle(), Counter::new());
            thread::scope(|s| {
                s.spawn(|| {
                    start.meet(2);
                    for ran in vec![ran.clone(); 50] {
                        handle.add_task(move || _ = ran.bump());
                    }
                });
                start.meet(2);
                drop(device);
            });
            assert_eq!(ran.get(), 50, "round {round}");
        }
    });
}

#[test]
fn a_waiter_may_free_the_value_and_the_device_as_soon_as_wait_returns() {
    leak_checked(|| {
        let (send, receive) = std::sync::mpsc::channel::<asyncrt::Promise<Box<usize>>>();
        let completer = thread::spawn(move || {
            for (i, producer) in receive.into_iter().enumerate() {
                producer.emplace(Box::new(i));
            }
        });
        for i in 0..300 {
            let device = DEVICES[i % 2]();
            let (producer, value) = promise(&device);
            send.send(producer).unwrap();
            assert_eq!(**device.wait(&value).unwrap(), i);
            drop((value, device));
        }
        drop(send);
        completer.join().unwrap();
    });
}
