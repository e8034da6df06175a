//! Values in a scope.

use std::sync::OnceLock;
use std::time::Duration;
use std::{mem, thread};

use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, ScopedValue};
use asyncrt_tests::{Counter, DEEP, Drops, Gate, OnDrop, SMALL_STACK};
use asyncrt_tests::{error_kind, on_each_device, on_each_pool, on_small_stack};
use asyncrt_tests::{panic_message, watchdog};

use crate::{everywhere, without_spares};

#[test]
fn a_handle_is_one_pointer() {
    assert_eq!(
        size_of::<Option<ScopedValue<'_, [u8; 99]>>>(),
        size_of::<usize>()
    );
}

#[test]
fn values_borrow_the_caller_s_stack_through_every_kind_of_input() {
    everywhere(|device| {
        let source = String::from("fn main");
        let seen = device.scope(|s| {
            let words = s.compute(|| Vec::from_iter(source.split(' ')));
            let [a, b] = [0, 1].map(|at| s.compute_after(words, move |words| words[at]));
            let pair = s.compute_after((b, a), |(b, a)| [*b, *a]);
            let array = s.try_compute_after([a, b], |[a, b]| Ok(a.len() + b.len()));
            let list = s.compute_after(vec![a, b, a], |all| all.len());
            let (pair, array, list) = s.wait((pair, array, list)).unwrap();
            assert_eq!(a.result().unwrap().unwrap(), &"fn");
            (*pair, *array, *list)
        });
        assert_eq!(seen, (["main", "fn"], 6, 3));
    });
}

#[test]
fn errors_and_panics_skip_consumers_and_the_first_by_position_wins() {
    everywhere(|device| {
        let drops = Drops::new();
        device.scope(|s| {
            let (late, first) = s.promise::<u8>();
            let second = s.compute::<u8>(|| panic!("on purpose"));
            assert_eq!(error_kind(s.wait(second)), ErrorKind::Panicked);
            let token = drops.token();
            let both = s.compute_after((first, second), |_| token);
            assert!(!both.is_ready() && both.result().is_none());
            late.set_to_error("the first");
            assert_eq!(s.wait(both).unwrap_err().message(), "the first");
            assert_eq!(drops.alive(), 0);
        });
    });
}

#[test]
fn the_scope_runs_every_closure_and_drops_each_payload_at_its_end() {
    everywhere(|device| {
        let drops = Drops::new();
        device.scope(|s| {
            let first = s.compute(|| drops.token());
            s.wait(first).unwrap();
            (0..100).for_each(|_| s.spawn(move || _ = s.compute_after(first, |_| ())));
            (0..100).for_each(|_| _ = s.compute_after(first, |_| drops.token()));
            s.promise().0.emplace(drops.token());
            assert_eq!(drops.count(), 0);
        });
        assert_eq!((drops.count(), drops.alive()), (102, 0));
    });
}

#[test]
fn a_panic_in_the_body_or_in_a_payload_s_drop_loses_nothing() {
    everywhere(|device| {
        for body_fails in [false, true] {
            let drops = Drops::new();
            let message = panic_message(|| {
                device.scope(|s| {
                    let (_promise, pending) = s.promise::<()>();
                    let token = drops.token();
                    s.compute_after(pending, |()| token);
                    s.compute(|| drops.token());
                    s.compute(|| OnDrop::new(|| panic!("a drop")));
                    s.compute(|| drops.token());
                    assert!(!body_fails, "the body");
                });
            });
            assert_eq!(message, if body_fails { "the body" } else { "a drop" });
            assert_eq!(drops.count(), 3);
        }
    });
}

#[test]
fn a_dropped_promise_abandons_its_value_at_once() {
    everywhere(|device| {
        let kind = device.scope(|s| {
            let (promise, value) = s.promise::<u8>();
            drop(promise);
            error_kind(s.wait(value))
        });
        assert_eq!(kind, ErrorKind::Abandoned);
    });
}

