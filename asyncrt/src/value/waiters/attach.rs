//! Putting a link on a value's list, for a waiter that keeps its handle or gives it up.

use std::ptr::NonNull;

use crate::device::DeviceRef;
use crate::pool::Urgency;
use crate::value::dispatch;
use crate::value::kernel::{Cell, Link};

/// Adds a waiter. If the value is ready, it returns false, and the link and the reference are still
/// the caller's.
///
/// # Safety
/// The caller has a reference to `cell`, and if `give_up` owns it as a handle does. It gives up
/// `link`, which is [fit to fire](Link#firing).
#[inline]
#[must_use = "a waiter that was not added must be served"]
pub(in crate::value) unsafe fn attach(cell: Cell, give_up: bool, link: NonNull<Link>) -> bool {
    // SAFETY: the caller has a reference, which lasts until we unlock, and owns the link.
    unsafe {
        if !give_up {
            return cell.push(link);
        }
        let Some(mut locked) = cell.lock() else {
            return false;
        };
        locked.push(link);
        if let Some(last) = locked.unlock_giving_up() {
            dispatch::dispose(last);
        }
    }
    true
}

/// Adds a task link, or queues its task if the value is ready.
///
/// # Safety
/// The caller has a reference to `cell`, and if `give_up` owns it as a handle does. It owns `link`,
/// a task link whose task may run once it has a reference to the ready value.
#[inline]
pub(in crate::value) unsafe fn attach_task(cell: Cell, give_up: bool, link: NonNull<Link>) {
    // SAFETY: a task link stays allocated until its task runs. If it was not added, the value is
    // ready, and the link and the reference are still ours.
    unsafe {
        if !attach(cell, give_up, link) {
            queue_now(cell, give_up, link);
        }
    }
}

/// # Safety
/// The value is ready, and the rest is what `attach_task` asks.
#[inline(never)]
unsafe fn queue_now(cell: Cell, give_up: bool, link: NonNull<Link>) {
    // SAFETY: the caller's reference keeps the value allocated. The task gets that reference if the
    // caller gives it up, and otherwise a new one.
    unsafe {
        let header = cell.header();
        if !give_up {
            header.retain();
        }
        DeviceRef::from_id(header.device).submit(Link::into_task(link, cell), Urgency::Parallel);
    }
}

/// Runs `f` under a pending value's lock, for the model of that lock.
#[cfg(loom)]
pub(crate) fn while_locked(value: &crate::AnyAsyncValueRef, f: impl FnOnce()) {
    // SAFETY: the handle's reference lasts until we unlock.
    let locked = unsafe { value.cell().lock() }.expect("the value is pending");
    f();
    locked.unlock();
}
