//! Errors that nest as deeply as the graphs that made them.

use asyncrt::{Diagnostic, ErrorKind};
use asyncrt_tests::{Drops, OnDrop, on_small_stack, single_threaded};
use std::error::Error;
use std::fmt;
use std::panic::resume_unwind;

const LINKS: usize = 30_000;

#[derive(Clone, Copy, Debug)]
enum Style {
    /// Has a text of its own, and the inner error as its source.
    Source,
    /// Passes both `Display` and `source` on.
    Transparent,
    Quotes,
    QuotesTwice,
    QuotesTheReport,
}

#[derive(Debug)]
struct Link(Style, Diagnostic);

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(style, inner) = self;
        match style {
            Style::Source => f.write_str("an input failed"),
            Style::Transparent => fmt::Display::fmt(inner, f),
            Style::Quotes => write!(f, "in pass é: {inner}"),
            Style::QuotesTwice => write!(f, "{inner} and {}", inner.message()),
            Style::QuotesTheReport => write!(f, "in a pass: {inner:?}"),
        }
    }
}

impl Error for Link {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self.0 {
            Style::Transparent => self.1.source(),
            _ => Some(&self.1),
        }
    }
}

fn chain(style: Style, links: usize) -> Diagnostic {
    let wrap = |inner, _| Diagnostic::from_error(Link(style, inner));
    (0..links).fold(Diagnostic::new("the root"), wrap)
}

#[test]
fn chains_through_a_users_type_are_printed_and_dropped_in_little_stack_and_space() {
    on_small_stack(|| {
        use Style::*;
        for style in [Source, Transparent, Quotes, QuotesTwice, QuotesTheReport] {
            let error = chain(style, LINKS);
            assert!(error.message().len() <= 512, "{style:?}");
            let report = format!("{error:?}");
            assert!(report.contains("the root"), "{style:?}");
            assert!(report.len() < LINKS * 1500, "{style:?}: {}", report.len());
        }
    });
}

#[test]
fn an_abridged_message_keeps_its_ends_and_a_shallow_one_is_whole() {
    let deep = chain(Style::Quotes, 1000);
    assert!(deep.message().starts_with("in pass é: ") && deep.message().ends_with("the root"));
    assert_eq!(
        chain(Style::Quotes, 200).message(),
        "in pass é: ".repeat(200) + "the root"
    );
    let long = Link(Style::Quotes, Diagnostic::new("x".repeat(1 << 20)));
    assert!(Diagnostic::from_error(long).message().len() > 1 << 20);
}

#[test]
fn chains_through_panic_payloads_need_little_stack_and_space() {
    struct Holder(#[expect(dead_code)] Diagnostic);
    on_small_stack(|| {
        let device = single_threaded();
        let payloads: [fn(Diagnostic) -> Box<dyn std::any::Any + Send>; 3] = [
            |inner| Box::new(Holder(inner)),
            |inner| Box::new(inner),
            |inner| Box::new(format!("unwrapped: {inner:?}")),
        ];
        for payload in payloads {
            let mut error = Diagnostic::new("the root");
            for _ in 0..LINKS / 6 {
                let failed = device.spawn(move || -> u8 { resume_unwind(payload(error)) });
                error = device.wait_owned(failed).unwrap_err();
            }
            assert_eq!(error.kind(), ErrorKind::Panicked);
            assert!(error.message().len() < 16 << 10);
        }
    });
}

#[test]
fn every_link_is_dropped_though_some_panic() {
    struct Owner<T>(T);
    impl<T> fmt::Debug for Owner<T> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("owner")
        }
    }
    impl<T> fmt::Display for Owner<T> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("owner")
        }
    }
    impl<T> Error for Owner<T> {}

    let drops = Drops::new();
    let mut error = Diagnostic::new("the root");
    for _ in 0..100 {
        let bomb = OnDrop::new(|| resume_unwind(Box::new("in a drop")));
        error = Diagnostic::from_error(Owner((bomb, drops.token(), error)));
    }
    drop(error);
    assert_eq!(drops.count(), 100);
}

#[test]
fn a_source_that_is_its_own_source_ends_the_report() {
    #[derive(Debug)]
    struct Circular;
    impl fmt::Display for Circular {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Circular {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }
    on_small_stack(|| {
        let report = format!("{:?}", Diagnostic::from_error(Circular));
        assert!(report.lines().count() < 2000);
    });
}
