//! `Diagnostic` and `Location`.

use crate::common::*;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceError, Diagnostic, ErrorKind, Location};
use std::error::Error;
use std::{fmt, io, ptr};

#[derive(Debug, PartialEq)]
struct Unresolved(&'static str);

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unresolved name {}", self.0)
    }
}

impl Error for Unresolved {}

fn place(line: u32) -> Location {
    Location::new("a.proto", line, 7)
}

#[test]
fn a_diagnostic_is_one_pointer_and_an_ordinary_error() {
    fn boxed(error: impl Error + Clone + Send + Sync + 'static) -> Box<dyn Error> {
        Box::new(error)
    }
    assert_eq!(size_of::<Diagnostic>(), size_of::<usize>());
    assert_eq!(boxed(Diagnostic::new("bad")).to_string(), "bad");
    assert!(format!("{:?}", Diagnostic::new("bad")).contains("bad"));
}

#[test]
fn a_clone_shares_the_message() {
    let error = Diagnostic::new(String::from("bad"));
    let clone = error.clone();
    assert!(ptr::eq(error.message(), clone.message()));
}

#[test]
fn a_new_diagnostic_has_only_its_message() {
    let error = Diagnostic::new("bad");
    assert_eq!((error.kind(), error.message()), (ErrorKind::Failed, "bad"));
    assert!(error.notes().is_empty());
    assert_eq!(error.input_location(), None);
    assert_eq!(error.cycle_keys::<u32>().count(), 0);
    assert_eq!(error.downcast_ref::<Unresolved>(), None);
}

#[test]
fn each_constructor_records_its_caller() {
    let first = (Diagnostic::new("bad"), line!());
    let second = (Diagnostic::from_error(Unresolved("x")), line!());
    let third = (Diagnostic::cancelled(), line!());
    for (error, line) in [first, second, third] {
        let location = error.location().unwrap().to_string();
        assert!(
            location.starts_with(&format!("{}:{line}:", file!())),
            "{location}"
        );
    }
}

#[test]
fn cancelled_has_its_own_kind() {
    assert_eq!(Diagnostic::cancelled().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_place_in_the_input_replaces_the_caller_and_is_displayed() {
    let error = Diagnostic::new("bad").at(place(3));
    assert_eq!(error.location(), Some(&place(3)));
    assert_eq!(error.input_location(), Some(&place(3)));
    assert_eq!(error.to_string(), "a.proto:3:7: bad");
    assert_eq!(error.message(), "bad");
}

#[test]
fn at_replaces_a_place_and_or_at_keeps_it() {
    let placed = Diagnostic::new("bad").or_at(place(1));
    assert_eq!(placed.input_location(), Some(&place(1)));
    assert_eq!(
        placed.clone().or_at(place(2)).input_location(),
        Some(&place(1))
    );
    assert_eq!(placed.at(place(2)).input_location(), Some(&place(2)));
}

#[test]
fn notes_keep_their_order_and_their_places() {
    let error = Diagnostic::new("redefined")
        .with_note(Diagnostic::new("first here").at(place(1)))
        .with_note("rename one");
    let notes: Vec<_> = error.notes().iter().map(ToString::to_string).collect();
    assert_eq!(notes, ["a.proto:1:7: first here", "rename one"]);
    assert_eq!(error.to_string(), "redefined");
}

#[test]
fn adding_to_a_diagnostic_leaves_its_clones_unchanged() {
    let original = Diagnostic::new("bad");
    let changed = [
        original.clone().at(place(1)),
        original.clone().or_at(place(1)),
        original.clone().with_note("note"),
    ];
    assert_eq!(original.input_location(), None);
    assert!(original.notes().is_empty());
    assert!(changed.iter().all(|error| error.message() == "bad"));
}

#[test]
fn a_wrapped_error_can_be_recovered_after_additions() {
    let original = Diagnostic::from_error(Unresolved("x"));
    let placed = original.clone().at(place(1)).with_note("note");
    for error in [original, placed] {
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(error.message(), "unresolved name x");
        assert_eq!(error.downcast_ref(), Some(&Unresolved("x")));
        assert!(error.downcast_ref::<io::Error>().is_none());
    }
}

#[test]
fn strings_io_errors_and_device_errors_convert() {
    assert_eq!(Diagnostic::from("bad").message(), "bad");
    assert_eq!(Diagnostic::from(String::from("bad")).message(), "bad");

    let error = Diagnostic::from(io::Error::new(io::ErrorKind::NotFound, "no a.proto"));
    assert_eq!(error.message(), "no a.proto");
    assert_eq!(
        error.downcast_ref::<io::Error>().unwrap().kind(),
        io::ErrorKind::NotFound
    );

    let refusal = CpuDevice::builder().threads(0).build().unwrap_err();
    let text = refusal.to_string();
    let error = Diagnostic::from(refusal);
    assert_eq!(error.message(), text);
    assert!(error.downcast_ref::<DeviceError>().is_some());
}

#[test]
fn locations_sort_by_file_and_then_by_number() {
    let lines = [("a", 9, 2), ("a", 9, 10), ("a", 10, 1), ("b", 1, 1)];
    let lines = lines.map(|(file, line, column)| Location::new(file, line, column));
    let offsets = [("a", 9), ("a", 10), ("b", 0)].map(|(file, at)| Location::offset(file, at));
    assert!(lines.is_sorted_by(|a, b| a < b));
    assert!(offsets.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_location_displays_its_file_and_position() {
    assert_eq!(place(3).to_string(), "a.proto:3:7");
    let offset = Location::offset("a.wasm", 7).to_string();
    assert!(
        offset.starts_with("a.wasm") && offset.contains('7'),
        "{offset}"
    );
}

#[test]
fn every_holder_of_a_failed_value_sees_the_whole_error() {
    everywhere(|device| {
        let error = Diagnostic::from_error(Unresolved("x"))
            .at(place(3))
            .with_note("note");
        let value = AsyncValueRef::<u32>::create_error(device, error);
        let seen = [
            device.wait_owned(value.clone()).unwrap_err(),
            device.block_on(value.clone().take()).unwrap_err(),
            device
                .wait_owned(value.clone().map_owned(|n| n))
                .unwrap_err(),
            device.wait(&value).unwrap_err(),
            value.diagnostic().unwrap().clone(),
        ];
        for error in seen {
            assert_eq!(error.to_string(), "a.proto:3:7: unresolved name x");
            assert_eq!(error.notes().len(), 1);
            assert_eq!(error.downcast_ref(), Some(&Unresolved("x")));
        }
    });
}
