//! Waiters that are closures. The first small one lives in the value's body, and others in the slab.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::attach::attach_task;
use crate::task::{Runnable, TaskHeader, slab};
use crate::value::dispatch;
use crate::value::handle::Handle;
use crate::value::kernel::{Cell, InlineSpace, Link, VTable, Waiter};

/// # Safety
/// `task` is a `Waiter<Space>` from the slab that holds an `F`. `Link::into_task` gave it a
/// reference to a value that suits an `H`, and this is its one run.
unsafe fn run<H: Handle, F: FnOnce(H), Space>(task: NonNull<TaskHeader>) -> Option<Runnable> {
    // SAFETY: the waiter, its closure and its reference are ours. Freeing the waiter before the
    // call means that a panic leaks nothing.
    let (closure, value) = unsafe {
        let value = H::adopt(Link::value_of(task));
        let space = &raw const (*task.cast::<Waiter<Space>>().as_ptr()).data;
        let closure = space.cast::<F>().read();
        slab::free(task.cast(), Layout::new::<Waiter<Space>>());
        (closure, value)
    };
    closure(value);
    None
}

/// Runs `waiter` as a task once the value is ready, with a new handle to it.
#[inline]
pub(crate) fn then<H: Handle, F: FnOnce(H) + Send + 'static>(value: &H, waiter: F) {
    // SAFETY: we have a reference, to a value that suits an `H`.
    unsafe { add::<H, F>(value.any().cell(), false, waiter) }
}

/// As `then`, but gives up the handle meanwhile.
#[inline]
pub(crate) fn then_owned<H: Handle, F: FnOnce(H) + Send + 'static>(value: H, waiter: F) {
    // SAFETY: we own the handle's reference, to a value that suits an `H`.
    unsafe { add::<H, F>(value.into_cell(), true, waiter) }
}

/// # Safety
/// The caller has a reference to `cell`, which suits an `H`, and if `give_up` owns it as a handle does.
#[inline]
unsafe fn add<H: Handle, F: FnOnce(H) + Send + 'static>(cell: Cell, give_up: bool, closure: F) {
    let inline = const { &VTable::of_waiter(run::<H, F, InlineSpace>) };
    // SAFETY: the caller's reference lasts until we unlock, and the table is for an inline `F`.
    let data = match unsafe { cell.lock_with_inline(inline, closure) } {
        Ok(locked) if give_up => {
            // SAFETY: the caller owns the reference, and gives it up.
            if let Some(last) = unsafe { locked.unlock_giving_up() } {
                dispatch::dispose(last);
            }
            return;
        }
        Ok(locked) => return locked.unlock(),
        Err(closure) => closure,
    };
    let waiter = slab::allocate(Layout::new::<Waiter<F>>()).cast();
    let link = Link::task(const { &VTable::of_waiter(run::<H, F, F>) });
    // SAFETY: the memory is fresh, and only its task frees it. The closure may run on any thread at
    // any time, and our caller vouches for the reference.
    unsafe {
        waiter.write(Waiter { link, data });
        attach_task(cell, give_up, waiter.cast());
    }
}
