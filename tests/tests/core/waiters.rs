//! Where, when and how often a waiter runs.

use crate::common::*;
use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind};
use asyncrt_tests::{Drops, Gate, Log, in_task, leak_checked, pool, single_threaded, watchdog};
use std::sync::{Arc, Mutex};

#[test]
fn a_waiter_carries_a_task_s_result_into_a_second_value() {
    everywhere(|device| {
        let (first, second) = (pending(device), pending(device));
        let consumer = second.clone();
        first
            .clone()
            .and_then_sync_owned(|first| consumer.emplace(first.get() + 1));
        device.add_task(|| first.emplace(1));
        assert_eq!(waited(&second), Ok(2));
    });
}

#[test]
fn every_waiter_runs_once_however_many_there_are() {
    leak_checked(|| {
        for count in (0..40).chain([1000]) {
            for result in [Ok(7), Err(ErrorKind::Failed), Err(ErrorKind::Abandoned)] {
                let (device, log) = (pool(2), Log::new());
                let value = pending(&device);
                for i in 0..count {
                    let log = log.clone();
                    Form::ALL[(i + count) % 4].add(&value, move |seen| log.push((i, seen)));
                }
                match result {
                    Ok(n) => value.emplace(n),
                    Err(ErrorKind::Failed) => value.set_to_error("bad"),
                    Err(_) => drop(value),
                }
                device.shutdown().unwrap();
                let mut seen = log.take();
                seen.sort_by_key(|(i, _)| *i);
                assert_eq!(seen, (0..count).map(|i| (i, result)).collect::<Vec<_>>());
            }
        }
    });
}

#[test]
fn a_waiter_s_captures_arrive_intact_whatever_their_layout() {
    #[derive(Clone, Copy, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn check<C: Payload + Copy + PartialEq>(device: DeviceRef, capture: C) {
        let (value, drops) = (pending(device), Drops::new());
        let add = |_| {
            let ((report, seen), token) = (promise(device), drops.token());
            value.and_then_sync(move |_| {
                drop(token);
                report.emplace(capture);
            });
            seen
        };
        let watchers: Vec<_> = (0..7).map(add).collect();
        assert_eq!(drops.count(), 0);
        value.emplace(1);
        assert!(watchers.into_iter().all(|seen| finish(seen) == capture));
        assert_eq!(drops.count(), 7);
    }

    everywhere(|device| {
        check(device, ());
        check(device, [1_u8; 8]);
        check(device, [2_u8; 9]);
        check(device, [3_u8; 16]);
        check(device, u128::MAX);
        check(device, [4_u8; 5000]);
        check(device, Aligned(5));
    });
}

