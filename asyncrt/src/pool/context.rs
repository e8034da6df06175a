//! What the calling thread is working for.
//!
//! A thread that runs a device's tasks does so inside a [`Frame`] on its stack. Frames nest: a
//! task of one device may wait on a single-threaded one, and so run that one's tasks. Like all
//! scoped borrowing, this relies on a thread's calls nesting, which stackful coroutines break.

use std::cell::{Cell, RefCell};
use std::time::Duration;
use std::{iter, ptr};

use super::forks::{Forker, Origin};
use super::scheduler::Runner;
use super::wait::{DeviceId, Site, Wait};
use super::worker::{Urgency, Worker};
use crate::diagnostic::Diagnostic;
use crate::sync::local;
use crate::task::{Runnable, catch};

pub(crate) struct Frame<'a> {
    pub(crate) device: DeviceId,
    pub(crate) runner: &'a dyn Runner,
    /// Whether the runner has stepped aside for a blocking call further up the stack.
    pub(super) aside: Cell<bool>,
    /// While it is aside and no thread has taken its place: why not.
    pub(super) uncovered: RefCell<Option<Diagnostic>>,
    pub(super) parent: Option<&'a Frame<'a>>,
}

/// A call on this thread's stack that is blocked, or that runs tasks on top of itself.
pub(super) struct Call<'a> {
    /// What it waits for. It is `None` if the call could return as soon as its tasks do.
    pub(super) wait: Option<&'a Wait>,
    /// See [`Wait::watchdog`].
    pub(super) watchdog: &'a dyn Fn() -> Option<Duration>,
    /// Whether the one task that it ran was a ticket that found nothing to do.
    pub(super) ran_nothing: Cell<bool>,
    pub(super) beneath: Option<&'a Call<'a>>,
}

/// Each pointer is null, or was set by a call of `enter` or `in_call` that has not returned. That call
/// borrows what it leads to, and puts the old pointer back when it returns or unwinds.
struct Context {
    /// The innermost frame.
    frame: Cell<*const ()>,
    /// Its runner, if that is a pool's worker; and then its device, otherwise `NONE`.
    worker: Cell<*const Worker>,
    worker_device: Cell<DeviceId>,
    /// That worker's fork stack, which saves each `join` a load that all the rest depends on.
    forker: Cell<*const Forker>,
    /// The device whose work is running. It differs from the frame's for work that has no runner.
    running: Cell<DeviceId>,
    /// The innermost [`Call`].
    call: Cell<*const ()>,
    /// The source line of the call that is about to block.
    site: Cell<Option<Site>>,
}

local! {
    static CONTEXT: Context = Context {
        frame: Cell::new(ptr::null()),
        worker: Cell::new(ptr::null()),
        worker_device: Cell::new(DeviceId::NONE),
        forker: Cell::new(ptr::null()),
        running: Cell::new(DeviceId::NONE),
        call: Cell::new(ptr::null()),
        site: Cell::new(None),
    };
}

