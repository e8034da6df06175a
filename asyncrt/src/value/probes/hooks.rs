//! The hooks, which know a value by its address.

use std::any::type_name;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::device::DeviceRef;
use crate::probe::{self, Receipt, Site, TaskProbe, is_on, run_cold};
use crate::value::handle::{AnyAsyncValueRef, AsyncValueRef, Handles};

/// Notes that this thread goes on with those of `inputs` that are ready.
#[inline]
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
    /// As [`consumed`], on the value's own device.
    #[inline]
    pub(crate) fn note_consumed(&self) {
        consumed(self.device(), self);
    }
}

/// Notes a blocking call for `inputs`, until the result is dropped.
#[inline]
#[track_caller]
pub(crate) fn waiting(
    device: DeviceRef,
    inputs: &(impl Handles + ?Sized),
) -> Option<Box<probe::Waiting>> {
    probe::waiting(device, |note| {
        inputs.visit(&mut |input, _| note(input.address()))
    })
}

/// Wraps a closure that is called once `inputs` are ready.
pub(crate) fn after<A, R, F: FnOnce(A) -> R + Send + 'static, I: Handles>(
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

/// What starting a task returns: its value, or nothing.
pub(crate) trait Made: Sized {
    /// Notes that the task of `_receipt` will complete this.
    fn note(self, _receipt: Receipt) -> Self {
        self
    }
}

impl Made for () {}

impl<R> Made for AsyncValueRef<R> {
    fn note(self, receipt: Receipt) -> Self {
        receipt.gives(self.as_any().address(), type_name::<R>(), true);
        self
    }
}

/// If the device is observed: a new task, for a closure that holds the promise of `value`.
#[inline]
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

/// A future, each poll of which is a slice of one task.
pub(crate) struct Polled<F> {
    future: Pin<Box<F>>,
    task: TaskProbe,
}

impl<F> Polled<F> {
    pub(crate) fn new(device: DeviceRef, site: Site, future: F) -> (Receipt, Self) {
        let (future, task) = (Box::pin(future), TaskProbe::new(device, site));
        (task.receipt(), Self { future, task })
    }
}

impl<F: Future> Future for Polled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, task } = self.get_mut();
        task.run(|| future.as_mut().poll(cx))
    }
}
