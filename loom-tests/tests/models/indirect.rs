//! Indirect values, and the sets that find their rings.

use asyncrt::AnyAsyncValueRef;
use asyncrt::ErrorKind::{Abandoned, Cycle};
use asyncrt::internals::{Member, closed_device};
use asyncrt_loom_tests::{Data, bounded, exhaustive, note, race, race3};

use crate::fixtures::{Value, expect, expect_unique, pending, unwrap};

fn indirect() -> (Value, Value) {
    let value = Value::create_indirect(closed_device());
    (value.clone(), value)
}

#[test]
fn resolution_against_completion() {
    exhaustive(|| {
        let ((producer, target), (resolver, value)) = (pending(), indirect());
        value.and_then_sync_owned(expect_unique(7));
        race(
            || resolver.resolve_indirect(target),
            || producer.emplace(Data::new(7)),
        );
    });
}

#[test]
fn resolution_against_abandonment() {
    exhaustive(|| {
        let ((producer, target), (resolver, value)) = (pending(), indirect());
        value.and_then_sync(expect(Err(Abandoned)));
        race(|| resolver.resolve_indirect(target), || drop(producer));
    });
}

#[test]
fn only_consumer_against_forwarding() {
    exhaustive(|| {
        let ((producer, target), (resolver, value)) = (pending(), indirect());
        let (inner_resolver, inner) = indirect();
        resolver.resolve_indirect(inner);
        inner_resolver.resolve_indirect(target);
        race(
            || value.and_then_sync_owned(expect_unique(7)),
            || producer.emplace(Data::new(7)),
        );
    });
}

#[test]
fn uniqueness_against_forwarding_to_a_shared_target() {
    exhaustive(|| {
        let target = Value::create_ready(closed_device(), Data::new(7));
        let (resolver, value) = indirect();
        let shared = target.clone();
        race(
            || assert!(!value.is_unique()),
            || resolver.resolve_indirect(shared),
        );
    });
}

/// Loom does not see the type registry, so plain memory stands for the type's entry there.
#[test]
fn resolution_against_asking_for_the_type() {
    exhaustive(|| {
        let ((_producer, target), entry) = (pending(), Data::new(0));
        let value = AnyAsyncValueRef::create_indirect(closed_device());
        let resolver = value.clone();
        race(
            || {
                entry.set(7);
                resolver.resolve_indirect(target);
            },
            || {
                if value.is_type::<Data>() {
                    assert_eq!(entry.get(), 7);
                    note("typed");
                }
            },
        );
    })
    .reaches(["typed"]);
}

#[test]
fn two_resolvers() {
    bounded(3, || {
        let (a, value) = indirect();
        let b = a.clone();
        let won = race(
            || a.try_emplace(Data::new(1)).is_ok(),
            || b.try_emplace(Data::new(2)).is_ok(),
        );
        assert_ne!(won.0, won.1);
        note(if won.0 { "first" } else { "second" });
        assert_eq!(unwrap(value), if won.0 { 1 } else { 2 });
    })
    .reaches(["first", "second"]);
}

#[test]
fn two_threads_close_a_ring() {
    bounded(2, || {
        let ((a, to_a), (b, to_b)) = (indirect(), indirect());
        a.and_then_sync(expect(Err(Cycle)));
        b.and_then_sync(expect(Err(Cycle)));
        race(|| a.resolve_indirect(to_b), || b.resolve_indirect(to_a));
    });
}

#[test]
fn two_threads_unite_one_pair() {
    bounded(3, || {
        let [a, b] = <[Member; 2]>::default();
        let united = race(|| a.unite(&b), || b.unite(&a));
        assert_ne!(united.0, united.1);
    });
}

#[test]
fn three_threads_unite_a_ring() {
    bounded(1, || {
        let [a, b, c] = <[Member; 3]>::default();
        let united = race3(|| a.unite(&b), || b.unite(&c), || c.unite(&a));
        let refused = <[bool; 3]>::from(united).into_iter().filter(|&won| !won);
        assert_eq!(refused.count(), 1);
    });
}
