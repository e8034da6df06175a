//! Cancellation and cycle finding.
//!
//! The device here only collects its tasks, so that a model can run two of them on two threads
//! without the pool's own races multiplying the orders to try.

use std::future::pending;
use std::sync::Arc;

use asyncrt::{AsyncValueRef, ErrorKind, Memo, TaskGroup};
use asyncrt_loom_tests::{Data, Flag, bounded, exhaustive, note, race, stop_exploring};

use crate::fixtures::Shelf;

fn kind<T>(value: &AsyncValueRef<T>) -> Option<ErrorKind> {
    assert!(value.is_ready(), "nothing is left to complete the value");
    value.diagnostic().map(|error| error.kind())
}

/// A closure either runs and keeps its result, or is dropped unrun. Whoever finds the
/// group drained sees the member's value and all that it did.
#[test]
fn cancel_races_the_start_of_a_closure() {
    exhaustive(|| {
        let (device, shelf) = Shelf::device();
        let (group, runs) = (TaskGroup::new(&device), Arc::new(Data::new(0)));
        let counted = runs.clone();
        let member = group.spawn(move || counted.set(1));
        let task = shelf.take();
        let cancel = || {
            group.cancel();
            let drained = group.drained();
            if drained.is_ready() {
                note("drained at once");
                assert_eq!(runs.get(), u8::from(kind(&member).is_none()));
            }
            drained
        };
        let (drained, ()) = race(cancel, || task.run());
        stop_exploring();
        shelf.run_the_rest();
        match (runs.get(), kind(&member)) {
            (1, None) => note("ran"),
            (0, Some(ErrorKind::Cancelled)) => note("never started"),
            other => panic!("the runs and the value disagree: {other:?}"),
        }
        assert!(drained.is_ready() && Arc::strong_count(&runs) == 1);
    })
    .reaches(["ran", "never started", "drained at once"]);
}

/// Only the group can wake this future, so a `cancel` that misses its first suspension
/// would leave it pending.
#[test]
fn cancel_races_the_first_poll_of_a_future() {
    exhaustive(|| {
        let (device, shelf) = Shelf::device();
        let (group, polled) = (TaskGroup::new(&device), Arc::new(Flag::default()));
        let (flag, data) = (polled.clone(), Data::new(0));
        let member = group.spawn_future::<()>(async move {
            let _data = data;
            flag.raise();
            pending().await
        });
        let task = shelf.take();
        race(|| group.cancel(), || task.run());
        note(match (polled.is_raised(), member.is_ready()) {
            (false, _) => "never started",
            (true, true) => "saw the cancel itself",
            (true, false) => "was woken",
        });
        stop_exploring();
        shelf.run_the_rest();
        assert_eq!(kind(&member), Some(ErrorKind::Cancelled));
        assert!(group.drained().is_ready());
    })
    .reaches(["never started", "saw the cancel itself", "was woken"]);
}

/// A member must not start on an input that arrived after `cancel` returned, even if it
/// was being polled by then.
#[test]
fn cancel_and_then_an_input_race_a_members_poll() {
    bounded(4, || {
        let (device, shelf) = Shelf::device();
        let (group, input) = (TaskGroup::new(&device), AsyncValueRef::allocate(&device));
        let member = group.spawn_after(input.clone(), |_: &Data| ());
        let task = shelf.take();
        let cancel = || {
            group.cancel();
            input.emplace(Data::new(0));
        };
        race(cancel, || task.run());
        stop_exploring();
        shelf.run_the_rest();
        assert_eq!(kind(&member), Some(ErrorKind::Cancelled));
    });
}

/// Each thread adds one edge of a cycle of two, and each query would
/// swallow the other's error if it got the chance.
#[test]
fn two_threads_close_one_cycle() {
    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let memo = Memo::<u8, ()>::new(&device, "q");
        let values = [0, 1].map(|key| {
            let (again, data) = (memo.clone(), Data::new(key));
            memo.get_or_spawn(&key, || async move {
                _ = again.get(&(1 - data.get())).unwrap().await;
                Ok(())
            })
        });
        let (a, b) = (shelf.take(), shelf.take());
        race(|| a.run(), || b.run());
        note(match values.each_ref().map(AsyncValueRef::is_ready) {
            [true, true] => "both saw the cycle in their first poll",
            [false, false] => panic!("nobody found the cycle"),
            _ => "one was woken",
        });
        stop_exploring();
        shelf.run_the_rest();
        for value in &values {
            assert_eq!(kind(value), Some(ErrorKind::Cycle));
            let text = value.diagnostic().unwrap().message();
            assert_eq!(text, "dependency cycle: q(0) -> q(1) -> q(0)");
        }
    })
    .reaches(["both saw the cycle in their first poll", "one was woken"]);
}
