//! Where a panic goes. It never kills a worker.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef, Diagnostic, ErrorKind, TaskGroup};
use asyncrt_tests::{
    Counter, DropToken, Drops, Gate, in_task, leak_checked, panic_message, pool, seeded,
    single_threaded, watchdog,
};
use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
use std::time::Duration;

#[track_caller]
fn assert_panicked(error: &Diagnostic, message: &str) {
    assert_eq!(error.kind(), ErrorKind::Panicked, "{error}");
    assert!(error.message().contains(message), "{error}");
}

fn fail<T>() -> T {
    panic!("pass {} failed", 7)
}

#[test]
fn a_panic_in_a_producer_becomes_its_value_s_error() {
    everywhere(|device| {
        let start_all = move || -> [AsyncValueRef<u32>; 10] {
            let input = || ready(device, 1);
            [
                device.spawn(fail),
                device.try_spawn(fail),
                input().map(|_| fail()),
                input().try_map(|_| fail()),
                input().flat_map(|_| fail()),
                input().map_owned(|_| fail()),
                input().try_map_owned(|_| fail()),
                device.spawn_after(input(), |_| fail()),
                device.try_spawn_after(input(), |_| fail()),
                device.spawn_future(async { fail() }),
            ]
        };
        let check = move || {
            for value in start_all() {
                assert_panicked(&device.wait(&value).unwrap_err(), "pass 7 failed");
            }
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn a_panic_of_any_type_becomes_an_error() {
    everywhere(|device| {
        let literal = device.spawn(|| -> u32 { panic!("a literal") });
        assert_panicked(&device.wait(&literal).unwrap_err(), "a literal");
        assert_eq!(
            waited(&device.spawn(|| -> u32 { panic_any(7) })),
            Err(ErrorKind::Panicked)
        );
    });
}

#[test]
fn a_panicking_task_drops_its_captures_and_inputs_once() {
    everywhere(|device| {
        let drops = Drops::new();
        let token = drops.token();
        let result = device.spawn_after(ready(device, drops.token()), move |_| -> u32 {
            let _held = token;
            fail()
        });
        assert_eq!(waited(&result), Err(ErrorKind::Panicked));
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_panic_in_a_waiter_that_runs_at_once_unwinds_into_the_caller() {
    everywhere(|device| {
        let value = ready(device, 1);
        let messages = [
            panic_message(|| value.and_then_sync(|_| fail())),
            panic_message(|| value.clone().and_then_sync_owned(|_| fail())),
            panic_message(|| value.as_any().and_then_sync(|_| fail())),
            panic_message(|| device.and_then_sync([value.clone()], |_| fail())),
        ];
        assert_eq!(messages, ["pass 7 failed"; 4]);
        assert_eq!(value.try_unwrap().unwrap(), 1);
    });
}

/// Each way to panic with no value to take the error.
const UNSEEN: [fn(DeviceRef); 5] = [
    |device| device.add_task(fail),
    |device| device.add_local_task(fail),
    |device| ready(device, 1).and_then_async(|_| fail()),
    |device| device.and_then_async((), |()| fail()),
    |device| {
        let value = pending(device);
        value.and_then_sync(|_| fail());
        value.emplace(1);
    },
];

#[test]
fn shutdown_returns_a_panic_that_nobody_saw_and_drop_discards_it() {
    leak_checked(|| {
        for panic in UNSEEN {
            for build in [single_threaded, || pool(2), || seeded(1)] {
                let device = build();
                panic(device.handle());
                assert_panicked(&device.shutdown().unwrap_err(), "pass 7 failed");

                let device = build();
                panic(device.handle());
                drop(device);
                build().shutdown().expect("the next device starts clean");
            }
        }
    });
}

#[test]
fn the_device_keeps_the_first_panic() {
    watchdog(|| {
        let device = pool(1);
        let handle = device.handle();
        device.add_task(move || {
            handle.add_task(|| panic!("second"));
            panic!("first");
        });
        assert_panicked(&device.shutdown().unwrap_err(), "first");
    });
}

#[test]
fn a_wait_that_would_hang_returns_the_kept_panic_and_clears_it() {
    // The runner's `shutdown` checks that the panic was cleared.
    everywhere(|device| {
        for panic in UNSEEN {
            let value = pending(device);
            panic(device);
            assert_panicked(&device.wait(&value).unwrap_err(), "pass 7 failed");
            assert!(!value.is_ready());
            let again = device.wait_timeout(&value, Duration::from_millis(2));
            assert_eq!(outcome(again), Err(ErrorKind::TimedOut));
            value.clone().emplace(1);
            assert_eq!(waited(&value), Ok(1));
        }
    });
}

#[test]
fn every_blocked_task_gets_the_kept_panic() {
    on_pools(|device| {
        let (value, started, returned) = (pending(device), Counter::new(), Counter::new());
        let tasks = [(); 5].map(|()| {
            let (value, started, returned) = (value.clone(), started.clone(), returned.clone());
            device.spawn(move || {
                started.bump();
                let result = waited(&value);
                returned.bump();
                result
            })
        });
        started.wait_for(5);
        device.add_task(fail);
        // A `wait` here could be given the panic too.
        returned.wait_for(5);
        assert_eq!(tasks.map(finish), [Err(ErrorKind::Panicked); 5]);
        assert!(!value.is_ready());
    });
}

#[test]
fn a_kept_panic_does_not_disturb_a_wait_while_a_task_is_running() {
    watchdog(|| {
        let (device, started) = (pool(2), Gate::new());
        let release = Gate::new();
        let (opener, released) = (started.clone(), release.clone());
        let slow = device.spawn(move || {
            opener.open();
            released.wait();
        });
        started.wait();
        device.add_task(fail);
        in_task(&device, || ());
        let early = device.wait_timeout(&slow, Duration::from_millis(50));
        assert_eq!(outcome(early), Err(ErrorKind::TimedOut));
        release.open();
        finish(slow);
        assert_panicked(&device.shutdown().unwrap_err(), "pass 7 failed");
    });
}

#[test]
fn a_kept_panic_does_not_disturb_waits_that_can_finish() {
    watchdog(|| {
        for device in [single_threaded(), pool(1), pool(4), seeded(1)] {
            let handle = device.handle();
            device.add_task(fail);
            for _ in 0..300 {
                assert_eq!(
                    in_task(handle, move || finish(handle.spawn(|| 1).map(|n| n + 1))),
                    2
                );
            }
            assert_panicked(&device.shutdown().unwrap_err(), "pass 7 failed");
        }
    });
}

#[test]
fn a_panicking_waiter_does_not_stop_the_others() {
    leak_checked(|| {
        for position in 0..7 {
            let (device, ran) = (pool(1), Counter::new());
            let value = pending(&device);
            for (i, ran) in vec![ran.clone(); 7].into_iter().enumerate() {
                value.and_then_sync(move |_| {
                    if i == position {
                        fail()
                    } else {
                        _ = ran.bump()
                    }
                });
            }
            value.emplace(1);
            assert_panicked(&device.shutdown().unwrap_err(), "pass 7 failed");
            assert_eq!(ran.get(), 6);
        }
    });
}

#[test]
fn a_worker_survives_a_panic_in_any_destructor() {
    let cases: [fn(DeviceRef); 10] = [
        |device| device.add_task(|| drop(bomb())),
        |device| device.add_task(|| panic_any(bomb())),
        |device| drop(device.spawn(|| -> u32 { panic_any(bomb()) })),
        |device| drop(device.spawn(bomb)),
        |device| drop(device.spawn_future(async { Ok(bomb()) })),
        |device| drop(ready(device, bomb()).map(|_| ())),
        |device| ready(device, bomb()).and_then_async(|_| ()),
        |device| drop(device.spawn_after((ready(device, bomb()), ready(device, 1)), |_| ())),
        |device| {
            let skipped = bomb();
            drop(failed(device, "bad").map(|_| drop(skipped)));
        },
        |device| {
            let kept = bomb();
            drop(device.spawn_future(std::future::poll_fn(move |_| {
                let _kept = &kept;
                std::task::Poll::Ready(Ok(()))
            })));
        },
    ];
    leak_checked(move || {
        for (i, case) in cases.into_iter().enumerate() {
            let device = pool(1);
            let worker = in_task(&device, this_thread);
            // Holding the worker back leaves it with the last handle.
            let release = occupy(&device, 1);
            case(device.handle());
            release.open();
            assert_eq!(in_task(&device, this_thread), worker, "case {i}");
        }
    });
}

#[test]
fn an_error_is_not_leaked_when_the_step_that_it_skips_panics_as_it_is_dropped() {
    type Value = AsyncValueRef<u32>;
    type Step = Box<dyn FnOnce() -> u32 + Send>;
    let cases: [fn(&TaskGroup, Value, Step) -> Value; 6] = [
        |_, input, step| input.map(|_| step()),
        |_, input, step| input.map_owned(|_| step()),
        |group, input, step| {
            let device = group.device();
            input.flat_map(move |_| ready(device, step()))
        },
        |group, input, step| group.device().spawn_after(input, |_| step()),
        |group, input, step| group.spawn_after(input, |_| step()),
        |group, input, step| group.map_owned(input, |_| step()),
    ];
    watchdog(move || {
        for (i, case) in cases.into_iter().enumerate() {
            let (device, drops, bomb) = (single_threaded(), Drops::new(), bomb());
            let error = Diagnostic::from_error(Counted(drops.token()));
            let (group, input) = (TaskGroup::new(&device), Value::create_error(&device, error));
            let step = Box::new(|| {
                drop(bomb);
                0
            });
            let result = case(&group, input, step);
            assert_eq!(waited(&result), Err(ErrorKind::Panicked), "case {i}");
            assert_eq!(drops.count(), 1, "case {i}");
        }
    });
}

/// An error whose drop is counted.
#[derive(Debug)]
struct Counted(#[expect(dead_code, reason = "only dropped")] DropToken);

impl std::fmt::Display for Counted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("counted")
    }
}

impl std::error::Error for Counted {}

#[test]
fn a_result_is_still_completed_when_its_input_s_destructor_panics() {
    watchdog(|| {
        let device = pool(1);
        let (producer, input) = promise(&device);
        let result = input.map(|_| 1);
        drop(input);
        producer.emplace(bomb());
        assert_panicked(&device.wait(&result).unwrap_err(), "a destructor panicked");
        assert!(result.is_ready());
    });
}

#[test]
fn a_panic_deep_in_a_chain_of_drops_loses_none_of_the_others() {
    leak_checked(|| {
        let (device, drops) = (single_threaded(), Drops::new());
        let first = AnyAsyncValueRef::create_ready(&device, ());
        let last = (0..1000).fold(first, |previous, i| {
            ready(&device, ((i == 500).then(bomb), previous, drops.token())).into()
        });
        // Whether the panic reaches the caller depends on how deep it is.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(last)));
        drop(ready(&device, drops.token()));
        assert_eq!(drops.count(), 1001);
    });
}

#[test]
fn several_inputs_whose_destructors_all_panic_give_one_error() {
    everywhere(|device| {
        let inputs: Vec<_> = (0..3).map(|_| ready(device, bomb())).collect();
        assert_eq!(
            waited(&device.spawn_after(inputs, |_| 1)),
            Err(ErrorKind::Panicked)
        );
        // The later panics go to the device, and a wait that could hang reports them.
        let never = pending(device);
        if device.is_open() {
            assert_eq!(waited(&never), Err(ErrorKind::Panicked));
        }
    });
}
