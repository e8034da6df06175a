//! A stack that grows by segments. It asks `stacker`, which also knows those that users grow with it.
//!
//! # The stack of a task
//!
//! A device promises each task a number of bytes. Its threads, and the segments grown here, are
//! larger than that by some *headroom*, so tasks can nest in `wait` for long before one has to move.
//!
//! Growing maps a segment and unmaps it afterwards, which costs as much as hundreds of small tasks.
//! With a sharp threshold, a loop of waits that sat just past it would pay that every time. So the
//! threshold is a band, in which a task moves with a probability that rises from 0 at the top. A
//! recursion draws at every level, so it leaves while that is still a few percent, and no loop on the
//! way pays more often. There are two bands, and below the second a task always moves:
//!
//! | Stack left | Probability at the bottom | For |
//! |---|---|---|
//! | the promise and up to half the headroom | 1/16 | our own stacks |
//! | 31/32 of the promise, up to all of it | 1/4 | a caller's stack of just the promised size |

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Why the caller may not nest one more task or query: a stack that can grow has no reason.
#[inline]
pub(crate) fn refusal() -> Option<&'static str> {
    None
}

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

/// As [`ensure`], but gives `f` back if the system refuses the segment.
#[cfg(feature = "query")]
#[inline]
pub(crate) fn try_ensure<R, F: FnOnce() -> R>(needed: usize, segment: usize, f: F) -> Result<R, F> {
    if cfg!(loom) || stacker::remaining_stack().is_some_and(|left| left >= needed) {
        return Ok(f());
    }
    try_grow(segment, f)
}

/// The size of a thread's stack, or of a segment, for tasks that were promised `promised` bytes.
pub(crate) fn with_headroom(promised: usize) -> usize {
    promised.saturating_add(headroom(promised))
}

#[inline]
fn headroom(promised: usize) -> usize {
    promised.clamp(512 << 10, 64 << 20)
}

/// Runs `f`, which starts tasks that were promised `promised` bytes of stack.
///
/// They get at least 31/32 of that. The allowance is what lets a thread or a segment of exactly the
/// promised size run tasks although its first frames are in use.
#[inline]
pub(crate) fn for_tasks<R>(promised: usize, f: impl FnOnce() -> R) -> R {
    if cfg!(loom) {
        return f();
    }
    let left = stacker::remaining_stack().unwrap_or(0);
    if left.saturating_sub(headroom(promised) / 2) >= promised || may_stay(promised, left) {
        return f();
    }
    let (mut f, mut result) = (Some(f), None);
    grow(with_headroom(promised), &mut || {
        result = f.take().map(|f| f());
    });
    result.expect("`grow` calls its function")
}

/// Whether every call of [`for_tasks`] from here would have to map a segment.
pub(crate) fn is_short(promised: usize) -> bool {
    !cfg!(loom) && stacker::remaining_stack().unwrap_or(0) < least(promised)
}

fn least(promised: usize) -> usize {
    promised - promised / 32
}

#[cold]
fn may_stay(promised: usize, left: usize) -> bool {
    std::thread_local!(static DRAW: Cell<u32> = const { Cell::new(1) });
    let (above, band, one_in) = match left.checked_sub(promised) {
        Some(above) => (above, headroom(promised) / 2, 16),
        None if left > least(promised) => (left - least(promised), promised / 32, 4),
        None => return false,
    };
    // A linear congruential generator, whose high bits are the good ones.
    let draw = DRAW
        .get()
        .wrapping_mul(1_664_525)
        .wrapping_add(1_013_904_223);
    DRAW.set(draw);
    f64::from(draw) / f64::from(u32::MAX) * f64::from(one_in) >= 1.0 - above as f64 / band as f64
}

/// Calls `f` once: on a new segment, or where we are if the system refuses one. Callers may have a
/// task that must not be lost, and nobody to unwind to.
#[cold]
fn grow(size: usize, f: &mut dyn FnMut()) {
    try_grow(size, f).unwrap_or_else(|f| f());
}

/// Calls `f` on a new segment, or gives it back if the system refuses one.
#[cold]
#[inline(never)]
fn try_grow<R, F: FnOnce() -> R>(size: usize, f: F) -> Result<R, F> {
    // A 32-bit process can map more than one object may span, and `stacker` does not check.
    if size > isize::MAX as usize - (1 << 20) {
        return Err(f);
    }
    let mut unstarted = Some(f);
    let start = || unstarted.take().expect("it is called once")();
    catch_unwind(AssertUnwindSafe(|| stacker::grow(size, start)))
        .map_err(|panic| unstarted.unwrap_or_else(|| resume_unwind(panic)))
}
