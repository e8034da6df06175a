//! A pending value that nobody can complete any more becomes an `Abandoned` error.

use crate::common::*;
use asyncrt::ErrorKind::Abandoned;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef};
use asyncrt_tests::{Drops, error_kind, leak_checked, on_each_device, panic_message};
use std::task::Poll;
use std::time::Duration;

#[test]
fn a_pending_value_with_no_waiter_can_be_dropped() {
    everywhere(|device| {
        drop(AsyncValueRef::<String>::allocate(device));
        drop(AsyncValueRef::<String>::create_indirect(device));
        drop(AnyAsyncValueRef::allocate::<String>(device));
        drop(AnyAsyncValueRef::create_indirect(device));
        drop(promise::<String>(device));
    });
}

#[test]
fn waiters_run_when_the_last_handle_goes_and_not_before() {
    everywhere(|device| {
        for form in Form::ALL {
            for value in [pending(device), AsyncValueRef::create_indirect(device)] {
                let (seen, last) = (form.watch(&value), value.clone());
                drop(value);
                assert!(!last.is_ready() && !seen.is_ready());
                drop(last);
                assert_eq!(finish(seen), Err(Abandoned), "{form:?}");
            }
        }
    });
}

#[test]
fn no_consumer_keeps_a_pending_value_alive() {
    let consumers: [fn(AsyncValueRef<u32>) -> AsyncValueRef<u32>; 13] = [
        |value| value.map(|n| *n),
        |value| value.map_owned(|n| n),
        |value| value.try_map_owned(Ok),
        |value| ready(value.device(), ()).flat_map(|()| value),
        |value| value.device().spawn_after(value, |n| *n),
        |value| {
            value
                .device()
                .spawn_after((ready(value.device(), 1), value), |(_, n)| *n)
        },
        |value| {
            value
                .device()
                .spawn_after([value.clone(), value], |[n, _]| *n)
        },
        |value| {
            value
                .device()
                .spawn_after(vec![value.clone(), value], |all| all[0])
        },
        |value| value.device().spawn_future(value.take()),
        |value| value.device().spawn_future(async { Ok(*value.await?) }),
        |value| {
            value
                .device()
                .try_spawn(|| value.device().wait_owned(value))
        },
        |value| {
            let (device, (producer, result)) = (value.device(), promise(value.device()));
            device.and_then_async(vec![value], |all| {
                producer.complete(all[0].result().unwrap().copied());
            });
            result
        },
        |value| {
            let indirect = AsyncValueRef::create_indirect(value.device());
            indirect.clone().resolve_indirect(value);
            indirect
        },
    ];
    leak_checked(move || {
        on_each_device(move |device| {
            for (i, consume) in consumers.into_iter().enumerate() {
                let producer = pending(device);
                let result = consume(producer.clone());
                drop(producer);
                assert_eq!(
                    waited(&result),
                    Err(Abandoned),
                    "consumer {i}, producer last"
                );
                let result = consume(pending(device));
                assert_eq!(
                    waited(&result),
                    Err(Abandoned),
                    "consumer {i}, consumer last"
                );
            }
        });
    });
}

#[test]
fn wait_owned_on_the_only_handle_does_not_hang() {
    everywhere(|device| assert_eq!(error_kind(device.wait_owned(pending(device))), Abandoned));
}

#[test]
fn a_polled_future_is_woken_when_the_producer_goes() {
    everywhere(|device| {
        let (producer, (waker, wakes)) = (pending(device), counting_waker());
        let mut future = Box::pin(producer.clone().into_future());
        assert!(poll_once(&mut future, &waker).is_pending());
        drop(producer);
        wakes.wait_for(1);
        let Poll::Ready(result) = poll_once(&mut future, &waker) else {
            panic!("the future was woken and is not ready");
        };
        assert_eq!(error_kind(result), Abandoned);
    });
}

#[test]
fn wait_borrows_a_handle_that_keeps_the_value_pending() {
    everywhere(|device| {
        let value = pending(device);
        let vanishing = value.clone();
        device.add_task(|| drop(vanishing));
        assert!(
            device
                .wait_timeout(&value, Duration::from_millis(5))
                .is_err()
        );
        assert!(!value.is_ready());
    });
}

