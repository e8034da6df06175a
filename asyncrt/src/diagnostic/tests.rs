use std::panic::panic_any;

use super::*;

#[derive(Debug, thiserror::Error)]
#[error("cannot load the schema")]
struct LoadError(#[source] std::io::Error);

#[test]
fn conversions_are_located_at_the_users_line() {
    fn read() -> Result<()> {
        Err(std::io::Error::other("gone"))?
    }
    let line = line!();
    let noted = Diagnostic::new("outer").with_note("inner");
    assert_eq!(
        read().unwrap_err().location().unwrap().line(),
        Some(line - 2)
    );
    for error in [&noted, &noted.notes()[0]] {
        let location = error.location().unwrap();
        assert_eq!(
            (location.file(), location.line()),
            (file!(), Some(line + 1))
        );
        assert_eq!(error.input_location(), None);
    }
}

#[test]
fn changing_a_diagnostic_leaves_its_clones_alone() {
    let plain = Diagnostic::new("bad");
    let placed = plain.clone().at(Location::new("a", 1, 2)).with_note("why");
    let rough = Location::offset("b", 16);
    assert_eq!(plain.to_string(), "bad");
    assert!(plain.notes().is_empty());
    assert!(plain.is_same(&plain.clone()) && !plain.is_same(&placed));
    assert_eq!(placed.or_at(rough.clone()).to_string(), "a:1:2: bad");
    assert_eq!(plain.or_at(rough).to_string(), "b:0x10: bad");
}

#[test]
fn debug_is_a_whole_report() {
    let error = Diagnostic::from_error(LoadError(std::io::Error::other("disk full")));
    let caller = error.location().unwrap().clone();
    let error = error
        .at(Location::new("a.proto", 3, 9))
        .with_note(Diagnostic::new("first").with_note("nested"))
        .with_note("second");
    assert!(error.downcast_ref::<LoadError>().is_some());
    assert!(error.downcast_ref::<std::io::Error>().is_none());
    assert_eq!(
        format!("{error:?}").lines().collect::<Vec<_>>(),
        [
            &format!("a.proto:3:9: cannot load the schema [Failed, raised at {caller}]"),
            "  caused by: disk full",
            "  note: first",
            "    note: nested",
            "  note: second",
        ]
    );
}

#[test]
fn a_diagnostic_is_not_wrapped_twice() {
    let error = Diagnostic::cancelled();
    assert!(Diagnostic::from_error(error.clone()).is_same(&error));
}

#[test]
fn a_long_chain_of_notes_needs_no_stack() {
    const LINKS: usize = if cfg!(miri) { 100 } else { 200_000 };
    let chain = || {
        let mut error = Diagnostic::new("root");
        for _ in 0..LINKS {
            error = Diagnostic::new("link").with_note(error);
        }
        let copy = error.clone().at(Location::offset("a", 0));
        assert_eq!(format!("{copy:?}").lines().count(), LINKS + 1);
    };
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    thread.spawn(chain).unwrap().join().unwrap();
}

#[test]
fn shared_notes_are_expanded_once() {
    let mut error = Diagnostic::new("root");
    for _ in 0..64 {
        error = Diagnostic::new("both").with_note(&error).with_note(&error);
    }
    assert_eq!(format!("{error:?}").lines().count(), 2 * 64 + 1);
}

#[test]
fn a_panic_keeps_its_text_and_its_payload_cannot_unwind() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic_any(Bomb);
        }
    }
    let payloads: [Box<dyn Any + Send>; 2] = [Box::new("boom"), Box::new("boom".to_owned())];
    for payload in payloads {
        let error = Diagnostic::panicked(payload);
        assert_eq!(error.message(), "a task panicked: boom");
        assert_eq!(error.location(), None);
    }
    assert_eq!(
        Diagnostic::panicked(Box::new(Bomb)).kind(),
        ErrorKind::Panicked
    );
}

#[test]
fn cycle_keys_are_picked_by_type() {
    let keys: Vec<Arc<dyn Any + Send + Sync>> = vec![Arc::new(2u8), Arc::new("x"), Arc::new(1u8)];
    let error = Diagnostic::cycle("cycle".into(), keys).with_note("kept");
    assert_eq!(error.cycle_keys::<u8>().collect::<Vec<_>>(), [&2, &1]);
    assert_eq!(error.cycle_keys::<u16>().count(), 0);
}