#[test]
fn a_forgotten_promise_or_a_cycle_does_not_keep_the_scope_from_ending() {
    everywhere(|device| {
        let drops = Drops::new();
        device.scope(|s| {
            let (forgotten, never) = s.promise::<u8>();
            mem::forget(forgotten);
            let token = drops.token();
            s.compute_after(never, move |_| -> u8 { panic!("{token:?} ran") });

            let ((set_a, a), (set_b, b)) = (s.promise::<u8>(), s.promise::<u8>());
            let tokens = (drops.token(), drops.token());
            s.compute_after(a, |&a| (set_b.emplace(a), tokens.0));
            s.compute_after(b, |&b| (set_a.emplace(b), tokens.1));
        });
        assert_eq!(drops.count(), 3);
    });
}

#[test]
fn a_task_that_waits_for_a_forgotten_promise_gets_abandoned() {
    let check = |device: CpuDevice| {
        let seen = [OnceLock::new(), OnceLock::new()];
        device.scope(|s| {
            let (promise, never) = s.promise::<u8>();
            mem::forget(promise);
            let after = s.compute_after(never, |n| n + 1);
            for seen in &seen {
                s.spawn(move || seen.set(error_kind(s.wait(after))).unwrap());
            }
        });
        assert_eq!(
            seen.map(OnceLock::into_inner),
            [Some(ErrorKind::Abandoned); 2]
        );
    };
    let builder = CpuDevice::builder;
    let kinds = [
        builder().threads(1),
        builder().threads(3),
        builder().single_threaded(),
        builder().seeded(1),
    ];
    watchdog(move || {
        thread::scope(|s| {
            kinds
                .map(|kind| s.spawn(|| check(kind.build().unwrap())))
                .map(drop)
        });
    });
}

#[test]
fn a_wait_runs_what_it_needs_with_no_other_thread_and_nothing_else() {
    watchdog(|| {
        let (device, later) = (without_spares(1), Counter::new());
        // From outside, the caller could run the scope itself, with the worker as a second thread.
        device.install(|| {
            device.scope(|s| {
                let (promise, answer) = s.promise();
                let needed = s.compute(|| 1);
                let unrelated = s.compute(move || *s.wait(answer).unwrap());
                s.compute_after(needed, |_| later.bump());
                let sum =
                    s.compute_after([needed, s.compute_after(needed, |n| n + 1)], |[a, b]| a + b);
                assert_eq!((*s.wait(sum).unwrap(), later.get()), (3, 0));
                promise.emplace(4);
                assert_eq!(*s.wait(unrelated).unwrap(), 4);
            })
        });
        assert_eq!(later.get(), 1);
    });
}

#[test]
fn a_promise_may_be_kept_by_a_task_a_half_or_another_thread() {
    on_each_device(|device| {
        device.scope(|s| {
            let [(by_task, a), (by_half, b), (by_thread, c)] = [(); 3].map(|()| s.promise());
            s.spawn(|| by_task.emplace(1));
            let b = s.compute_after(b, |b| b + 1);
            device.join(|| s.wait(b).unwrap(), || by_half.emplace(1));
            thread::scope(|threads| {
                threads.spawn(|| by_thread.emplace(3));
                assert_eq!(s.wait([a, b, c]).unwrap(), [&1, &2, &3]);
            });
        });
    });
}

