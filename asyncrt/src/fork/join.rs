//! `join`: two closures that may run in parallel.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::idle::wait_for_thief;
use crate::device::DeviceRef;
use crate::pool::forks::{self, Forker};
use crate::pool::{Worker, context};
use crate::probe::probe;

/// What a half of [`join_context`](DeviceRef::join_context) is told about where it runs.
#[derive(Clone, Copy, Debug)]
pub struct ForkContext {
    migrated: bool,
}

impl ForkContext {
    /// Whether the half was stolen, or the whole call moved to a worker. A stolen half shows that a
    /// worker was idle, and so that splitting the work further may pay.
    #[inline]
    #[must_use]
    pub fn migrated(self) -> bool {
        self.migrated
    }
}

impl DeviceRef {
    /// Runs `a` and `b`, in parallel if a worker is idle, and returns both results.
    ///
    /// On a worker it runs `a` and offers `b` to the others. If none takes it, the cost is at most
    /// one atomic operation, with no allocation and no lock. If one does, this thread helps only with
    /// what `b` forks, so it may hold a lock that neither half takes. From outside the pool the
    /// call moves to a worker, unless all are busy; then the caller runs it at once.
    ///
    /// A recursion of `join`s that keeps every worker busy holds up work from outside until it ends.
    /// Scopes, loops and graphs do not. And a half that is not stolen is a plain call, on what is left
    /// of the caller's stack, where a stolen one has all that the device promises a task.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let mut numbers = [4, 3, 2, 1];
    /// let (left, right) = numbers.split_at_mut(2);
    /// device.join(|| left.sort(), || right.sort());
    /// assert_eq!(numbers, [3, 4, 1, 2]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If either half does, once both have ended. If both do, `a`'s panic is the one that resumes.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn join<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        self.join_context(|_| a(), |_| b())
    }

    /// As [`join`](Self::join), and tells each half whether it has moved to another thread.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::builder().threads(1).build()?;
    /// let moved = device.install(|| device.join_context(|a| a.migrated(), |b| b.migrated()));
    /// assert_eq!(moved, (false, false));
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If either half does, once both have ended. If both do, `a`'s panic is the one that resumes.
    // Out of line, so that a recursive caller is inlined into this instead. Its base case then costs
    // no call, and no frame with room for a fork.
    #[inline(never)]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn join_context<A: Send, B: Send>(
        self,
        a: impl FnOnce(ForkContext) -> A + Send,
        b: impl FnOnce(ForkContext) -> B + Send,
    ) -> (A, B) {
        let a = |migrated| a(ForkContext { migrated });
        let b = |migrated| b(ForkContext { migrated });
        probe!(if crate::probe::is_on(self) {
            return self.join_observed(a, b);
        });
        context::with_forker(
            self.id(),
            #[inline(always)]
            |forker| match forker {
                Some(forker) => self.join_on(forker, || a(false), b),
                None => self.join_from_outside(a, b),
            },
        )
    }

    #[inline(always)]
    fn join_on<A: Send, B: Send>(
        self,
        forker: &Forker,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        let if_full = |a, b| self.join_in_scope(a, b);
        forker.join(Worker::announce_fork, wait_for_thief, a, b, if_full)
    }

    #[cold]
    #[inline(never)]
    fn join_from_outside<A: Send, B: Send>(
        self,
        a: impl FnOnce(bool) -> A + Send,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        let caller = thread_address();
        self.inside(|| {
            let moved = thread_address() != caller;
            let (a, b) = (|| a(moved), |stolen| b(stolen || moved));
            context::with_forker(self.id(), |forker| match forker {
                Some(forker) => self.join_on(forker, a, b),
                None => self.join_in_scope(a, b),
            })
        })
    }

    #[cfg(any(feature = "profile", feature = "tracing"))]
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn join_observed<A: Send, B: Send>(
        self,
        a: impl FnOnce(bool) -> A + Send,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        let _call = crate::probe::enter_fork(self);
        let caller = thread_address();
        self.inside(|| {
            let moved = thread_address() != caller;
            let (a, b) = (|| a(moved), |stolen| b(stolen || moved));
            context::with_forker(self.id(), |forker| match forker {
                Some(forker) => {
                    let join = crate::probe::Join::new(self);
                    self.join_on(forker, || join.first(a), |stolen| join.second(|| b(stolen)))
                }
                None => self.join_in_scope(a, b),
            })
        })
    }

    /// For a thread that has no fork stack, or has filled it.
    #[cold]
    #[inline(never)]
    fn join_in_scope<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        let (mut result_a, mut result_b) = (None, None);
        let (mut a, mut b, caller) = (Some(a), Some(b), thread_address());
        self.run_both([
            &mut || result_a = a.take().map(|a| catch_unwind(AssertUnwindSafe(a))),
            &mut || {
                let run = |b| catch_unwind(AssertUnwindSafe(b));
                result_b = b.take().map(|b| run(|| b(thread_address() != caller)));
            },
        ]);
        let (a, b) = result_a
            .zip(result_b)
            .expect("a scope runs all of its tasks");
        forks::both(a, b)
    }

    fn run_both(self, mut halves: [&mut (dyn FnMut() + Send); 2]) {
        self.shuffle(&mut halves);
        let [first, second] = halves;
        self.with_task_stack(|| {
            self.scope_here(super::scope::Owner::WorksInPlace, |spawner| {
                spawner.spawn(|_| second());
                first();
            });
        });
    }
}

/// A number that no other live thread has.
fn thread_address() -> usize {
    std::thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}
