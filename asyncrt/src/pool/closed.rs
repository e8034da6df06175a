//! Work for a closed device. It runs on the thread that gives it, in a loop and not by recursion.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};

use super::grace::RefusedTimers;
use super::wait::{DeviceId, Wait};
use super::{context, stack_size};
use crate::stack;
use crate::sync::local;
use crate::task::Runnable;

struct Backlog {
    /// Whether a call further down the stack will run the queue.
    deferring: Cell<bool>,
    /// Whether a waker is being called, on whose stack no task may run.
    waking: Cell<bool>,
    /// Since the thread began on this run of work.
    refused_timers: RefCell<RefusedTimers>,
    /// Holds no memory while it is empty, so it needs no destructor.
    queue: RefCell<ManuallyDrop<VecDeque<(DeviceId, Runnable)>>>,
}

local! {
    static BACKLOG: Backlog = Backlog {
        deferring: Cell::new(false),
        waking: Cell::new(false),
        refused_timers: RefCell::new(RefusedTimers::UNUSED),
        queue: RefCell::new(ManuallyDrop::new(VecDeque::new())),
    };
}

/// Runs `task`: before returning, or else before the enclosing [`defer`] does.
pub(crate) fn run(device: DeviceId, task: Runnable) {
    defer(|| BACKLOG.with(|backlog| backlog.queue.borrow_mut().push_back((device, task))));
}

/// Whether [`run`] would return without running its task.
pub(crate) fn is_deferring() -> bool {
    BACKLOG.with(|backlog| backlog.deferring.get())
}

/// See [`RefusedTimers::spend`]. A thread that is not running a closed device's work counts none.
pub(super) fn count_refused_timer() -> bool {
    is_deferring()
        && context::running().is_some()
        && BACKLOG.with(|backlog| backlog.refused_timers.borrow_mut().spend())
}

/// Runs `submit` for a waker. It must not unwind.
pub(crate) fn while_waking(submit: impl FnOnce()) {
    let before = BACKLOG.with(|backlog| backlog.waking.replace(true));
    submit();
    BACKLOG.with(|backlog| backlog.waking.set(before));
}

/// Whether a scheduler that would run tasks here, as it closes, must use another thread.
pub(super) fn is_waking() -> bool {
    BACKLOG.with(|backlog| backlog.waking.get())
}

/// As [`run`], on a thread that has nothing else to do, so that the task may wait for any time.
pub(super) fn run_alone(device: DeviceId, task: Runnable) {
    defer(|| {
        BACKLOG.with(|backlog| backlog.queue.borrow_mut().push_back((device, task)));
        drain_all();
    });
}

/// Runs `f`, and only then the work that it gives to closed devices.
#[inline]
pub(crate) fn defer<R>(f: impl FnOnce() -> R) -> R {
    struct Outermost;
    impl Drop for Outermost {
        #[inline]
        fn drop(&mut self) {
            if BACKLOG.with(|backlog| backlog.queue.borrow().capacity() > 0) {
                drain_for_giver();
            }
            BACKLOG.with(|backlog| backlog.refused_timers.replace(RefusedTimers::UNUSED));
            set_deferring(false);
        }
    }
    let _outermost = (!set_deferring(true)).then(|| Outermost);
    f()
}

/// Runs the deferred work until `wait` is over or none is left, and then calls `block`, during
/// which nothing is deferred. The wait may depend on that work, and no other thread can run it.
pub(super) fn drain_then<R>(wait: &Wait, block: impl FnOnce() -> R) -> R {
    drain(&|| wait.is_over());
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

/// The giver cannot go on until the tasks return, which a wait of theirs has to know.
#[cold]
fn drain_for_giver() {
    context::in_call(None, &|| None, drain_all);
}

fn drain_all() {
    drain(&|| false);
}

fn drain(stop: &dyn Fn() -> bool) {
    let next_size = || {
        let next = BACKLOG.with(|backlog| Some(backlog.queue.borrow().front()?.0));
        next.filter(|_| !stop()).map(stack_size::of)
    };
    // One segment, if one is needed, serves all the tasks that fit on it.
    while let Some(size) = next_size() {
        stack::for_tasks(size, || {
            while next_size().is_some_and(|next| next <= size) {
                let next = BACKLOG.with(|backlog| backlog.queue.borrow_mut().pop_front());
                let (device, task) = next.expect("it was there just now");
                context::running_as(device, || context::run(task));
            }
        });
    }
    BACKLOG.with(|backlog| {
        let mut queue = backlog.queue.borrow_mut();
        if queue.is_empty() {
            drop(mem::take(&mut **queue));
        }
    });
}
