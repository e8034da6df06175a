//! [`raw`]'s ways to make tasks, with hooks. Without the features that need those, this module is
//! `raw` itself.
//!
//! Each function passes its arguments on untouched unless the device is observed.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::raw::{self, Handle, Handles, Payload};
use super::{AnyAsyncValueRef, AsyncValueRef};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::probe::{self, Receipt, Site, TaskProbe, is_on, run_cold};

/// Notes that this thread goes on with those of `inputs` that are ready.
#[inline(always)]
pub(crate) fn consumed(device: DeviceRef, inputs: &(impl Handles + ?Sized)) {
    probe::values::consumed(device, |note| {
        inputs.visit(&mut |input, _| {
            if input.is_ready() {
                note(input.address());
            }
        });
    });
}

impl AnyAsyncValueRef {
    #[inline(always)]
    #[track_caller]
    pub(super) fn note_created(&self, type_name: &'static str) {
        probe::values::created(self.device(), self.address(), type_name);
    }

    #[inline(always)]
    pub(super) fn note_resolved(&self, target: &Self) {
        probe::values::resolved(self.device(), self.address(), target.address());
    }

    #[inline(always)]
    pub(super) fn note_forwarded(&self, target: &Self) {
        probe::values::forwarded(self.device(), self.address(), target.address());
    }

    /// As [`consumed`], on the value's own device.
    #[inline(always)]
    pub(crate) fn note_consumed(&self) {
        consumed(self.device(), self);
    }
}

/// Notes a blocking call for `inputs`, until the result is dropped.
#[inline(always)]
#[track_caller]
pub(crate) fn waiting(
    device: DeviceRef,
    inputs: &(impl Handles + ?Sized),
) -> Option<Box<probe::Waiting>> {
    probe::waiting(device, |note| {
        inputs.visit(&mut |input, _| note(input.address()))
    })
}

/// Wraps a closure that is called with `inputs` once they are ready.
fn after<A, R, F: FnOnce(A) -> R + Send + 'static, I: Handles>(
    device: DeviceRef,
    inputs: &I,
    site: Site,
    work: F,
) -> (
    Receipt,
    impl FnOnce(A) -> R + Send + 'static + use<A, R, F, I>,
) {
    let mut task = TaskProbe::new(device, site);
    inputs.visit(&mut |input, _| task.needs(input.address()));
    (task.receipt(), move |inputs| task.run(|| work(inputs)))
}

fn given<R>(receipt: Receipt, value: AsyncValueRef<R>) -> AsyncValueRef<R> {
    receipt.gives(value.as_any().address(), type_name::<R>(), true);
    value
}

/// If the device is observed: a new task, for a closure that holds the promise of `value`.
#[inline(always)]
#[track_caller]
pub(crate) fn producer<R>(value: &AsyncValueRef<R>) -> Option<Box<TaskProbe>> {
    let site = Location::caller();
    is_on(value.device()).then(|| {
        run_cold(|| {
            let task = TaskProbe::new(value.device(), site);
            let address = value.as_any().address();
            task.receipt().gives(address, type_name::<R>(), false);
            Box::new(task)
        })
    })
}

#[inline(always)]
#[track_caller]
pub(crate) fn spawn<R: Payload>(
    device: DeviceRef,
    compute: impl FnOnce() -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    if !is_on(device) {
        return raw::spawn(device, compute);
    }
    let site = Location::caller();
    run_cold(move || {
        let mut task = TaskProbe::new(device, site);
        let receipt = task.receipt();
        given(receipt, raw::spawn(device, move || task.run(compute)))
    })
}

#[inline(always)]
#[track_caller]
pub(crate) fn spawn_after<I: Handles + Send + 'static, R: Payload>(
    device: DeviceRef,
    inputs: I,
    compute: impl FnOnce(I) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    if !is_on(device) {
        return raw::spawn_after(device, inputs, compute);
    }
    let site = Location::caller();
    run_cold(move || {
        let (receipt, compute) = after(device, &inputs, site, compute);
        given(receipt, raw::spawn_after(device, inputs, compute))
    })
}

#[inline(always)]
#[track_caller]
pub(crate) fn run_after<I: Handles + Send + 'static>(
    device: DeviceRef,
    inputs: I,
    waiter: impl FnOnce(I) + Send + 'static,
) {
    if !is_on(device) {
        return raw::run_after(device, inputs, waiter);
    }
    let site = Location::caller();
    run_cold(move || {
        let (_, waiter) = after(device, &inputs, site, waiter);
        raw::run_after(device, inputs, waiter);
    });
}

#[inline(always)]
#[track_caller]
pub(crate) fn map<H: Handle, R: Payload>(
    input: &H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    if !is_on(input.any().device()) {
        return raw::map(input, compute);
    }
    let site = Location::caller();
    run_cold(move || {
        let (receipt, compute) = after(input.any().device(), input.any(), site, compute);
        given(receipt, raw::map(input, compute))
    })
}

#[inline(always)]
#[track_caller]
pub(crate) fn map_owned<H: Handle, R: Payload>(
    input: H,
    compute: impl FnOnce(H) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    if !is_on(input.any().device()) {
        return raw::map_owned(input, compute);
    }
    let site = Location::caller();
    run_cold(move || {
        let (receipt, compute) = after(input.any().device(), input.any(), site, compute);
        given(receipt, raw::map_owned(input, compute))
    })
}

#[inline(always)]
#[track_caller]
pub(crate) fn then<H: Handle>(value: &H, waiter: impl FnOnce(H) + Send + 'static) {
    if !is_on(value.any().device()) {
        return raw::then(value, waiter);
    }
    let site = Location::caller();
    run_cold(move || {
        raw::then(
            value,
            after(value.any().device(), value.any(), site, waiter).1,
        )
    });
}

#[inline(always)]
#[track_caller]
pub(crate) fn then_owned<H: Handle>(value: H, waiter: impl FnOnce(H) + Send + 'static) {
    if !is_on(value.any().device()) {
        return raw::then_owned(value, waiter);
    }
    let site = Location::caller();
    run_cold(move || {
        let (_, waiter) = after(value.any().device(), value.any(), site, waiter);
        raw::then_owned(value, waiter);
    });
}

/// As [`then`], for a waiter that resolves the indirect value `result`, which it returns.
#[cold]
#[track_caller]
pub(crate) fn then_resolve<H: Handle, R>(
    value: &H,
    waiter: impl FnOnce(H) + Send + 'static,
    result: AsyncValueRef<R>,
) -> AsyncValueRef<R> {
    let (receipt, waiter) = after(
        value.any().device(),
        value.any(),
        Location::caller(),
        waiter,
    );
    receipt.resolves(result.as_any().address());
    raw::then(value, waiter);
    result
}

struct Polled<F> {
    future: Pin<Box<F>>,
    task: TaskProbe,
}

impl<F: Future> Future for Polled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, task } = self.get_mut();
        task.run(|| future.as_mut().poll(cx))
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn spawn_future<R: Payload>(
    device: DeviceRef,
    tag: impl Payload,
    future: impl Future<Output = Result<R>> + Send + 'static,
) -> AsyncValueRef<R> {
    if !is_on(device) {
        return raw::spawn_future(device, tag, future);
    }
    let site = Location::caller();
    run_cold(move || {
        let (future, task) = (Box::pin(future), TaskProbe::new(device, site));
        let receipt = task.receipt();
        let value = raw::spawn_future(device, tag, Polled { future, task });
        given(receipt, value)
    })
}
