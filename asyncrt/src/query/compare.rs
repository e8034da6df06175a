//! Whether a reader could tell two diagnostics apart.

use std::ptr;

use hashbrown::HashSet;

use crate::diagnostic::Diagnostic;

/// `None` if they read alike, but hold wrapped errors, panics' payloads or cycles' keys, which cannot
/// be compared.
pub(super) fn same_diagnostics(a: &[Diagnostic], b: &[Diagnostic]) -> Option<bool> {
    // Notes can share notes, so each pair of lists is looked at once.
    let (mut pending, mut seen, mut is_certain) = (vec![(a, b)], HashSet::new(), true);
    while let Some((a, b)) = pending.pop() {
        if a.len() != b.len() {
            return Some(false);
        }
        for (a, b) in a.iter().zip(b).filter(|(a, b)| !a.is_same(b)) {
            let [of_a, of_b] =
                [a, b].map(|it| (it.input_location(), it.severity(), it.message(), it.kind()));
            if of_a != of_b {
                return Some(false);
            }
            is_certain &= !a.has_attachment() && !b.has_attachment();
            if seen.insert([a, b].map(|it| ptr::from_ref(it.notes()))) {
                pending.push((a.notes(), b.notes()));
            }
        }
    }
    is_certain.then_some(true)
}
