//! The typed handles to a scope's nodes.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::node::Node;
use super::store::Store;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::observer;

/// Invariant, so that a value cannot be taken for one of another scope.
type Brand<'scope> = PhantomData<fn(&'scope ()) -> &'scope ()>;

/// A value in a [`Scope`](crate::Scope): pending at first, and then a payload or an error for good.
///
/// The scope owns the payload and drops it when it ends, so a handle is a plain pointer that can be
/// copied. See [`Scope::compute`](crate::Scope::compute).
pub struct ScopedValue<'scope, T> {
    /// It was made for a `T`.
    pub(super) node: Node<'scope>,
    payload: PhantomData<(&'scope T, Brand<'scope>)>,
}

impl<'scope, T> ScopedValue<'scope, T> {
    /// # Safety
    /// The node's payload is a `T`.
    #[inline]
    pub(super) unsafe fn new(node: Node<'scope>) -> Self {
        Self {
            node,
            payload: PhantomData,
        }
    }

    /// Whether it has a payload or an error.
    #[inline]
    #[must_use]
    pub fn is_ready(self) -> bool {
        self.node.outcome().is_some()
    }

    /// The payload or the error, or `None` while the value is pending.
    #[must_use]
    pub fn result(self) -> Option<Result<&'scope T>> {
        let outcome = self.node.outcome()?;
        let result = outcome.map(|()| self.get()).map_err(Diagnostic::clone);
        Some(result.inspect_err(observer::met))
    }

    /// The payload of a value that has succeeded.
    #[inline]
    pub(super) fn get(self) -> &'scope T {
        assert!(matches!(self.node.outcome(), Some(Ok(()))));
        // SAFETY: the node has succeeded, so its payload is written, and is a `T`. It is not changed
        // or dropped until the scope's body and tasks, which alone have `'scope`, have all ended.
        unsafe { &*self.node.payload::<T>() }
    }
}

// No user code runs while a node is half changed.
impl<T: RefUnwindSafe> UnwindSafe for ScopedValue<'_, T> {}
impl<T: RefUnwindSafe> RefUnwindSafe for ScopedValue<'_, T> {}

impl<T> Clone for ScopedValue<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ScopedValue<'_, T> {}

impl<T> fmt::Debug for ScopedValue<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedValue")
            .field("outcome", &self.node.outcome())
            .finish_non_exhaustive()
    }
}

/// The right to complete a [`ScopedValue`]. See [`Scope::promise`](crate::Scope::promise).
///
/// Dropping it unused makes the value an [`Abandoned`](ErrorKind::Abandoned) error.
#[must_use = "dropping a promise abandons its value"]
pub struct ScopedPromise<'scope, T> {
    store: &'scope Store,
    value: ScopedValue<'scope, T>,
    made_at: crate::pool::Site,
    /// Invariant, so that it cannot be given a payload that lives too short a time.
    payload: PhantomData<*mut T>,
}

// SAFETY: it moves a `T` to the scope, whose threads share that and one of which drops it.
unsafe impl<T: Send + Sync> Send for ScopedPromise<'_, T> {}
// SAFETY: a shared promise can only be printed, which reads an atomic.
unsafe impl<T: Send + Sync> Sync for ScopedPromise<'_, T> {}

impl Store {
    /// # Safety
    /// `T` outlives the scope.
    #[track_caller]
    pub(in crate::fork) unsafe fn new_promise<T: Send + Sync>(
        &self,
    ) -> (ScopedPromise<'_, T>, ScopedValue<'_, T>) {
        // SAFETY: the node is made for a `T`, which the caller says outlives the scope.
        let value = unsafe { ScopedValue::new(self.promise::<T>(true)) };
        let promise = ScopedPromise {
            store: self,
            value,
            made_at: std::panic::Location::caller(),
            payload: PhantomData,
        };
        (promise, value)
    }
}

impl<T> ScopedValue<'_, T> {
    /// What observers know the value by.
    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(in crate::fork) fn address(self) -> usize {
        self.node.address()
    }
}

impl<T> ScopedPromise<'_, T> {
    /// Makes the value available, and queues the work that waited only for it.
    pub fn emplace(self, value: T) {
        self.complete(Ok(value));
    }

    /// Makes the value an error.
    #[track_caller]
    pub fn set_to_error(self, error: impl Into<Diagnostic>) {
        self.complete(Err(error.into()));
    }

    /// [`emplace`](Self::emplace) or [`set_to_error`](Self::set_to_error).
    pub fn complete(self, result: Result<T>) {
        // SAFETY: `new_promise` had this store make the node, for a `T`.
        unsafe { self.store.fulfil(self.value.node, result) };
    }
}

impl<T> Drop for ScopedPromise<'_, T> {
    fn drop(&mut self) {
        if !self.value.is_ready() {
            let why = "the value's promise was dropped unused";
            let error = Diagnostic::of_kind_at(ErrorKind::Abandoned, why, self.made_at);
            // SAFETY: `new_promise` had this store make the node, and the result is an error.
            unsafe { self.store.fulfil::<()>(self.value.node, Err(error)) };
        }
    }
}

impl<T> fmt::Debug for ScopedPromise<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedPromise").finish_non_exhaustive()
    }
}
