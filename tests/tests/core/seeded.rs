//! Seeded devices.

use crate::common::*;
use asyncrt::{AsyncValueRef, DeviceRef};
use asyncrt_tests::{Log, in_task, leak_checked, seeded, watchdog};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// The order in which `program` logs its steps under `seed`.
fn order(seed: u64, program: impl FnOnce(DeviceRef, &Log<u32>)) -> Vec<u32> {
    let (device, log) = (seeded(seed), Log::new());
    program(device.handle(), &log);
    device.shutdown().unwrap();
    log.take()
}

fn step(log: &Log<u32>, n: u32) -> impl FnOnce() + Send + use<> {
    let log = log.clone();
    move || log.push(n)
}

/// Tasks, waiters, forks, futures and tasks that block, all logging as they go.
fn mixed_program(device: DeviceRef, log: &Log<u32>) {
    let root = device.spawn(step(log, 0));
    let branch = |i: u32| {
        let [a, b, c, d, e, f] = [1, 2, 3, 4, 5, 6].map(|n| step(log, 10 * i + n));
        let mapped = root.map(|()| a());
        let blocked = device.spawn(move || {
            b();
            finish(mapped);
            device.join(c, d);
            device.scope(|s| s.spawn(e));
        });
        device.spawn_future(async {
            blocked.await?;
            yield_once().await;
            f();
            Ok(())
        })
    };
    let branches: Vec<AsyncValueRef<()>> = (0..4).map(branch).collect();
    device.wait(&branches[..2]).unwrap();
    log.push(1000);
}

#[test]
fn one_seed_always_gives_one_order_and_others_give_others() {
    leak_checked(|| {
        let mut orders = HashSet::new();
        for seed in (0..20).chain([u64::MAX]) {
            let first = order(seed, mixed_program);
            assert_eq!(first.len(), 26);
            for _ in 0..4 {
                assert_eq!(order(seed, mixed_program), first, "seed {seed}");
            }
            orders.insert(first);
        }
        assert!(orders.len() > 15, "only {} orders", orders.len());
    });
}

#[test]
fn different_seeds_reach_every_order_of_a_few_tasks() {
    let programs: [fn(DeviceRef, &Log<u32>); 3] = [
        |device, log| (0..4).for_each(|n| device.add_task(step(log, n))),
        |device, log| {
            let steps = [0, 1, 2, 3].map(|n| step(log, n));
            device.add_task(move || steps.into_iter().for_each(|s| device.add_local_task(s)));
        },
        |device, log| {
            let value = pending(device);
            for step in [0, 1, 2, 3].map(|n| step(log, n)) {
                value.and_then_sync(|_| step());
            }
            value.emplace(1);
        },
    ];
    leak_checked(move || {
        for (i, program) in programs.into_iter().enumerate() {
            let mut orders = HashSet::new();
            let all_seen = (0..2000).any(|seed| {
                orders.insert(order(seed, program));
                orders.len() == 24
            });
            assert!(
                all_seen,
                "program {i} reached {} of 24 orders",
                orders.len()
            );
        }
    });
}

#[test]
fn work_runs_only_inside_blocking_calls_and_at_shutdown() {
    watchdog(|| {
        let (device, log) = (seeded(3), Log::new());
        let pause = || thread::sleep(Duration::from_millis(20));
        let tasks: Vec<_> = (0..20).map(|n| device.spawn(step(&log, n))).collect();
        pause();
        assert_eq!(log.take(), [0; 0]);
        device.wait(&tasks[0]).unwrap();
        let during_wait = log.take().len();
        device.add_task(step(&log, 20));
        pause();
        assert_eq!(log.take(), [0; 0]);
        drop(device);
        assert_eq!(during_wait + log.take().len(), 21);
    });
}

#[test]
fn one_task_runs_at_a_time_even_when_tasks_block() {
    watchdog(|| {
        for seed in 0..5 {
            let (device, running) = (seeded(seed), Arc::new(Mutex::new(())));
            let handle = device.handle();
            let run_alone = move || {
                let _alone = running.try_lock().expect("no other task is running");
                thread::sleep(Duration::from_micros(200));
            };
            let root = device.spawn(run_alone.clone()).map(|()| ());
            let tasks = [(); 8]
                .map(|()| (root.clone(), run_alone.clone()))
                .map(|(root, run)| {
                    device.spawn(move || {
                        run();
                        handle.wait(&root).unwrap();
                        run();
                    })
                });
            device.wait(&tasks).unwrap();
        }
    });
}

#[test]
fn tasks_that_wait_for_each_other_in_turn_finish_under_every_seed() {
    leak_checked(|| {
        for seed in 0..100 {
            let device = seeded(seed);
            let [ping, pong, last] = [(); 3].map(|()| promise::<u32>(&device));
            device.add_task(|| {
                ping.0.emplace(1);
                last.0.emplace(finish(pong.1) + 1);
            });
            let second = device.spawn(|| {
                pong.0.emplace(finish(ping.1) + 1);
                finish(last.1) + 1
            });
            assert_eq!(finish(second), 4, "seed {seed}");
            device.shutdown().unwrap();
        }
    });
}

#[test]
fn tasks_may_wait_for_their_own_spawns_under_a_contended_lock() {
    leak_checked(|| {
        for seed in 0..30 {
            let (device, total) = (seeded(seed), Arc::new(Mutex::new(0)));
            let handle = device.handle();
            for total in vec![total.clone(); 4] {
                device.add_task(move || {
                    let mut total = total.lock().unwrap();
                    let (a, b) = handle.join(|| in_task(handle, || 1), || 2);
                    let total = &mut *total;
                    handle.scope(|s| s.spawn(|| *total += a + b));
                });
            }
            device.shutdown().unwrap();
            assert_eq!(*total.lock().unwrap(), 12, "seed {seed}");
        }
    });
}
