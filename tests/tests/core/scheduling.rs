//! No runnable task is stranded, starved or lost.

use crate::common::*;
use asyncrt::{AsyncValueRef, DeviceRef};
use asyncrt_tests::{Counter, DEADLINE, Gate, OnDrop, in_task, pool, watchdog};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

type Job = Box<dyn FnOnce() + Send>;

/// Each way to queue a job.
const QUEUERS: [fn(DeviceRef, Job); 7] = [
    |device, job| device.add_task(job),
    |device, job| device.add_local_task(job),
    |device, job| drop(device.spawn(job)),
    |device, job| drop(ready(device, ()).map(|()| job())),
    |device, job| {
        let value = pending(device);
        value.and_then_sync(|_| job());
        value.emplace(1);
    },
    |device, job| {
        let value = pending(device);
        drop(device.spawn_after((value.clone(), ready(device, 1)), |_| job()));
        value.emplace(1);
    },
    |device, job| {
        drop(device.spawn_future(async {
            job();
            Ok(())
        }));
    },
];

#[test]
fn an_idle_worker_takes_a_task_from_one_that_does_not_return() {
    watchdog(|| {
        // The pauses find the other worker searching, about to sleep and fast asleep.
        for (threads, pause) in [(2, 0), (2, 1), (2, 20), (8, 0), (8, 20)] {
            let device = pool(threads);
            let handle = device.handle();
            for queue in QUEUERS {
                in_task(handle, move || {
                    thread::sleep(Duration::from_millis(pause));
                    let ran = Gate::new();
                    let opener = ran.clone();
                    queue(handle, Box::new(move || opener.open()));
                    ran.wait();
                });
            }
        }
    });
}

#[test]
fn a_chain_of_tasks_that_each_block_after_queueing_the_next_reaches_every_worker() {
    fn step(device: DeviceRef, queue: fn(DeviceRef, Job), left: usize, barrier: Counter) {
        if left > 1 {
            let barrier = barrier.clone();
            queue(
                device,
                Box::new(move || step(device, queue, left - 1, barrier)),
            );
        }
        barrier.meet(device.parallelism());
    }
    watchdog(|| {
        for queue in QUEUERS {
            let device = pool(8);
            let handle = device.handle();
            in_task(handle, move || step(handle, queue, 8, Counter::new()));
            device.shutdown().unwrap();
        }
    });
}

#[test]
fn the_waiters_of_one_value_run_in_parallel() {
    watchdog(|| {
        for from_inside in [false, true] {
            let (device, barrier) = (pool(7), Counter::new());
            let value = pending(&device);
            let waiters = [(); 7].map(|()| {
                let barrier = barrier.clone();
                value.map(move |_| barrier.meet(7))
            });
            match from_inside {
                false => value.emplace(1),
                true => device.add_task(|| value.emplace(1)),
            }
            device.wait(&waiters).unwrap();
        }
    });
}

#[test]
fn a_successor_is_not_stranded_behind_its_predecessor_s_slow_destructor() {
    watchdog(|| {
        let (device, ran) = (pool(2), Gate::new());
        let (opener, blocked) = (ran.clone(), ran.clone());
        let (first, second) = (pending(&device), pending(&device));
        let done = second.map(move |_| opener.open());
        let payload = OnDrop::new(move || blocked.wait());
        // The waiter completes `second`, and then its worker drops the payload.
        first.map(|_| payload).and_then_sync(|_| second.emplace(1));
        first.emplace(1);
        finish(done);
        device.shutdown().unwrap();
    });
}

fn respawn_until(device: DeviceRef, queue: fn(DeviceRef, Job), stop: Gate, rounds: Counter) {
    rounds.bump();
    if !stop.is_open() {
        queue(
            device,
            Box::new(move || respawn_until(device, queue, stop, rounds)),
        );
    }
}

