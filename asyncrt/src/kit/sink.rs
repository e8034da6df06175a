//! Collecting diagnostics so that their order does not depend on timing.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};
use std::{fmt, mem, ptr};

use crate::diagnostic::Diagnostic;
use crate::sync::{Arc, Mutex};

/// Collects diagnostics from any thread, and gives them back in an order that does not depend on
/// timing, without duplicates. Clones share one collection.
///
/// They are sorted by their [place in the input](Diagnostic::input_location), with those that have
/// none first, and then by severity, message, kind and notes. Two that agree in all of these are duplicates,
/// whichever Rust code made them.
///
/// ```
/// use asyncrt::{Diagnostic, DiagnosticSink, Location};
///
/// let sink = DiagnosticSink::new();
/// for line in [10, 9, 10] {
///     sink.push(Diagnostic::new("unused import").at(Location::new("a.proto", line, 1)));
/// }
/// let lines: Vec<_> = sink.take().iter().map(Diagnostic::to_string).collect();
/// assert_eq!(lines, ["a.proto:9:1: unused import", "a.proto:10:1: unused import"]);
/// ```
#[derive(Clone, Default)]
pub struct DiagnosticSink(Arc<Mutex<BTreeSet<Sorted>>>);

impl DiagnosticSink {
    /// An empty sink.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a diagnostic.
    #[track_caller]
    pub fn push(&self, diagnostic: impl Into<Diagnostic>) {
        let new = Sorted(diagnostic.into());
        let mut set = self.0.lock();
        // Even which duplicate stays must not depend on which came first.
        let by_caller = |a: &Diagnostic, b: &Diagnostic| a.location().cmp(&b.location());
        let duplicate = match set.get(&new) {
            Some(old) if compare(&old.0, &new.0, by_caller).is_le() => Some(new),
            _ => set.replace(new),
        };
        // A wrapped error's destructor is the user's code.
        drop(set);
        drop(duplicate);
    }

    /// Removes and returns the diagnostics so far, in order.
    #[must_use]
    #[allow(
        clippy::mutable_key_type,
        reason = "the order does not read a panic's payload"
    )]
    pub fn take(&self) -> Vec<Diagnostic> {
        let set = mem::take(&mut *self.0.lock());
        set.into_iter().map(|sorted| sorted.0).collect()
    }

    /// How many diagnostics [`take`](Self::take) would return.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl fmt::Debug for DiagnosticSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiagnosticSink")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

/// Compares two diagnostics and then their notes, in a loop, as those can nest very deeply.
fn compare(
    a: &Diagnostic,
    b: &Diagnostic,
    by: impl Fn(&Diagnostic, &Diagnostic) -> Ordering,
) -> Ordering {
    let mut later = Vec::new();
    // Notes can share notes. A pair that comes again was equal the first time.
    let mut compared = HashSet::new();
    let mut next = Some((a, b));
    while let Some((a, b)) = next {
        if !a.is_same(b) {
            let order = by(a, b).then(a.notes().len().cmp(&b.notes().len()));
            if order.is_ne() {
                return order;
            }
            let notes = [a, b].map(|it| ptr::from_ref(it.notes()));
            if !a.notes().is_empty() && compared.insert(notes) {
                later.extend(a.notes().iter().zip(b.notes()).rev());
            }
        }
        next = later.pop();
    }
    Ordering::Equal
}

struct Sorted(Diagnostic);

impl Ord for Sorted {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0, |a, b| {
            let [a, b] =
                [a, b].map(|it| (it.input_location(), it.severity(), it.message(), it.kind()));
            a.cmp(&b)
        })
    }
}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sorted {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Sorted {}
