//! Type-erased work, and the small allocations that tasks, waiters and values live in.

#![allow(unsafe_code)]

#[cfg(not(any(loom, asyncrt_no_cache)))]
mod arena;
mod boxing;
#[cfg(not(any(loom, asyncrt_no_cache)))]
mod chunks;
mod erased;
#[cfg(not(any(loom, asyncrt_no_cache)))]
mod resident;
#[cfg(not(any(loom, asyncrt_no_cache)))]
pub(crate) mod slab;
#[cfg(any(loom, asyncrt_no_cache))]
#[path = "uncached.rs"]
pub(crate) mod slab;

pub(crate) use boxing::{boxed_if_large, by_size};
pub(crate) use erased::{Job, Runnable, TaskHeader, TaskVTable, catch};
