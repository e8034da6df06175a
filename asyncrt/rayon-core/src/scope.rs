//! Scopes: any number of jobs that borrow from the caller's stack.

use std::sync::Arc;
use std::{fmt, ptr};

use asyncrt::{DeviceRef, SpawnOrder, Spawner};

use crate::broadcast::BroadcastContext;
use crate::current::{self, from_outside};
use crate::member::{Member, on_duty};

/// The two kinds of scope differ only in their order and their names.
macro_rules! scope {
    ($(#[$doc:meta])* $Scope:ident, $spawn:ident, $order:expr) => {
        $(#[$doc])*
        #[repr(transparent)]
        pub struct $Scope<'scope>(Spawner<'scope>);

        impl<'scope> $Scope<'scope> {
            #[inline]
            fn of<'a>(spawner: &'a Spawner<'scope>) -> &'a Self {
                // SAFETY: `Self` is a transparent wrapper of that type and asks nothing more of it,
                // and the result borrows for as long as the argument.
                unsafe { &*ptr::from_ref(spawner).cast() }
            }

            /// Runs a scope on `device`, with its body on the calling thread.
            #[cfg_attr(feature = "profile", track_caller)]
            pub(crate) fn run<R>(device: DeviceRef, body: impl FnOnce(&Self) -> R) -> R {
                let run = || device.scope_in_place($order(device), |spawner| body(Self::of(spawner)));
                on_duty(run)
            }

            /// Adds a job, which ends before the scope does. It is given the scope, to add more.
            #[inline]
            #[cfg_attr(feature = "profile", track_caller)]
            pub fn $spawn<BODY>(&self, job: BODY)
            where
                BODY: FnOnce(&$Scope<'scope>) + Send + 'scope,
            {
                self.0.spawn(move |spawner| job(Self::of(spawner)));
            }

            /// Adds a job that runs once on each thread of the pool.
            #[cfg_attr(feature = "profile", track_caller)]
            pub fn spawn_broadcast<BODY>(&self, job: BODY)
            where
                BODY: Fn(&$Scope<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
            {
                let (job, threads) = (Arc::new(job), self.0.device().parallelism());
                for index in 0..threads {
                    let job = job.clone();
                    self.0.spawn_on(index, move |spawner| {
                        job(Self::of(spawner), BroadcastContext::new(index, threads));
                    });
                }
            }
        }

        impl fmt::Debug for $Scope<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($Scope))
                    .field("device", &self.0.device())
                    .finish_non_exhaustive()
            }
        }
    };
}

scope! {
    /// Adds jobs to a [`scope`](scope()). They may borrow whatever outlives `'scope`.
    Scope, spawn, usual_order
}

scope! {
    /// Adds jobs to a [`scope_fifo`]. They may borrow whatever outlives `'scope`.
    ScopeFifo, spawn_fifo, |_| SpawnOrder::Fifo
}

fn usual_order(device: DeviceRef) -> SpawnOrder {
    match Member::of(device).is_some_and(|member| member.handlers.breadth_first) {
        true => SpawnOrder::Fifo,
        false => SpawnOrder::Lifo,
    }
}

/// Runs `body` in the current pool, and returns its result once all the jobs that were added to the
/// [`Scope`] have ended. A thread runs the jobs that it added newest first.
///
/// ```
/// let mut squares = [0; 4];
/// rayon_core::scope(|scope| {
///     for (n, square) in squares.iter_mut().enumerate() {
///         scope.spawn(move |_| *square = n * n);
///     }
/// });
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
///
/// # Panics
/// If `body` or a job does, once all have ended.
#[cfg_attr(feature = "profile", track_caller)]
pub fn scope<'scope, OP, R>(body: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    in_pool(|| in_place_scope(body))
}

/// As [`scope`](scope()), but a thread runs the jobs that it added oldest first.
///
/// # Panics
/// If `body` or a job does, once all have ended.
#[cfg_attr(feature = "profile", track_caller)]
pub fn scope_fifo<'scope, OP, R>(body: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
    R: Send,
{
    in_pool(|| in_place_scope_fifo(body))
}

/// As [`scope`](scope()), but `body` stays on the calling thread. Only the jobs go to the pool.
///
/// # Panics
/// If `body` or a job does, once all have ended.
pub fn in_place_scope<'scope, OP, R>(body: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R,
{
    Scope::run(current::device(), body)
}

/// As [`scope_fifo`], but `body` stays on the calling thread. Only the jobs go to the pool.
///
/// # Panics
/// If `body` or a job does, once all have ended.
pub fn in_place_scope_fifo<'scope, OP, R>(body: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R,
{
    ScopeFifo::run(current::device(), body)
}

#[cfg_attr(feature = "profile", track_caller)]
fn in_pool<R: Send>(f: impl FnOnce() -> R + Send) -> R {
    match DeviceRef::current() {
        Some(_) => f(),
        None => from_outside(f),
    }
}
