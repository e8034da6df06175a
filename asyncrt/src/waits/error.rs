//! The error for a cycle, which is the same wherever the cycle was entered.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::diagnostic::{Diagnostic, discard_panic};
use crate::sync::Arc;

pub(super) type Key = Arc<dyn Any + Send + Sync>;

/// Runs users' code whose panic must not stop a search. The panic hook has reported it.
pub(super) fn survive<R>(f: impl FnOnce() -> R) -> Option<R> {
    let result = catch_unwind(AssertUnwindSafe(f));
    result.map_err(discard_panic).ok()
}

/// `name(key)`.
pub(crate) fn label(name: &str, key: &dyn Debug) -> String {
    survive(|| format!("{name}({key:?})"))
        .unwrap_or_else(|| format!("{name}(a key whose `Debug` panicked)"))
}

/// The error for members with these labels and keys, each of which waits for the next.
pub(super) fn describe(members: impl Iterator<Item = (String, Option<Key>)>) -> Diagnostic {
    let (mut labels, mut keys): (Vec<_>, Vec<_>) = members.unzip();
    let first = least_rotation(&labels);
    labels.rotate_left(first);
    keys.rotate_left(first);
    labels.extend(labels.first().cloned());
    let message = format!("dependency cycle: {}", labels.join(" -> "));
    Diagnostic::cycle(message, keys.into_iter().flatten().collect())
}

/// Where to start so that `labels` sort first. Labels can repeat, so the least alone is not enough.
fn least_rotation(labels: &[String]) -> usize {
    let len = labels.len();
    // Two candidates, which agree for `equal` labels. A mismatch rules out the larger candidate,
    // and every start within the part of it that was compared.
    let (mut a, mut b, mut equal) = (0, 1, 0);
    while a < len && b < len && equal < len {
        match labels[(a + equal) % len].cmp(&labels[(b + equal) % len]) {
            Ordering::Equal => {
                equal += 1;
                continue;
            }
            Ordering::Greater => a += equal + 1,
            Ordering::Less => b += equal + 1,
        }
        b += usize::from(a == b);
        equal = 0;
    }
    a.min(b)
}