#[test]
fn a_sync_waiter_on_a_ready_value_runs_at_once_on_the_caller() {
    everywhere(|device| {
        let check = move || {
            for form in [Form::Sync, Form::SyncOwned] {
                for value in [ready(device, 1), failed(device, "bad")] {
                    let log = Log::new();
                    let waiter_log = log.clone();
                    form.add(&value, move |seen| waiter_log.push((seen, this_thread())));
                    assert_eq!(log.take(), [(waited(&value), this_thread())]);
                }
            }
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn an_async_waiter_or_a_map_on_a_ready_value_is_a_task() {
    watchdog(|| {
        let device = pool(1);
        let (handle, release) = (device.handle(), occupy(&device, 1));
        let queue_all = move || {
            let value = ready(handle, 1_u32);
            let results = vec![
                Form::Async.watch(&value).map(|_| ()),
                Form::AsyncOwned.watch(&value).map(|_| ()),
                value.map(|_| ()),
                value.try_map(|_| Ok(())),
                value.flat_map(move |_| ready(handle, ())),
                ready(handle, ()).map_owned(|()| ()),
                ready(handle, ()).try_map_owned(Ok),
                handle.spawn_after(value.clone(), |_| ()),
            ];
            assert!(!results.iter().any(AsyncValueRef::is_ready));
            let direct = [Form::Async.watch(&value), Form::AsyncOwned.watch(&value)];
            assert!(!direct.iter().any(AsyncValueRef::is_ready));
            results
        };
        let from_outside = queue_all();
        release.open();
        device
            .wait(&(from_outside, in_task(&device, queue_all)))
            .unwrap();
    });
}

#[test]
fn a_queued_waiter_runs_on_the_value_s_device_whoever_completes_it() {
    watchdog(|| {
        let (home, away, log) = (pool(1), pool(1), Log::new());
        let values = [(); 3].map(|()| pending(&home));
        for (value, form) in values
            .iter()
            .flat_map(|value| Form::ALL.map(|form| (value, form)))
        {
            let log = log.clone();
            form.add(value, move |_| {
                log.push((DeviceRef::current(), this_thread()))
            });
        }
        let [first, second, third] = values;
        first.emplace(1);
        home.add_task(|| second.emplace(1));
        away.add_task(|| third.emplace(1));
        let worker = in_task(&home, this_thread);
        assert_eq!(log.wait_for(12), [(Some(home.handle()), worker); 12]);
    });
}

#[test]
fn a_waiter_woken_by_a_worker_runs_before_work_from_outside() {
    watchdog(|| {
        let (device, log, queued) = (pool(1), Log::new(), Gate::new());
        let value = pending(&device);
        let (waiter_log, gate) = (log.clone(), queued.clone());
        value.and_then_sync(move |_| waiter_log.push("waiter"));
        device.add_task(move || {
            gate.wait();
            value.emplace(1);
        });
        for _ in 0..10 {
            let log = log.clone();
            device.add_task(move || log.push("outside"));
        }
        queued.open();
        // Fairness may let one outside task in first.
        assert!(log.wait_for(11)[..2].contains(&"waiter"));
    });
}

#[test]
fn a_single_threaded_device_holds_waiters_until_it_blocks() {
    watchdog(|| {
        let device = single_threaded();
        let value = pending(&device);
        let watchers = Form::ALL.map(|form| form.watch(&value));
        value.emplace(1);
        assert!(!watchers.iter().any(AsyncValueRef::is_ready));
        assert_eq!(watchers.map(finish), [Ok(1); 4]);
    });
}

#[test]
fn completing_under_a_lock_that_the_waiters_take_is_safe() {
    fn complete_under_lock(device: DeviceRef) -> Vec<AsyncValueRef<bool>> {
        let completers: [fn(AsyncValueRef<u32>); 4] = [
            |value| value.emplace(1),
            |value| value.set_to_error("bad"),
            |value| {
                let target = ready(value.device(), 1);
                value.resolve_indirect(target);
            },
            drop,
        ];
        let mut results = Vec::new();
        for (form, complete) in Form::ALL
            .into_iter()
            .flat_map(|f| completers.map(|c| (f, c)))
        {
            let value = AsyncValueRef::create_indirect(device);
            let returned = Arc::new(Mutex::new(false));
            let ((report, seen), shared) = (promise(device), returned.clone());
            form.add(&value, move |_| report.emplace(*shared.lock().unwrap()));
            let mut returned = returned.lock().unwrap();
            complete(value);
            *returned = true;
            results.push(seen);
        }
        results
    }

    everywhere(|device| {
        assert!(complete_under_lock(device).into_iter().all(finish));
        assert!(
            in_task(device, move || complete_under_lock(device))
                .into_iter()
                .all(finish)
        );
    });
}

#[test]
fn a_waiter_may_add_waiters_to_its_own_value() {
    everywhere(|device| {
        let (value, (report, inner)) = (pending(device), promise(device));
        value.clone().and_then_sync_owned(|value| {
            report.emplace(Form::ALL.map(|form| form.watch(&value)));
        });
        value.emplace(1);
        assert_eq!(finish(inner).map(finish), [Ok(1); 4]);
    });
}

#[test]
fn a_waiter_that_races_the_completer_runs_once_at_every_fill_of_the_list() {
    on_pools(|device| {
        let values = many_pending(device);
        let earlier: Vec<_> = (values.iter().enumerate())
            .flat_map(|(i, value)| (0..i % 7).map(move |_| Form::Sync.watch(value)))
            .collect();
        let readers: Vec<_> = values
            .iter()
            .cloned()
            .zip(Form::ALL.into_iter().cycle())
            .collect();
        let (_, racing) = race(
            (values, |value: AsyncValueRef<u32>| value.emplace(1)),
            (readers, |(value, form): (_, Form)| form.watch(&value)),
        );
        assert!(
            earlier
                .into_iter()
                .chain(racing)
                .all(|seen| finish(seen) == Ok(1))
        );
    });
}

#[test]
fn waiters_added_by_two_threads_at_once_all_run() {
    on_pools(|device| {
        let values: Vec<_> = (0..RACES / 5).map(|_| pending(device)).collect();
        let each_five_times = || {
            values
                .iter()
                .flat_map(|value| [value; 5])
                .collect::<Vec<_>>()
        };
        let (left, right) = race(
            (each_five_times(), |value| Form::Sync.watch(value)),
            (each_five_times(), |value| Form::AsyncOwned.watch(value)),
        );
        values.into_iter().for_each(|value| value.emplace(1));
        assert!(
            left.into_iter()
                .chain(right)
                .all(|seen| finish(seen) == Ok(1))
        );
    });
}
