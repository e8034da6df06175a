//! The error that a failed value holds.

mod chain;
mod convert;
mod kind;
mod location;
mod panic;
mod payload;
mod render;
mod severity;

use std::any::Any;
use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use convert::OrDiagnostic;
pub use kind::ErrorKind;
pub use location::Location;
#[cfg(feature = "macros")]
pub(crate) use panic::panic_text;
pub(crate) use panic::{Contained, abort_on_unwind, discard_panic, unless_failed};
pub use severity::Severity;

/// A result whose error is a [`Diagnostic`] unless it says otherwise.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// An error with a message, a [kind](ErrorKind), a [severity](Severity), a place and notes.
///
/// It is one pointer, and a clone only bumps a count, so one failure can reach every consumer of
/// a value. `Display` gives one line for the user of your program. `Debug` adds the kind, the Rust
/// call site, the causes and the notes. To pass on an error of another type with `?`, see
/// [`OrDiagnostic`].
///
/// ```
/// use asyncrt::{Diagnostic, Location};
///
/// let first = Diagnostic::new("first defined here").at(Location::new("a.proto", 3, 9));
/// let error = Diagnostic::new("`Order` is defined twice")
///     .at(Location::new("b.proto", 7, 9))
///     .with_note(first);
///
/// assert_eq!(error.to_string(), "b.proto:7:9: `Order` is defined twice");
/// assert_eq!(error.notes()[0].to_string(), "a.proto:3:9: first defined here");
/// ```
#[derive(Clone)]
pub struct Diagnostic(Arc<Report>);

const _: () = assert!(size_of::<Option<Diagnostic>>() == size_of::<usize>());

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    severity: Severity,
    message: String,
    /// How deeply the message quotes the messages of other diagnostics.
    depth: u32,
    is_passing: bool,
    /// The Rust code that raised the error. A panic or a cycle has no single such place.
    caller: Option<Location>,
    /// The place in the user's input.
    input: Option<Location>,
    links: Links,
}

/// The parts of a report that can own other diagnostics.
#[derive(Clone, Default)]
struct Links {
    notes: Vec<Diagnostic>,
    wrapped: Option<Arc<dyn Error + Send + Sync>>,
    cycle_keys: Vec<Arc<dyn Any + Send + Sync>>,
    payload: Option<Arc<payload::Payload>>,
}

impl Report {
    fn new(kind: ErrorKind, message: String, caller: Option<Location>) -> Self {
        Self {
            kind,
            severity: Severity::Error,
            message,
            depth: 0,
            is_passing: matches!(
                kind,
                ErrorKind::Cancelled | ErrorKind::Limit | ErrorKind::TimedOut
            ),
            caller,
            input: None,
            links: Links::default(),
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        chain::release(std::mem::take(&mut self.links));
    }
}

impl Diagnostic {
    /// An error of kind [`Failed`](ErrorKind::Failed), located at the caller.
    #[must_use]
    #[track_caller]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Failed, message)
    }

