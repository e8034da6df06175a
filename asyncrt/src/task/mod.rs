//! Type-erased work, and the blocks of memory that tasks, waiters and values live in.

#![allow(unsafe_code)]

#[cfg(not(any(loom, asyncrt_no_cache)))]
mod arena;
#[cfg(not(any(loom, asyncrt_no_cache)))]
pub(crate) mod block;
#[cfg(any(loom, asyncrt_no_cache))]
#[path = "uncached.rs"]
pub(crate) mod block;
mod erased;

pub(crate) use erased::{Job, Task, TaskHeader, TaskVTable, catch};