/// Puts a cell's old value back, on return or unwind.
struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Restore<'a, T> {
    fn set(cell: &'a Cell<T>, value: T) -> Self {
        Self(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Restore<'_, T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs `f` in a new frame. `worker` is `runner` again, if that is a pool's worker.
pub(super) fn enter<R>(
    device: DeviceId,
    runner: &dyn Runner,
    worker: Option<&Worker>,
    f: impl FnOnce() -> R,
) -> R {
    with_frame(|parent| {
        let frame = Frame {
            device,
            runner,
            uncovered: RefCell::new(None),
            aside: Cell::new(false),
            parent,
        };
        CONTEXT.with(|context| {
            let _frame = Restore::set(&context.frame, ptr::from_ref(&frame).cast());
            let _worker = Restore::set(&context.worker, worker.map_or(ptr::null(), ptr::from_ref));
            let forker = worker.map_or(ptr::null(), |worker| ptr::from_ref(worker.forker()));
            let _forker = Restore::set(&context.forker, forker);
            let worker_device = worker.map_or(DeviceId::NONE, |_| device);
            let _worker_device = Restore::set(&context.worker_device, worker_device);
            running_as(device, f)
        })
    })
}

/// Runs `f` as work of `device`, without becoming one of its runners.
pub(crate) fn running_as<R>(device: DeviceId, f: impl FnOnce() -> R) -> R {
    CONTEXT.with(|context| {
        let _running = Restore::set(&context.running, device);
        f()
    })
}

#[inline]
pub(crate) fn running() -> Option<DeviceId> {
    Some(CONTEXT.with(|context| context.running.get())).filter(|&id| id != DeviceId::NONE)
}

/// Gives `f` the innermost frame.
#[inline]
pub(crate) fn with_frame<R>(f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    let frame = CONTEXT.with(|context| context.frame.get());
    // SAFETY: the pointer is null, or leads to a local of an `enter` that is beneath us on this
    // thread's stack and so outlasts `f`. And `f` can neither name the lifetimes nor keep the
    // reference.
    f(unsafe { frame.cast::<Frame<'_>>().as_ref() })
}

/// Gives `f` the innermost frame of `device`.
pub(crate) fn with_frame_of<R>(device: DeviceId, f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    with_frame(|top| f(iter::successors(top, |frame| frame.parent).find(|f| f.device == device)))
}

/// The device of the worker that this thread is now, or `NONE`.
#[inline(always)]
pub(crate) fn worker_device() -> DeviceId {
    CONTEXT.with(|context| context.worker_device.get())
}

/// Gives `f` the worker that this thread is now, if that belongs to `device`.
#[inline(always)]
pub(crate) fn with_worker<R>(device: DeviceId, f: impl FnOnce(Option<&Worker>) -> R) -> R {
    let worker = CONTEXT.with(|context| {
        if context.worker_device.get() == device {
            context.worker.get()
        } else {
            ptr::null()
        }
    });
    // SAFETY: the pointer is null, or leads to the worker that an `enter` beneath us on this thread's
    // stack borrows until after `f` returns. And `f` cannot keep the reference.
    f(unsafe { worker.as_ref() })
}

/// As [`with_worker`], for the worker's fork stack.
#[inline(always)]
pub(crate) fn with_forker<R>(device: DeviceId, f: impl FnOnce(Option<&Forker>) -> R) -> R {
    let ours =
        |context: &Context| (context.worker_device.get() == device).then(|| context.forker.get());
    // SAFETY: the pointer is null, or leads into the worker that an `enter` beneath us on this
    // thread's stack borrows until after `f` returns. And `f` cannot keep the reference.
    f(CONTEXT
        .with(ours)
        .and_then(|forker| unsafe { forker.as_ref() }))
}

/// Runs `f`, and all that it forks, with `origin`.
#[inline]
pub(crate) fn inherit<R>(origin: Origin, f: impl FnOnce() -> R) -> R {
    with_forker(worker_device(), |forker| match forker {
        Some(forker) => forker.with_origin(origin, f),
        None => origin.enter(f),
    })
}

/// See [`Worker::let_outside_work_start`]. It does nothing on a thread that is not a pool's.
#[inline]
pub(crate) fn let_outside_work_start() -> bool {
    let_outside_work_start_in_scope(false)
}

/// The same, between the tasks of a scope, which is `in_place` if `scope_in_place` or
/// `install` made it.
#[inline]
pub(crate) fn let_outside_work_start_in_scope(in_place: bool) -> bool {
    with_worker(worker_device(), |worker| {
        worker.is_some_and(|worker| worker.let_outside_work_start(in_place))
    })
}

/// Runs `f`, which blocks for the user's call at `site`.
#[inline]
pub(crate) fn blocking_at<R>(site: Option<Site>, f: impl FnOnce() -> R) -> R {
    if !cfg!(debug_assertions) {
        return f();
    }
    CONTEXT.with(|context| {
        let _site = Restore::set(&context.site, site);
        f()
    })
}

pub(super) fn take_site() -> Option<Site> {
    CONTEXT.with(|context| context.site.take())
}

/// Runs `f` inside a new [`Call`].
pub(super) fn in_call<R>(
    wait: Option<&Wait>,
    watchdog: &dyn Fn() -> Option<Duration>,
    f: impl FnOnce() -> R,
) -> R {
    with_call(|beneath| {
        let call = Call {
            wait,
            watchdog,
            ran_nothing: Cell::new(false),
            beneath,
        };
        CONTEXT.with(|context| {
            let _call = Restore::set(&context.call, ptr::from_ref(&call).cast());
            f()
        })
    })
}

/// A thread, and the innermost blocking call that it is in.
#[derive(Clone, Copy)]
pub(crate) struct CallId {
    thread: usize,
    call: usize,
}

impl CallId {
    #[inline]
    pub(crate) fn current() -> Self {
        CONTEXT.with(|context| Self {
            thread: ptr::from_ref(context).addr(),
            call: context.call.get().addr(),
        })
    }

    /// A number that no other live thread has.
    #[inline]
    pub(crate) fn thread(self) -> usize {
        self.thread
    }

    /// Whether the same thread has entered a blocking call since `earlier`, which is further down its stack.
    pub(crate) fn is_inside(self, earlier: Self) -> bool {
        self.thread == earlier.thread && self.call != earlier.call
    }
}

/// Whether the innermost [`Call`] is a worker's that runs one task and returns.
pub(crate) fn is_running_one_task() -> bool {
    worker_device() != DeviceId::NONE && with_call(|call| call.is_some_and(|it| it.wait.is_none()))
}

/// See [`Call::ran_nothing`].
pub(crate) fn note_empty_ticket() {
    with_call(|call| call.map(|call| call.ran_nothing.set(true)));
}

/// Gives `f` the innermost [`Call`].
pub(super) fn with_call<R>(f: impl FnOnce(Option<&Call<'_>>) -> R) -> R {
    let call = CONTEXT.with(|context| context.call.get());
    // SAFETY: the pointer is null, or leads to a local of an `in_call` that is beneath us on this
    // thread's stack and so outlasts `f`. And `f` can neither name the lifetimes nor keep the
    // reference.
    f(unsafe { call.cast::<Call<'_>>().as_ref() })
}

/// Runs users' code that has nobody to unwind to. The thread's device, if any, keeps a panic.
#[inline(always)]
pub(crate) fn contain<R>(f: impl FnOnce() -> R) -> Option<R> {
    catch(f).map_err(keep_panic).ok()
}

#[cold]
fn keep_panic(panic: Diagnostic) {
    with_frame_of(running().unwrap_or(DeviceId::NONE), |frame| {
        if let Some(frame) = frame {
            frame.runner.accounts().keep_panic(panic);
        }
    });
}

/// Runs a task anywhere but in a worker's loop, and queues the successor that it hands on.
pub(crate) fn run(task: Runnable) {
    if let Some(successor) = contain(|| task.run()).flatten() {
        push_successor(successor);
    }
}

/// Queues a task that was made runnable for this thread's worker.
#[inline(always)]
pub(crate) fn push_successor(task: Runnable) {
    push_here(task, Urgency::Next);
}

/// Queues a task of the device that [`worker_device`] names.
#[inline(always)]
pub(crate) fn push_here(task: Runnable, urgency: Urgency) {
    with_worker(worker_device(), |worker| {
        worker
            .expect("only a worker is handed tasks")
            .push(task, urgency);
    });
}