    /// As [`new`](Self::new), with the severity [`Warning`](Severity::Warning).
    ///
    /// ```
    /// use asyncrt::{Diagnostic, Location};
    ///
    /// let unused = Diagnostic::warning("unused import").at(Location::new("a.proto", 2, 1).to(2, 20));
    /// assert_eq!(unused.to_string(), "a.proto:2:1: warning: unused import");
    /// ```
    #[must_use]
    #[track_caller]
    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(message).with_severity(Severity::Warning)
    }

    /// Wraps another error, whose text becomes the message. [`downcast_ref`](Self::downcast_ref)
    /// gives it back. A `Diagnostic` is not wrapped again, but returned as it is.
    ///
    /// If the text quotes a diagnostic, which quotes another, and so on for more than 256 levels, the
    /// message keeps only its first and last few hundred bytes. Past 8 levels it is kept to 64 KiB.
    ///
    /// ```
    /// use asyncrt::Diagnostic;
    /// use std::num::ParseIntError;
    ///
    /// let error = "4x".parse::<u32>().map_err(Diagnostic::from_error).unwrap_err();
    /// assert!(error.downcast_ref::<ParseIntError>().is_some());
    /// ```
    #[must_use]
    #[track_caller]
    pub fn from_error(error: impl Error + Send + Sync + 'static) -> Self {
        Self::wrap(Arc::new(error))
    }

    /// An error of kind [`Cancelled`](ErrorKind::Cancelled), for work that stops itself.
    #[must_use]
    #[track_caller]
    pub fn cancelled() -> Self {
        Self::of_kind(ErrorKind::Cancelled, "the work was cancelled")
    }

    /// An error of any kind, located at the caller.
    #[track_caller]
    pub(crate) fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        let caller = Some(Location::caller());
        Self(Arc::new(Report::new(kind, message.into(), caller)))
    }

    /// An error of any kind, located at a call that was noted earlier.
    pub(crate) fn of_kind_at(
        kind: ErrorKind,
        message: impl Into<String>,
        site: &'static std::panic::Location<'static>,
    ) -> Self {
        let caller = Some(Location::of_site(site));
        Self(Arc::new(Report::new(kind, message.into(), caller)))
    }

    /// For a caught panic: says what was being computed, and which call asked for it.
    pub(crate) fn while_computing(
        mut self,
        label: &str,
        site: &'static std::panic::Location<'static>,
    ) -> Self {
        let report = Arc::make_mut(&mut self.0);
        report.message += &format!(" (while computing {label})");
        report.caller = Some(Location::of_site(site));
        self
    }

    /// The error for a cycle of computations, with their keys in the cycle's order.
    pub(crate) fn cycle(message: String, keys: Vec<Arc<dyn Any + Send + Sync>>) -> Self {
        let mut report = Report::new(ErrorKind::Cycle, message, None);
        report.links.cycle_keys = keys;
        Self(Arc::new(report))
    }

    #[track_caller]
    fn wrap(error: Arc<dyn Error + Send + Sync>) -> Self {
        if let Some(diagnostic) = error.downcast_ref::<Self>() {
            return diagnostic.clone();
        }
        let caller = Some(Location::caller());
        let (message, quoted) = chain::quoting(|| error.to_string());
        let depth = quoted.saturating_add(1);
        let mut report = Report::new(ErrorKind::Failed, chain::abridged(message, depth), caller);
        report.depth = depth;
        report.is_passing = Self::has_passing_cause(&*error);
        report.links.wrapped = Some(error);
        Self(Arc::new(report))
    }

    /// Sets the place in your program's input that the error is about. Clones are unchanged.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        Arc::make_mut(&mut self.0).input = Some(location);
        self
    }

    /// Like [`at`](Self::at), but keeps a place that is already set. An outer pass can use it to
    /// supply a rough place without hiding an inner pass's exact one.
    #[must_use]
    pub fn or_at(self, location: Location) -> Self {
        match self.0.input {
            Some(_) => self,
            None => self.at(location),
        }
    }

    /// Adds a note after any others. Clones are unchanged, so a shared list is copied first. To add
    /// a note at each step of a long chain, make the earlier error a note of a new one.
    #[must_use]
    #[track_caller]
    pub fn with_note(mut self, note: impl Into<Diagnostic>) -> Self {
        let note = note.into();
        let report = Arc::make_mut(&mut self.0);
        report.is_passing |= note.is_passing();
        report.links.notes.push(note);
        self
    }

    /// Sets the severity. Clones are unchanged.
    #[must_use]
    pub fn with_severity(mut self, severity: Severity) -> Self {
        Arc::make_mut(&mut self.0).severity = severity;
        self
    }

    /// How serious it is: [`Error`](Severity::Error), unless it was made otherwise.
    #[must_use]
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// The class of failure.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without place or notes.
    #[must_use]
    pub fn message(&self) -> &str {
        chain::note_quote(self.0.depth);
        &self.0.message
    }

    /// The notes, in the order in which they were added.
    #[must_use]
    pub fn notes(&self) -> &[Diagnostic] {
        &self.0.links.notes
    }

    /// The place given to [`at`](Self::at), or else the Rust code that made the error. A cycle of
    /// computations has no Rust location. Nor has a caught panic, except that of a keyed computation.
    #[must_use]
    pub fn location(&self) -> Option<&Location> {
        self.input_location().or(self.0.caller.as_ref())
    }

    /// The place given to [`at`](Self::at), if any.
    #[must_use]
    pub fn input_location(&self) -> Option<&Location> {
        self.0.input.as_ref()
    }

    /// For a [`Cycle`](ErrorKind::Cycle) error, the cycle's keys of type `K`, in its order:
    /// the keys of memoised computations, or the `usize` indices of a graph's nodes. Empty for
    /// any other error.
    pub fn cycle_keys<K: 'static>(&self) -> impl Iterator<Item = &K> {
        let keys = self.0.links.cycle_keys.iter();
        keys.filter_map(|key| key.downcast_ref())
    }

    /// The error given to [`from_error`](Self::from_error), if it is an `E`.
    #[must_use]
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.links.wrapped.as_ref()?.downcast_ref()
    }

    /// Whether the same work could succeed if it were simply tried again: the error is `Cancelled`,
    /// `Limit` or `TimedOut`, has such a note or cause, or has been [marked](Self::mark_passing).
    #[inline]
    pub(crate) fn is_passing(&self) -> bool {
        self.0.is_passing
    }

    /// For an error that may be due to a passing failure. One that has clones stays as it is, since
    /// those may stand for failures that last.
    pub(crate) fn mark_passing(&mut self) {
        if let Some(report) = Arc::get_mut(&mut self.0) {
            report.is_passing = true;
        }
    }

    /// Whether the first diagnostic among the causes of `error` is passing. That one knows of the rest.
    fn has_passing_cause(error: &(dyn Error + 'static)) -> bool {
        // A user's `source` can go round in a cycle.
        const READ: usize = 1000;
        chain::looking_for_passing(|| {
            std::iter::successors(Some(error), |&cause| cause.source())
                .take(READ)
                .count();
        })
    }

    /// Whether the two are clones of one error.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it holds something of the user's that its text does not stand for. Notes are not looked at.
    #[cfg(feature = "query")]
    pub(crate) fn has_attachment(&self) -> bool {
        let links = &self.0.links;
        links.wrapped.is_some() || links.payload.is_some() || !links.cycle_keys.is_empty()
    }
}

impl Error for Diagnostic {
    /// A wrapped error's own text is already the message, so the chain goes on from its source.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if chain::ends_search(self.is_passing()) {
            return None;
        }
        let wrapped = self.0.links.wrapped.as_ref()?;
        // A transparent wrapper passes this call on to the diagnostic inside it, and only the calls
        // themselves can follow a chain of those.
        crate::stack::ensure(64 << 10, 1 << 20, || wrapped.source())
    }
}

// A shared report never changes, so a panic cannot leave one half-updated.
impl UnwindSafe for Diagnostic {}
impl RefUnwindSafe for Diagnostic {}

#[cfg(test)]
mod tests;
