//! Indirect values: forwarding, chains and rings.

use crate::common::*;
use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind};
use asyncrt_tests::Drops;

type Value = AsyncValueRef<u32>;

fn indirect_values(device: DeviceRef, count: usize) -> Vec<Value> {
    (0..count).map(|_| Value::create_indirect(device)).collect()
}

/// Every order of `0..n`.
fn permutations(n: usize) -> Vec<Vec<usize>> {
    let Some(last) = n.checked_sub(1) else {
        return vec![Vec::new()];
    };
    let insert = |rest: &[usize], at| [&rest[..at], &[last], &rest[at..]].concat();
    permutations(last)
        .iter()
        .flat_map(|rest| (0..n).map(move |at| insert(rest, at)))
        .collect()
}

#[test]
fn waiters_added_at_any_stage_see_the_target_s_result() {
    everywhere(|device| {
        for result in [Ok(1), Err(ErrorKind::Failed)] {
            let (value, target) = (Value::create_indirect(device), pending(device));
            let watch = || Form::ALL.map(|form| form.watch(&value));
            let unresolved = watch();
            value.clone().resolve_indirect(target.clone());
            let resolved = watch();
            assert!(!value.is_ready());
            target.complete(result.map_err(|_| "bad".into()));
            assert_eq!(waited(&value), result);
            for watchers in [unresolved, resolved, watch()] {
                assert_eq!(watchers.map(finish), [result; 4]);
            }
        }
    });
}

#[test]
fn a_ready_target_passes_on_its_payload_or_error() {
    everywhere(|device| {
        let [good, bad] = [(); 2].map(|()| Value::create_indirect(device));
        good.clone().resolve_indirect(ready(device, 1));
        bad.clone().resolve_indirect(failed(device, "bad"));
        assert_eq!(waited(&good), Ok(1));
        assert_eq!(error_message(&bad), "bad");
        assert!(good.is_available() && bad.is_error());
    });
}

#[test]
fn the_target_s_payload_lives_as_long_as_any_value_that_points_at_it() {
    everywhere(|device| {
        let (drops, target) = (Drops::new(), AsyncValueRef::allocate(device));
        let [first, second] = [(); 2].map(|()| AsyncValueRef::create_indirect(device));
        first.clone().resolve_indirect(target.clone());
        second.clone().resolve_indirect(target.clone());
        target.emplace(drops.token());
        device.wait(&(&first, &second)).unwrap();
        assert!(!first.is_unique());
        drop(first);
        assert_eq!(drops.count(), 0);
        drop(second);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_chain_works_in_whatever_order_it_is_linked_and_completed() {
    everywhere(|device| {
        for order in permutations(4) {
            let chain = indirect_values(device, 4);
            for &i in &order {
                match chain.get(i + 1) {
                    Some(next) => chain[i].clone().resolve_indirect(next.clone()),
                    None => chain[i].clone().emplace(1),
                }
            }
            assert!(
                chain.iter().all(|value| waited(value) == Ok(1)),
                "{order:?}"
            );
            let head = chain.into_iter().next().unwrap();
            assert_eq!(head.try_unwrap().unwrap(), 1, "{order:?}");
        }
    });
}

#[test]
fn a_ring_closed_in_any_order_is_a_cycle_for_its_members_and_for_those_behind_them() {
    everywhere(|device| {
        for order in (1..=4).flat_map(permutations) {
            let ring = indirect_values(device, order.len());
            let [early, late] = [(); 2].map(|()| Value::create_indirect(device));
            early.clone().resolve_indirect(ring[0].clone());
            for &i in &order {
                ring[i]
                    .clone()
                    .resolve_indirect(ring[(i + 1) % ring.len()].clone());
            }
            late.clone().resolve_indirect(ring[0].clone());
            for value in ring.iter().chain([&early, &late]) {
                assert_eq!(waited(value), Err(ErrorKind::Cycle), "{order:?}");
            }
        }
    });
}

#[test]
fn a_ring_with_no_handle_left_tells_its_waiters_and_is_freed() {
    everywhere(|device| {
        let [a, b] = [(); 2].map(|()| Value::create_indirect(device));
        let watchers = [Form::Sync.watch(&a), Form::Sync.watch(&b)];
        a.clone().resolve_indirect(b.clone());
        b.resolve_indirect(a);
        assert_eq!(watchers.map(finish), [Err(ErrorKind::Cycle); 2]);
    });
}

#[test]
fn two_threads_that_close_a_ring_at_once_make_a_cycle() {
    on_pools(|device| {
        let (a, b) = (
            indirect_values(device, RACES),
            indirect_values(device, RACES),
        );
        let pairs = |from: &[Value], to: &[Value]| -> Vec<_> {
            from.iter().cloned().zip(to.iter().cloned()).collect()
        };
        let resolve = |(value, target): (Value, Value)| value.resolve_indirect(target);
        race((pairs(&a, &b), resolve), (pairs(&b, &a), resolve));
        assert!(
            a.iter()
                .chain(&b)
                .all(|value| waited(value) == Err(ErrorKind::Cycle))
        );
    });
}

#[test]
fn resolving_while_the_target_completes_loses_nothing() {
    on_pools(|device| {
        let (values, targets) = (indirect_values(device, RACES), many_pending(device));
        let pairs = values
            .iter()
            .cloned()
            .zip(targets.iter().cloned())
            .collect();
        race(
            (pairs, |(value, target): (Value, Value)| {
                value.resolve_indirect(target)
            }),
            (targets, |target: Value| target.emplace(1)),
        );
        assert!(values.into_iter().all(|value| finish(value) == 1));
    });
}

#[test]
fn a_flat_map_that_returns_its_own_result_is_a_cycle() {
    everywhere(|device| {
        let (producer, input) = promise::<Value>(device);
        let result = input.flat_map(Value::clone);
        producer.emplace(result.clone());
        assert_eq!(waited(&result), Err(ErrorKind::Cycle));
    });
}

#[test]
fn an_abandoned_indirect_value_cannot_be_completed() {
    everywhere(|device| {
        let (keep, kept) = promise(device);
        Value::create_indirect(device).and_then_async_owned(|value| keep.emplace(value));
        let abandoned = device.wait_owned(kept).unwrap();

        assert_eq!(abandoned.clone().try_emplace(1), Err(1));
        assert!(!abandoned.clone().try_set_to_error("late"));
        let (again, target) = (abandoned.clone(), pending(device));
        let message = asyncrt_tests::panic_message(|| again.resolve_indirect(target));
        assert!(message.contains("already complete"), "{message}");
        assert_eq!(waited(&abandoned), Err(ErrorKind::Abandoned));
    });
}

#[test]
fn a_payload_that_no_cast_wants_is_dropped_after_every_waiter_is_queued() {
    asyncrt_tests::on_each_pool(|device| {
        for watched in 0..2 {
            let untyped = asyncrt::AnyAsyncValueRef::create_indirect(device);
            let casts = [(); 2].map(|()| untyped.clone().cast::<u32>());
            let mapped = casts[watched].map(|n| *n);
            let seen = asyncrt_tests::Log::new();
            let log = seen.clone();
            untyped.emplace(asyncrt_tests::OnDrop::new(move || {
                log.push(asyncrt_tests::error_kind(device.wait(&mapped)));
            }));
            assert_eq!(seen.wait_for(1), [ErrorKind::TypeMismatch]);
        }
    });
}
