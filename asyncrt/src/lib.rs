//! Async values on a work-stealing thread pool.
