//! Reading and disposing of panic payloads.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Diagnostic;

/// How many payloads in a row may panic in their destructors before we leak the next.
const MAX_DROP_ATTEMPTS: usize = 8;

/// The text that a panic was raised with.
pub(crate) fn panic_text(payload: &(dyn Any + Send)) -> &str {
    if let Some(text) = payload.downcast_ref::<&str>() {
        text
    } else if let Some(text) = payload.downcast_ref::<String>() {
        text
    } else if let Some(diagnostic) = payload.downcast_ref::<Diagnostic>() {
        diagnostic.message()
    } else {
        "(the payload is not a string)"
    }
}

/// Drops a panic's payload without unwinding, even if its destructor panics in turn.
pub(crate) fn discard_panic(mut payload: Box<dyn Any + Send>) {
    for _ in 0..MAX_DROP_ATTEMPTS {
        match catch_unwind(AssertUnwindSafe(move || drop(payload))) {
            Ok(()) => return,
            Err(next) => payload = next,
        }
    }
    std::mem::forget(payload);
}
