//! Async values. Each module uses only those listed before it.
//!
//! [`kernel`] is what every value has in common, and [`dispatch`] its one link to scheduling.
//! [`handle`], [`waiters`], [`nodes`] and [`fill`] are the kernel's clients, and export only safe
//! functions. The modules after them are safe code.

mod registry;

mod kernel;

mod dispatch;

mod handle;

mod misuse;
pub(crate) mod probes;

pub(crate) mod waiters;

pub(crate) mod nodes;

mod fill;

mod any;
mod promise;
mod typed;
mod view;

pub use handle::{AnyAsyncValueRef, AsyncValueRef, Promise};
pub(crate) use handle::{Handles, Payload, for_each_tuple};
pub use kernel::live_values;
pub(crate) use nodes::Unresolved;
pub use registry::{TypeId, register_type};
pub use view::AsyncView;
pub(crate) use waiters::{CountDown, Receiver, Subscription};
