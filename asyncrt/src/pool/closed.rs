//! Work for a closed device. It runs on the thread that gives it, in a loop and not by recursion.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};

use super::{DeviceId, Wait, context};
use crate::sync::local;
use crate::task::Runnable;

struct Backlog {
    /// Whether a call further down the stack will run the queue.
    deferring: Cell<bool>,
    /// Holds no memory while it is empty, so it needs no destructor.
    queue: RefCell<ManuallyDrop<VecDeque<(DeviceId, Runnable)>>>,
}

local! {
    static BACKLOG: Backlog = Backlog {
        deferring: Cell::new(false),
        queue: RefCell::new(ManuallyDrop::new(VecDeque::new())),
    };
}

/// Runs `task`: before returning, or else before the enclosing [`defer`] does.
pub(crate) fn run(device: DeviceId, task: Runnable) {
    defer(|| BACKLOG.with(|backlog| backlog.queue.borrow_mut().push_back((device, task))));
}

/// Runs `f`, and only then the work that it gives to closed devices.
#[inline]
pub(crate) fn defer<R>(f: impl FnOnce() -> R) -> R {
    struct Outermost;
    impl Drop for Outermost {
        #[inline]
        fn drop(&mut self) {
            if BACKLOG.with(|backlog| backlog.queue.borrow().capacity() > 0) {
                drain(|| false);
            }
            set_deferring(false);
        }
    }
    let _outermost = (!set_deferring(true)).then(|| Outermost);
    f()
}

/// Runs the deferred work until `wait` is over or none is left, and then calls `block`, during
/// which nothing is deferred. The wait may depend on that work, and no other thread can run it.
pub(super) fn drain_then<R>(wait: &Wait, block: impl FnOnce() -> R) -> R {
    drain(|| wait.is_over());
    let deferring = set_deferring(false);
    let result = block();
    set_deferring(deferring);
    result
}

/// Discards the newest deferred tasks for as long as they are spent.
pub(crate) fn drop_spent_tasks() {
    let pop = |backlog: &Backlog| {
        let mut queue = backlog.queue.borrow_mut();
        queue.back()?.1.is_spent().then(|| queue.pop_back())?
    };
    while let Some((_, task)) = BACKLOG.with(pop) {
        context::run(task);
    }
}

#[inline]
fn set_deferring(deferring: bool) -> bool {
    BACKLOG.with(|backlog| backlog.deferring.replace(deferring))
}

fn drain(stop: impl Fn() -> bool) {
    while !stop() {
        let Some((device, task)) = BACKLOG.with(|backlog| backlog.queue.borrow_mut().pop_front())
        else {
            return BACKLOG.with(|backlog| drop(mem::take(&mut **backlog.queue.borrow_mut())));
        };
        context::running_as(device, || context::run(task));
    }
}
