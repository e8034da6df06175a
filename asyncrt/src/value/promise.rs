//! The promise's API.

use std::fmt;

use super::Promise;
use crate::diagnostic::Diagnostic;

impl<T: Send + Sync + 'static> Promise<T> {
    /// Makes the value available, and queues its waiters.
    #[inline]
    pub fn emplace(self, value: T) {
        self.complete(Ok(value));
    }

    /// Makes the value an error, and queues its waiters.
    #[track_caller]
    pub fn set_to_error(self, error: impl Into<Diagnostic>) {
        self.complete(Err(error.into()));
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().as_any().describe("Promise", f)
    }
}
