//! The diagnostic sink.

use asyncrt::{Diagnostic, DiagnosticSink, Location};
use asyncrt_tests::{on_each_device, on_small_stack};

fn at(file: &str, line: u32, message: &str) -> Diagnostic {
    Diagnostic::new(message).at(Location::new(file, line, 1))
}

#[test]
fn diagnostics_from_many_tasks_come_back_sorted_and_once_each() {
    on_each_device(|device| {
        let sink = DiagnosticSink::new();
        let report = |i: usize| {
            let sink = sink.clone();
            device.spawn(move || match i % 6 {
                0 => sink.push(at("b", 1, "x")),
                1 => sink.push(at("a", 10, "x")),
                2 => sink.push(at("a", 9, "y")),
                3 => sink.push("z"),
                4 => sink.push(at("a", 9, "x")),
                _ => sink.push("w"),
            })
        };
        device
            .wait(&(0..600).map(report).collect::<Vec<_>>())
            .unwrap();
        assert_eq!((sink.len(), sink.is_empty()), (6, false));
        let lines: Vec<_> = sink.take().iter().map(Diagnostic::to_string).collect();
        assert_eq!(
            lines,
            ["w", "z", "a:9:1: x", "a:9:1: y", "a:10:1: x", "b:1:1: x"]
        );
        assert!(sink.is_empty() && sink.take().is_empty());
    });
}

#[test]
fn not_even_the_debug_text_depends_on_the_order_of_arrival() {
    let all = [
        Diagnostic::new("same"),
        Diagnostic::new("same"),
        Diagnostic::new("same").with_note("one"),
        Diagnostic::new("same").with_note("two"),
        Diagnostic::new("same").with_note("two"),
        Diagnostic::cancelled(),
        Diagnostic::new(Diagnostic::cancelled().message()),
    ];
    let collect = |first: usize| {
        let sink = DiagnosticSink::default();
        all[first..]
            .iter()
            .chain(&all[..first])
            .for_each(|it| sink.push(it));
        assert_eq!(sink.len(), 5, "notes and kinds tell diagnostics apart");
        format!("{:?}", sink.take())
    };
    (1..all.len()).for_each(|first| assert_eq!(collect(first), collect(0)));
}

#[test]
fn text_is_located_at_the_caller() {
    let sink = DiagnosticSink::new();
    sink.push("here");
    assert_eq!(sink.take()[0].location().unwrap().file(), file!());
}

#[test]
fn deeply_nested_notes_are_compared_on_a_small_stack() {
    on_small_stack(|| {
        let sink = DiagnosticSink::new();
        for innermost in ["a", "b", "a"] {
            let wrap = |note, _| Diagnostic::new("while").with_note(note);
            sink.push((0..100_000).fold(Diagnostic::new(innermost), wrap));
        }
        assert_eq!(sink.len(), 2);
    });
}

#[test]
fn errors_come_before_warnings_and_are_no_duplicates_of_them() {
    let sink = DiagnosticSink::new();
    sink.push(Diagnostic::warning("a"));
    sink.push("b");
    sink.push("a");
    let errors = sink
        .take()
        .into_iter()
        .map(|it| it.severity() == asyncrt::Severity::Error);
    assert!(errors.eq([true, true, false]));
}

#[test]
fn notes_that_are_shared_are_compared_once() {
    asyncrt_tests::watchdog(|| {
        let double = |note: Diagnostic, _| Diagnostic::new("x").with_note(&note).with_note(&note);
        let sink = DiagnosticSink::new();
        (0..2).for_each(|_| sink.push((0..200).fold(Diagnostic::new("x"), double)));
        assert_eq!(sink.len(), 1);
    });
}
