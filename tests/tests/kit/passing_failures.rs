//! What a `Memo` or a `OnceMap` does not remember.

use std::cell::Cell;
use std::error::Error;
use std::fmt;
use std::future::ready;
use std::panic::{catch_unwind, resume_unwind};
use std::time::Duration;

use asyncrt::{AsyncValueRef, DeviceRef, Diagnostic, Memo, OnceMap, Result};
use asyncrt_tests::{Counter, on_each_device, pool, watchdog};

fn cancelled(device: DeviceRef) -> AsyncValueRef<u32> {
    AsyncValueRef::create_error(device, Diagnostic::cancelled())
}

/// Runs `future` for a key, and returns its outcome and whether that is remembered.
fn run(
    device: DeviceRef,
    future: impl Future<Output = Result<u32>> + Send + 'static,
) -> (Option<u32>, bool) {
    let memo = Memo::<u32, u32>::new(device, "m");
    let outcome = device.wait(&memo.get_or_spawn(&0, || future)).ok().copied();
    let again = memo.get_or_spawn(&0, || ready(Ok(99)));
    (outcome, device.wait(&again).ok() != Some(&99))
}

#[test]
fn one_that_is_awaited_is_forgotten_however_it_is_wrapped_or_swallowed() {
    on_each_device(|device| {
        let replaced = async move { Ok(*cancelled(device).await.map_err(|_| "mine")?) };
        assert_eq!(run(device, replaced), (None, false));
        let swallowed = async move { Ok(cancelled(device).await.map_or(1, |n| *n)) };
        assert_eq!(run(device, swallowed), (Some(1), false));
        let noted = Diagnostic::new("mine").with_note(Diagnostic::cancelled());
        assert_eq!(run(device, ready(Err(noted))), (None, false));

        let (_promise, never) = AsyncValueRef::<u32>::promise(device);
        let late = device.with_timeout(never, Duration::from_millis(1));
        assert_eq!(
            run(device, async { Ok(late.await.map_or(2, |n| *n)) }),
            (Some(2), false)
        );

        let failed = AsyncValueRef::<u32>::create_error(device, "for good");
        assert_eq!(
            run(device, async { Ok(failed.await.map_or(3, |n| *n)) }),
            (Some(3), true)
        );
    });
}

#[test]
fn one_that_a_blocking_call_or_a_read_meets_is_forgotten() {
    on_each_device(|device| {
        let calls: [fn(DeviceRef) -> bool; 6] = [
            |device| cancelled(device).result().unwrap().is_err(),
            |device| device.wait(&cancelled(device)).is_err(),
            |device| device.wait_owned(cancelled(device)).is_err(),
            |device| device.donate_until(&cancelled(device)).is_err(),
            |device| device.block_on(cancelled(device)).is_err(),
            |device| {
                let never = AsyncValueRef::<u32>::allocate(device);
                device
                    .wait_timeout(&never, Duration::from_millis(1))
                    .is_err()
            },
        ];
        for call in calls {
            assert_eq!(
                run(device, async move { Ok(call(device).into()) }),
                (Some(1), false)
            );
        }
    });
}

#[test]
fn one_that_an_unrelated_task_meets_on_the_same_stack_is_not_the_computations() {
    on_each_device(|device| {
        let future = async move {
            let (promise, done) = AsyncValueRef::promise(device);
            device.add_task(move || {
                promise.emplace(device.wait(&cancelled(device)).map_or(1, |n| *n))
            });
            device.wait(&done).copied()
        };
        assert_eq!(run(device, future), (Some(1), true));
    });
}

#[test]
fn what_was_computed_from_a_swallowed_one_is_forgotten_too() {
    on_each_device(|device| {
        for is_ready_first in [false, true] {
            let (inner, outer) = (Memo::new(device, "inner"), Memo::new(device, "outer"));
            let (promise, input) = AsyncValueRef::<u32>::promise(device);
            let mut value = inner.get_or_spawn(&0, || async { Ok(input.await.map_or(1, |n| *n)) });
            let mut cancel = Some(|| promise.set_to_error(Diagnostic::cancelled()));
            if let Some(cancel) = cancel.take_if(|_| is_ready_first) {
                cancel();
                device.wait(&value).unwrap();
            }
            for key in 0..20 {
                value = outer.get_or_spawn(&key, || async move {
                    match key {
                        10 => Ok(*device.wait(&value)? + 1),
                        _ => Ok(*value.await? + 1),
                    }
                });
            }
            if let Some(cancel) = cancel {
                device.add_task(cancel);
            }
            assert_eq!(*device.wait(&value).unwrap(), 21);
            assert!(inner.is_empty() && outer.is_empty());
        }
    });
}

