//! How serious a diagnostic is.

/// How serious a [`Diagnostic`](super::Diagnostic) is. The most serious sorts first.
///
/// It is for the reader. A value that is completed with a diagnostic has failed whatever its
/// severity, so report warnings to a [`DiagnosticSink`](crate::DiagnosticSink). The `underline`
/// example has `miette` show one, with its range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The input cannot be accepted.
    #[default]
    Error,
    /// The input is accepted, and is probably wrong.
    Warning,
    /// The input could be better.
    Advice,
}
