//! Moves large closures and futures to the heap as they enter the library.
//!
//! Each call that passes one on by value may copy it on the stack, and without optimisation does.

/// Work of more bytes than this is boxed.
const LARGE: usize = 1024;

/// Evaluates an expression with the variable `work` as it is, or boxed if it is large. Name after
/// it any other variables that the expression moves.
///
/// The expression runs in a closure, so take `Location::caller()` before it.
macro_rules! boxed_if_large {
    ($work:ident $(, $moved:ident)* => $expression:expr) => {
        $crate::task::by_size(
            $work,
            ($($moved,)*),
            |$work, ($($moved,)*)| $expression,
            |$work, ($($moved,)*)| $expression,
        )
    };
}
pub(crate) use boxed_if_large;

/// Only the branch that is taken is compiled.
#[inline]
pub(crate) fn by_size<W, M, R>(
    work: W,
    moved: M,
    small: impl FnOnce(W, M) -> R,
    large: impl FnOnce(Box<W>, M) -> R,
) -> R {
    if const { size_of::<W>() > LARGE } {
        large(Box::new(work), moved)
    } else {
        small(work, moved)
    }
}
