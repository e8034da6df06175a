//! Reading panic payloads, and stopping panics where unwinding would do harm.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Diagnostic, Result};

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

/// Drops something of the user's. A panic in its destructor goes no further than the panic hook.
pub(super) fn drop_quietly<T>(owned: T) {
    catch_unwind(AssertUnwindSafe(|| drop(owned))).unwrap_or_else(discard_panic);
}

/// As `Result::and_then`, for a `step` that owns something of the user's. A function leaks what it is
/// returning if a destructor panics on its way out, so a skipped step is dropped before that.
#[inline]
pub(crate) fn unless_failed<T, R>(
    input: Result<T>,
    step: impl FnOnce(T) -> Result<R>,
) -> Result<R> {
    match input {
        Ok(input) => step(input),
        Err(error) => {
            drop(step);
            Err(error)
        }
    }
}

/// Runs code whose unwinding would free memory that another thread is using.
pub(crate) fn abort_on_unwind(f: impl FnOnce()) {
    // The binding keeps the payload alive: its destructor could unwind past the abort.
    if let Err(_payload) = catch_unwind(AssertUnwindSafe(f)) {
        std::process::abort();
    }
}

/// Something of the user's that a device owns. Any call on any thread can be the last to let go of a
/// device, so a panic in this one's destructor goes no further than the panic hook.
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(crate) fn new(content: T) -> Self {
        Self(Some(content))
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the drop takes the content")
    }
}

impl<T> DerefMut for Contained<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only the drop takes the content")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}
