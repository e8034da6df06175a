//! The two text forms of a diagnostic.

use std::collections::HashSet;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use super::Diagnostic;

/// Deeper notes line up with this level, so that a long chain prints in linear space.
const MAX_INDENT: usize = 8;

/// `file:line:column: message` for a place in the input, and the bare message otherwise.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.input_location() {
            Some(location) => write!(f, "{location}: {}", self.message()),
            None => f.pad(self.message()),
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
