//! The work-stealing deque. Under loom it starts with 2 slots, and a thief that sees 4 entries or
//! more takes 2.

use std::sync::{Arc, Mutex};

use asyncrt::internals::{Deque, Stealer, Task};
use asyncrt_loom_tests::{bounded, exhaustive, note, race, race3};

use crate::fixtures::chore;

fn push(deque: &Deque, count: usize) {
    (0..count).for_each(|_| deque.push(Task::new(chore())));
}

fn holding(count: usize) -> (Deque, Stealer) {
    let deque = Deque::new();
    push(&deque, count);
    let stealer = deque.stealer();
    (deque, stealer)
}

/// Runs up to `limit` tasks, and says how many.
fn pop(deque: &Deque, limit: usize) -> usize {
    let tasks = std::iter::from_fn(|| deque.pop());
    tasks.take(limit).map(Task::run).count()
}

fn drain(deque: &Deque) -> usize {
    pop(deque, usize::MAX)
}

/// Steals once, runs all that it got, and says how many that was.
fn steal(stealer: &Stealer) -> usize {
    let own = Deque::new();
    stealer.steal(&own).map(Task::run).iter().count() + drain(&own)
}

fn note_loot(count: usize) {
    note(["nothing", "one", "batch"][count]);
}

#[test]
fn pop_against_steal_of_the_last_entry() {
    exhaustive(|| {
        let (deque, stealer) = holding(1);
        let (popped, stolen) = race(|| drain(&deque), || steal(&stealer));
        assert_eq!(popped + stolen, 1);
        note_loot(stolen);
    })
    .reaches(["nothing", "one"]);
}

#[test]
fn pop_against_two_steals() {
    exhaustive(|| {
        let (deque, stealer) = holding(2);
        let (popped, stolen) = race(|| drain(&deque), || steal(&stealer) + steal(&stealer));
        assert_eq!(popped + stolen, 2);
    });
}

#[test]
fn pop_against_two_thieves() {
    bounded(2, || {
        let (deque, stealer) = holding(2);
        let (popped, a, b) = race3(|| drain(&deque), || steal(&stealer), || steal(&stealer));
        assert_eq!(popped + a + b, 2);
    });
}

/// The thief may have seen all 4 entries, so the owner must keep clear of the first 2 even after it
/// has made the deque short.
#[test]
fn pop_against_batch_steal() {
    exhaustive(|| {
        let (deque, stealer) = holding(4);
        let (popped, stolen) = race(|| drain(&deque), || steal(&stealer));
        assert_eq!(popped + stolen, 4);
        note_loot(stolen);
    })
    .reaches(["nothing", "one", "batch"]);
}

/// The deque is long, yet a thief takes one entry at a time and the owner always takes the newest.
#[test]
fn strictly_lifo_pop_against_steals() {
    bounded(3, || {
        let (deque, order) = (Deque::strictly_lifo(), Arc::new(Mutex::new(Vec::new())));
        for number in 0..4 {
            let (order, chore) = (order.clone(), chore());
            deque.push(Task::new(move || {
                chore();
                order.lock().unwrap().push(number);
            }));
        }
        let stealer = deque.stealer();
        let thief = || {
            let own = Deque::new();
            let stolen = [(); 2].map(|()| stealer.steal(&own));
            assert!(own.pop().is_none(), "the thief took a batch");
            stolen
        };
        let (popped, stolen) = race(|| drain(&deque), thief);
        note(["two", "one", "nothing"][popped - 2]);
        stolen.into_iter().flatten().rev().for_each(Task::run);
        assert_eq!(*order.lock().unwrap(), [3, 2, 1, 0]);
    })
    .reaches(["nothing", "one", "two"]);
}

/// Taking from the head lets the owner forget how long the deque once was.
#[test]
fn forgetting_the_peak_against_batch_steal() {
    bounded(3, || {
        let (deque, stealer) = holding(5);
        let owner = || {
            let newest = pop(&deque, 2);
            deque.pop_oldest().map(Task::run).iter().count() + newest + drain(&deque)
        };
        let (popped, stolen) = race(owner, || steal(&stealer));
        assert_eq!(popped + stolen, 5);
    });
}

#[test]
fn push_against_steal() {
    exhaustive(|| {
        let (deque, stealer) = holding(0);
        let ((), stolen) = race(|| push(&deque, 2), || steal(&stealer));
        assert_eq!(drain(&deque) + stolen, 2);
        note_loot(stolen);
    })
    .reaches(["nothing", "one"]);
}

#[test]
fn push_after_pop_against_steal() {
    bounded(3, || {
        let (deque, stealer) = holding(2);
        let owner = || {
            let popped = pop(&deque, 1);
            push(&deque, 1);
            popped
        };
        let (popped, stolen) = race(owner, || steal(&stealer) + steal(&stealer));
        assert_eq!(popped + stolen + drain(&deque), 3);
    });
}

/// The deque is full, so the push reuses the stolen entry's slot or else grows the buffer.
#[test]
fn slot_reuse_or_growth_against_steal() {
    exhaustive(|| {
        let (deque, stealer) = holding(2);
        let ((), stolen) = race(|| push(&deque, 1), || steal(&stealer));
        assert_eq!((stolen, drain(&deque)), (1, 2));
    });
}

#[test]
fn growing_twice_against_steals() {
    bounded(2, || {
        let (deque, stealer) = holding(2);
        let ((), stolen) = race(|| push(&deque, 3), || steal(&stealer) + steal(&stealer));
        assert_eq!(stolen + drain(&deque), 5);
    });
}

#[test]
fn shrinking_against_steal() {
    exhaustive(|| {
        let (deque, stealer) = holding(3);
        assert_eq!(pop(&deque, 2), 2);
        let owner = || {
            let popped = drain(&deque);
            deque.shrink();
            push(&deque, 1);
            popped
        };
        let (popped, stolen) = race(owner, || steal(&stealer));
        assert_eq!(popped + stolen + drain(&deque), 2);
    });
}
