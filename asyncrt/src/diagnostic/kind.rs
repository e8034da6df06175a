//! The classes of failure.

/// Why a value failed. See [`Diagnostic::kind`](super::Diagnostic::kind).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program reported an error of its own, or passed in bad input.
    Failed,
    /// The closure or future that was to produce the value panicked.
    Panicked,
    /// Everything that could have completed the value was dropped first.
    Abandoned,
    /// The payload is not of the type that the handle promised.
    TypeMismatch,
    /// The work depends on its own result.
    Cycle,
    /// The work was called off, or its device closed.
    Cancelled,
    /// A deadline passed first.
    TimedOut,
    /// A resource ran out, such as the spare threads that stand in for blocked workers.
    Limit,
    /// The payload could not be moved out, because another handle still reaches it.
    Shared,
}
