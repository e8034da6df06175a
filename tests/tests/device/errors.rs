//! Panic payloads, severities, ranges, and errors of other types.

use asyncrt::{Diagnostic, Location, OrDiagnostic, Severity};
use asyncrt_tests::{Drops, OnDrop, on_each_device, panic_message, single_threaded};
use std::any::Any;
use std::cell::Cell;
use std::num::ParseIntError;
use std::panic::{catch_unwind, resume_unwind};

fn panicked_with(payload: impl Any + Send) -> Diagnostic {
    let device = single_threaded();
    let failed = device.spawn(|| -> u8 { resume_unwind(Box::new(payload)) });
    device.wait_owned(failed).unwrap_err()
}

#[test]
fn a_payload_reaches_every_consumer_and_one_takes_it() {
    on_each_device(|device| {
        let failed = device.spawn(|| -> u8 { resume_unwind(Box::new(Cell::new(7_u8))) });
        let mapped = device.wait_owned(failed.map(|n| n + 1)).unwrap_err();
        let direct = device.wait(&failed).unwrap_err().with_note("changed");
        assert_eq!(mapped.with_panic_payload(Cell::<u8>::get), Some(7));
        assert_eq!(direct.with_panic_payload(|_: &String| ()), None);

        let taken = direct.take_panic_payload().unwrap();
        assert_eq!(taken.downcast_ref(), Some(&Cell::new(7_u8)));
        assert!(mapped.take_panic_payload().is_none());
        let resumed = catch_unwind(|| mapped.resume_panic()).unwrap_err();
        assert!(resumed.is::<Diagnostic>());
    });
}

#[test]
fn a_payload_can_be_inspected_but_not_taken_from_inside_an_inspection() {
    let error = panicked_with(7_u8);
    let inner = error.with_panic_payload(|_: &u8| {
        assert!(error.take_panic_payload().is_none());
        error.with_panic_payload(|n: &u8| *n)
    });
    assert_eq!(inner, Some(Some(7)));
    let resumed = catch_unwind(|| error.resume_panic()).unwrap_err();
    assert_eq!(resumed.downcast_ref(), Some(&7_u8));
}

#[test]
fn a_payload_is_dropped_with_the_last_clone_and_cannot_unwind() {
    let drops = Drops::new();
    let bomb = OnDrop::new(|| resume_unwind(Box::new("in a drop")));
    let error = panicked_with((drops.token(), bomb));
    drop(error.clone());
    assert_eq!(drops.count(), 0);
    drop(error);
    assert_eq!(drops.count(), 1);
}

#[test]
fn a_severity_is_shown_and_leaves_clones_alone() {
    let error = Diagnostic::new("unused");
    let advice = error.clone().with_severity(Severity::Advice);
    assert_eq!(error.severity(), Severity::Error);
    assert_eq!(advice.to_string(), "advice: unused");
    assert_eq!(advice.message(), "unused");
    assert!(Severity::Error < Diagnostic::warning("unused").severity());
}

#[test]
fn ranges_sort_by_start_then_end_and_never_end_early() {
    let at = |line| Location::new("a", line, 5);
    assert!(at(1) < at(1).to(1, 6) && at(1).to(1, 6) < at(1).to(9, 1) && at(1).to(9, 1) < at(2));
    assert_eq!(at(3).to(1, 1), at(3).to(3, 5));
    assert_eq!(format!("{:?}", at(3).to(4, 1)), "Location(a:3:5..4:1)");
    assert_eq!((at(3).end_line(), at(3).byte_range()), (None, None));
    let (start, end) = (9, 2);
    assert_eq!(Location::bytes("a", start..end).byte_range(), Some(9..9));
    let misuse = panic_message(|| _ = Location::offset("a", 1).to(1, 1));
    assert!(misuse.contains("Location::bytes"), "{misuse}");
}

#[test]
fn any_error_converts_at_the_users_line_and_keeps_its_type() {
    let (error, line) = ("4x".parse::<u8>().or_diagnostic().unwrap_err(), line!());
    assert!(error.downcast_ref::<ParseIntError>().is_some());
    assert_eq!(error.location().unwrap().line(), Some(line));
    let again = Err::<(), _>(Diagnostic::cancelled()).or_diagnostic();
    assert_eq!(again.unwrap_err().kind(), asyncrt::ErrorKind::Cancelled);
}
