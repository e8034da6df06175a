//! `join` and `scope`.

use crate::common::*;
use asyncrt::{CpuDevice, DeviceRef};
use asyncrt_tests::{Counter, Drops, Gate, Log, in_task, panic_message, pool, watchdog};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
use std::thread;
use std::time::Duration;

/// Runs `test` on every kind of device, from outside and from inside a task.
macro_rules! outside_and_inside {
    ($test:expr) => {
        everywhere(|device| {
            let test: fn(DeviceRef) = $test;
            test(device);
            in_task(device, move || test(device));
        })
    };
}

type Part<'a> = &'a (dyn Fn() + Sync);

/// Each way to run two closures in parallel.
const FORKS: [fn(DeviceRef, Part<'_>, Part<'_>); 2] = [
    |device, a, b| _ = device.join(a, b),
    |device, a, b| {
        device.scope(|s| {
            s.spawn(b);
            a();
        });
    },
];

fn fib(device: DeviceRef, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let (a, b) = device.join(|| fib(device, n - 1), || fib(device, n - 2));
    a + b
}

/// Gives a fault time to show. No test depends on it to pass.
fn linger() {
    thread::sleep(Duration::from_millis(20));
}

#[test]
fn join_borrows_from_the_stack_and_returns_both_results() {
    outside_and_inside!(|device| {
        let mut text = String::from("leftright");
        let (left, right) = text.split_at_mut(4);
        let results = device.join(
            || {
                left.make_ascii_uppercase();
                &*left
            },
            || Cell::new(right.len()),
        );
        assert_eq!(results, ("LEFT", Cell::new(5)));
    });
}

#[test]
fn joins_nest() {
    outside_and_inside!(|device| assert_eq!(fib(device, 20), 6765));
}

#[test]
fn joins_nest_deeply_on_either_side() {
    fn lean(device: DeviceRef, depth: u32, left: bool) -> u32 {
        match (depth, left) {
            (0, _) => 0,
            (_, true) => device.join(|| lean(device, depth - 1, left), || 1).0 + 1,
            (_, false) => device.join(|| 1, || lean(device, depth - 1, left)).1 + 1,
        }
    }
    // Both are past the fork stack's 512 levels. A sanitizer makes every frame larger.
    const DEPTH: u32 = if cfg!(asyncrt_no_cache) { 600 } else { 1000 };
    outside_and_inside!(|device| {
        assert_eq!(
            [lean(device, DEPTH, true), lean(device, DEPTH, false)],
            [DEPTH; 2]
        );
    });
}

#[test]
fn a_worker_runs_the_first_half_first_and_then_takes_back_the_second() {
    watchdog(|| {
        let device = pool(1);
        let handle = device.handle();
        in_task(handle, move || {
            let log = Log::new();
            handle.join(
                || log.push(('a', this_thread())),
                || log.push(('b', this_thread())),
            );
            assert_eq!(log.take(), [('a', this_thread()), ('b', this_thread())]);
        });
    });
}

#[test]
fn an_idle_worker_takes_the_second_part_while_the_first_does_not_return() {
    watchdog(|| {
        let device = pool(2);
        let handle = device.handle();
        for fork in FORKS {
            let meet = move || {
                linger();
                let barrier = Counter::new();
                fork(handle, &|| barrier.meet(2), &|| barrier.meet(2));
            };
            meet();
            in_task(handle, meet);
        }
    });
}

#[test]
fn an_idle_worker_takes_forks_at_any_depth_with_no_help_from_their_owner() {
    fn descend(device: DeviceRef, depth: usize, stolen: &Counter, all: usize) {
        match depth {
            0 => stolen.wait_for(all),
            _ => _ = device.join(|| descend(device, depth - 1, stolen, all), || stolen.bump()),
        }
    }
    watchdog(|| {
        let device = pool(2);
        let handle = device.handle();
        // Past the levels that are public at first, and past the whole fork stack.
        for depth in [40, 600, 3, 40] {
            in_task(handle, move || {
                descend(handle, depth, &Counter::new(), depth)
            });
        }
    });
}

