//! Joins and waits over each shape of `Inputs`.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef, ErrorKind, Inputs, Payloads};
use asyncrt_tests::{Counter, DEADLINE, Log, error_kind, in_task, pool, watchdog};
use std::time::{Duration, Instant};

/// Runs `read` as a sync or an async raw join.
fn raw_join<I: Inputs + Send + 'static, R: Payload>(
    device: DeviceRef,
    queued: bool,
    inputs: I,
    read: impl FnOnce(I) -> R + Send + 'static,
) -> AsyncValueRef<R> {
    let (report, result) = promise(device);
    match queued {
        false => device.and_then_sync(inputs, |inputs| report.emplace(read(inputs))),
        true => device.and_then_async(inputs, |inputs| report.emplace(read(inputs))),
    }
    result
}

#[test]
fn spawn_after_reads_each_shape_of_inputs_in_order() {
    everywhere(|device| {
        let n = |n: u32| device.spawn(move || n);
        let any = AnyAsyncValueRef::from(n(1));
        let eight = (n(1), n(2), n(3), n(4), n(5), n(6), n(7), n(8));
        let nested = ((n(1),), (), [n(2)], vec![n(3)], device.spawn(|| '4'));
        let results = [
            device.spawn_after(n(1), |n| format!("{n}")),
            device.spawn_after(any, |any| format!("{}", any.get::<u32>())),
            device.spawn_after([n(1), n(2), n(3)], |all| format!("{all:?}")),
            device.spawn_after(vec![n(1), n(2)], |all| format!("{:?}", Vec::from_iter(all))),
            device.spawn_after(eight, |all| format!("{all:?}")),
            device.try_spawn_after(nested, |((a,), (), [b], c, d)| {
                Ok(format!("{a}{b}{}{d}", c[0]))
            }),
        ];
        let expected = [
            "1",
            "1",
            "[1, 2, 3]",
            "[1, 2]",
            "(1, 2, 3, 4, 5, 6, 7, 8)",
            "1234",
        ];
        assert_eq!(results.map(finish), expected);
    });
}

#[test]
fn wait_reads_each_shape_of_inputs_in_order() {
    everywhere(|device| {
        let n = |n: u32| device.spawn(move || n);
        let (number, text) = (n(1), device.spawn(|| "two"));
        let both = (&number, &text);
        assert_eq!(device.wait(&both).unwrap(), (&1, &"two"));
        assert_eq!(device.wait(&[n(1), n(2)]).unwrap(), [&1, &2]);
        assert_eq!(*device.wait(n(1).as_any()).unwrap().get::<u32>(), 1);

        let list = vec![n(1), n(2), n(3)];
        let all: Payloads<'_, u32> = device.wait(&list).unwrap();
        assert_eq!((all.len(), all[0], all[2]), (3, 1, 3));
        assert!(all.iter().eq(&[1, 2, 3]));
        assert!(device.wait(&list[1..]).unwrap().into_iter().eq(&[2, 3]));
    });
}

#[test]
fn what_wait_returns_outlives_a_temporary_tuple_of_references() {
    everywhere(|device| {
        let (a, b) = (device.spawn(|| 1), device.spawn(|| 'b'));
        let (x, y) = device.wait(&(&a, &b)).unwrap();
        assert_eq!((*x, *y), (1, 'b'));
    });
}

#[test]
fn a_join_over_nothing_completes() {
    everywhere(|device| {
        let (list, array) = (
            Vec::<AsyncValueRef<u32>>::new,
            || -> [AsyncValueRef<u32>; 0] { [] },
        );
        assert_eq!(finish(device.spawn_after((), |()| 1)), 1);
        assert_eq!(finish(device.spawn_after(list(), |all| all.len())), 0);
        assert_eq!(finish(device.spawn_after(array(), |all| all.len())), 0);
        for queued in [false, true] {
            assert_eq!(finish(raw_join(device, queued, (), |()| 1)), 1);
            assert_eq!(finish(raw_join(device, queued, list(), |all| all.len())), 0);
        }
        device.wait(&()).unwrap();
        assert_eq!(device.wait(&list()).unwrap().len(), 0);
    });
}

#[test]
fn a_join_waits_for_every_input_and_reports_the_first_error_by_position() {
    everywhere(|device| {
        let (calls, inputs) = (Counter::new(), [(); 4].map(|()| pending(device)));
        let [a, b, c, d] = inputs.clone();
        let [x, y, z] = [(); 3].map(|()| calls.clone());
        let results = [
            device.spawn_after(inputs.clone(), move |_| x.bump()),
            device.spawn_after(inputs.to_vec(), move |_| y.bump()),
            device.try_spawn_after((a, (b, [c]), AnyAsyncValueRef::from(d)), move |_| {
                Ok(z.bump())
            }),
        ];
        let [a, b, c, d] = inputs;
        d.set_to_error("fourth");
        b.set_to_error("second");
        c.set_to_error("third");
        let early = device.wait_timeout(&results[0], Duration::from_millis(5));
        assert_eq!(error_kind(early), ErrorKind::TimedOut);
        assert!(!results.iter().any(AsyncValueRef::is_ready));
        a.emplace(1);
        assert_eq!(results.each_ref().map(error_message), ["second"; 3]);
        assert_eq!(calls.get(), 0);
    });
}

