//! The two text forms of a diagnostic.

use std::collections::HashSet;
use std::error::Error;
use std::fmt;
use std::ptr;
use std::sync::Arc;

use super::{Diagnostic, Severity, chain};

/// Deeper notes line up with this level, so that a long chain prints in linear space.
const MAX_INDENT: usize = 8;
/// Past this many causes, none is printed twice: notes can share a long chain of them, and a user's
/// `source` can go round in a cycle.
const MAX_REPEATED_CAUSES: usize = 1000;

/// `file:line:column: message` for a place in the input, and the bare message otherwise. Unless it
/// is an error, the severity comes before the message.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity() {
            Severity::Error => "",
            Severity::Warning => "warning: ",
            Severity::Advice => "advice: ",
        };
        match self.input_location() {
            Some(location) => write!(f, "{location}: {severity}{}", self.message()),
            None if severity.is_empty() => f.pad(self.message()),
            None => f.pad(&format!("{severity}{}", self.message())),
        }
    }
}

/// The whole report, fit to be what `main` prints: the message, its kind and Rust call site,
/// then a line for each cause and note.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} [{:?}", self.kind())?;
        if let Some(caller) = &self.0.caller {
            write!(f, ", raised at {caller}")?;
        }
        f.write_str("]")?;
        // Where each link of a chain quotes the report of the last, whole reports would nest.
        if self.0.depth > MAX_INDENT as u32 && chain::is_quoting() {
            return Ok(());
        }
        chain::quoting(|| self.write_causes_and_notes(f)).0
    }
}

impl Diagnostic {
    fn write_causes_and_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut causes, mut printed) = (0, HashSet::new());
        // Notes can share notes. Expanding each only once keeps the report from doubling in
        // length at every level.
        let mut expanded = HashSet::new();
        let mut pending = vec![(self, 0)];
        while let Some((diagnostic, depth)) = pending.pop() {
            if depth > 0 {
                start_line(f, depth)?;
                write!(f, "note: {diagnostic}")?;
            }
            if !expanded.insert(Arc::as_ptr(&diagnostic.0)) {
                continue;
            }
            for cause in std::iter::successors(diagnostic.source(), |&cause| cause.source()) {
                causes += 1;
                if causes > MAX_REPEATED_CAUSES && !printed.insert(ptr::from_ref(cause)) {
                    break;
                }
                start_line(f, depth + 1)?;
                write!(f, "caused by: {cause}")?;
            }
            let notes = diagnostic.notes().iter().rev();
            pending.extend(notes.map(|note| (note, depth + 1)));
        }
        Ok(())
    }
}

fn start_line(f: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
    write!(f, "\n{:1$}", "", 2 * depth.min(MAX_INDENT))
}
