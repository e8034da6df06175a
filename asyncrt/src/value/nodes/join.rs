//! Tasks that wait for several values.
//!
//! A join gives up each pending input's handle as it puts an edge on that input's list, and gets a
//! reference back when the input is ready (rule 6). The collection of handles stays in the join's
//! state all the while, untouched: by the time the countdown ends, each is a true handle again.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use super::shape::Shape;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::Urgency;
use crate::task::{Runnable, TaskHeader, slab};
use crate::value::handle::{AsyncValueRef, Handles, Payload};
use crate::value::kernel::{Cell, Countdown, Link, VTable};
use crate::value::waiters::attach;

/// A join's state while it waits.
#[repr(C)]
struct Gather<I: Handles, F> {
    /// The edges; or, if there are too many, a pointer to an array of them.
    edges: MaybeUninit<I::Links>,
    inputs: I,
    closure: F,
}

#[inline]
fn count(inputs: &impl Handles) -> u32 {
    // Borrowed inputs can repeat, so memory does not keep their number within a `usize`.
    let mut count = 0_u64;
    inputs.visit(&mut |_, _| count += 1);
    u32::try_from(count).expect("a join can have at most 4,294,967,295 inputs; join them in groups")
}

impl<I: Handles, F> Gather<I, F> {
    /// The layout of the array of edges, if `count` of them need one.
    #[inline]
    fn spill(count: u32) -> Option<Layout> {
        (count as usize > size_of::<I::Links>() / size_of::<Link>()).then(|| {
            Layout::array::<Link>(count as usize).unwrap_or_else(|_| std::process::abort())
        })
    }

    /// Fills in `this`, and sees to it that the task is queued when all of `inputs` are ready.
    ///
    /// # Safety
    /// `this` and `join` are the caller's, and stay allocated until the task runs.
    /// `count` is the number of inputs, and the countdown starts at it.
    #[inline]
    unsafe fn start(this: *mut Self, join: NonNull<Countdown>, count: u32, inputs: I, closure: F) {
        let inputs = ManuallyDrop::new(inputs);
        // SAFETY: the task cannot run before the last edge is attached, nor before the inputs that
        // were ready are counted, and we touch the state only before those steps. There is an edge
        // for each input, since `Handles` visits the same ones each time. Each owned handle's
        // reference is ours to give up, as the collection is not dropped before it has them back.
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
            let mut add_edge = |(input, owned): (Cell, bool)| {
                let edge = edge.add(used);
                used += 1;
                edge.write(Link::edge(join, owned));
                ready += u32::from(!attach(input, owned, edge));
            };
            // Stay one input behind, so that we are done with the collection before the last edge.
            let mut last = None;
            inputs.visit(&mut |input, owned| {
                if let Some(previous) = last.replace((input.cell(), owned)) {
                    add_edge(previous);
                }
            });
            (&raw mut (*this).inputs).write(ManuallyDrop::into_inner(inputs));
            if let Some(last) = last {
                add_edge(last);
            }
            if (ready > 0 || count == 0)
                && let Some(task) = Countdown::arrive(join, ready)
            {
                device.submit(task, Urgency::Parallel);
            }
        }
    }

    /// # Safety
    /// `start` filled `this` in, the countdown has ended, and this is its task's one call.
    #[inline]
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

struct Joined<I, F, R>(PhantomData<(I, F, R)>);

impl<I: Handles, F: FnOnce(I) -> Result<R>, R: Payload> Joined<I, F, R> {
    const VTABLE: &'static VTable = &VTable::of_node(Self::run, Shape::<Gather<I, F>, R>::free);

    /// # Safety
    /// `task` is the prefix of a node that `spawn_after` made, and this is its one run.
    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: the task runs only once its countdown has ended. It owns the state, which it
        // empties and frees, and the producer's reference.
        unsafe {
            let cell = Cell::of_prefix(task);
            cell.header().race_check.write();
            let (inputs, compute) = Gather::take(Shape::<Gather<I, F>, R>::state(cell));
            Shape::<Gather<I, F>, R>::free_state(cell);
            Shape::<Gather<I, F>, R>::finish(cell, || compute(inputs))
        }
    }
}

/// The value that `compute` makes from `inputs`, once all are ready.
#[inline]
pub(crate) fn spawn_after<I, F, R>(device: DeviceRef, inputs: I, compute: F) -> AsyncValueRef<R>
where
    I: Handles + Send + 'static,
    F: FnOnce(I) -> Result<R> + Send + 'static,
    R: Payload,
{
    let count = count(&inputs);
    let prefix = Countdown::new(Joined::<I, F, R>::VTABLE, count, device.id());
    // SAFETY: a countdown starts with its table's `task_header`. The node is ours until `start`, and
    // the task's reference keeps it allocated until the task has run.
    unsafe {
        let (cell, value) = Shape::<Gather<I, F>, R>::allocate(device, prefix);
        let state = Shape::<Gather<I, F>, R>::state(cell);
        Gather::start(state, cell.prefix(), count, inputs, compute);
        value
    }
}

/// A join that makes no value.
#[repr(C)]
struct Bare<I: Handles, F> {
    join: Countdown,
    gather: Gather<I, F>,
}

impl<I: Handles, F: FnOnce(I)> Bare<I, F> {
    const VTABLE: &'static VTable = &VTable::of_waiter(|task| {
        // SAFETY: only `run_after` uses this table, for a `Self` from the slab whose task runs once,
        // when its countdown has ended. We free it after we have emptied it.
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
    // SAFETY: the memory is fresh, starts with the countdown, and only its task frees it.
    unsafe {
        bare.cast()
            .write(Countdown::new(Bare::<I, F>::VTABLE, count, device.id()));
        Gather::start(
            &raw mut (*bare.as_ptr()).gather,
            bare.cast(),
            count,
            inputs,
            waiter,
        );
    }
}
