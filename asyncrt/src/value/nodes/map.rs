//! Nodes with one input, on that input's device. The prefix is itself the link in the input's list.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::shape::Shape;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::task::{Runnable, TaskHeader};
use crate::value::handle::{AsyncValueRef, Handle, Payload};
use crate::value::kernel::{Cell, Link, VTable};
use crate::value::waiters::attach_task;

struct Mapped<H, F, R>(PhantomData<(H, F, R)>);

impl<H: Handle, F: FnOnce(H) -> Result<R> + Send + 'static, R: Payload> Mapped<H, F, R> {
    const VTABLE: &'static VTable = &VTable::of_node(Self::run, Shape::<F, R>::free);

    /// # Safety
    /// `task` is the prefix of a node that `create` made, and this is its one run.
    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: the link became a task only through `Link::into_task`, which gave it a reference
        // to the input. As the task, we own the closure and the producer's reference.
        unsafe {
            let cell = Cell::of_prefix(task);
            let input = H::adopt(Link::value_of(task));
            let compute = Shape::<F, R>::take_state(cell);
            Shape::<F, R>::finish(cell, || compute(input))
        }
    }

    /// # Safety
    /// The caller has a reference to `input`, which suits an `H`, and if `give_up` owns it as a
    /// handle does.
    #[inline]
    unsafe fn create(
        device: DeviceRef,
        input: Cell,
        give_up: bool,
        compute: F,
    ) -> AsyncValueRef<R> {
        // SAFETY: a task link starts with its table's `task_header`. The node is ours until the link
        // is attached, and the task's reference keeps the link allocated until the task has run.
        unsafe {
            let (cell, value) = Shape::<F, R>::allocate(device, Link::task(Self::VTABLE));
            Shape::<F, R>::state(cell).write(compute);
            attach_task(input, give_up, cell.prefix());
            value
        }
    }
}

/// The value that `compute` makes from a new handle to `input`, once that is ready.
#[inline]
pub(crate) fn map<H: Handle, R: Payload>(
    input: &H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    // SAFETY: we have a reference, to a value that suits an `H`.
    unsafe { Mapped::create(input.any().device(), input.any().cell(), false, compute) }
}

/// As `map`, but gives up the handle meanwhile.
#[inline]
pub(crate) fn map_owned<H: Handle, R: Payload>(
    input: H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    let device = input.any().device();
    // SAFETY: we own the handle's reference, to a value that suits an `H`.
    unsafe { Mapped::create(device, input.into_cell(), true, compute) }
}
