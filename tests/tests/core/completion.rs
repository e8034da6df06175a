//! A value is completed once, by someone entitled to, and never changes again.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, ErrorKind};
use asyncrt_tests::{Drops, panic_message};
use std::ptr;

/// Every way to complete a value through a handle fails on `value`.
#[track_caller]
fn assert_refuses_completion(value: &AsyncValueRef<u32>) {
    let any = || AnyAsyncValueRef::from(value.clone());
    let target = || ready(value.device(), 99_u32);
    assert_eq!(value.clone().try_emplace(99), Err(99));
    assert!(!value.clone().try_set_to_error("late"));
    panic_message(|| value.clone().emplace(99));
    panic_message(|| value.clone().set_to_error("late"));
    panic_message(|| value.clone().complete(Ok(99)));
    panic_message(|| value.clone().complete(Err("late".into())));
    panic_message(|| value.clone().resolve_indirect(target()));
    panic_message(|| any().emplace(99_u32));
    panic_message(|| any().set_to_error("late"));
    panic_message(|| any().resolve_indirect(target()));
}

#[test]
fn a_ready_value_cannot_be_completed_again() {
    everywhere(|device| {
        let (allocated, indirect) = (pending(device), AsyncValueRef::create_indirect(device));
        allocated.clone().emplace(1);
        indirect.clone().emplace(1);
        for value in [ready(device, 1), allocated, indirect] {
            assert_refuses_completion(&value);
            assert_eq!(waited(&value), Ok(1));
            assert!(value.is_unique(), "each refused handle was dropped");
        }
    });
}

#[test]
fn a_failed_value_cannot_be_completed_again() {
    everywhere(|device| {
        let (allocated, indirect) = (pending(device), AsyncValueRef::create_indirect(device));
        allocated.clone().set_to_error("first");
        indirect.clone().set_to_error("first");
        for value in [failed(device, "first"), allocated, indirect] {
            assert_refuses_completion(&value);
            assert_eq!(error_message(&value), "first");
        }
    });
}

#[test]
fn a_value_that_has_a_producer_cannot_be_completed_through_a_handle() {
    everywhere(|device| {
        let (producer, input) = promise::<u32>(device);
        let indirect = AsyncValueRef::create_indirect(device);
        indirect.clone().resolve_indirect(input.clone());
        let (blocked_on, awaited) = (input.clone(), input.clone());
        let values = [
            input.map(|n| *n),
            input.try_map(|n| Ok(*n)),
            input.flat_map(move |n| ready(device, *n)),
            device.spawn_after(input.clone(), |n| *n),
            device.spawn(move || *device.wait(&blocked_on).unwrap()),
            device.spawn_future(async move { Ok(*awaited.await?) }),
            indirect,
            input,
        ];
        for value in &values {
            assert_refuses_completion(value);
            assert!(!value.is_ready());
        }
        producer.emplace(1);
        for value in &values {
            assert_eq!(waited(value), Ok(1));
        }
    });
}

#[test]
fn only_an_indirect_value_can_be_resolved() {
    everywhere(|device| {
        let value = pending(device);
        let message = panic_message(|| value.clone().resolve_indirect(ready(device, 1)));
        assert!(message.contains("create_indirect"), "{message}");
        value.clone().emplace(2);
        assert_eq!(waited(&value), Ok(2));
    });
}

#[test]
fn a_refused_payload_is_returned_or_dropped_once() {
    everywhere(|device| {
        let (first, late) = (Drops::new(), Drops::new());
        let value = ready(device, first.token());
        let returned = value.clone().try_emplace(late.token()).unwrap_err();
        assert_eq!(late.count(), 0);
        drop(returned);
        panic_message(|| value.clone().emplace(late.token()));
        assert_eq!((first.count(), late.count()), (0, 2));
    });
}

#[test]
fn of_two_racing_completers_exactly_one_wins() {
    on_pools(|device| {
        let make = |i| match i % 2 {
            0 => pending(device),
            _ => AsyncValueRef::create_indirect(device),
        };
        let values: Vec<_> = (0..RACES).map(make).collect();
        let watchers: Vec<_> = values.iter().map(|value| Form::Sync.watch(value)).collect();
        let (first, second) = race(
            (values.clone(), |value: AsyncValueRef<u32>| {
                value.try_emplace(1).is_ok()
            }),
            (values.clone(), |value: AsyncValueRef<u32>| {
                value.try_emplace(2).is_ok()
            }),
        );
        for (i, seen) in watchers.into_iter().enumerate() {
            assert_ne!(first[i], second[i]);
            let winner = Ok(if first[i] { 1 } else { 2 });
            assert_eq!((waited(&values[i]), finish(seen)), (winner, winner));
        }
    });
}

#[test]
fn of_a_payload_and_an_error_that_race_exactly_one_wins() {
    on_pools(|device| {
        let values = many_pending(device);
        let (emplaced, set) = race(
            (values.clone(), |value: AsyncValueRef<u32>| {
                value.try_emplace(1).is_ok()
            }),
            (values.clone(), |value: AsyncValueRef<u32>| {
                value.try_set_to_error("bad")
            }),
        );
        for (i, value) in values.iter().enumerate() {
            assert_ne!(emplaced[i], set[i]);
            assert_eq!(
                waited(value),
                if set[i] {
                    Err(ErrorKind::Failed)
                } else {
                    Ok(1)
                }
            );
        }
    });
}

#[test]
fn a_shared_payload_stays_where_it_is() {
    everywhere(|device| {
        let value = ready(device, [1_u32; 4]);
        let address = ptr::from_ref(value.get()).addr();
        let indirect = AsyncValueRef::create_indirect(device);
        indirect.clone().resolve_indirect(value.clone());
        assert!(value.clone().try_unwrap().is_err());
        assert!(device.wait_owned(indirect.clone()).is_err());
        for handle in [indirect, value] {
            assert_eq!(
                finish(handle.map(|payload| ptr::from_ref(payload).addr())),
                address
            );
        }
    });
}