/// As [`run`], for a `OnceMap`.
fn run_once(f: impl FnOnce() -> Result<u32>) -> (Option<u32>, bool) {
    let map = OnceMap::<u32, u32>::new("o");
    let outcome = map.get_or_compute(&0, f).ok().copied();
    let is_remembered = map.get(&0).is_some();
    let again = map.get_or_compute(&0, || Ok(99)).ok();
    assert_eq!(again != Some(&99), is_remembered);
    (outcome, is_remembered)
}

/// Neither kind of table remembers a computation that calls `f`, whatever it then returns.
#[track_caller]
fn assert_forgotten(device: DeviceRef, f: impl Fn() + Copy + Send + 'static) {
    let endings: [fn() -> Result<u32>; 3] = [
        || Ok(1),
        || Err("mine".into()),
        || resume_unwind(Box::new(0)),
    ];
    for ending in endings {
        let compute = move || {
            f();
            ending()
        };
        let expected = (catch_unwind(ending).ok().and_then(Result::ok), false);
        assert_eq!(run(device, async move { compute() }), expected);
        assert_eq!(run_once(compute), expected);
    }
}

/// A value that another memo has computed by swallowing a failure.
fn swallowing(device: DeviceRef) -> AsyncValueRef<u32> {
    let future = async move { Ok(cancelled(device).await.map_or(1, |n| *n)) };
    Memo::<u32, u32>::new(device, "inner").get_or_spawn(&0, || future)
}

#[test]
fn one_that_is_swallowed_or_replaced_in_either_kind_of_table_is_forgotten() {
    on_each_device(|device| {
        assert_forgotten(device, move || _ = device.wait(&cancelled(device)));
        assert_forgotten(device, move || {
            let never = AsyncValueRef::<u32>::allocate(device);
            _ = device.wait_timeout(&never, Duration::ZERO);
        });
        assert_forgotten(device, move || {
            let swallows = || Ok(device.wait(&cancelled(device)).map_or(1, |n| *n));
            _ = OnceMap::<u32, u32>::new("inner").get_or_compute(&0, swallows);
        });
        let failed = AsyncValueRef::<u32>::create_error(device, "for good");
        assert_eq!(
            run_once(|| Ok(device.wait(&failed).map_or(1, |n| *n))),
            (Some(1), true)
        );
    });
}

#[test]
fn one_that_is_only_looked_at_is_forgotten() {
    on_each_device(|device| {
        let looks: [fn(AsyncValueRef<u32>) -> bool; 7] = [
            |value| value.is_error(),
            |value| value.diagnostic().is_some(),
            |value| value.result().is_some(),
            |value| !value.is_available(),
            |value| value.try_get().is_none(),
            |value| value.as_any().try_get::<u32>().is_none(),
            |value| value.try_unwrap().is_err(),
        ];
        for look in looks {
            assert_forgotten(device, move || assert!(look(cancelled(device))));
            let failed = AsyncValueRef::create_error(device, "for good");
            assert_eq!(run_once(|| Ok(look(failed).into())), (Some(1), true));
        }
    });
}

#[test]
fn one_that_a_scoped_value_has_is_forgotten() {
    on_each_device(|device| {
        assert_forgotten(device, move || {
            device.scope(|s| {
                let failed = s.try_compute(|| Err::<u32, _>(Diagnostic::cancelled()));
                assert!(s.wait(failed).is_err());
            });
        });
    });
}

#[test]
fn one_that_a_stolen_fork_meets_is_forgotten() {
    watchdog(|| {
        let pool = pool(2);
        let device = pool.handle();
        // The parts meet, so they are on two threads.
        let part = move |both: &Counter, reads: bool| {
            both.meet(2);
            if reads {
                _ = device.wait(&cancelled(device));
            }
        };
        assert_forgotten(device, move || {
            let both = Counter::new();
            device.join(|| part(&both, false), || part(&both, true));
        });
        for reader in 0..2 {
            assert_forgotten(device, move || {
                let both = &Counter::new();
                device.scope(|s| (0..2).for_each(|i| s.spawn(move || part(both, i == reader))));
            });
        }
    });
}

#[test]
fn a_result_that_was_asked_for_taints_by_whatever_way_it_arrives() {
    on_each_device(|device| {
        type Value = AsyncValueRef<u32>;
        let ways: [fn(DeviceRef, Value) -> Value; 5] = [
            |_, value| value.map(|n| *n),
            |device, value| value.flat_map(move |&n| device.spawn(move || n)),
            |device, value| device.spawn_after(value, |n| *n),
            |device, value| device.first_ready([value]),
            |device, value| device.spawn_future(async { Ok(*value.await?) }),
        ];
        for way in ways {
            assert_forgotten(device, move || {
                device.wait(&way(device, swallowing(device))).unwrap();
            });
        }
        // Among many that are not tainted.
        assert_forgotten(device, move || {
            let (first, memo) = (swallowing(device).map(|n| *n), Memo::new(device, "clean"));
            let ask = |key| memo.get_or_spawn(&key, || ready(Ok(0)));
            device
                .wait(&(first, (0..100).map(ask).collect::<Vec<_>>()))
                .unwrap();
        });
    });
}

