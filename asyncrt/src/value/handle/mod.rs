//! Handles: the safe owners of a value's references.

#![allow(unsafe_code)]

mod any;
mod collections;
mod promise;
mod typed;

pub use any::AnyAsyncValueRef;
pub(crate) use any::Handle;
pub(crate) use collections::{Handles, for_each_tuple};
pub use promise::Promise;
pub use typed::AsyncValueRef;

/// What a payload must be.
pub(crate) trait Payload: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Payload for T {}
