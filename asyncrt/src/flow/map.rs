//! Values that are computed from one other.

use std::panic::Location;

use super::inputs::apply;
use crate::diagnostic::{Diagnostic, ErrorKind, Result, unless_failed};
use crate::probe::probe;
use crate::task::{boxed_if_large, catch};
use crate::value::nodes::flat_map::resolve_after;
use crate::value::probes::observed;
use crate::value::{AsyncValueRef, Payload, Unresolved, nodes};

#[inline]
fn map<T: Payload, U: Payload>(
    input: &AsyncValueRef<T>,
    site: &'static Location<'static>,
    f: impl FnOnce(&T) -> Result<U> + Send + 'static,
) -> AsyncValueRef<U> {
    let work = |input: AsyncValueRef<T>| apply(input, f);
    observed!(input.device(), site, input, work => nodes::map(input, work))
}

#[inline]
fn map_owned<T: Payload, U: Payload>(
    input: AsyncValueRef<T>,
    site: &'static Location<'static>,
    f: impl FnOnce(T) -> Result<U> + Send + 'static,
) -> AsyncValueRef<U> {
    let work = |input: AsyncValueRef<T>| unless_failed(input.into_payload(), f);
    observed!(input.device(), site, &input, work => nodes::map_owned(input, work))
}

/// Has `producer`'s value stand for the one that `f` returns.
fn flat_map<T: Payload, U: Payload>(
    input: &AsyncValueRef<T>,
    _site: &'static Location<'static>,
    producer: Unresolved,
    f: impl FnOnce(&T) -> AsyncValueRef<U> + Send + 'static,
) {
    probe!(let result = producer.value().address());
    let waiter = |(input, producer): (AsyncValueRef<T>, Unresolved)| match catch(|| {
        apply(input, |payload| Ok(f(payload)))
    }) {
        Ok(Ok(target)) => producer.resolve(target.into()),
        Ok(Err(error)) | Err(error) => producer.fail(error),
    };
    probe!(if crate::probe::is_on(input.device()) {
        let (receipt, waiter) = crate::value::probes::after(input.device(), input, _site, waiter);
        receipt.resolves(result);
        return resolve_after(input, producer, waiter);
    });
    resolve_after(input, producer, waiter);
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// The value that `f` makes from this one's payload, as a task on this value's device.
    ///
    /// An error skips `f` and passes on unchanged. A panic in `f` becomes a
    /// [`Panicked`](ErrorKind::Panicked) error.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map<U: Send + Sync + 'static>(
        &self,
        f: impl FnOnce(&T) -> U + Send + 'static,
    ) -> AsyncValueRef<U> {
        let site = Location::caller();
        boxed_if_large!(f => map(self, site, |payload| Ok(f(payload))))
    }

    /// As [`map`](Self::map), for a step that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_map<U: Send + Sync + 'static>(
        &self,
        f: impl FnOnce(&T) -> Result<U> + Send + 'static,
    ) -> AsyncValueRef<U> {
        let site = Location::caller();
        boxed_if_large!(f => map(self, site, f))
    }

    /// As [`map`](Self::map), for a step that starts more work and returns its value.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn flat_map<U: Send + Sync + 'static>(
        &self,
        f: impl FnOnce(&T) -> AsyncValueRef<U> + Send + 'static,
    ) -> AsyncValueRef<U> {
        let (producer, result) = Unresolved::new(self.device());
        let site = Location::caller();
        boxed_if_large!(f, producer => flat_map(self, site, producer, f));
        result
    }

    /// As [`map`](Self::map), but moves the payload into `f`, for a pass that changes it in place.
    ///
    /// If the value is not [unique](Self::is_unique) when `f` would start, the result is a
    /// [`Shared`](ErrorKind::Shared) error. Another consumer that has not finished makes that a
    /// race, so order the two: join on the reader's result, and take the payload after that.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let device = CpuDevice::new()?;
    /// let module = device.spawn(|| vec![3, 1, 2]);
    /// let size = module.map(|module| module.len());
    /// // `size` has let go of the module by the time it is ready.
    /// let sorted = size.flat_map(move |_| {
    ///     module.map_owned(|mut module| {
    ///         module.sort();
    ///         module
    ///     })
    /// });
    /// assert_eq!(device.wait(&sorted)?, &[1, 2, 3]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn map_owned<U: Send + Sync + 'static>(
        self,
        f: impl FnOnce(T) -> U + Send + 'static,
    ) -> AsyncValueRef<U> {
        let (input, site) = (self, Location::caller());
        boxed_if_large!(f, input => map_owned(input, site, |payload| Ok(f(payload))))
    }

    /// As [`map_owned`](Self::map_owned), for a step that can fail.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_map_owned<U: Send + Sync + 'static>(
        self,
        f: impl FnOnce(T) -> Result<U> + Send + 'static,
    ) -> AsyncValueRef<U> {
        let (input, site) = (self, Location::caller());
        boxed_if_large!(f, input => map_owned(input, site, f))
    }

    /// Moves the payload out of a value that is ready.
    #[inline]
    pub(crate) fn into_payload(self) -> Result<T> {
        self.try_unwrap()
            .map_err(|value| value.diagnostic().cloned().unwrap_or_else(shared::<T>))
    }
}

#[cold]
fn shared<T>() -> Diagnostic {
    let message = format!(
        "cannot move the `{}` out of its value, which has another handle or an unfinished consumer",
        std::any::type_name::<T>()
    );
    Diagnostic::of_kind(ErrorKind::Shared, message)
}
