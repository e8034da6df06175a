//! The one module that knows how much stack a thread has left, and can give it more.
//!
//! It asks `stacker`, which also knows the segments that users grow with that crate.

/// Runs `f` with at least `needed` bytes of stack, on a new segment of `segment` bytes if fewer
/// are left.
#[inline]
pub(crate) fn ensure<R>(needed: usize, segment: usize, f: impl FnOnce() -> R) -> R {
    // Loom runs its threads as coroutines, on stacks that `stacker` does not know.
    if cfg!(loom) {
        return f();
    }
    stacker::maybe_grow(needed, segment, f)
}
