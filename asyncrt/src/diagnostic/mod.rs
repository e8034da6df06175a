//! The error that a failed value holds.

mod kind;
mod location;
mod panic;
mod render;

use std::any::Any;
use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use kind::ErrorKind;
pub use location::Location;
pub(crate) use panic::{Contained, abort_on_unwind, discard_panic, panic_text, unless_failed};

/// A result whose error is a [`Diagnostic`] unless it says otherwise.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// An error with a message, a [kind](ErrorKind), a place and notes.
///
/// It is one pointer, and a clone only bumps a count, so one failure can reach every consumer of
/// a value. `Display` gives one line for the user of your program. `Debug` adds the kind, the Rust
/// call site, the causes and the notes.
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
    message: String,
    /// The Rust code that raised the error. A panic or a ring has no single such place.
    caller: Option<Location>,
    /// The place in the user's input.
    input: Option<Location>,
    notes: Vec<Diagnostic>,
    wrapped: Option<Arc<dyn Error + Send + Sync>>,
    cycle_keys: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Report {
    fn new(kind: ErrorKind, message: String, caller: Option<Location>) -> Self {
        Self {
            kind,
            message,
            caller,
            input: None,
            notes: Vec::new(),
            wrapped: None,
            cycle_keys: Vec::new(),
        }
    }
}

impl Drop for Report {
    /// Frees notes of notes in a loop: an error that gains one at each link of a long chain of
    /// values nests too deeply for recursion.
    fn drop(&mut self) {
        while let Some(note) = self.notes.pop() {
            if let Some(mut report) = Arc::into_inner(note.0) {
                self.notes.append(&mut report.notes);
            }
        }
    }
}

impl Diagnostic {
    /// An error of kind [`Failed`](ErrorKind::Failed), located at the caller.
    #[must_use]
    #[track_caller]
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Failed, message)
    }

    /// Wraps another error, whose text becomes the message. [`downcast_ref`](Self::downcast_ref)
    /// gives it back. A `Diagnostic` is not wrapped again, but returned as it is.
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

    /// The error for a caught panic. Never unwinds, whatever the payload's destructor does.
    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let message = format!("a task panicked: {}", panic_text(&*payload));
        discard_panic(payload);
        Self(Arc::new(Report::new(ErrorKind::Panicked, message, None)))
    }

    /// The error for a ring of computations, with their keys in the ring's order.
    pub(crate) fn cycle(message: String, keys: Vec<Arc<dyn Any + Send + Sync>>) -> Self {
        let mut report = Report::new(ErrorKind::Cycle, message, None);
        report.cycle_keys = keys;
        Self(Arc::new(report))
    }

    #[track_caller]
    fn wrap(error: Arc<dyn Error + Send + Sync>) -> Self {
        if let Some(diagnostic) = error.downcast_ref::<Self>() {
            return diagnostic.clone();
        }
        let caller = Some(Location::caller());
        let mut report = Report::new(ErrorKind::Failed, error.to_string(), caller);
        report.wrapped = Some(error);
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

    /// Adds a note after any others. Clones are unchanged.
    #[must_use]
    #[track_caller]
    pub fn with_note(mut self, note: impl Into<Diagnostic>) -> Self {
        let note = note.into();
        Arc::make_mut(&mut self.0).notes.push(note);
        self
    }

    /// The class of failure.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without place or notes.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The notes, in the order in which they were added.
    #[must_use]
    pub fn notes(&self) -> &[Diagnostic] {
        &self.0.notes
    }

    /// The place given to [`at`](Self::at), or else the Rust code that made the error. A caught
    /// panic and a ring of computations have no Rust location.
    #[must_use]
    pub fn location(&self) -> Option<&Location> {
        self.input_location().or(self.0.caller.as_ref())
    }

    /// The place given to [`at`](Self::at), if any.
    #[must_use]
    pub fn input_location(&self) -> Option<&Location> {
        self.0.input.as_ref()
    }

    /// For a [`Cycle`](ErrorKind::Cycle) error, the ring's keys of type `K` in the ring's order:
    /// the keys of memoised computations, or the `usize` indices of a graph's nodes. Empty for
    /// any other error.
    pub fn cycle_keys<K: 'static>(&self) -> impl Iterator<Item = &K> {
        let keys = self.0.cycle_keys.iter();
        keys.filter_map(|key| key.downcast_ref())
    }

    /// The error given to [`from_error`](Self::from_error), if it is an `E`.
    #[must_use]
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.wrapped.as_ref()?.downcast_ref()
    }

    /// Whether the two are clones of one error.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Error for Diagnostic {
    /// A wrapped error's own text is already the message, so the chain goes on from its source.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.wrapped.as_ref()?.source()
    }
}

// A shared report never changes, so a panic cannot leave one half-updated.
impl UnwindSafe for Diagnostic {}
impl RefUnwindSafe for Diagnostic {}

impl From<&str> for Diagnostic {
    #[track_caller]
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<String> for Diagnostic {
    #[track_caller]
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&Diagnostic> for Diagnostic {
    fn from(diagnostic: &Diagnostic) -> Self {
        diagnostic.clone()
    }
}

impl From<std::io::Error> for Diagnostic {
    #[track_caller]
    fn from(error: std::io::Error) -> Self {
        Self::from_error(error)
    }
}

impl From<Box<dyn Error + Send + Sync>> for Diagnostic {
    #[track_caller]
    fn from(error: Box<dyn Error + Send + Sync>) -> Self {
        Self::wrap(error.into())
    }
}

#[cfg(test)]
mod tests;
