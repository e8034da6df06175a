//! The fork stack behind `join`. Under loom only its lowest level is public at first.

use asyncrt::internals::{ForkStack, Forker};
use asyncrt_loom_tests::{
    Data, Duty, Flag, bounded, exhaustive, note, race, race3, start_exploring,
};
use loom::thread;

use crate::fixtures::spawn_thread;

/// Joins two halves, of which the second borrows, writes and returns plain memory. It calls
/// `inside_b`.
fn join(forker: &Forker, inside_a: impl FnOnce(), inside_b: impl FnOnce() + Send) {
    let (borrowed, duty) = (Data::new(1), Duty::new());
    let ((), result) = forker.join(inside_a, || {
        borrowed.set(borrowed.get() + 1);
        duty.done();
        inside_b();
        Data::new(7)
    });
    assert_eq!((borrowed.get(), result.get()), (2, 7));
}

fn plain_join(forker: &Forker) {
    join(forker, || (), || ());
}

fn steal(victim: &ForkStack) -> bool {
    let stolen = Forker::new(&ForkStack::new()).steal(victim);
    note(if stolen { "stolen" } else { "kept" });
    stolen
}

#[test]
fn join_against_thief() {
    exhaustive(|| {
        let stack = ForkStack::new();
        race(|| plain_join(&Forker::new(&stack)), || steal(&stack));
    })
    .reaches(["kept", "stolen"]);
}

#[test]
fn join_against_two_thieves() {
    bounded(2, || {
        let stack = ForkStack::new();
        let owner = || plain_join(&Forker::new(&stack));
        let ((), a, b) = race3(owner, || steal(&stack), || steal(&stack));
        assert!(!(a && b));
    })
    .reaches(["kept", "stolen"]);
}

/// The second fork has the first one's address and slot.
#[test]
fn two_joins_in_turn_against_thief() {
    bounded(3, || {
        let stack = ForkStack::new();
        let forker = Forker::new(&stack);
        race(
            || (0..2).for_each(|_| plain_join(&forker)),
            || steal(&stack),
        );
    })
    .reaches(["kept", "stolen"]);
}

/// Runs `inside` above a fork that has been stolen, so that the next fork is both the oldest on
/// offer and private.
fn above_a_stolen_fork(forker: &Forker, stack: &ForkStack, inside: impl FnOnce()) {
    let steal_it_first = || {
        assert!(Forker::new(&ForkStack::new()).steal(stack));
        inside();
    };
    join(forker, steal_it_first, || ());
}

#[test]
fn private_fork_against_a_thief_that_makes_it_public() {
    exhaustive(|| {
        let stack = ForkStack::new();
        let forker = Forker::new(&stack);
        above_a_stolen_fork(&forker, &stack, || {
            race(|| plain_join(&forker), || steal(&stack));
        });
    })
    .reaches(["kept", "stolen"]);
}

/// The first fork leaves its slot stale, and the second thief runs no fence of its own.
#[test]
fn private_forks_against_two_thieves() {
    bounded(1, || {
        let stack = ForkStack::new();
        let forker = Forker::new(&stack);
        above_a_stolen_fork(&forker, &stack, || {
            let owner = || (0..2).for_each(|_| plain_join(&forker));
            race3(owner, || steal(&stack), || steal(&stack));
        });
    })
    .reaches(["kept", "stolen"]);
}

#[test]
fn nested_joins_against_thief() {
    bounded(2, || {
        let stack = ForkStack::new();
        let forker = Forker::new(&stack);
        let owner = || join(&forker, || plain_join(&forker), || ());
        if race(owner, || steal(&stack) & steal(&stack)).1 {
            note("both stolen");
        }
    })
    .reaches(["both stolen", "kept", "stolen"]);
}

/// After a theft the owner lowers the border, so that the next fork at that depth is private again.
#[test]
fn lowering_the_border_against_thief() {
    bounded(3, || {
        let stack = ForkStack::new();
        let forker = Forker::new(&stack);
        let mut thief = None;
        above_a_stolen_fork(&forker, &stack, || {
            above_a_stolen_fork(&forker, &stack, || ());
            let stack = stack.clone();
            start_exploring();
            thief = Some(spawn_thread(move || _ = steal(&stack)));
        });
        join(&forker, || plain_join(&forker), || ());
        thief.unwrap().join().unwrap();
    })
    .reaches(["kept", "stolen"]);
}

/// The owner may help with the stolen half's own fork, and never with the thief's next one.
#[test]
fn stealing_back() {
    loom::thread_local!(static FORKER: std::cell::OnceCell<Forker> = Default::default());
    fn with_forker(f: impl FnOnce(&Forker)) {
        FORKER.with(|forker| f(forker.get().unwrap()));
    }

    bounded(3, || {
        let (stack, owner) = (ForkStack::new(), thread::current().id());
        let on_owner = || thread::current().id() == owner;
        let enlist = |stack| FORKER.with(|forker| _ = forker.set(Forker::new(stack)));
        let stolen_half = || {
            let was_stolen = !on_owner();
            let descendant = || {
                if was_stolen && on_owner() {
                    note("stolen back");
                }
            };
            with_forker(|forker| join(forker, || (), descendant));
        };
        let thiefs_stack = ForkStack::new();
        race(
            || {
                enlist(&stack);
                with_forker(|forker| join(forker, || (), stolen_half));
            },
            || {
                enlist(&thiefs_stack);
                with_forker(|forker| {
                    if forker.steal(&stack) {
                        join(forker, || (), || assert!(!on_owner()));
                    }
                });
            },
        );
    })
    .reaches(["stolen back"]);
}

/// Spare threads and guests take over the stacks of those that have left.
#[test]
fn new_owner_against_old() {
    exhaustive(|| {
        let (stack, left, owners_own) = (ForkStack::new(), Flag::default(), Data::new(0));
        let own_and_join = || {
            let forker = Forker::new(&stack);
            owners_own.set(1);
            plain_join(&forker);
            owners_own.set(0);
        };
        race(
            || {
                own_and_join();
                left.raise();
            },
            || {
                if left.is_raised() {
                    own_and_join();
                    note("taken over");
                }
            },
        );
    })
    .reaches(["taken over"]);
}
