//! Pools other than the global one.

use std::fmt;
use std::sync::Arc;

use asyncrt::DeviceRef;

use crate::broadcast::{BroadcastContext, broadcast_on, spawn_broadcast_on};
use crate::current::{self, Yield};
use crate::lease::Tenant;
use crate::member::{Member, on_duty};
use crate::scope::{Scope, ScopeFifo};
use crate::spawn::{detached, queue};

/// A pool of threads, made by [`ThreadPoolBuilder`](crate::ThreadPoolBuilder). Inside it, the free
/// functions and rayon's iterators use it, and `asyncrt::DeviceRef::current()` is its device.
///
/// Dropping it does not wait. The threads end once the jobs that are left, and all that those
/// spawn, have run.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3).build()?;
/// assert_eq!(pool.install(rayon_core::current_num_threads), 3);
/// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
/// ```
pub struct ThreadPool(pub(crate) Arc<Tenant>);

impl ThreadPool {
    /// Runs `job` on one of the pool's threads, and returns its result.
    ///
    /// A caller that works for another pool runs nothing meanwhile but what `job` sends back there.
    ///
    /// # Panics
    /// If `job` does.
    pub fn install<OP, R>(&self, job: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        self.with_device(|device| on_duty(|| device.install(job)))
    }

    /// [`broadcast`](crate::broadcast()), on this pool.
    pub fn broadcast<OP, R>(&self, job: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        self.with_device(|device| broadcast_on(device, job))
    }

    /// How many threads the pool has.
    #[must_use]
    pub fn current_num_threads(&self) -> usize {
        self.0.size
    }

    /// The calling thread's index, if it is one of this pool's.
    #[must_use]
    pub fn current_thread_index(&self) -> Option<usize> {
        let member = Member::get()?;
        Arc::ptr_eq(&member.handlers, &self.0.handlers).then_some(member.index)
    }

    /// [`current_thread_has_pending_tasks`](crate::current_thread_has_pending_tasks), if the calling
    /// thread is one of this pool's.
    #[must_use]
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.current_thread_index()?;
        current::current_thread_has_pending_tasks()
    }

    /// [`join`](crate::join()), on this pool.
    pub fn join<A, B, RA, RB>(&self, a: A, b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| crate::join(a, b))
    }

    /// [`scope`](crate::scope()), on this pool.
    pub fn scope<'scope, OP, R>(&self, body: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| crate::in_place_scope(body))
    }

    /// [`scope_fifo`](crate::scope_fifo), on this pool.
    pub fn scope_fifo<'scope, OP, R>(&self, body: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| crate::in_place_scope_fifo(body))
    }

    /// [`in_place_scope`](crate::in_place_scope), with the jobs on this pool.
    pub fn in_place_scope<'scope, OP, R>(&self, body: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        self.with_device(|device| Scope::run(device, body))
    }

    /// [`in_place_scope_fifo`](crate::in_place_scope_fifo), with the jobs on this pool.
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, body: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        self.with_device(|device| ScopeFifo::run(device, body))
    }

    /// [`spawn`](crate::spawn()), on this pool.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn<OP>(&self, job: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        let lease = self.0.lease();
        queue(
            lease.device(),
            self.0.handlers.breadth_first,
            detached(lease, job),
        );
    }

    /// [`spawn_fifo`](crate::spawn_fifo), on this pool.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_fifo<OP>(&self, job: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        let lease = self.0.lease();
        queue(lease.device(), true, detached(lease, job));
    }

    /// [`spawn_broadcast`](crate::spawn_broadcast), on this pool.
    pub fn spawn_broadcast<OP>(&self, job: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        let lease = self.0.lease();
        spawn_broadcast_on(lease.device(), lease, job);
    }

    /// [`yield_now`](crate::yield_now), if the calling thread is one of this pool's.
    pub fn yield_now(&self) -> Option<Yield> {
        self.current_thread_index()?;
        current::yield_now()
    }

    /// [`yield_local`](crate::yield_local), if the calling thread is one of this pool's.
    pub fn yield_local(&self) -> Option<Yield> {
        self.current_thread_index()?;
        current::yield_local()
    }

    /// Keeps the pool's device open for the length of `f`.
    fn with_device<R>(&self, f: impl FnOnce(DeviceRef) -> R) -> R {
        // A job of ours is holding the device already, and needs no lock to find it.
        let inside = DeviceRef::current().filter(|&device| {
            Member::of(device).is_some_and(|member| Arc::ptr_eq(&member.handlers, &self.0.handlers))
        });
        let lease = inside.is_none().then(|| self.0.lease());
        let device = inside.or(lease.as_ref().map(|lease| lease.device()));
        f(device.expect("one of the two has it"))
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool")
            .field("num_threads", &self.0.size)
            .finish_non_exhaustive()
    }
}