#[test]
fn wait_waits_for_every_input_and_reports_the_first_error_by_position() {
    everywhere(|device| {
        let check = move || {
            let slow = |i| (0..i).fold(device.spawn(|| 1), |value, _| value.map(|n| n + 1));
            let late = slow(20).try_map(|_| Err("first".into()));
            let inputs = vec![slow(1), late, failed(device, "second"), slow(200)];
            assert_eq!(device.wait(&inputs).unwrap_err().message(), "first");
            assert!(inputs.iter().all(AsyncValueRef::is_ready));
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn try_spawn_after_returns_its_function_s_error() {
    everywhere(|device| {
        let result = device.try_spawn_after(ready(device, 1), |_| Err::<(), _>("bad".into()));
        assert_eq!(error_message(&result), "bad");
    });
}

#[test]
fn a_raw_join_over_pending_values_hands_them_back_unique() {
    everywhere(|device| {
        for queued in [false, true] {
            let (number, letter) = (pending(device), AsyncValueRef::allocate(device));
            let result = raw_join(
                device,
                queued,
                (number.clone(), letter.clone()),
                |(a, b)| (a.try_unwrap().ok(), b.try_unwrap().ok()),
            );
            number.emplace(1);
            letter.emplace('a');
            assert_eq!(finish(result), (Some(1), Some('a')));
        }
    });
}

#[test]
fn a_raw_join_over_ready_values_adds_no_reference_of_its_own() {
    fn read(all: impl AsRef<[AsyncValueRef<u32>]>) -> Vec<(u32, u32)> {
        all.as_ref()
            .iter()
            .map(|value| (*value.get(), value.ref_count()))
            .collect()
    }
    everywhere(|device| {
        for queued in [false, true] {
            let kept = [ready(device, 1), ready(device, 2)];
            let cloning = raw_join(device, queued, kept.clone(), read);
            assert_eq!(finish(cloning), [(1, 2), (2, 2)]);
            let moving = raw_join(device, queued, [ready(device, 1), ready(device, 2)], read);
            assert_eq!(finish(moving), [(1, 1), (2, 1)]);
            let single = raw_join(device, queued, vec![ready(device, 1)], read);
            assert_eq!(finish(single), [(1, 1)]);
        }
    });
}

#[test]
fn a_raw_join_hands_back_errors_in_their_places() {
    everywhere(|device| {
        for queued in [false, true] {
            let inputs = vec![failed(device, "bad"), device.spawn(|| 1), pending(device)];
            let seen = raw_join(device, queued, inputs, |all| {
                all.iter()
                    .map(|value| outcome(value.result().unwrap()))
                    .collect::<Vec<_>>()
            });
            assert_eq!(
                finish(seen),
                [Err(ErrorKind::Failed), Ok(1), Err(ErrorKind::Abandoned)]
            );
        }
    });
}

#[test]
fn only_a_sync_join_that_finds_everything_ready_runs_on_the_caller() {
    watchdog(|| {
        let (device, log) = (pool(1), Log::new());
        let join = |queued, last| {
            let log = log.clone();
            let inputs = (ready(&device, 1), last);
            raw_join(device.handle(), queued, inputs, move |_| {
                log.push(this_thread())
            })
        };
        assert!(join(false, ready(&device, 2)).is_ready());
        assert_eq!(log.take(), [this_thread()]);

        let late = pending(&device);
        let joins = [join(true, ready(&device, 2)), join(false, late.clone())];
        late.emplace(2);
        device.wait(&joins).unwrap();
        assert_eq!(log.take(), [in_task(&device, this_thread); 2]);
    });
}

#[test]
fn a_join_whose_last_two_inputs_race_runs_once() {
    on_pools(|device| {
        let (left, right, calls) = (many_pending(device), many_pending(device), Counter::new());
        let join = |(a, b): (&AsyncValueRef<u32>, &AsyncValueRef<u32>)| {
            let calls = calls.clone();
            device.spawn_after((a.clone(), b.clone()), move |(a, b)| {
                calls.bump();
                a + b
            })
        };
        let sums: Vec<_> = left.iter().zip(&right).map(join).collect();
        race(
            (left, |value: AsyncValueRef<u32>| value.emplace(1)),
            (right, |value: AsyncValueRef<u32>| value.emplace(2)),
        );
        assert!(sums.into_iter().all(|sum| finish(sum) == 3));
        assert_eq!(calls.get(), RACES);
    });
}

#[test]
fn a_wait_that_times_out_is_not_early_and_leaves_the_value_usable() {
    everywhere(|device| {
        let check = move || {
            let (value, limit) = (pending(device), Duration::from_millis(10));
            let inputs = (failed(device, "not yet reported"), &value);
            let start = Instant::now();
            assert_eq!(
                error_kind(device.wait_timeout(&inputs, limit)),
                ErrorKind::TimedOut
            );
            assert!(start.elapsed() >= limit);
            assert!(!value.is_ready() && value.is_unique());
            let producer = value.clone();
            device.add_task(|| producer.emplace(1));
            assert_eq!(outcome(device.wait_timeout(&value, DEADLINE)), Ok(1));
            assert!(value.is_unique());
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn the_shortest_and_longest_limits_work() {
    everywhere(|device| {
        let wait = |value, limit| outcome(device.wait_timeout(&value, limit));
        assert_eq!(wait(ready(device, 1), Duration::ZERO), Ok(1));
        assert_eq!(
            wait(failed(device, "bad"), Duration::ZERO),
            Err(ErrorKind::Failed)
        );
        assert_eq!(
            wait(pending(device), Duration::ZERO),
            Err(ErrorKind::TimedOut)
        );
        assert_eq!(wait(device.spawn(|| 1), Duration::MAX), Ok(1));
    });
}
