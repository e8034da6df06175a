//! Cancellation, shared computations and cycle finding.
//!
//! The device here only collects its tasks, so that a model can run two of them on two threads
//! without the pool's own races multiplying the orders to try.

use std::fmt;
use std::future::pending;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use asyncrt::{AsyncValueRef, Diagnostic, ErrorKind, Limiter, Memo, OnceMap, TaskGroup};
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
    bounded(3, || {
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

/// Asks for `key` in `group`. Key 1 asks for key 0 in its first poll. Neither ever ends by itself.
fn ask(memo: &Memo<u8, ()>, group: &TaskGroup, key: u8) -> AsyncValueRef<()> {
    let (again, origin) = (memo.clone(), group.clone());
    memo.get_or_spawn_in(group, &key, || async move {
        if key == 1 {
            ask(&again, &origin, 0);
        }
        pending().await
    })
}

/// The second group either saves the computation or starts another, and never gets a cancelled one.
#[test]
fn cancel_races_a_second_group_that_asks() {
    bounded(3, || {
        let (device, shelf) = Shelf::device();
        let memo = Memo::new(&device, "q");
        let [a, b] = [(); 2].map(|()| TaskGroup::new(&device));
        let first = ask(&memo, &a, 0);
        shelf.run_the_rest();
        let (_, second) = race(|| a.cancel(), || ask(&memo, &b, 0));
        stop_exploring();
        shelf.run_the_rest();
        note(["saved", "started again"][usize::from(first.is_ready())]);
        assert!(!second.is_ready() && a.drained().is_ready());
        b.cancel();
        shelf.run_the_rest();
        assert_eq!(kind(&second), Some(ErrorKind::Cancelled));
    })
    .reaches(["saved", "started again"]);
}

/// What a shared computation asks for lives, whichever group is its sponsor at that moment.
#[test]
fn a_change_of_sponsor_races_the_computation_that_asks() {
    bounded(5, || {
        let (device, shelf) = Shelf::device();
        let memo = Memo::new(&device, "q");
        let [a, b] = [(); 2].map(|()| TaskGroup::new(&device));
        let values = [ask(&memo, &a, 1), ask(&memo, &b, 1)];
        let task = shelf.take();
        race(|| a.cancel(), || task.run());
        stop_exploring();
        shelf.run_the_rest();
        assert!(memo.len() == 2 && a.drained().is_ready());
        b.cancel();
        shelf.run_the_rest();
        assert!(memo.is_empty() && b.drained().is_ready());
        assert_eq!(kind(&values[0]), Some(ErrorKind::Cancelled));
    });
}

/// A member that a shared computation starts lives while either group does, and no longer.
#[test]
fn a_change_of_sponsor_races_the_computation_that_starts_a_member() {
    bounded(3, || {
        let (device, shelf) = Shelf::device();
        let memo = Memo::<u8, ()>::new(&device, "q");
        let [a, b] = [(); 2].map(|()| TaskGroup::new(&device));
        let [_, value] = [&a, &b].map(|group| {
            let origin = group.clone();
            let start = || async move { origin.spawn_future(pending()).take().await };
            memo.get_or_spawn_in(group, &0, start)
        });
        let task = shelf.take();
        race(|| a.cancel(), || task.run());
        stop_exploring();
        shelf.run_the_rest();
        assert!(!value.is_ready() && a.drained().is_ready());
        b.cancel();
        shelf.run_the_rest();
        assert!(b.drained().is_ready());
        assert_eq!(kind(&value), Some(ErrorKind::Cancelled));
    });
}

/// A key is compared under no lock, and so may be removed meanwhile. Either thread may drop it.
#[test]
fn removing_a_key_races_comparing_it() {
    struct Key(Data);
    impl Clone for Key {
        fn clone(&self) -> Self {
            Self(Data::new(self.0.get()))
        }
    }
    impl PartialEq for Key {
        fn eq(&self, other: &Self) -> bool {
            self.0.get() == other.0.get()
        }
    }
    impl Eq for Key {}
    impl Hash for Key {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    impl fmt::Debug for Key {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("key")
        }
    }
    bounded(3, || {
        let (device, shelf) = Shelf::device();
        let (memo, key) = (Memo::new(&device, "q"), Key(Data::new(1)));
        // It is kept, so that the value's count orders nothing for the key.
        let _value = memo.get_or_spawn(&key, || async { Ok(()) });
        shelf.run_the_rest();
        let (removed, found) = race(|| memo.remove(&key), || memo.get(&key));
        stop_exploring();
        assert!(removed.is_some());
        note(["missed", "found"][usize::from(found.is_some())]);
    })
    .reaches(["missed", "found"]);
}

/// Only a cancellation can wake the computation, and whoever sees it sees what came before.
#[test]
fn cancel_races_the_first_poll_of_a_computation() {
    bounded(4, || {
        let (device, shelf) = Shelf::device();
        let (memo, group) = (Memo::new(&device, "q"), TaskGroup::new(&device));
        let (value, reason) = (ask(&memo, &group, 0), Data::new(0));
        let task = shelf.take();
        let cancel = || {
            reason.set(7);
            group.cancel();
        };
        race(cancel, || {
            task.run();
            if value.is_ready() {
                assert_eq!(reason.get(), 7);
                note("saw the cancel itself");
            }
        });
        stop_exploring();
        shelf.run_the_rest();
        assert_eq!(kind(&value), Some(ErrorKind::Cancelled));
    })
    .reaches(["saw the cancel itself"]);
}

/// The future is dropped before its computation takes any lock that the canceller has held.
#[test]
fn a_cancelled_computations_destructor_sees_what_came_before() {
    struct Reader(Arc<Data>);
    impl Drop for Reader {
        fn drop(&mut self) {
            assert_eq!(self.0.get(), 7);
        }
    }

    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let (memo, group) = (Memo::<u8, ()>::new(&device, "q"), TaskGroup::new(&device));
        let reason = Arc::new(Data::new(0));
        let reader = Reader(reason.clone());
        let value = memo.get_or_spawn_in(&group, &0, || async move {
            let _reader = reader;
            pending().await
        });
        let task = shelf.take();
        let cancel = || {
            reason.set(7);
            group.cancel();
        };
        race(cancel, || task.run());
        note(["was woken", "saw the cancel itself"][usize::from(value.is_ready())]);
        stop_exploring();
        shelf.run_the_rest();
        assert_eq!(kind(&value), Some(ErrorKind::Cancelled));
    })
    .reaches(["saw the cancel itself", "was woken"]);
}

