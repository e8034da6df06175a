//! Stopping the other pieces of a loop once one has failed.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::pace::Pace;

/// The lowest index that is no longer worth running. It is written only on failure, so it stays in
/// every core's cache.
///
/// An error cuts off the indices above it alone, since one below may fail too and must then win.
/// A panic cuts off all.
// ORDERING: every access is Relaxed. The cutoff carries no data, and a stale read only runs an
// item whose result is thrown away. Errors and panics themselves travel through `join`.
pub(super) struct Cutoff(AtomicUsize);

impl Cutoff {
    #[inline]
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }

    #[inline]
    pub(super) fn allows(&self, index: usize) -> bool {
        index < self.0.load(Relaxed)
    }

    #[cold]
    pub(super) fn fail_at(&self, index: usize) {
        self.0.fetch_min(index, Relaxed);
    }

    /// Runs the user's code, and cuts off every index if it panics.
    #[inline]
    pub(super) fn guard<R>(&self, f: impl FnOnce() -> R) -> R {
        struct Unwinding<'a>(&'a Cutoff);
        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.fail_at(0);
            }
        }
        let unwinding = Unwinding(self);
        let result = f();
        std::mem::forget(unwinding);
        result
    }

    /// Runs `body` over `range` on this thread, and says whether it reached the end.
    #[inline]
    pub(super) fn run(
        &self,
        mut range: Range<usize>,
        pace: &mut Pace,
        body: &impl Fn(usize),
    ) -> bool {
        while !range.is_empty() && self.allows(range.start) {
            let end = range.start + pace.batch(range.len());
            self.guard(|| (range.start..end).for_each(body));
            range.start = end;
            pace.look_up();
        }
        range.is_empty()
    }
}
