//! Why a pool could not be built.

use std::error::Error;
use std::{fmt, io};

use asyncrt::DeviceError;

/// Why [`ThreadPoolBuilder`](crate::ThreadPoolBuilder) could not build a pool. If a thread could not
/// start, the [`source`](Error::source) is that `io::Error`.
#[derive(Debug)]
pub struct ThreadPoolBuildError(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    GlobalExists,
    ThreadHasPool,
    Io(io::Error),
}

impl Cause {
    pub(crate) fn of(error: DeviceError) -> Self {
        match error {
            DeviceError::GlobalExists => Self::GlobalExists,
            DeviceError::ThreadStart { source, .. } => Self::Io(source),
            other => Self::Io(io::Error::other(other)),
        }
    }
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            // Programs compare this text, as they have no other way to tell the case.
            Cause::GlobalExists => {
                f.write_str("The global thread pool has already been initialized.")
            }
            Cause::ThreadHasPool => {
                f.write_str("`use_current_thread` was asked of a thread that has a pool already")
            }
            Cause::Io(error) => error.fmt(f),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Io(error) => Some(error),
            Cause::GlobalExists | Cause::ThreadHasPool => None,
        }
    }
}
