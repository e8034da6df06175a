//! Keys whose own code calls back into a table.

use std::cell::Cell;

use crate::stack;
use crate::sync::local;

const MAX_DEPTH: u32 = 256;

local! {
    static DEPTH: Cell<u32> = Cell::new(0);
}

/// Runs code of a key of the table `name`. That may use a table, but if it always does, it would
/// overflow the stack, and gets a panic first.
#[inline]
pub(super) fn key_code<R>(name: &str, f: impl FnOnce() -> R) -> R {
    struct Restore(u32);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            DEPTH.with(|depth| depth.set(self.0));
        }
    }
    let outer = Restore(DEPTH.with(|depth| depth.replace(depth.get() + 1)));
    match outer.0 {
        0 => f(),
        depth => nested(name, depth, f),
    }
}

#[cold]
fn nested<R>(name: &str, depth: u32, f: impl FnOnce() -> R) -> R {
    assert!(
        depth < MAX_DEPTH,
        "a key of the memo `{name}` keeps calling back into a memo, from its `Hash`, `Eq`, \
         `Clone`, `Debug` or `Drop`"
    );
    stack::ensure(64 << 10, 1 << 20, f)
}