#[test]
fn nested_forks_reach_every_worker() {
    fn spread(device: DeviceRef, fork: fn(DeviceRef, Part<'_>, Part<'_>), n: usize, all: &Counter) {
        match n {
            1 => all.meet(8),
            _ => {
                let half = || spread(device, fork, n / 2, all);
                fork(device, &half, &half);
            }
        }
    }
    watchdog(|| {
        let device = pool(8);
        let handle = device.handle();
        for fork in FORKS {
            in_task(handle, move || spread(handle, fork, 8, &Counter::new()));
        }
    });
}

#[test]
fn a_fork_that_waits_for_a_stolen_part_runs_nothing_unrelated_and_needs_no_spare_thread() {
    watchdog(|| {
        for fork in FORKS {
            let device = CpuDevice::builder()
                .threads(2)
                .max_spare_threads(0)
                .build()
                .unwrap();
            let handle = device.handle();
            in_task(handle, move || {
                let (stolen, resumed) = (Gate::new(), Gate::new());
                let queue_a_job_that_outlasts_the_fork = || {
                    stolen.wait();
                    let resumed = resumed.clone();
                    handle.add_task(move || resumed.wait());
                };
                fork(handle, &queue_a_job_that_outlasts_the_fork, &|| {
                    stolen.open();
                    linger();
                });
                resumed.open();
            });
            device.shutdown().unwrap();
        }
    });
}

#[test]
fn a_part_may_wait_for_a_value_that_its_sibling_completes() {
    on_pools(|device| {
        for fork in FORKS {
            in_task(device, move || {
                let value = pending(device);
                fork(device, &|| assert_eq!(waited(&value), Ok(1)), &|| {
                    value.clone().emplace(1)
                });
            });
        }
    });
}

#[test]
fn a_panic_in_either_half_resumes_in_the_caller_and_drops_the_other_result() {
    outside_and_inside!(|device| {
        let drops = Drops::new();
        let fail = || -> u32 { panic!("a half failed") };
        assert_eq!(
            panic_message(|| device.join(fail, || drops.token())),
            "a half failed"
        );
        assert_eq!(
            panic_message(|| device.join(|| drops.token(), fail)),
            "a half failed"
        );
        assert_eq!(panic_message(|| device.join(fail, fail)), "a half failed");
        let captured = drops.token();
        panic_message(|| device.join(fail, || drop(captured)));
        assert_eq!(drops.alive(), 0);
        assert_eq!(fib(device, 10), 55);
    });
}

#[test]
fn a_panic_keeps_its_own_type() {
    outside_and_inside!(|device| {
        for fork in FORKS {
            let panic = catch_unwind(AssertUnwindSafe(|| {
                fork(device, &|| (), &|| panic_any(7_u8))
            }));
            assert_eq!(panic.unwrap_err().downcast_ref(), Some(&7_u8));
        }
    });
}

#[test]
fn a_panic_resumes_only_after_the_stolen_part_has_stopped() {
    watchdog(|| {
        let device = pool(2);
        let handle = device.handle();
        for fork in FORKS {
            let check = move || {
                let (barrier, stopped) = (Counter::new(), Gate::new());
                let fail = || {
                    barrier.meet(2);
                    panic!("a part failed");
                };
                let slow = || {
                    barrier.meet(2);
                    linger();
                    stopped.open();
                };
                assert_eq!(
                    panic_message(|| fork(handle, &fail, &slow)),
                    "a part failed"
                );
                assert!(stopped.is_open());
            };
            check();
            in_task(handle, check);
        }
        device.shutdown().unwrap();
    });
}

#[test]
fn scope_returns_its_result_after_every_borrowing_task_has_run() {
    outside_and_inside!(|device| {
        let mut slots = vec![0; 3000];
        let result = device.scope(|s| {
            for (i, slot) in slots.iter_mut().enumerate() {
                s.spawn(move || *slot += i);
            }
            "done"
        });
        assert_eq!(result, "done");
        assert!(slots.into_iter().eq(0..3000));
        assert_eq!(device.scope(|_| 1), 1);
    });
}

