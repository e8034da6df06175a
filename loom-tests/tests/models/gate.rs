//! The gate through which a device's slot is reached.

use std::sync::Arc;

use asyncrt::internals::Gate;
use asyncrt_loom_tests::{Data, Flag, bounded, exhaustive, note, race, race3};

/// Reads the content if `epoch` is open. Each epoch's content is its own number.
fn visit(gate: &Gate<Data>, epoch: u8) {
    match gate.enter(epoch) {
        Some(content) => {
            assert_eq!(content.get(), epoch);
            note("admitted");
        }
        None => note("refused"),
    }
}

fn opened() -> Gate<Data> {
    let gate = Gate::new();
    gate.open(1, Data::new(1));
    gate
}

#[test]
fn open_against_enter() {
    exhaustive(|| {
        let gate = Gate::new();
        race(|| gate.open(1, Data::new(1)), || visit(&gate, 1));
        gate.close(1);
    })
    .reaches(["admitted", "refused"]);
}

#[test]
fn close_against_enter() {
    exhaustive(|| {
        let gate = opened();
        race(|| gate.close(1), || visit(&gate, 1));
        // It has been vacated, or this would panic.
        gate.open(2, Data::new(2));
    })
    .reaches(["admitted", "refused"]);
}

#[test]
fn two_closes_against_enter() {
    bounded(2, || {
        let gate = opened();
        race3(|| gate.close(1), || gate.close(1), || visit(&gate, 1));
        gate.open(2, Data::new(2));
    });
}

/// The closer reopens the gate as soon as it hears that the old content has been dropped.
#[test]
fn reopen_against_a_visitor_of_the_old_epoch() {
    struct Tenant(u8, Arc<Flag>);
    impl Drop for Tenant {
        fn drop(&mut self) {
            self.1.raise();
        }
    }

    exhaustive(|| {
        let (gate, gone) = (Gate::new(), Arc::new(Flag::default()));
        gate.open(1, Tenant(1, gone.clone()));
        race(
            || {
                gate.close(1);
                if gone.is_raised() {
                    gate.open(2, Tenant(2, gone.clone()));
                    note("reopened");
                }
            },
            || assert!(gate.enter(1).is_none_or(|tenant| tenant.0 == 1)),
        );
    })
    .reaches(["reopened"]);
}
