//! The one seam between values and scheduling: where the waiters of a ready value run.
//!
//! - A task of the calling worker's device goes on that worker's deque. One is held back, so that a
//!   task which has just finished can hand it to the worker with no queue between.
//! - A task of any other device is submitted there.
//! - A callback runs here. So does a closed device's task, but only after every waiter has fired,
//!   since one may wait for another.

use smallvec::SmallVec;

use super::kernel::{Filled, Fired, Last, Woken};
use crate::device::DeviceRef;
use crate::pool::{Urgency, closed, context};
use crate::task::Runnable;

/// Makes a value ready and queues its waiters.
#[inline]
pub(super) fn publish(filled: Filled) {
    queue(publish_and_hold(filled));
}

/// As [`publish`], but may hold back a task of this thread's worker, for the caller to hand on.
// Inlined, the usual case costs no call, which is a tenth of a short value's life.
#[inline(always)]
pub(super) fn publish_and_hold(filled: Filled) -> Option<Runnable> {
    match filled.publish_to_one(context::worker_device()) {
        Ok(task) => Some(task),
        Err(filled) => publish_to_any(filled),
    }
}

#[inline]
fn publish_to_any(filled: Filled) -> Option<Runnable> {
    let mut woken = filled.publish();
    let here = context::worker_device();
    let mut held = None;
    while woken.is_next_on(here) {
        if let Some(Fired::Task(_, task)) = woken.fire()
            && let Some(earlier) = held.replace(task)
        {
            context::push_here(earlier, Urgency::Parallel);
        }
    }
    let last = woken.take_last();
    if !woken.has_waiters() && last.is_none() {
        return held;
    }
    // What follows may run users' code, during which a held task would be out of all reach.
    queue(held);
    finish(woken, last);
    None
}

/// Queues the task that a completion held back, for a caller that cannot hand it on.
#[inline]
pub(super) fn queue(held: Option<Runnable>) {
    if let Some(task) = held {
        context::push_here(task, Urgency::Next);
    }
}

#[inline(never)]
fn finish(mut woken: Woken, last: Option<Last>) {
    if woken.has_waiters() {
        woken.reverse();
        closed::defer(|| fire_all(woken));
    }
    if let Some(last) = last {
        dispose(last);
    }
}

/// Fires every waiter, and those of each value that this completes in turn.
fn fire_all(first: Woken) {
    let mut later = SmallVec::<[Woken; 2]>::new();
    let mut unobserved = SmallVec::<[Last; 2]>::new();
    let mut next = Some(first);
    while let Some(mut woken) = next {
        while let Some(fired) = woken.fire() {
            match fired {
                Fired::Task(device, task) => DeviceRef::from_id(device).submit(task, Urgency::Next),
                Fired::Completed(more) => later.push(more),
                Fired::Nothing => {}
            }
        }
        if let Some(last) = woken.take_last() {
            unobserved.push(last);
        }
        next = later.pop();
    }
    // A payload's destructor may wait for any of the waiters, so these come last.
    while let Some(last) = unobserved.pop() {
        context::contain(|| dispose(last));
    }
}

/// Destroys a value, or abandons it to its waiters.
#[inline(never)]
pub(super) fn dispose(last: Last) {
    if let Some(abandoned) = last.dispose() {
        publish(abandoned);
    }
}
