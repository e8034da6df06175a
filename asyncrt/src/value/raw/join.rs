//! Tasks that wait for several values.
//!
//! A join gives up each pending input's handle as it puts an edge on that input's list, and gets a
//! reference back when the input is ready (rule 6). The collection of handles stays in the join's
//! block all the while, untouched: by the time the countdown ends, each is a true handle again.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use super::cell::Cell;
use super::link::{Countdown, Link};
use super::node::{self, NodeVTable, Shape};
use super::{AsyncValueRef, Handles, Payload};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::Urgency;
use crate::sync::AtomicU32;
use crate::task::{Runnable, TaskHeader, TaskVTable, slab};

/// A join's state while it waits.
#[repr(C)]
struct Gather<I: Handles, F> {
    /// The edges; or, if there are too many, a pointer to a block of them.
    edges: MaybeUninit<I::Links>,
    inputs: I,
    closure: F,
}

#[inline(always)]
fn count(inputs: &impl Handles) -> u32 {
    // Borrowed inputs can repeat, so memory does not keep their number within a `usize`.
    let mut count = 0_u64;
    inputs.visit(&mut |_, _| count += 1);
    u32::try_from(count).expect("a join can have at most 4,294,967,295 inputs; join them in groups")
}

impl<I: Handles, F> Gather<I, F> {
    /// The layout of the block of edges, if `count` of them need one.
    #[inline(always)]
    fn spill(count: u32) -> Option<Layout> {
        (count as usize > size_of::<I::Links>() / size_of::<Link>()).then(|| {
            Layout::array::<Link>(count as usize).unwrap_or_else(|_| std::process::abort())
        })
    }

    /// Fills in `this`, and sees to it that the task is queued when all of `inputs` are ready.
    ///
    /// # Safety
    /// `this` and `join` are in a block that the caller owns and that stays until the task runs.
    /// `count` is the number of inputs, and the countdown starts at it.
    #[inline(always)]
    unsafe fn start(this: *mut Self, join: NonNull<Countdown>, count: u32, inputs: I, closure: F) {
        let inputs = ManuallyDrop::new(inputs);
        // SAFETY: the task cannot run before the last edge is attached, nor before the inputs that
        // were ready are counted, and we touch the block only before those steps.
        unsafe {
            let device = DeviceRef::from_id((*join.as_ptr()).device);
            (&raw mut (*this).closure).write(closure);
            let mut edge = NonNull::new_unchecked(&raw mut (*this).edges).cast::<Link>();
            if let Some(layout) = Self::spill(count) {
                let spill = slab::allocate(layout).cast();
                edge.cast::<NonNull<Link>>().write(spill);
                edge = spill;
            }
            let (mut used, mut ready) = (0, 0);
            let mut attach = |(input, owned): (Cell, bool)| {
                let edge = edge.add(used);
                used += 1;
                edge.write(Link::edge(join, owned));
                let attached = if owned {
                    input.attach_giving_up(edge)
                } else {
                    input.attach(edge)
                };
                ready += u32::from(!attached);
            };
            // Stay one input behind, so that we are done with the collection before the last edge.
            let mut last = None;
            inputs.visit(&mut |input, owned| {
                if let Some(previous) = last.replace((input.cell(), owned)) {
                    attach(previous);
                }
            });
            (&raw mut (*this).inputs).write(ManuallyDrop::into_inner(inputs));
            if let Some(last) = last {
                attach(last);
            }
            if (ready > 0 || count == 0)
                && let Some(task) = Countdown::arrive(join, ready)
            {
                device.submit(task, Urgency::Parallel);
            }
        }
    }

    /// # Safety
    /// The countdown has ended, and the caller is its task.
    #[inline(always)]
    unsafe fn take(this: *mut Self) -> (I, F) {
        // SAFETY: every edge has fired, so all that `start` wrote is ours, references included.
        unsafe {
            let inputs = (&raw const (*this).inputs).read();
            if let Some(layout) = Self::spill(count(&inputs)) {
                slab::free(
                    (&raw const (*this).edges).cast::<NonNull<u8>>().read(),
                    layout,
                );
            }
            (inputs, (&raw const (*this).closure).read())
        }
    }
}

#[inline(always)]
fn countdown(vtable: *const TaskVTable, count: u32, device: DeviceRef) -> Countdown {
    Countdown {
        task: TaskHeader { vtable },
        missing: AtomicU32::new(count),
        device: device.id(),
    }
}

struct Joined<I, F, R>(PhantomData<(I, F, R)>);

impl<I: Handles, F: FnOnce(I) -> Result<R>, R: Payload> Joined<I, F, R> {
    const VTABLE: &'static NodeVTable = &NodeVTable::new(Self::run, Shape::<Gather<I, F>, R>::free);

    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: we are the task of a node that `spawn_after` made.
        unsafe {
            let cell = node::cell_of(task);
            cell.header().race_check.write();
            let (inputs, compute) = Gather::<I, F>::take(cell.body());
            node::finish(cell, || compute(inputs))
        }
    }
}

/// The value that `compute` makes from `inputs`, once all are ready.
#[inline(always)]
pub(crate) fn spawn_after<I, F, R>(device: DeviceRef, inputs: I, compute: F) -> AsyncValueRef<R>
where
    I: Handles + Send + 'static,
    F: FnOnce(I) -> Result<R> + Send + 'static,
    R: Payload,
{
    let count = count(&inputs);
    let prefix = countdown(Joined::<I, F, R>::VTABLE.as_task(), count, device);
    let (cell, value) = Shape::<Gather<I, F>, R>::allocate(device, prefix);
    // SAFETY: the node is ours, and its task's reference keeps it alive.
    unsafe { Gather::start(cell.body(), node::prefix(cell), count, inputs, compute) };
    value
}

/// A join that makes no value.
#[repr(C)]
struct Bare<I: Handles, F> {
    join: Countdown,
    gather: Gather<I, F>,
}

impl<I: Handles, F: FnOnce(I)> Bare<I, F> {
    const VTABLE: &'static TaskVTable = &TaskVTable::new(|task| {
        // SAFETY: we are the task of a block that `run_after` made, and free it once it is empty.
        let (inputs, waiter) = unsafe {
            let parts = Gather::take(&raw mut (*task.cast::<Self>().as_ptr()).gather);
            slab::free(task.cast(), Layout::new::<Self>());
            parts
        };
        waiter(inputs);
        None
    });
}

/// Runs `waiter` as a task once all of `inputs` are ready.
#[inline]
pub(crate) fn run_after<I, F>(device: DeviceRef, inputs: I, waiter: F)
where
    I: Handles + Send + 'static,
    F: FnOnce(I) + Send + 'static,
{
    let count = count(&inputs);
    let bare = slab::allocate(Layout::new::<Bare<I, F>>()).cast::<Bare<I, F>>();
    // SAFETY: the block is fresh, and only its task frees it.
    unsafe {
        bare.cast()
            .write(countdown(Bare::<I, F>::VTABLE, count, device));
        Gather::start(
            &raw mut (*bare.as_ptr()).gather,
            bare.cast(),
            count,
            inputs,
            waiter,
        );
    }
}