#[test]
fn scope_waits_for_tasks_that_its_tasks_spawn_and_for_nested_forks() {
    outside_and_inside!(|device| {
        let ran = Counter::new();
        device.scope(|s| {
            for _ in 0..10 {
                s.spawn(|| {
                    s.spawn(|| s.spawn(|| _ = ran.bump()));
                    let mut local = 0;
                    device.scope(|inner| {
                        inner.spawn(|| local = fib(device, 8));
                        inner.spawn(|| s.spawn(|| _ = ran.bump()));
                    });
                    assert_eq!(local, 21);
                });
            }
        });
        assert_eq!(ran.get(), 20);
    });
}

#[test]
fn a_scope_takes_tasks_from_another_thread() {
    outside_and_inside!(|device| {
        let ran = Counter::new();
        device.scope(|s| thread::scope(|t| drop(t.spawn(|| s.spawn(|| _ = ran.bump())))));
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn a_panic_in_a_scope_resumes_after_every_task_has_run_or_been_dropped() {
    outside_and_inside!(|device| {
        for body_fails in [false, true] {
            let drops = Drops::new();
            let message = panic_message(|| {
                device.scope(|s| {
                    for i in 0..100 {
                        let token = drops.token();
                        s.spawn(move || {
                            let _held = token;
                            assert!(body_fails || i % 30 != 7, "a part failed");
                        });
                    }
                    assert!(!body_fails, "a part failed");
                    drops.token()
                })
            });
            assert_eq!((message.as_str(), drops.alive()), ("a part failed", 0));
        }
    });
}

#[test]
fn outside_threads_fork_on_one_device_at_once() {
    everywhere(|device| {
        let results = thread::scope(|s| {
            [(); 4]
                .map(|()| s.spawn(|| fib(device, 15)))
                .map(|caller| caller.join().unwrap())
        });
        assert_eq!(results, [610; 4]);
    });
}

#[test]
fn forks_of_two_devices_nest_in_each_other() {
    watchdog(|| {
        let (first, second) = (pool(1), pool(2));
        let (a, b) = (first.handle(), second.handle());
        let result = in_task(a, move || {
            b.join(|| a.join(|| fib(b, 10), || 1), || fib(a, 10))
        });
        assert_eq!(result, ((55, 1), 55));
    });
}

#[test]
fn work_is_not_stranded_when_every_thread_waits_for_a_fork() {
    watchdog(|| {
        let device = pool(1);
        let handle = device.handle();
        let [(first, a), (second, b), (third, c)] = [(); 3].map(|()| promise::<u32>(handle));
        let (started, resumed) = (Counter::new(), Counter::new());
        let counters = (started.clone(), resumed.clone());
        let sum = device.spawn(move || {
            let part = |value| {
                counters.0.bump();
                let number = waited(value).unwrap();
                counters.1.bump();
                number
            };
            let (a, (b, c)) = handle.join(|| part(&a), || handle.join(|| part(&b), || part(&c)));
            a + b + c
        });
        started.wait_for(3);
        first.emplace(1);
        second.emplace(2);
        resumed.wait_for(2);
        linger();
        device.add_task(|| third.emplace(3));
        resumed.wait_for(3);
        assert_eq!(waited(&sum), Ok(6));
    });
}

#[test]
fn the_drop_cancels_a_stolen_half_that_donates_its_thread() {
    watchdog(|| {
        let device = pool(2);
        let (handle, never, stolen) = (device.handle(), pending(&device), Gate::new());
        let seen = stolen.clone();
        let result = device.spawn(move || {
            let donate = || {
                stolen.open();
                outcome(handle.donate_until(&never))
            };
            handle.join(|| stolen.wait(), donate).1
        });
        seen.wait();
        drop(device);
        assert_eq!(result.get(), &Err(asyncrt::ErrorKind::Cancelled));
    });
}

#[test]
fn threads_can_run_scopes_on_one_seeded_device_at_once() {
    watchdog(|| {
        let (device, ran) = (asyncrt_tests::seeded(1), Counter::new());
        let three = || device.scope(|s| (0..3).for_each(|_| s.spawn(|| _ = ran.bump())));
        thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| (0..2000).for_each(|_| three()));
            }
        });
        assert_eq!(ran.get(), 12_000);
    });
}
