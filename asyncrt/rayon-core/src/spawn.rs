//! Jobs that nobody waits for.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use asyncrt::DeviceRef;

use crate::current;
use crate::handlers::abort;
use crate::member::{Member, on_duty};

/// Queues `job` on the current pool, and returns at once. A thread runs the jobs that it has queued
/// newest first, and others take its oldest.
///
/// If it panics, the pool's [`panic_handler`](crate::ThreadPoolBuilder::panic_handler) gets the
/// payload, or the device's `on_panic` the error. Where there is neither, the process aborts.
///
/// ```
/// let (send, receive) = std::sync::mpsc::channel();
/// rayon_core::spawn(move || send.send(6 * 7).unwrap());
/// assert_eq!(receive.recv(), Ok(42));
/// ```
#[cfg_attr(feature = "profile", track_caller)]
pub fn spawn<F>(job: F)
where
    F: FnOnce() + Send + 'static,
{
    let device = current::device();
    let member = Member::of(device);
    let keep_open = member
        .as_ref()
        .and_then(|member| member.keep_open.upgrade());
    let fifo = member.is_some_and(|member| member.handlers.breadth_first);
    queue(device, fifo, detached(keep_open, job));
}

/// As [`spawn`], but the jobs that one thread queues start oldest first.
#[cfg_attr(feature = "profile", track_caller)]
pub fn spawn_fifo<F>(job: F)
where
    F: FnOnce() + Send + 'static,
{
    let device = current::device();
    queue(device, true, detached(keep_open(device), job));
}

/// What keeps `device` open, if it is that of this thread's pool.
pub(crate) fn keep_open(device: DeviceRef) -> Option<impl Clone + Send + 'static> {
    Member::of(device)?.keep_open.upgrade()
}

#[cfg_attr(feature = "profile", track_caller)]
pub(crate) fn queue(device: DeviceRef, fifo: bool, task: impl FnOnce() + Send + 'static) {
    // A part-time member's jobs go in its own queue. The others avoid the closure, which would hide
    // their call site from a trace.
    if DeviceRef::current().is_none() && Member::of(device).is_some() {
        on_duty(|| queue_here(device, fifo, task));
    } else {
        queue_here(device, fifo, task);
    }
}

#[cfg_attr(feature = "profile", track_caller)]
fn queue_here(device: DeviceRef, fifo: bool, task: impl FnOnce() + Send + 'static) {
    match fifo {
        true => device.add_fifo_task(task),
        false => device.add_task(task),
    }
}

/// The task for a job that nobody waits for. It holds `keep_open` until it has ended.
pub(crate) fn detached(
    keep_open: impl Send + 'static,
    job: impl FnOnce() + Send + 'static,
) -> impl FnOnce() + Send + 'static {
    move || {
        let _keep_open = keep_open;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(job)) {
            // The handler may spawn, so it runs while the pool is still open.
            let member = DeviceRef::current().and_then(Member::of);
            if let Some(member) = member.filter(|member| member.handlers.on_panic.is_some()) {
                return member.handlers.panicked(panic);
            }
            if !DeviceRef::current().is_some_and(DeviceRef::has_panic_handler) {
                abort("a spawned job panicked, and its pool has no `panic_handler`");
            }
            resume_unwind(panic);
        }
    }
}
