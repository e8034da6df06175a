//! Tasks that wait for several values.

use asyncrt::ErrorKind::Abandoned;
use asyncrt::internals::closed_device;
use asyncrt_loom_tests::{Data, Duty, bounded, exhaustive, race, race3};

use crate::fixtures::{Value, expect, pending, unwrap};

/// Joins a 1 and a 2, and must find both unique.
fn take_both(a: Value, b: Value) {
    let duty = Duty::new();
    closed_device().and_then_async((a, b), |(a, b)| {
        assert_eq!((unwrap(a), unwrap(b)), (1, 2));
        duty.done();
    });
}

fn sum(inputs: Vec<Value>) -> Value {
    closed_device().spawn_after(inputs, |inputs| {
        Data::new(inputs.iter().map(Data::get).sum())
    })
}

#[test]
fn two_inputs_arrive() {
    exhaustive(|| {
        let ((set_a, a), (set_b, b)) = (pending(), pending());
        take_both(a, b);
        race(
            || set_a.emplace(Data::new(1)),
            || set_b.emplace(Data::new(2)),
        );
    });
}

#[test]
fn three_inputs_arrive() {
    bounded(2, || {
        let [(set_a, a), (set_b, b), (set_c, c)] = [pending(), pending(), pending()];
        let sum = sum(vec![a, b, c]);
        race3(
            || set_a.emplace(Data::new(1)),
            || set_b.emplace(Data::new(2)),
            || set_c.emplace(Data::new(4)),
        );
        assert_eq!(unwrap(sum), 7);
    });
}

#[test]
fn joining_against_arrival() {
    bounded(3, || {
        let ((set_a, a), (set_b, b)) = (pending(), pending());
        race(
            || take_both(a, b),
            || {
                set_a.emplace(Data::new(1));
                set_b.emplace(Data::new(2));
            },
        );
    });
}

#[test]
fn joining_against_two_arrivals() {
    bounded(1, || {
        let ((set_a, a), (set_b, b)) = (pending(), pending());
        race3(
            || take_both(a, b),
            || set_a.emplace(Data::new(1)),
            || set_b.emplace(Data::new(2)),
        );
    });
}

#[test]
fn joining_one_value_twice_against_arrival() {
    bounded(3, || {
        let (producer, value) = pending();
        let inputs = vec![value.clone(), value];
        let (sum, ()) = race(|| sum(inputs), || producer.emplace(Data::new(3)));
        assert_eq!(unwrap(sum), 6);
    });
}

#[test]
fn joining_against_abandonment() {
    exhaustive(|| {
        let (producer, value) = pending();
        let ready = Value::create_ready(closed_device(), Data::new(1));
        let (sum, ()) = race(|| sum(vec![value, ready]), || drop(producer));
        sum.and_then_sync(expect(Err(Abandoned)));
    });
}
