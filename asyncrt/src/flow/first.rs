//! Joins that need not wait for every input: one that fails as soon as any input does, and one that
//! takes the first to be ready.

use super::inputs::{Inputs, apply};
use super::race::{Finish, Join, Race};
use super::split::HandleList;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result, unless_failed};
use crate::probe::probe;
use crate::task::{boxed_if_large, catch};
use crate::value::{AnyAsyncValueRef, AsyncValueRef, Payload, Promise, Unresolved};

impl DeviceRef {
    /// As [`spawn_after`](Self::spawn_after), but fails as soon as any input does.
    ///
    /// The error is the first in time, not by position, so which one it is can differ from run to
    /// run. The other inputs' work goes on, and the join lets go of them.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let device = CpuDevice::new()?;
    /// let (_promise, slow) = AsyncValueRef::<u32>::promise(&device);
    /// let broken = device.try_spawn::<u32>(|| Err("no such file".into()));
    /// let sum = device.spawn_after_fail_fast((slow, broken), |(a, b)| a + b);
    /// assert_eq!(device.wait(&sum).unwrap_err().message(), "no such file");
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_after_fail_fast<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> R + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self));
        boxed_if_large!(f, inputs => self.fail_fast(inputs, |values| Ok(f(values))))
    }

    /// As [`spawn_after_fail_fast`](Self::spawn_after_fail_fast), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_after_fail_fast<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        probe!(let _site = crate::probe::called_here(self));
        boxed_if_large!(f, inputs => self.fail_fast(inputs, f))
    }

    fn fail_fast<I: Inputs + Send + 'static, R: Payload>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let (promise, value) = AsyncValueRef::promise(self);
        let mut handles = HandleList::new();
        let shape = inputs.split(&mut handles);
        let finish = move |promise: Promise<R>, ready: Result<HandleList>| {
            let compute = |ready: HandleList| {
                let inputs = I::rejoin(shape, &mut ready.into_iter());
                probe!(crate::value::probes::consumed(self, &inputs));
                apply(inputs, f)
            };
            promise.complete(catch(|| unless_failed(ready, compute)).and_then(|result| result));
        };
        probe!(let task = crate::value::probes::producer(&value));
        probe!(if let Some(task) = &task {
            handles
                .iter()
                .for_each(|input| task.may_need(input.address()));
        });
        probe!(let finish = move |promise, ready| match task {
            Some(mut task) => task.run(|| finish(promise, ready)),
            None => finish(promise, ready),
        });
        let join = Box::new(Joining(promise, finish));
        Race::start(self, handles, Finish::FailFast(join), None);
        value
    }

    /// A value with the outcome of whichever of `values` is ready first, be that a payload or an
    /// error. Of those that are ready already, the first by position wins.
    ///
    /// The others' work goes on, and the race lets go of them before its result is ready. To learn
    /// which one won, [`map`](AsyncValueRef::map) each to a payload that says so. With no values,
    /// the result is an error.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let device = CpuDevice::new()?;
    /// let (_promise, from_cache) = AsyncValueRef::<u32>::promise(&device);
    /// let compiled = device.spawn(|| 7);
    /// assert_eq!(*device.wait(&device.first_ready([from_cache, compiled]))?, 7);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn first_ready<T: Send + Sync + 'static>(
        self,
        values: impl IntoIterator<Item = AsyncValueRef<T>>,
    ) -> AsyncValueRef<T> {
        let handles: HandleList = values.into_iter().map(Into::into).collect();
        if handles.is_empty() {
            let error = Diagnostic::new("`first_ready` was given no values");
            return AsyncValueRef::create_error(self, error);
        }
        let (producer, value) = Unresolved::new(self);
        Race::start(self, handles, Finish::First(producer), None);
        value
    }
}

/// A join's promise, and the closure that is given it together with the inputs.
struct Joining<R, F>(Promise<R>, F);

impl<R: Payload, F: FnOnce(Promise<R>, Result<HandleList>) + Send> Join for Joining<R, F> {
    fn result(&self) -> &AnyAsyncValueRef {
        self.0.value().as_any()
    }

    fn finish(self: Box<Self>, inputs: Result<HandleList>) {
        (self.1)(self.0, inputs);
    }
}
