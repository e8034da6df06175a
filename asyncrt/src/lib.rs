//! Async values on a work-stealing thread pool.

mod diagnostic;

pub use diagnostic::{Diagnostic, ErrorKind, Location, Result};
