//! The one facade for atomics, locks, threads and spinning.
//!
//! Lock-free code imports these from here and nowhere else. Under `--cfg loom` they are loom's,
//! so the models check the source that ships.

#[allow(unsafe_code)]
pub(crate) mod affinity;
#[allow(unsafe_code)]
pub(crate) mod asymmetric_fence;
#[cfg(loom)]
pub(crate) mod model;
#[allow(unsafe_code)]
pub(crate) mod prefetch;
#[cfg(not(loom))]
mod real;
pub(crate) mod spin_lock;
#[cfg(no_threads)]
mod threadless;

#[cfg(loom)]
pub(crate) use model::*;
#[cfg(not(loom))]
pub(crate) use real::*;

pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(no_threads))]
pub(crate) use std::time::Instant;
#[cfg(no_threads)]
pub(crate) use threadless::{Instant, start_clock};

/// False on WebAssembly without atomics.
pub(crate) const HAS_THREADS: bool = !cfg!(no_threads);

/// To be called before measuring time for a user. Returns whether the target has a clock.
#[cfg(not(no_threads))]
pub(crate) fn start_clock() -> bool {
    true
}

/// How many CPUs the process may keep busy, by its threads' affinity masks and its cgroup's quota.
pub(crate) fn available_cpus() -> Option<usize> {
    let count = affinity::unconfined(std::thread::available_parallelism);
    count.ok().map(std::num::NonZero::get)
}

/// Where the counts start that a 32-bit target can wrap in minutes. From here they wrap at once on
/// every target, so the tests see it.
pub(crate) const FIRST_COUNT: usize = 1024_usize.wrapping_neg();

/// Picks a capacity. Loom gets a tiny one, so that growth and overflow happen within a few steps.
pub(crate) const fn capacity(shipped: usize, modelled: usize) -> usize {
    if cfg!(loom) { modelled } else { shipped }
}
