//! Seeing a value as a part, or a trait object, of its payload.

use std::fmt;
use std::sync::Arc;

use super::typed::queries;
use super::{AnyAsyncValueRef, AsyncValueRef, misuse};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::context;
use crate::probe::probe;

type Projection<U> = Arc<dyn Fn(&AnyAsyncValueRef) -> Option<&U> + Send + Sync>;

/// A handle for reading a value as a `U`, made by [`AsyncValueRef::upcast`]. It cannot complete it.
pub struct AsyncView<U: ?Sized> {
    value: AnyAsyncValueRef,
    project: Projection<U>,
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Turns the handle into a view of what `project` picks, which is Rust's form of converting a
    /// derived class to its base.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    /// use std::fmt::Display;
    ///
    /// let device = CpuDevice::new()?;
    /// let views = [
    ///     AsyncValueRef::create_ready(&device, 1).upcast::<dyn Display>(|n| n),
    ///     AsyncValueRef::create_ready(&device, "two").upcast::<dyn Display>(|s| s),
    /// ];
    /// assert_eq!(views.map(|view| view.get().to_string()), ["1", "two"]);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    pub fn upcast<U: ?Sized + 'static>(self, project: fn(&T) -> &U) -> AsyncView<U> {
        AsyncView {
            value: self.into(),
            project: Arc::new(move |value| value.try_get().map(project)),
        }
    }
}

impl<U: ?Sized + 'static> AsyncView<U> {
    queries!();

    /// The underlying handle, which is what to `wait` for or join on.
    #[must_use]
    pub fn as_any(&self) -> &AnyAsyncValueRef {
        &self.value
    }

    /// The view of the payload, if the value is available.
    #[must_use]
    pub fn try_get(&self) -> Option<&U> {
        (self.project)(&self.value)
    }

    /// The view of the payload.
    ///
    /// # Panics
    /// Unless the value is available.
    #[must_use]
    #[track_caller]
    pub fn get(&self) -> &U {
        match self.try_get() {
            Some(view) => view,
            None => misuse::unavailable(
                &self.value,
                self.value.payload_type().map_or("", |id| id.name()),
            ),
        }
    }

    /// The view of the payload or the error, or `None` while the value is pending.
    #[must_use]
    pub fn result(&self) -> Option<Result<&U>> {
        self.is_ready().then(|| self.outcome())
    }

    fn outcome(&self) -> Result<&U> {
        self.try_get().ok_or_else(|| self.value.error())
    }

    /// As [`AsyncValueRef::and_then_sync`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync(&self, waiter: impl FnOnce(Result<&U>) + Send + 'static) {
        if self.is_ready() {
            probe!(self.value.note_consumed());
            waiter(self.outcome())
        } else {
            self.and_then_async(waiter)
        }
    }

    /// As [`AsyncValueRef::and_then_async`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async(&self, waiter: impl FnOnce(Result<&U>) + Send + 'static) {
        self.clone()
            .and_then_async_owned(|view| _ = context::contain(|| waiter(view.outcome())));
    }

    /// As [`AsyncValueRef::and_then_sync_owned`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        if self.is_ready() {
            probe!(self.value.note_consumed());
            waiter(self)
        } else {
            self.and_then_async_owned(waiter)
        }
    }

    /// As [`AsyncValueRef::and_then_async_owned`].
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        let Self { value, project } = self;
        value.and_then_async_owned(|value| waiter(Self { value, project }));
    }
}

impl<U: ?Sized> Clone for AsyncView<U> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            project: self.project.clone(),
        }
    }
}

impl<U: ?Sized> fmt::Debug for AsyncView<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.describe("AsyncView", f)
    }
}
