//! The state word, the waiter list and the count.

use asyncrt::ErrorKind::{Abandoned, Failed};
use asyncrt::internals::closed_device;
use asyncrt_loom_tests::{Data, bounded, exhaustive, note, race, race3};

use crate::fixtures::{Outcome, Value, expect, expect_unique, outcome, pending, unwrap};

/// The waiters that a value has before the race.
#[derive(Clone, Copy)]
enum Fill {
    Empty,
    Inline,
    Listed,
    InlineAndListed,
}

const FILLS: [Fill; 4] = [
    Fill::Empty,
    Fill::Inline,
    Fill::Listed,
    Fill::InlineAndListed,
];

fn filled(fill: Fill, expected: Outcome) -> (Value, Value) {
    let (a, b) = pending();
    if let Fill::Inline | Fill::InlineAndListed = fill {
        a.and_then_sync(expect(expected));
    }
    if let Fill::Listed | Fill::InlineAndListed = fill {
        a.and_then_sync(too_large_for_inline(expect(expected)));
    }
    (a, b)
}

fn too_large_for_inline(
    waiter: impl FnOnce(asyncrt::Result<&Data>) + Send,
) -> impl FnOnce(asyncrt::Result<&Data>) + Send {
    let ballast = [0_u64; 4];
    move |result| {
        std::hint::black_box(ballast);
        waiter(result);
    }
}

/// Plain loom never lets the reader go second, as the completer's load hides the reader's.
#[test]
fn poll_against_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        race(
            || match value.try_get().map(Data::get) {
                Some(7) => note("ready"),
                Some(other) => panic!("read {other}"),
                None => note("pending"),
            },
            || producer.emplace(Data::new(7)),
        );
    })
    .reaches(["pending", "ready"]);
}

fn add_waiter_and_complete(fill: Fill) {
    let (producer, value) = filled(fill, Ok(7));
    race(
        || value.and_then_sync(expect(Ok(7))),
        || producer.emplace(Data::new(7)),
    );
    assert_eq!(unwrap(value), 7);
}

#[test]
fn waiter_against_completer() {
    for fill in [Fill::Empty, Fill::Inline, Fill::Listed] {
        exhaustive(move || add_waiter_and_complete(fill));
    }
}

#[test]
fn third_waiter_against_completer() {
    bounded(4, || add_waiter_and_complete(Fill::InlineAndListed));
}

#[test]
fn large_waiter_against_error() {
    exhaustive(|| {
        let (producer, value) = pending();
        race(
            || value.and_then_async(too_large_for_inline(expect(Err(Failed)))),
            || producer.set_to_error("failed"),
        );
        assert!(value.is_error() && value.is_unique());
    });
}

#[test]
fn two_waiters() {
    for fill in FILLS {
        exhaustive(move || {
            let (producer, value) = filled(fill, Ok(7));
            race(
                || value.and_then_sync(expect(Ok(7))),
                || value.and_then_sync(expect(Ok(7))),
            );
            producer.emplace(Data::new(7));
            assert_eq!(unwrap(value), 7);
        });
    }
}

#[test]
fn two_waiters_against_completer() {
    bounded(2, || {
        let (producer, value) = pending();
        race3(
            || value.and_then_async(expect(Ok(7))),
            || value.and_then_async(expect(Ok(7))),
            || producer.emplace(Data::new(7)),
        );
        assert_eq!(unwrap(value), 7);
    });
}

#[test]
fn two_completers() {
    bounded(3, || {
        let (a, b) = pending();
        let value = a.clone();
        let copy = value.map(Data::get);
        let won = race(
            || a.try_emplace(Data::new(7)).is_ok(),
            || b.try_set_to_error("failed"),
        );
        let (winner, expected) = match won {
            (true, false) => ("payload", Ok(7)),
            (false, true) => ("error", Err(Failed)),
            _ => panic!("exactly one must win: {won:?}"),
        };
        note(winner);
        assert_eq!(outcome(value.result().unwrap()), expected);
        assert_eq!(copy.try_get().copied(), expected.ok());
    })
    .reaches(["error", "payload"]);
}

#[test]
fn two_completers_with_the_last_handles() {
    exhaustive(|| {
        let (a, b) = pending();
        let won = race(
            || a.try_emplace(Data::new(1)).is_ok(),
            || b.try_emplace(Data::new(2)).is_ok(),
        );
        assert_ne!(won.0, won.1);
    });
}

