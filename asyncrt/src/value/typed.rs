//! The typed handle's API for completing, reading and attaching waiters.

use std::fmt;
use std::panic::Location;

use super::any::{then, then_owned};
use super::handle::{AnyAsyncValueRef, AsyncValueRef};
use super::misuse;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::context;
use crate::probe::probe;
use crate::task::boxed_if_large;

/// Defines the queries that a handle passes on to its `as_any()`.
macro_rules! queries {
    () => {
        /// Whether the value is available or has failed.
        #[inline]
        #[must_use]
        pub fn is_ready(&self) -> bool {
            self.as_any().is_ready()
        }

        /// Whether the value has its payload.
        #[inline]
        #[must_use]
        pub fn is_available(&self) -> bool {
            self.as_any().is_available()
        }

        /// Whether the value has failed.
        #[inline]
        #[must_use]
        pub fn is_error(&self) -> bool {
            self.as_any().is_error()
        }

        /// Whether this is the only way to reach the value. See [`AnyAsyncValueRef::is_unique`].
        #[inline]
        #[must_use]
        pub fn is_unique(&self) -> bool {
            self.as_any().is_unique()
        }

        /// The number of references to the value. See [`AnyAsyncValueRef::ref_count`].
        #[inline]
        #[must_use]
        pub fn ref_count(&self) -> u32 {
            self.as_any().ref_count()
        }

        /// The device on which the value's waiters run.
        #[inline]
        #[must_use]
        pub fn device(&self) -> DeviceRef {
            self.as_any().device()
        }

        /// The error, if the value has failed.
        #[inline]
        #[must_use]
        pub fn diagnostic(&self) -> Option<&Diagnostic> {
            self.as_any().diagnostic()
        }
    };
}
pub(super) use queries;

impl<T> AsyncValueRef<T> {
    queries!();
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Makes the value available, and queues its waiters.
    ///
    /// No waiter runs inside this call, so it is safe to make under a lock. The exception is a
    /// closed device, whose work runs on whichever thread gives it.
    ///
    /// # Panics
    /// If the value is complete already, or a promise, task or target will complete it.
    #[inline]
    #[track_caller]
    pub fn emplace(self, value: T) {
        if let Err((refusal, _)) = self.try_fill(value) {
            misuse::refused("emplace", refusal);
        }
    }

    /// Makes the value an error, and queues its waiters.
    ///
    /// # Panics
    /// As for [`emplace`](Self::emplace).
    #[track_caller]
    pub fn set_to_error(self, error: impl Into<Diagnostic>) {
        AnyAsyncValueRef::from(self).set_to_error(error);
    }

    /// Calls [`emplace`](Self::emplace) or [`set_to_error`](Self::set_to_error).
    ///
    /// # Panics
    /// As they do.
    #[track_caller]
    pub fn complete(self, result: Result<T>) {
        match result {
            Ok(value) => self.emplace(value),
            Err(error) => self.set_to_error(error),
        }
    }

    /// Points a value from [`create_indirect`](Self::create_indirect) at `target`, whose outcome it
    /// will share. The target may be pending, and may be indirect too. A cycle of indirect values
    /// becomes a [`Cycle`](crate::ErrorKind::Cycle) error. One that passes through `map` or
    /// `spawn_after` stays pending and, like a cycle of `Arc`s, is never freed; the stall report
    /// names it.
    ///
    /// # Panics
    /// If this is not an unresolved indirect value.
    #[track_caller]
    pub fn resolve_indirect(self, target: Self) {
        AnyAsyncValueRef::from(self).resolve_indirect(target);
    }

    /// As [`emplace`](Self::emplace), for completers that race: exactly one of them wins.
    ///
    /// # Errors
    /// Where `emplace` would panic, this gives the payload back.
    #[inline]
    pub fn try_emplace(self, value: T) -> Result<(), T> {
        self.try_fill(value).map_err(|(_, value)| value)
    }

    /// As [`set_to_error`](Self::set_to_error), but returns false where that would panic.
    #[track_caller]
    pub fn try_set_to_error(self, error: impl Into<Diagnostic>) -> bool {
        AnyAsyncValueRef::from(self).try_set_to_error(error)
    }

    /// Runs `waiter` exactly once, when the value is ready: here and now if it is ready already,
    /// and otherwise as a task on the value's device. Waiters run in no promised order.
    ///
    /// The first waiter of a value from `allocate`, `promise` or `create_indirect` needs no memory
    /// of its own if it captures at most 24 bytes.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync(&self, waiter: impl FnOnce(Result<&T>) + Send + 'static) {
        if self.is_ready() {
            probe!(self.as_any().note_consumed());
            waiter(self.outcome())
        } else {
            self.and_then_async(waiter)
        }
    }

    /// As [`and_then_sync`](Self::and_then_sync), but always as a task.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async(&self, waiter: impl FnOnce(Result<&T>) + Send + 'static) {
        let site = Location::caller();
        // A panic is caught before the handle is dropped, since the payload's drop may panic too.
        boxed_if_large!(waiter => then(self, site, |value| {
            _ = context::contain(|| waiter(value.outcome()))
        }));
    }

    /// As [`and_then_sync`](Self::and_then_sync), but gives this handle to the waiter, which can
    /// [move the payload out](Self::try_unwrap) if it is the only consumer.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_sync_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        if self.is_ready() {
            probe!(self.as_any().note_consumed());
            waiter(self)
        } else {
            self.and_then_async_owned(waiter)
        }
    }

    /// As [`and_then_sync_owned`](Self::and_then_sync_owned), but always as a task.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn and_then_async_owned(self, waiter: impl FnOnce(Self) + Send + 'static) {
        let (value, site) = (self, Location::caller());
        boxed_if_large!(waiter, value => then_owned(value, site, waiter));
    }

    /// The payload.
    ///
    /// # Panics
    /// Unless the value is available.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn get(&self) -> &T {
        match self.try_get() {
            Some(payload) => payload,
            None => misuse::unavailable(self.as_any(), std::any::type_name::<T>()),
        }
    }

    /// The payload or the error of a value that is ready.
    #[inline]
    pub(crate) fn outcome(&self) -> Result<&T> {
        self.try_get().ok_or_else(|| self.as_any().error())
    }
}

impl<T> fmt::Debug for AsyncValueRef<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_any().describe("AsyncValueRef", f)
    }
}