#[test]
fn an_error_that_replaced_one_taints_whoever_it_reaches() {
    on_each_device(|device| {
        let future = async move { Ok(*cancelled(device).await.map_err(|_| "mine")?) };
        let replaced = Memo::<u32, u32>::new(device, "inner").get_or_spawn(&0, || future);
        let mapped = replaced.map(|n| *n);
        let swallows = async { Ok(mapped.await.map_or(1, |n| *n)) };
        assert_eq!(run(device, swallows), (Some(1), false));
    });
}

#[test]
fn one_that_lies_deep_among_causes_and_notes_is_forgotten() {
    #[derive(Debug)]
    struct Wrapper(Diagnostic, bool);
    impl fmt::Display for Wrapper {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("wrapped")
        }
    }
    impl Error for Wrapper {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            let Self(inner, is_transparent) = self;
            if *is_transparent {
                inner.source()
            } else {
                Some(inner)
            }
        }
    }
    let wrap = |inner, level: u32| match level % 3 {
        0 => Diagnostic::new("noted").with_note(inner),
        way => Diagnostic::from_error(Wrapper(inner, way == 1)),
    };
    for (root, is_remembered) in [(Diagnostic::cancelled(), false), ("for good".into(), true)] {
        assert_eq!(
            run_once(|| Err((0..300).fold(root, wrap))),
            (None, is_remembered)
        );
    }
}

#[test]
fn a_recursion_over_a_swallowed_one_computes_each_key_once_for_each_outermost_call() {
    fn paths(map: &OnceMap<u32, u64>, n: u32, leaf: &dyn Fn() -> u64) -> Result<u64> {
        let compute = || match n {
            0 | 1 => Ok(leaf()),
            _ => Ok(paths(map, n - 1, leaf)? + paths(map, n - 2, leaf)?),
        };
        map.get_or_compute(&n, compute).copied()
    }
    on_each_device(|device| {
        let (map, calls) = (OnceMap::new("paths"), Cell::new(0));
        let swallows = || {
            calls.set(calls.get() + 1);
            device.wait(&cancelled(device)).map_or(1, |_| 0)
        };
        for round in 1..=2 {
            assert_eq!(paths(&map, 49, &swallows).unwrap(), 12_586_269_025);
            assert_eq!((calls.get(), map.len()), (2 * round, 0));
        }
        assert_eq!(paths(&map, 49, &|| 0).unwrap(), 0);
        assert_eq!(map.len(), 50);
    });
}

#[test]
fn a_computation_that_only_completes_a_value_with_one_is_remembered() {
    asyncrt_tests::on_each_device(|device| {
        let (promise, value) = AsyncValueRef::<u32>::promise(device);
        let indirect = AsyncValueRef::<u32>::create_indirect(device);
        indirect.clone().resolve_indirect(value.clone());
        let raced = device.first_ready([value]);
        let table = asyncrt::OnceMap::<u32, u32>::new("completes");
        let compute = || {
            promise.complete(Err(asyncrt::Diagnostic::cancelled()));
            Ok(1)
        };
        table.get_or_compute(&0, compute).unwrap();
        assert!(table.get(&0).is_some());
        assert!(device.wait(&indirect).is_err() && device.wait(&raced).is_err());
    });
}

#[test]
fn one_for_a_key_that_is_being_computed_beneath_is_forgotten() {
    watchdog(|| {
        let device = asyncrt_tests::single_threaded();
        let table = std::sync::Arc::new(OnceMap::<u32, u32>::new("t"));
        let theirs = table.clone();
        let swallows = async move { Ok(theirs.get_or_compute(&0, || Ok(1)).map_or(2, |n| *n)) };
        let beneath = table.get_or_compute(&0, || {
            assert_eq!(run(*device, swallows), (Some(2), false));
            Ok(1)
        });
        assert_eq!(beneath.unwrap(), &1);
    });
}

#[test]
fn a_result_that_swallowed_one_taints_through_a_scope() {
    on_each_device(|device| {
        let memo = Memo::<u32, u32>::new(device, "inner");
        let future = async move { Ok(cancelled(device).await.map_or(1, |n| *n)) };
        let typed = memo.get_or_spawn(&0, || future);
        let waited = || device.scope(|s| s.wait(&typed).copied());
        assert_eq!(run_once(waited), (Some(1), false));
        let erased = typed.as_any().clone();
        let computed = || device.scope(|s| s.wait(s.compute_after(erased, |_| 1)).copied());
        assert_eq!(run_once(computed), (Some(1), false));
    });
}