#[test]
fn work_that_keeps_respawning_does_not_starve_work_from_outside() {
    watchdog(|| {
        for queue in QUEUERS {
            let (device, stop, rounds) = (pool(1), Gate::new(), Counter::new());
            let (handle, stopped, counted) = (device.handle(), stop.clone(), rounds.clone());
            device.add_task(move || respawn_until(handle, queue, stopped, counted));
            rounds.wait_for(100);
            in_task(handle, move || stop.open());
        }
    });
}

#[test]
fn work_that_keeps_respawning_does_not_starve_an_older_task_of_the_same_worker() {
    watchdog(|| {
        for queue in QUEUERS {
            let (device, stop) = (pool(1), Gate::new());
            let handle = device.handle();
            finish(in_task(handle, move || {
                let opener = stop.clone();
                let older = handle.spawn(move || opener.open());
                respawn_until(handle, queue, stop, Counter::new());
                older
            }));
        }
    });
}

#[test]
fn a_future_that_keeps_waking_itself_does_not_starve_other_work() {
    everywhere(|device| {
        let (stop, (report, started)) = (Gate::new(), promise(device));
        let stopped = stop.clone();
        let busy = device.spawn_future(async move {
            report.emplace(());
            while !stopped.is_open() {
                yield_once().await;
            }
            Ok(())
        });
        finish(started);
        in_task(device, move || stop.open());
        finish(busy);
    });
}

#[test]
fn a_full_queue_grows_and_runs_nothing_inline() {
    watchdog(|| {
        let (device, all_queued) = (pool(2), Gate::new());
        let (handle, release) = (device.handle(), occupy(&device, 1));
        let tasks = in_task(handle, move || {
            let start = |i| {
                let all_queued = all_queued.clone();
                handle.spawn(move || (i, all_queued.is_open()))
            };
            let tasks: Vec<AsyncValueRef<_>> = (0..20_000).map(start).collect();
            all_queued.open();
            tasks
        });
        assert!(
            tasks
                .into_iter()
                .map(finish)
                .eq((0..20_000).map(|i| (i, true)))
        );
        release.open();
    });
}

#[test]
fn each_task_of_a_burst_runs_once_while_thieves_steal_from_a_growing_queue() {
    watchdog(|| {
        for _ in 0..30 {
            // A new device has small queues again.
            let device = pool(4);
            let handle = device.handle();
            let runs: Arc<[AtomicU8]> = (0..3 * 1024).map(|_| AtomicU8::new(0)).collect();
            for burst in 0..3 {
                let runs = runs.clone();
                in_task(handle, move || {
                    for i in burst * 1024..(burst + 1) * 1024 {
                        let runs = runs.clone();
                        handle.add_local_task(move || _ = runs[i].fetch_add(1, Relaxed));
                    }
                });
            }
            device.shutdown().unwrap();
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
        }
    });
}

#[test]
fn no_task_is_lost_when_many_outside_threads_submit_at_once() {
    on_pools(|device| {
        let ran = Counter::new();
        thread::scope(|s| {
            for _ in 0..4 {
                s.spawn(|| {
                    for ran in vec![ran.clone(); 5000] {
                        device.add_task(move || _ = ran.bump());
                    }
                });
            }
        });
        ran.wait_for(20_000);
    });
}

#[test]
fn no_wake_up_is_lost_as_the_last_worker_goes_to_sleep() {
    on_pools(|device| {
        // Sweeps the pause across the time that a worker spins before it sleeps. A busy machine
        // gets fewer rounds.
        let begun = Instant::now();
        for round in (0..4000).take_while(|_| begun.elapsed() < Duration::from_secs(1)) {
            let (start, pause) = (Instant::now(), Duration::from_nanos(round % 400 * 750));
            while start.elapsed() < pause {}
            let task = device.spawn(move || round);
            assert_eq!(outcome(device.wait_timeout(&task, DEADLINE)), Ok(round));
        }
    });
}
