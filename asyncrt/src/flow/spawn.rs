//! Tasks that give a value, now or after their inputs.

use std::panic::Location;

use super::inputs::{Inputs, all_ready, apply};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::probe::probe;
use crate::task::boxed_if_large;
use crate::value::probes::observed;
use crate::value::{AsyncValueRef, Payload, nodes};

#[inline]
fn spawn<R: Payload>(
    device: DeviceRef,
    site: &'static Location<'static>,
    work: impl FnOnce(()) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    observed!(device, site, &(), work => nodes::spawn(device, || work(())))
}

#[inline]
fn spawn_after<I: Inputs + Send + 'static, R: Payload>(
    device: DeviceRef,
    site: &'static Location<'static>,
    inputs: I,
    f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
) -> AsyncValueRef<R> {
    let work = |inputs| apply(inputs, f);
    observed!(device, site, &inputs, work => nodes::spawn_after(device, inputs, work))
}

#[inline]
fn run_after<I: Inputs + Send + 'static>(
    device: DeviceRef,
    site: &'static Location<'static>,
    inputs: I,
    waiter: impl FnOnce(I) + Send + 'static,
) {
    observed!(device, site, &inputs, waiter => nodes::run_after(device, inputs, waiter))
}

impl DeviceRef {
    /// Runs `f` as a task, and returns the value that it will give. A panic becomes a
    /// [`Panicked`](crate::ErrorKind::Panicked) error. Dropping the value does not cancel the task.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn<R: Send + Sync + 'static>(
        self,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        let site = Location::caller();
        boxed_if_large!(f => spawn(self, site, |()| Ok(f())))
    }

    /// As [`spawn`](Self::spawn), for a task that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn<R: Send + Sync + 'static>(
        self,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let site = Location::caller();
        boxed_if_large!(f => spawn(self, site, |()| f()))
    }

    /// Runs `f` as a task once all of `inputs` are ready, and returns the value that it will give.
    /// If any input failed, `f` is skipped and the result is the first error by position, which
    /// means waiting for all; [`spawn_after_fail_fast`](Self::spawn_after_fail_fast) does not.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let name = device.spawn(|| "ab".to_owned());
    /// let count = device.spawn(|| 3);
    /// let both = device.spawn_after((name, count), |(name, count)| name.repeat(*count));
    /// assert_eq!(device.wait(&both)?, "ababab");
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_after<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> R + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        let site = Location::caller();
        boxed_if_large!(f, inputs => spawn_after(self, site, inputs, |values| Ok(f(values))))
    }

    /// As [`spawn_after`](Self::spawn_after), for a task that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_after<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        let site = Location::caller();
        boxed_if_large!(f, inputs => spawn_after(self, site, inputs, f))
    }

    /// Gives `inputs` back to `waiter` once all are ready, errors and all, to inspect or to
    /// [`try_unwrap`](AsyncValueRef::try_unwrap). It runs here and now if they are ready already,
    /// and otherwise as a task.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync<I: Inputs + Send + 'static>(
        self,
        inputs: I,
        waiter: impl FnOnce(I) + Send + 'static,
    ) {
        if all_ready(&inputs) {
            probe!(crate::value::probes::consumed(self, &inputs));
            waiter(inputs)
        } else {
            self.and_then_async(inputs, waiter)
        }
    }

    /// As [`and_then_sync`](Self::and_then_sync), but always as a task.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async<I: Inputs + Send + 'static>(
        self,
        inputs: I,
        waiter: impl FnOnce(I) + Send + 'static,
    ) {
        let site = Location::caller();
        boxed_if_large!(waiter, inputs => run_after(self, site, inputs, waiter));
    }
}
