//! Expected panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `f`, which must panic with a string, and returns that string.
#[track_caller]
pub fn panic_message<R>(f: impl FnOnce() -> R) -> String {
    let Err(panic) = catch_unwind(AssertUnwindSafe(f)) else {
        panic!("the call returned, and should have panicked");
    };
    match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => (*panic
            .downcast::<&str>()
            .expect("the panic carries a string"))
        .to_owned(),
    }
}
