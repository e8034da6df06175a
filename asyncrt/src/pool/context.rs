//! What the calling thread is working for.
//!
//! A thread that runs a device's tasks does so inside a [`Frame`] on its stack. Frames nest: a
//! task of one device may wait on a single-threaded one, and so run that one's tasks. Like all
//! scoped borrowing, this relies on a thread's calls nesting, which stackful coroutines break.

use std::cell::Cell;
use std::{iter, ptr};

use super::forks::Forker;
use super::scheduler::Runner;
use super::{DeviceId, Worker};
use crate::sync::local;
use crate::task::{Runnable, catch};

pub(crate) struct Frame<'a> {
    pub(crate) device: DeviceId,
    pub(crate) runner: &'a dyn Runner,
    /// Below this stack address, `wait` no longer runs tasks on top of the caller.
    pub(crate) stack_floor: usize,
    /// Whether the seat has been given up for a blocking call further up the stack.
    pub(super) aside: Cell<bool>,
    pub(super) parent: Option<&'a Frame<'a>>,
}

/// The pointers are null or lead to values that `enter` borrows, further down this thread's stack.
struct Context {
    /// The innermost frame.
    frame: Cell<*const ()>,
    /// Its seat, if that is a pool's worker; and then its device, otherwise `NONE`.
    worker: Cell<*const Worker>,
    worker_device: Cell<DeviceId>,
    /// That worker's fork stack, which saves each `join` a load that all the rest depends on.
    forker: Cell<*const Forker>,
    /// The device whose work is running. It differs from the frame's for work that has no seat.
    running: Cell<DeviceId>,
}

local! {
    static CONTEXT: Context = Context {
        frame: Cell::new(ptr::null()),
        worker: Cell::new(ptr::null()),
        worker_device: Cell::new(DeviceId::NONE),
        forker: Cell::new(ptr::null()),
        running: Cell::new(DeviceId::NONE),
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

/// Runs `f` in a new frame. `worker` is `seat` again, if that is a pool's worker.
pub(super) fn enter<R>(
    device: DeviceId,
    runner: &dyn Runner,
    worker: Option<&Worker>,
    stack_floor: usize,
    f: impl FnOnce() -> R,
) -> R {
    with_frame(|parent| {
        let frame = Frame {
            device,
            runner,
            stack_floor,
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

/// Runs `f` as work of `device`, without taking a seat there.
pub(crate) fn running_as<R>(device: DeviceId, f: impl FnOnce() -> R) -> R {
    CONTEXT.with(|context| {
        let _running = Restore::set(&context.running, device);
        f()
    })
}

pub(crate) fn running() -> Option<DeviceId> {
    Some(CONTEXT.with(|context| context.running.get())).filter(|&id| id != DeviceId::NONE)
}

/// Gives `f` the innermost frame.
pub(crate) fn with_frame<R>(f: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    let frame = CONTEXT.with(|context| context.frame.get());
    // SAFETY: the `enter` that set the pointer is below us on the stack, so it outlasts `f`, and
    // `f` can neither name the lifetimes nor keep the reference.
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
    // SAFETY: as in `with_frame`.
    f(unsafe { worker.as_ref() })
}

/// As [`with_worker`], for the worker's fork stack.
#[inline(always)]
pub(crate) fn with_forker<R>(device: DeviceId, f: impl FnOnce(Option<&Forker>) -> R) -> R {
    let ours =
        |context: &Context| (context.worker_device.get() == device).then(|| context.forker.get());
    // SAFETY: as in `with_frame`.
    f(CONTEXT
        .with(ours)
        .and_then(|forker| unsafe { forker.as_ref() }))
}

/// Roughly the current stack pointer. Stacks grow downwards on every supported platform.
#[inline(always)]
pub(crate) fn stack_position() -> usize {
    let marker = 0u8;
    // An empty local would do, but AddressSanitizer may move either off the stack; `wait` then
    // merely helps more or less than it should.
    ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Runs users' code that has nobody to unwind to. The thread's device, if any, keeps a panic.
#[inline(always)]
pub(crate) fn contain<R>(f: impl FnOnce() -> R) -> Option<R> {
    catch(f).map_err(keep_panic).ok()
}

#[cold]
fn keep_panic(panic: crate::Diagnostic) {
    with_frame_of(running().unwrap_or(DeviceId::NONE), |frame| {
        if let Some(frame) = frame {
            frame.runner.keep_panic(panic);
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
    push_here(task, super::Urgency::Next);
}

/// Queues a task of the device that [`worker_device`] names.
#[inline(always)]
pub(crate) fn push_here(task: Runnable, urgency: super::Urgency) {
    with_worker(worker_device(), |worker| {
        worker
            .expect("only a worker is handed tasks")
            .push(task, urgency);
    });
}
