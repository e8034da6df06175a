//! `join`, and how a fork that starts outside the pool gets onto it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::Scope;
use crate::device::DeviceRef;
use crate::pool::{Worker, closed, context, forks};
use crate::probe::probe;

/// How long an outside caller leaves its work to the workers before it starts on that itself.
const PATIENCE: Duration = Duration::from_millis(2);

impl DeviceRef {
    /// Runs `a` and `b`, in parallel if a worker is idle, and returns both results.
    ///
    /// On a worker it runs `a` and offers `b` to the others. If none takes it, the cost is at most
    /// one atomic operation, with no allocation and no lock. If one does, this thread helps only with
    /// what `b` forks, so it may hold a lock that neither half takes. From outside the pool the
    /// call moves to a worker, unless all are busy; then the caller runs it.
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
    #[inline(always)]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn join<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        probe!(if crate::probe::is_on(self) {
            return self.join_observed(a, b);
        });
        context::with_forker(
            self.id(),
            #[inline(always)]
            |forker| match forker {
                Some(forker) => {
                    forker.join(Worker::announce_fork, a, b, |a, b| self.join_slowly(a, b))
                }
                None => self.join_slowly(a, b),
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn join_slowly<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        self.inside(|| {
            context::with_forker(self.id(), |forker| match forker {
                Some(forker) => {
                    forker.join(Worker::announce_fork, a, b, |a, b| self.join_in_scope(a, b))
                }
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
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let _call = crate::probe::enter_fork(self);
        self.inside(|| {
            context::with_forker(self.id(), |forker| match forker {
                Some(forker) => {
                    let join = crate::probe::Join::new(self);
                    let (a, b) = (|| join.first(a), || join.second(b));
                    forker.join(Worker::announce_fork, a, b, |a, b| self.join_in_scope(a, b))
                }
                None => self.join_in_scope(a, b),
            })
        })
    }

    /// For a thread that has no fork stack, or has filled it.
    fn join_in_scope<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let (mut result_a, mut result_b) = (None, None);
        let (mut a, mut b) = (Some(a), Some(b));
        let mut halves: [&mut (dyn FnMut() + Send); 2] = [
            &mut || result_a = a.take().map(|a| catch_unwind(AssertUnwindSafe(a))),
            &mut || result_b = b.take().map(|b| catch_unwind(AssertUnwindSafe(b))),
        ];
        self.shuffle(&mut halves);
        let [first, second] = halves;
        Scope::run(self, |scope| {
            scope.spawn(second);
            first();
        });
        let (a, b) = result_a
            .zip(result_b)
            .expect("a scope runs all of its tasks");
        forks::both(a, b)
    }

    /// Runs `f` where forks on this device are cheapest: on a worker of its pool, if it has one.
    pub(super) fn inside<R: Send>(self, f: impl FnOnce() -> R + Send) -> R {
        let (mut f, mut result) = (Some(f), None);
        self.run_inside(&mut || result = f.take().map(|f| f()));
        result.expect("it has run, or its panic has resumed")
    }

    fn run_inside(self, f: &mut (dyn FnMut() + Send)) {
        if context::worker_device() == self.id() {
            return f();
        }
        if !self.is_open() {
            return closed::defer(|| context::running_as(self.id(), f));
        }
        match self
            .core()
            .and_then(|core| core.scheduler.clone().as_pool())
        {
            None => context::running_as(self.id(), f),
            Some(pool) if !pool.has_workers() => pool.visit(|_| f()),
            // The workers may all be busy for long, or blocked on a lock that our caller holds.
            Some(pool) => Scope::run(self, |scope| {
                scope.spawn(f);
                scope.rest(Some(Instant::now() + PATIENCE), |tasks| {
                    tasks.unfinished == 0
                });
                if scope.has_queued() {
                    pool.visit(|_| scope.run_queued());
                }
            }),
        }
    }
}