#[test]
fn a_dropped_promise_abandons_its_value_despite_other_handles() {
    everywhere(|device| {
        let (producer, value) = promise::<u32>(device);
        let _other = value.clone();
        device.add_task(|| drop(producer));
        assert_eq!(waited(&value), Err(Abandoned));

        let (producer, value) = promise::<u32>(device);
        panic_message(move || {
            let _unwound = producer;
            panic!("the producer failed")
        });
        assert_eq!(waited(&value), Err(Abandoned));
    });
}

#[test]
fn a_promise_task_or_target_keeps_the_value_alive_for_its_waiters() {
    everywhere(|device| {
        let (producer, input) = promise::<u32>(device);
        let indirect = AsyncValueRef::create_indirect(device);
        indirect.clone().resolve_indirect(input.clone());
        let awaited = input.clone();
        let values = [
            device.spawn(|| 1),
            input.map(|n| *n),
            input.flat_map(move |_| device.spawn(|| 1)),
            device.spawn_after(input.clone(), |n| *n),
            device.spawn_future(async { Ok(*awaited.await?) }),
            indirect,
            input,
        ];
        let watchers = values.map(|value| Form::Sync.watch(&value));
        producer.emplace(1);
        assert_eq!(watchers.map(finish), [Ok(1); 7]);
    });
}

#[test]
fn dropping_a_result_does_not_cancel_its_work() {
    everywhere(|device| {
        let (producer, input) = promise::<u32>(device);
        let [a, b, c, d] = [(); 4].map(|()| promise(device));
        drop(device.spawn(|| a.0.emplace(())));
        drop(input.map(|_| b.0.emplace(())));
        drop(device.spawn_after(input.clone(), |_| c.0.emplace(())));
        drop(device.spawn_future(async { input.await.map(|_| d.0.emplace(())) }));
        producer.emplace(1);
        device.wait(&[a.1, b.1, c.1, d.1]).unwrap();
    });
}

#[test]
fn abandonment_drops_the_closures_and_inputs_that_were_waiting() {
    everywhere(|device| {
        let (drops, missing) = (Drops::new(), pending(device));
        let (token, sibling) = (drops.token(), ready(device, drops.token()));
        let result = device.spawn_after((sibling, missing.clone()), |_| drop(token));
        assert_eq!(drops.count(), 0);
        drop(missing);
        assert_eq!(waited(&result), Err(Abandoned));
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_waiter_that_races_the_last_drop_still_runs() {
    on_pools(|device| {
        let values = many_pending(device);
        let (_, watchers) = race(
            (values.clone(), drop),
            (values, |value: AsyncValueRef<u32>| value.map_owned(|n| n)),
        );
        assert!(watchers.iter().all(|seen| waited(seen) == Err(Abandoned)));
    });
}

#[test]
fn a_drop_that_races_the_completer_does_not_abandon_the_value() {
    on_pools(|device| {
        let values = many_pending(device);
        let watchers: Vec<_> = values.iter().map(|value| Form::Sync.watch(value)).collect();
        race(
            (values.clone(), drop),
            (values, |value: AsyncValueRef<u32>| value.emplace(1)),
        );
        assert!(watchers.into_iter().all(|seen| finish(seen) == Ok(1)));
    });
}

#[test]
fn a_dropped_promise_names_the_line_that_made_it() {
    let device = asyncrt_tests::single_threaded();
    let ((producer, value), line) = (AsyncValueRef::<u32>::promise(&device), line!());
    drop(producer);
    let location = value.diagnostic().unwrap().location().unwrap().to_string();
    assert!(
        location.starts_with(&format!("{}:{line}:", file!())),
        "{location}"
    );
}

#[test]
fn a_drop_abandons_at_once_during_a_panic_too() {
    asyncrt_tests::watchdog(|| {
        let device = asyncrt_tests::pool(1);
        let (producer, value) = AsyncValueRef::<u32>::promise(&device);
        let holder = AsyncValueRef::create_ready(&device, producer);
        let seen = asyncrt_tests::Log::new();
        let log = seen.clone();
        let payload = asyncrt_tests::OnDrop::new(move || {
            drop(holder);
            log.push(value.is_error());
        });
        let outer = AsyncValueRef::create_ready(&device, payload);
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
            let _outer = outer;
            panic!("unwinding");
        }));
        assert!(unwound.is_err());
        assert_eq!(seen.take(), [true]);
    });
}
