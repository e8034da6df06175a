//! The event that a blocked thread sleeps on.

use asyncrt::internals::{Signal, closed_device};
use asyncrt_loom_tests::{Data, Flag, bounded, exhaustive, race, race3};

use crate::fixtures::{pending, unwrap};

#[test]
fn set_against_wait() {
    exhaustive(|| {
        let (signal, data) = (Signal::new(1), Data::new(0));
        race(
            || {
                if !signal.is_set() {
                    signal.wait();
                }
                assert_eq!(data.get(), 7);
            },
            || {
                data.set(7);
                signal.set();
            },
        );
    });
}

#[test]
fn two_events_against_wait() {
    bounded(3, || {
        let (signal, a, b) = (Signal::new(2), Data::new(0), Data::new(0));
        let happen = |data: &Data| {
            data.set(7);
            signal.count_down();
        };
        let wait = || {
            signal.wait();
            assert_eq!((a.get(), b.get()), (7, 7));
        };
        race3(wait, || happen(&a), || happen(&b));
    });
}

#[test]
fn interrupt_against_wait() {
    exhaustive(|| {
        let signal = Signal::new(1);
        race(
            || {
                signal.wait();
                assert_eq!(signal.take_verdict().unwrap().message(), "why");
            },
            || signal.interrupt("why".into()),
        );
    });
}

/// A notification is used up by whichever `park` it meets, even one that another has ended.
#[test]
fn two_unparks_against_park() {
    exhaustive(|| {
        let (signal, flag) = (Signal::new(1), Flag::default());
        race(
            || {
                while !flag.is_raised() {
                    signal.park();
                }
            },
            || {
                signal.unpark();
                flag.raise();
                signal.unpark();
            },
        );
    });
}

/// As in `block_on`, where a wake may come between the last one and the next poll.
#[test]
fn set_against_rearm() {
    exhaustive(|| {
        let (signal, flag) = (Signal::new(1), Flag::default());
        signal.set();
        race(
            || {
                signal.rearm();
                if !flag.is_raised() {
                    signal.wait();
                }
            },
            || {
                flag.raise();
                signal.set();
            },
        );
    });
}

#[test]
fn wait_against_completion() {
    exhaustive(|| {
        let (producer, value) = pending();
        race(
            || {
                assert_eq!(closed_device().wait(&value).unwrap().get(), 7);
                assert_eq!(unwrap(value), 7);
            },
            || producer.emplace(Data::new(7)),
        );
    });
}

#[test]
fn wait_for_two_against_their_completions() {
    bounded(2, || {
        let ((set_a, a), (set_b, b)) = (pending(), pending());
        race3(
            move || {
                let inputs = (&a, &b);
                let (a, b) = closed_device().wait(&inputs).unwrap();
                assert_eq!((a.get(), b.get()), (1, 2));
            },
            || set_a.emplace(Data::new(1)),
            || set_b.emplace(Data::new(2)),
        );
    });
}

#[test]
fn wait_owned_against_completion() {
    bounded(3, || {
        let (producer, value) = pending();
        race(
            || assert_eq!(closed_device().wait_owned(value).unwrap().get(), 7),
            || producer.emplace(Data::new(7)),
        );
    });
}

#[test]
fn block_on_against_completion() {
    bounded(3, || {
        let (producer, value) = pending();
        race(
            || assert_eq!(closed_device().block_on(value.take()).unwrap().get(), 7),
            || producer.emplace(Data::new(7)),
        );
    });
}