/// A held task is taken out of its queue, although its turn never comes.
#[test]
fn cancel_races_joining_a_limiters_queue() {
    bounded(5, || {
        let (device, shelf) = Shelf::device();
        let (limiter, group) = (Limiter::new(&device, 1), TaskGroup::new(&device));
        limiter.spawn(1, || ());
        let ahead = shelf.take();
        let (_, member) = race(|| group.cancel(), || limiter.spawn_in(&group, 1, || ()));
        stop_exploring();
        shelf.run_the_rest();
        assert_eq!(kind(&member), Some(ErrorKind::Cancelled));
        assert!(group.drained().is_ready());
        ahead.run();
    });
}

/// One thread computes. The other waits for that, or takes over if it fails for a passing reason.
#[test]
fn two_threads_claim_one_key() {
    for fails in [false, true] {
        bounded(3, move || {
            let (map, runs) = (OnceMap::<u8, u8>::new("q"), Data::new(0));
            let ask = || {
                let compute = || {
                    runs.set(runs.get() + 1);
                    match runs.get() {
                        1 if fails => Err(Diagnostic::cancelled()),
                        run => Ok(run),
                    }
                };
                map.get_or_compute(&0, compute).ok().copied()
            };
            let mut results: [_; 2] = race(ask, ask).into();
            results.sort();
            assert_eq!(results, if fails { [None, Some(2)] } else { [Some(1); 2] });
        });
    }
}

#[test]
fn two_threads_close_one_cycle_of_claims() {
    bounded(2, || {
        fn ask(map: &OnceMap<u8, ()>, key: u8) -> Option<String> {
            let swallows = || {
                drop(ask(map, 1 - key));
                Ok(())
            };
            Some(map.get_or_compute(&key, swallows).err()?.to_string())
        }
        let map = OnceMap::new("q");
        let texts: [_; 2] = race(|| ask(&map, 0), || ask(&map, 1)).into();
        let text = "dependency cycle: q(0) -> q(1) -> q(0)";
        assert_eq!(texts.each_ref().map(Option::as_deref), [Some(text); 2]);
    });
}
