//! The untyped handle's API.

use std::fmt;
use std::panic::Location;

use super::handle::{AnyAsyncValueRef, AsyncValueRef, Handle};
use super::nodes::Unresolved;
use super::probes::observed;
use super::registry::TypeId;
use super::{misuse, waiters};
use crate::device::DeviceRef;
use crate::diagnostic::Diagnostic;
use crate::pool::context;
use crate::probe::probe;
use crate::task::boxed_if_large;

/// Runs `waiter` as a task once `value` is ready, with a new handle to it.
#[inline]
pub(super) fn then<H: Handle>(
    value: &H,
    site: &'static Location<'static>,
    waiter: impl FnOnce(H) + Send + 'static,
) {
    observed!(value.any().device(), site, value.any(), waiter => waiters::then(value, waiter))
}

/// As `then`, but gives up the handle meanwhile.
#[inline]
pub(super) fn then_owned<H: Handle>(
    value: H,
    site: &'static Location<'static>,
    waiter: impl FnOnce(H) + Send + 'static,
) {
    observed!(value.any().device(), site, value.any(), waiter => waiters::then_owned(value, waiter))
}

impl AnyAsyncValueRef {
    /// Creates a pending value for a `T`, which any of its handles may complete.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn allocate<T: Send + Sync + 'static>(device: impl Into<DeviceRef>) -> Self {
        AsyncValueRef::<T>::allocate(device).into()
    }

    /// Creates a value that is available already.
    #[must_use]
    pub fn create_ready<T: Send + Sync + 'static>(device: impl Into<DeviceRef>, value: T) -> Self {
        AsyncValueRef::create_ready(device, value).into()
    }

    /// As [`AsyncValueRef::emplace`]. It also gives an untyped indirect value its type.
    ///
    /// # Panics
    /// If no handle may complete the value, or it was allocated for another type.
    #[track_caller]
    pub fn emplace<T: Send + Sync + 'static>(self, value: T) {
        if let Err((refusal, _)) = self.try_fill(value) {
            misuse::refused("emplace", refusal);
        }
    }

    /// As [`AsyncValueRef::set_to_error`].
    ///
    /// # Panics
    /// If no handle may complete the value.
    #[track_caller]
    pub fn set_to_error(self, error: impl Into<Diagnostic>) {
        if let Err(refusal) = self.try_fail(error.into()) {
            misuse::refused("set_to_error", refusal);
        }
    }

    /// As [`AsyncValueRef::try_set_to_error`].
    #[track_caller]
    pub fn try_set_to_error(self, error: impl Into<Diagnostic>) -> bool {
        self.try_fail(error.into()).is_ok()
    }

    /// As [`AsyncValueRef::resolve_indirect`]. If this value has a type and the target turns out to
    /// have another, it becomes a [`TypeMismatch`](crate::ErrorKind::TypeMismatch) error.
    ///
    /// # Panics
    /// If this is not an unresolved indirect value.
    #[track_caller]
    pub fn resolve_indirect(self, target: impl Into<Self>) {
        if let Err(refusal) = self.try_resolve(target.into()) {
            misuse::refused("resolve_indirect", refusal);
        }
    }

    /// As [`AsyncValueRef::and_then_sync`]. The waiter is lent the ready handle.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync(&self, waiter: impl FnOnce(&Self) + Send + 'static) {
        if self.is_ready() {
            probe!(self.note_consumed());
            waiter(self)
        } else {
            self.and_then_async(waiter)
        }
    }

    /// As [`AsyncValueRef::and_then_async`]. The waiter is lent the ready handle.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async(&self, waiter: impl FnOnce(&Self) + Send + 'static) {
        let site = Location::caller();
        boxed_if_large!(waiter => then(self, site, |value| _ = context::contain(|| waiter(&value))));
    }

    /// As [`AsyncValueRef::and_then_sync_owned`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        if self.is_ready() {
            probe!(self.note_consumed());
            waiter(self)
        } else {
            self.and_then_async_owned(waiter)
        }
    }

    /// As [`AsyncValueRef::and_then_async_owned`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        let (value, site) = (self, Location::caller());
        boxed_if_large!(waiter, value => then_owned(value, site, waiter));
    }

    /// Whether the value is known by now to have the type `T`.
    #[must_use]
    pub fn is_type<T: 'static>(&self) -> bool {
        self.payload_type() == Some(TypeId::of::<T>())
    }

    /// The payload.
    ///
    /// # Panics
    /// Unless the value is available and is a `T`.
    #[must_use]
    #[track_caller]
    pub fn get<T: 'static>(&self) -> &T {
        match self.try_get() {
            Some(payload) => payload,
            None => misuse::unavailable(self, std::any::type_name::<T>()),
        }
    }

    /// A typed handle for consuming this value, checked as soon as its type is known.
    ///
    /// If the type is not `T`, the result is a [`TypeMismatch`](crate::ErrorKind::TypeMismatch)
    /// error, at once if the value is pending. An error that the value has by the time of the check
    /// passes on as it is. Other handles see no change either way.
    #[must_use]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn cast<T: Send + Sync + 'static>(self) -> AsyncValueRef<T> {
        let value = match self.downcast() {
            Ok(typed) => return typed,
            Err(value) => value,
        };
        let (producer, checked) = Unresolved::new(value.device());
        producer.resolve(value);
        checked
    }

    /// The error of a value that is ready and not available.
    #[cold]
    pub(crate) fn error(&self) -> Diagnostic {
        self.diagnostic()
            .expect("the value is read only once it is ready")
            .clone()
    }

    /// Writes the `Debug` form of any kind of handle.
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct(name);
        match (self.is_ready(), self.diagnostic()) {
            (_, Some(error)) => fields
                .field("state", &"error")
                .field("error", &error.message()),
            (true, None) => fields.field("state", &"available"),
            (false, None) => fields.field("state", &"pending"),
        }
        .field("type", &self.payload_type().map_or("unknown", TypeId::name))
        .field("ref_count", &self.ref_count())
        .field("device", &self.device().index())
        .finish()
    }
}

impl fmt::Debug for AnyAsyncValueRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("AnyAsyncValueRef", f)
    }
}
