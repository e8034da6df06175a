//! The stack on WebAssembly, which cannot grow. A call that would nest too deep is refused.
//!
//! There are two stacks. The engine keeps one, whose size nobody can ask for, so we count how deep our
//! calls nest. The other holds the locals whose address is taken. Rust's linker puts that at the start
//! of memory, growing down, so the address of a local is the room that is left. Where a stack lies
//! elsewhere, as a spawned thread's does, only the count protects it.

use std::cell::Cell;

/// V8 has about a megabyte. A level of queries or waits was measured to take up to 1.2 KiB of that
/// when optimised, and 8 KiB when not.
const MAX_DEPTH: usize = if cfg!(debug_assertions) { 100 } else { 600 };
const MIN_LEFT: usize = 64 << 10;

std::thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

/// Why the caller may not nest one more task or query, if it may not.
pub(crate) fn refusal() -> Option<&'static str> {
    let local = 0_u8;
    if (&raw const local).addr() < MIN_LEFT {
        Some(
            "the stack is nearly full and cannot grow on WebAssembly; link with a larger `-zstack-size`",
        )
    } else if DEPTH.get() >= MAX_DEPTH {
        Some(
            "on WebAssembly calls may nest 600 deep, or 100 in a debug build, since the engine's stack cannot grow",
        )
    } else {
        None
    }
}

fn nest<R>(f: impl FnOnce() -> R) -> R {
    struct Level;
    impl Drop for Level {
        fn drop(&mut self) {
            DEPTH.set(DEPTH.get() - 1);
        }
    }
    DEPTH.set(DEPTH.get() + 1);
    let _level = Level;
    f()
}

pub(crate) fn ensure<R>(_needed: usize, _segment: usize, f: impl FnOnce() -> R) -> R {
    f()
}

#[cfg(feature = "query")]
pub(crate) fn try_ensure<R, F: FnOnce() -> R>(_: usize, _: usize, f: F) -> Result<R, F> {
    match refusal() {
        Some(_) => Err(f),
        None => Ok(nest(f)),
    }
}

pub(crate) fn with_headroom(promised: usize) -> usize {
    promised
}

pub(crate) fn for_tasks<R>(_promised: usize, f: impl FnOnce() -> R) -> R {
    nest(f)
}

pub(crate) fn is_short(_promised: usize) -> bool {
    false
}
