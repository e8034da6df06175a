//! The queue for work from outside the pool.

use std::sync::{Arc, Mutex};

use asyncrt::internals::{Injector, Task};
use asyncrt_loom_tests::{bounded, exhaustive, note, race, race3};

use crate::fixtures::chore;

fn push(injector: &Injector) {
    injector.push(Task::new(chore()));
}

fn pop(injector: &Injector) -> usize {
    injector.pop().map(Task::run).iter().count()
}

fn drain(injector: &Injector) -> usize {
    std::iter::from_fn(|| injector.pop()).map(Task::run).count()
}

#[test]
fn pushes_against_pops_keep_their_order() {
    exhaustive(|| {
        let (injector, order) = (Injector::new(), Arc::new(Mutex::new(Vec::new())));
        let push_numbered = |number| {
            let order = order.clone();
            injector.push(Task::new(move || order.lock().unwrap().push(number)));
        };
        race(
            || (0..3).for_each(push_numbered),
            || pop(&injector) + pop(&injector),
        );
        drain(&injector);
        assert_eq!(*order.lock().unwrap(), [0, 1, 2]);
    });
}

#[test]
fn two_pushes_against_pop() {
    exhaustive(|| {
        let injector = Injector::new();
        let ((), (), popped) = race3(|| push(&injector), || push(&injector), || pop(&injector));
        assert_eq!(popped + drain(&injector), 2);
    });
}

#[test]
fn push_against_two_pops() {
    bounded(3, || {
        let injector = Injector::new();
        push(&injector);
        let ((), a, b) = race3(|| push(&injector), || pop(&injector), || pop(&injector));
        assert_eq!(a + b + drain(&injector), 2);
    });
}

/// A pop that empties either queue must not hide a task that is going into the second.
#[test]
fn push_ahead_against_pops() {
    for first_is_ahead in [false, true] {
        exhaustive(move || {
            let injector = Injector::new();
            let push_ahead = || injector.push_ahead(Task::new(chore()));
            match first_is_ahead {
                true => push_ahead(),
                false => push(&injector),
            }
            let ((), popped) = race(push_ahead, || pop(&injector) + pop(&injector));
            note(["none", "one", "both"][popped]);
            assert_eq!(popped + drain(&injector), 2);
        })
        .reaches(["one", "both"]);
    }
}

/// A pop that empties the second queue must not hide a task that is going into the first.
#[test]
fn push_ahead_and_push_against_pops() {
    bounded(3, || {
        let injector = Injector::new();
        push(&injector);
        let ((), (), popped) = race3(
            || injector.push_ahead(Task::new(chore())),
            || push(&injector),
            || pop(&injector) + pop(&injector),
        );
        assert_eq!(popped + drain(&injector), 3);
    });
}

/// Looking at the oldest task must not hide one that is not spent.
#[test]
fn pushes_against_discarding_spent_tasks() {
    exhaustive(|| {
        let injector = Injector::new();
        let push_both = || {
            injector.push(Task::spent());
            push(&injector);
        };
        let discard = || {
            std::iter::from_fn(|| injector.pop_spent())
                .map(Task::run)
                .count()
        };
        let ((), discarded) = race(push_both, discard);
        note(["kept", "discarded"][discarded]);
        assert_eq!(discarded + drain(&injector), 2);
    })
    .reaches(["kept", "discarded"]);
}
