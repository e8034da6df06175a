//! The pool that a call means, and the calling thread's place in it.

use asyncrt::DeviceRef;

use crate::member::{Member, on_duty};

/// The device of the current pool: the one that this thread works for, or else the ambient one.
#[inline]
pub(crate) fn device() -> DeviceRef {
    DeviceRef::current().unwrap_or_else(device_outside_jobs)
}

fn device_outside_jobs() -> DeviceRef {
    let own = Member::get().filter(|member| member.part_time.is_some());
    own.map_or_else(DeviceRef::ambient, |member| member.device)
}

/// Runs `f` on a thread of the current pool, for a caller that is in no job.
#[cold]
#[cfg_attr(feature = "profile", track_caller)]
pub(crate) fn from_outside<R: Send>(f: impl FnOnce() -> R + Send) -> R {
    match Member::get().is_some() {
        true => on_duty(|| device().install(f)),
        false => DeviceRef::ambient().install(f),
    }
}

/// The most threads that a pool can have. The system may allow fewer.
#[must_use]
pub fn max_num_threads() -> usize {
    1 << 15
}

/// How many threads the current pool has. Outside any pool that is the global one, which this call
/// starts if it must.
#[inline]
#[must_use]
pub fn current_num_threads() -> usize {
    match DeviceRef::current() {
        Some(device) => device.parallelism(),
        None => Member::get().map_or_else(
            || DeviceRef::ambient().parallelism(),
            |member| member.threads,
        ),
    }
}

/// The calling thread's index in its pool, which is below [`current_num_threads`] and never changes.
/// A thread that is in no pool has none.
///
/// ```
/// assert_eq!(rayon_core::current_thread_index(), None);
/// let index = rayon_core::scope(|_| rayon_core::current_thread_index());
/// assert!(index.unwrap() < rayon_core::current_num_threads());
/// ```
#[inline]
#[must_use]
pub fn current_thread_index() -> Option<usize> {
    match DeviceRef::current() {
        Some(device) => device.worker_index(),
        None if cfg!(no_threads) => Some(0),
        None => Member::get().map(|member| member.index),
    }
}

/// Whether the calling thread has queued jobs that no other has taken yet, or `None` if it is in no
/// pool. The answer may be out of date at once.
#[must_use]
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    on_duty(|| DeviceRef::current()?.has_local_tasks())
}

/// What came of [`yield_now`] or [`yield_local`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// A job was run.
    Executed,
    /// There was no job to run.
    Idle,
}

/// Runs one of the pool's waiting jobs on top of the caller, if there is one. It may be any job, so
/// hold no lock that a job takes. Outside a pool it returns `None`.
pub fn yield_now() -> Option<Yield> {
    run_one(true)
}

/// As [`yield_now`], but only for a job in the calling thread's own queues.
pub fn yield_local() -> Option<Yield> {
    run_one(false)
}

fn run_one(steal: bool) -> Option<Yield> {
    // The only thread there is belongs to the global pool, and all its jobs are that thread's own.
    if cfg!(no_threads) && DeviceRef::current().is_none() {
        return from_outside(|| run_one(true));
    }
    let ran = on_duty(|| DeviceRef::current()?.run_one_task(steal))?;
    Some(if ran { Yield::Executed } else { Yield::Idle })
}
