//! A value's future, which trades its handle for one that the completer delivers.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use asyncrt::ValueFuture;
use asyncrt_loom_tests::{Data, bounded, exhaustive, note, race, race3};

use crate::fixtures::{Value, pending, unwrap};

/// A waker that counts its wakes in plain memory.
struct Wakes(Data);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.set(self.0.get() + 1);
    }
}

/// Polls with a new waker. Keep that until the race is over, as loom does not see an `Arc`'s count.
fn poll(future: &mut ValueFuture<Data>) -> (Option<Value>, Arc<Wakes>) {
    let wakes = Arc::new(Wakes(Data::new(0)));
    let waker = Waker::from(wakes.clone());
    match Pin::new(future).poll(&mut Context::from_waker(&waker)) {
        Poll::Ready(value) => (Some(value.unwrap().into_inner()), wakes),
        Poll::Pending => (None, wakes),
    }
}

fn polled(value: Value) -> (ValueFuture<Data>, Arc<Wakes>) {
    let mut future = value.into_future();
    let (value, wakes) = poll(&mut future);
    assert!(value.is_none());
    (future, wakes)
}

/// A poll races with the completion. If it is too early, its own waker must be woken.
fn poll_against_completer(producer: Value, mut future: ValueFuture<Data>) {
    let ((early, wakes), ()) = race(
        || {
            let (value, wakes) = poll(&mut future);
            (value.map(unwrap), wakes)
        },
        || producer.emplace(Data::new(7)),
    );
    note(if early.is_some() { "ready" } else { "woken" });
    let payload = early.unwrap_or_else(|| {
        assert_eq!(wakes.0.get(), 1);
        unwrap(poll(&mut future).0.expect("ready once woken"))
    });
    assert_eq!(payload, 7);
}

#[test]
fn first_poll_against_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        poll_against_completer(producer, value.into_future());
    })
    .reaches(["ready", "woken"]);
}

#[test]
fn later_poll_against_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        let (future, _first) = polled(value);
        poll_against_completer(producer, future);
    })
    .reaches(["ready", "woken"]);
}

#[test]
fn withdrawal_against_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        let (future, wakes) = polled(value);
        race(|| drop(future), || producer.emplace(Data::new(7)));
        note(["withdrawn", "woken"][usize::from(wakes.0.get())]);
    })
    .reaches(["withdrawn", "woken"]);
}

#[test]
fn withdrawal_against_abandonment() {
    exhaustive(|| {
        let (producer, value) = pending();
        let (future, _wakes) = polled(value);
        race(|| drop(future), || drop(producer));
    });
}

#[test]
fn one_of_two_futures_leaves() {
    bounded(2, || {
        let (producer, value) = pending();
        let ((leaving, _wakes), mut staying) = (polled(value.clone()), value.into_future());
        let ((), (early, wakes), ()) = race3(
            || drop(leaving),
            || poll(&mut staying),
            || producer.emplace(Data::new(7)),
        );
        let value = early.unwrap_or_else(|| {
            assert_eq!(wakes.0.get(), 1);
            poll(&mut staying).0.expect("ready once woken")
        });
        assert_eq!(unwrap(value), 7);
    });
}

/// The newcomer locks the value and puts the same word back.
#[test]
fn a_second_future_joins_the_first_against_the_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        let (first, _first_wakes) = polled(value.clone());
        drop(first);
        let mut second = value.into_future();
        let ((early, _wakes), ()) = race(
            || {
                let polled = poll(&mut second);
                drop(second);
                polled
            },
            || producer.emplace(Data::new(7)),
        );
        note(if early.is_some() { "ready" } else { "joined" });
    })
    .reaches(["ready", "joined"]);
}

#[test]
fn two_futures_leave_a_delivered_list() {
    exhaustive(|| {
        let (producer, value) = pending();
        let ((first, _a), (second, _b)) = (polled(value.clone()), polled(value));
        producer.emplace(Data::new(7));
        race(|| drop(first), || drop(second));
    });
}
