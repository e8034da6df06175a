//! Nodes with one input, on that input's device. The prefix is itself the link in the input's list.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::cell::Cell;
use super::link::Link;
use super::node::{self, NodeVTable, Shape};
use super::waiter::attach_task;
use super::{AsyncValueRef, Handle, Payload};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::task::{Runnable, TaskHeader};

struct Mapped<H, F, R>(PhantomData<(H, F, R)>);

impl<H: Handle, F: FnOnce(H) -> Result<R> + Send + 'static, R: Payload> Mapped<H, F, R> {
    const VTABLE: &'static NodeVTable = &NodeVTable::new(Self::run, Shape::<F, R>::free);

    unsafe fn run(task: NonNull<TaskHeader>) -> Option<Runnable> {
        // SAFETY: the link has fired, so we are the task and have a reference to the input.
        unsafe {
            let cell = node::cell_of(task);
            let input = H::adopt(Link::value_of(task));
            let compute = cell.body::<F>().read();
            node::finish(cell, || compute(input))
        }
    }

    /// # Safety
    /// The caller has a reference to `input`, which suits an `H`, and owns it if `give_up`.
    #[inline(always)]
    unsafe fn create(
        device: DeviceRef,
        input: Cell,
        give_up: bool,
        compute: F,
    ) -> AsyncValueRef<R> {
        let (cell, value) = Shape::<F, R>::allocate(device, Link::task(Self::VTABLE.as_task()));
        // SAFETY: the node is ours until its link is attached, and its task's reference keeps the
        // link alive. The rest is the caller's promise.
        unsafe {
            cell.body::<F>().write(compute);
            attach_task(input, give_up, node::prefix(cell));
        }
        value
    }
}

/// The value that `compute` makes from a new handle to `input`, once that is ready.
#[inline(always)]
pub(crate) fn map<H: Handle, R: Payload>(
    input: &H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    // SAFETY: we have a reference, to a value that suits an `H`.
    unsafe { Mapped::create(input.any().device(), input.any().cell(), false, compute) }
}

/// As `map`, but gives up the handle meanwhile.
#[inline(always)]
pub(crate) fn map_owned<H: Handle, R: Payload>(
    input: H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    let device = input.any().device();
    // SAFETY: as in `map`, and the reference is ours to give up.
    unsafe { Mapped::create(device, input.into_cell(), true, compute) }
}