#[test]
fn last_drop_against_completer() {
    for fill in FILLS {
        exhaustive(move || {
            let (producer, value) = filled(fill, Ok(7));
            race(|| drop(value), || producer.emplace(Data::new(7)));
        });
    }
}

/// A payload with no destructor takes a shorter way out.
#[test]
fn last_drop_of_plain_data_against_completer() {
    exhaustive(|| {
        let (promise, value) = asyncrt::AsyncValueRef::<u8>::promise(closed_device());
        race(|| drop(value), || promise.emplace(7));
    });
}

#[test]
fn last_drop_against_waiter() {
    for fill in FILLS {
        exhaustive(move || {
            let (a, b) = filled(fill, Err(Abandoned));
            race(|| drop(a), move || b.and_then_sync(expect(Err(Abandoned))));
        });
    }
}

#[test]
fn last_drop_against_owned_waiter() {
    for fill in FILLS {
        exhaustive(move || {
            let (a, b) = filled(fill, Err(Abandoned));
            let waiter = expect(Err(Abandoned));
            race(
                || drop(a),
                || b.and_then_sync_owned(|value| waiter(value.result().unwrap())),
            );
        });
    }
}

#[test]
fn last_drop_against_waiter_and_completer() {
    bounded(2, || {
        let (producer, a) = pending();
        let b = a.clone();
        race3(
            || drop(a),
            move || b.and_then_async(expect(Ok(7))),
            || producer.emplace(Data::new(7)),
        );
    });
}

#[test]
fn last_drop_against_two_completers() {
    bounded(2, || {
        let (a, b) = pending();
        let c = a.clone();
        let ((), b_won, c_won) = race3(
            || drop(a),
            || b.try_emplace(Data::new(1)).is_ok(),
            || c.try_emplace(Data::new(2)).is_ok(),
        );
        assert_ne!(b_won, c_won);
    });
}

#[test]
fn two_owned_waiters_with_the_last_handles() {
    exhaustive(|| {
        let (a, b) = pending();
        let give_up = |value: Value| {
            let waiter = expect(Err(Abandoned));
            value.and_then_async_owned(|value| waiter(value.result().unwrap()));
        };
        race(|| give_up(a), || give_up(b));
    });
}

#[test]
fn two_readers_with_the_last_handles() {
    exhaustive(|| {
        let a = Value::create_ready(closed_device(), Data::new(7));
        let b = a.clone();
        race(
            move || assert_eq!(a.clone().get().get(), 7),
            move || assert_eq!(b.get().get(), 7),
        );
    });
}

#[test]
fn unwrap_against_reader() {
    exhaustive(|| {
        let a = Value::create_ready(closed_device(), Data::new(7));
        let b = a.clone();
        race(
            || note(a.try_unwrap().map_or("shared", |_| "unique")),
            move || assert_eq!(b.get().get(), 7),
        );
    })
    .reaches(["shared", "unique"]);
}

#[test]
fn waiter_against_dropped_promise() {
    exhaustive(|| {
        let (promise, value) = Value::promise(closed_device());
        race(
            move || value.and_then_sync(expect(Err(Abandoned))),
            || drop(promise),
        );
    });
}

#[test]
fn only_consumer_finds_the_value_unique() {
    let consumers: [fn(Value); 3] = [
        |value| value.and_then_sync_owned(expect_unique(7)),
        |value| value.and_then_async_owned(expect_unique(7)),
        |value| {
            if value.is_ready() {
                assert_eq!(unwrap(value), 7);
            }
        },
    ];
    for consume in consumers {
        exhaustive(move || {
            let (producer, value) = pending();
            race(|| consume(value), || producer.emplace(Data::new(7)));
        });
    }
}

#[test]
fn map_owned_against_completer() {
    exhaustive(|| {
        let (producer, value) = pending();
        let (moved, ()) = race(
            || value.map_owned(|data| data),
            || producer.emplace(Data::new(7)),
        );
        assert_eq!(unwrap(moved), 7);
    });
}

/// Each puts back the word that it found, so the other may lock a word that it loaded before that.
#[test]
fn two_threads_take_the_lock() {
    exhaustive(|| {
        let ((value, _other), turns) = (pending(), Data::new(0));
        let turn =
            || asyncrt::internals::while_locked(value.as_any(), || turns.set(turns.get() + 1));
        race(turn, turn);
        assert_eq!(turns.get(), 2);
    });
}