#[test]
fn ordinary_values_are_inputs_and_hold_the_scope_open() {
    everywhere(|device| {
        let (ready, seen) = (AsyncValueRef::create_ready(device, 1), OnceLock::new());
        device.scope(|s| {
            let inputs = (&ready, device.spawn(|| 2), s.compute(|| 3));
            s.compute_after(inputs, |(a, b, c)| seen.set(a + b + c).unwrap());
        });
        assert_eq!(seen.get(), Some(&6));
        let failed = device.try_spawn::<u8>(|| Err("ordinary".into()));
        let error = device.scope(|s| s.wait(vec![failed]).unwrap_err());
        assert_eq!(error.message(), "ordinary");
        assert!(ready.is_unique());
    });
    on_each_pool(|device| {
        let ((promise, value), asked) = (AsyncValueRef::promise(device), Gate::new());
        let seen = OnceLock::new();
        thread::scope(|threads| {
            threads.spawn(|| (asked.wait(), promise.emplace(7)));
            device.scope(|s| (s.compute_after(value, |&n| seen.set(n)), asked.open()).1);
        });
        assert_eq!(seen.get(), Some(&7));
    });
}

#[test]
fn a_promise_that_an_ordinary_input_s_consumer_holds_is_not_abandoned() {
    on_each_pool(|device| {
        let (asked, seen) = (Gate::new(), OnceLock::new());
        let (promise, slow) = AsyncValueRef::promise(device);
        thread::scope(|threads| {
            threads.spawn(|| {
                asked.wait();
                thread::sleep(Duration::from_millis(20));
                promise.emplace(7);
            });
            device.scope(|s| {
                let (held, value) = s.promise();
                s.compute_after(slow, |&n| held.emplace(n));
                s.compute_after(value, |&n| seen.set(n));
                asked.open();
            });
        });
        assert_eq!(seen.get(), Some(&7));
    });
}

#[test]
fn a_time_limit_ends_a_scope_whose_ordinary_input_needs_its_forgotten_promise() {
    on_each_pool(|device| {
        let (promise, ordinary) = AsyncValueRef::<u8>::promise(device);
        let limited = device.with_timeout(ordinary.clone(), Duration::from_millis(5));
        device.scope(|s| {
            let (forgotten, never) = s.promise::<u8>();
            mem::forget(forgotten);
            s.compute_after(never, |&n| promise.emplace(n));
            s.compute_after(&limited, |n| n + 1);
        });
        assert_eq!(error_kind(device.wait(&limited)), ErrorKind::TimedOut);
        assert_eq!(error_kind(device.wait(&ordinary)), ErrorKind::Abandoned);
    });
}

/// One input is deeper than the others, and so is watched first, and one is given twice.
#[test]
fn a_consumer_runs_after_the_last_of_its_inputs_in_every_order() {
    let device = CpuDevice::builder().single_threaded().build().unwrap();
    for mut order in 0..24 {
        let runs = Counter::new();
        device.scope(|s| {
            let (mut promises, values): (Vec<_>, Vec<_>) = (0..4).map(|_| s.promise()).unzip();
            let deep = s.compute_after(values[1], |&n: &u32| n);
            let inputs = [values[0], deep, values[2], values[0], values[3]];
            let sum = s.compute_after(&inputs[..], |all| {
                (runs.bump(), all.into_iter().sum::<u32>()).1
            });
            while let left @ 1.. = promises.len() {
                assert!(!sum.is_ready());
                promises.remove(order % left).emplace(3);
                order /= left;
            }
            assert_eq!(s.wait(sum).unwrap(), &15);
        });
        assert_eq!(runs.get(), 1);
    }
}

#[test]
fn a_million_chained_values_need_no_stack() {
    on_small_stack(|| {
        let builder = CpuDevice::builder().threads(2).stack_size(SMALL_STACK);
        let device = builder.build().unwrap();
        for fails in [false, true] {
            let last = device.scope(|s| {
                let (promise, first) = s.promise();
                let last = (0..DEEP).fold(first, |last, _| s.compute_after(last, |n| n + 1));
                promise.complete(if fails { Err("no".into()) } else { Ok(0) });
                s.wait(last).ok().copied()
            });
            assert_eq!(last, (!fails).then_some(DEEP));
        }
    });
}

