//! Async values. [`raw`] is the unsafe core; the modules beside it build the rest of each handle's
//! API from what that exports.

mod any;
#[cfg(any(feature = "profile", feature = "tracing"))]
pub(crate) mod hooked;
mod misuse;
mod promise;
pub(crate) mod raw;
mod typed;
mod view;

#[cfg(not(any(feature = "profile", feature = "tracing")))]
pub(crate) use raw as hooked;
pub use raw::{AnyAsyncValueRef, AsyncValueRef, Promise, TypeId, live_values, register_type};
pub use view::AsyncView;
