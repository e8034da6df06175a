//! Shows diagnostics with their source, by `miette`: a severity, a range and a note.
//!
//! The plain-text renderer here needs no further crates. With `miette`'s `fancy` feature, its
//! `GraphicalReportHandler` draws the same report with colours and underlines.

use asyncrt::{Diagnostic, Location, Severity};
use miette::{LabeledSpan, MietteDiagnostic, NamedSource, NarratableReportHandler, Report};

const FILE: &str = "shop.proto";
const SOURCE: &str = "import \"unused.proto\";\nmessage Order {}\nmessage Order {}\n";

fn check() -> [Diagnostic; 2] {
    let first = Diagnostic::new("first defined here").at(Location::bytes(FILE, 31..36));
    [
        Diagnostic::warning("this import is not used").at(Location::bytes(FILE, 7..21)),
        Diagnostic::new("`Order` is defined twice")
            .at(Location::bytes(FILE, 48..53))
            .with_note(first),
    ]
}

fn to_miette(diagnostic: &Diagnostic) -> Report {
    let underline = |part: &Diagnostic| {
        let range = part.input_location()?.byte_range()?;
        Some(LabeledSpan::at(range, part.message()))
    };
    let severity = match diagnostic.severity() {
        Severity::Warning => miette::Severity::Warning,
        Severity::Advice => miette::Severity::Advice,
        _ => miette::Severity::Error,
    };
    let parts = std::iter::once(diagnostic).chain(diagnostic.notes());
    let shown = MietteDiagnostic::new(diagnostic.message())
        .with_severity(severity)
        .with_labels(parts.filter_map(underline));
    Report::new(shown).with_source_code(NamedSource::new(FILE, SOURCE))
}

fn main() -> std::fmt::Result {
    let mut text = String::new();
    for diagnostic in check() {
        NarratableReportHandler::new().render_report(&mut text, &*to_miette(&diagnostic))?;
    }
    print!("{text}");
    Ok(())
}
