//! Running a function when the process exits.

use std::ffi::c_int;

// SAFETY: this is the C standard's declaration. It only stores the pointer, and any safe function of
// this type may be called at exit.
#[cfg(any(unix, windows))]
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

#[cfg(not(any(unix, windows)))]
fn atexit(_: extern "C" fn()) -> c_int {
    -1
}

/// Returns whether `callback` will be called.
pub(super) fn at_exit(callback: extern "C" fn()) -> bool {
    atexit(callback) == 0
}