#[test]
#[cfg(feature = "profile")]
fn the_profile_shows_values_with_their_arrows() {
    on_each_device(|device| {
        let recorder = device.record();
        device.scope(|s| {
            let step = |name| {
                asyncrt::name_task(name);
                thread::sleep(std::time::Duration::from_millis(5));
            };
            let parse = s.compute(move || step("parse"));
            let resolve = s.compute_after(parse, move |()| step("resolve"));
            s.compute_after(resolve, move |()| step("check"));
        });
        let report = recorder.finish().report();
        let path = Vec::from_iter(report.critical_path().iter().map(|task| &*task.label));
        assert!(
            path.windows(3)
                .any(|run| run == ["parse", "resolve", "check"]),
            "{path:?}"
        );
    });
}

/// The wait is in a fork beside the work that will keep the promise, so the scope has not run dry.
#[test]
fn a_slow_promise_is_not_abandoned_for_a_wait_in_a_fork_of_an_inner_scope() {
    use std::{thread::sleep, time::Duration};
    asyncrt_tests::watchdog(|| {
        let owner = asyncrt_tests::pool(2);
        let (device, seen) = (owner.handle(), asyncrt_tests::Log::new());
        let log = &seen;
        device.install(|| {
            device.scope(|outer| {
                let (promise, value) = outer.promise::<u32>();
                let slow = move || {
                    sleep(Duration::from_millis(2500));
                    promise.emplace(7);
                };
                let wait = move || log.push(outer.wait(value).ok().copied());
                outer.spawn(move || {
                    device.scope(|inner| {
                        inner.spawn(move || _ = device.join(slow, wait));
                        sleep(Duration::from_millis(100));
                    });
                });
            });
        });
        assert_eq!(seen.take(), [Some(7)]);
    });
}

#[test]
fn an_ordinary_input_arrives_although_its_own_device_runs_nothing() {
    on_each_pool(|device| {
        let idle = asyncrt_tests::single_threaded();
        let (promise, input) = AsyncValueRef::promise(&idle);
        let doubled = device.scope(|s| {
            let doubled = s.compute_after(input, |n: &u32| n * 2);
            s.spawn(|| promise.emplace(21));
            s.wait(doubled).copied()
        });
        assert_eq!(doubled.unwrap(), 42);
    });
}

#[test]
fn a_wait_on_top_of_the_body_that_it_needs_fails_and_does_not_hang() {
    watchdog(|| {
        let device = asyncrt_tests::single_threaded();
        let (started, task_started) = AsyncValueRef::promise(&device);
        let outcome = OnceLock::new();
        device.scope(|s| {
            let ((promise, value), outcome) = (s.promise::<u32>(), &outcome);
            s.spawn(move || {
                started.emplace(());
                _ = outcome.set(error_kind(s.wait(value)));
            });
            device.wait(&task_started).unwrap();
            promise.emplace(1);
        });
        assert_eq!(outcome.get(), Some(&ErrorKind::Limit));
    });
}

#[test]
fn waits_on_top_of_one_another_outlast_a_slow_thread_outside() {
    watchdog(|| {
        let (device, seen) = (asyncrt_tests::single_threaded(), Counter::new());
        let (promise, input) = AsyncValueRef::promise(&device);
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(4500));
            promise.emplace(1_u32);
        });
        device.scope(|s| {
            for _ in 0..2 {
                s.spawn(|| assert_eq!((s.wait(&input).ok(), seen.bump() < 3), (Some(&1), true)));
            }
        });
        assert_eq!(seen.get(), 2);
    });
}

#[test]
fn a_dropped_promise_and_a_time_out_name_the_user_s_line() {
    on_each_device(|device| {
        let dropped = device.scope(|s| {
            let (_, value) = s.promise::<u32>();
            s.wait(value).unwrap_err()
        });
        let never = AsyncValueRef::<u32>::allocate(device);
        let late = device.wait_timeout(&never, Duration::ZERO).unwrap_err();
        for error in [dropped, late] {
            assert_eq!(error.location().unwrap().file(), file!(), "{error}");
        }
    });
}
