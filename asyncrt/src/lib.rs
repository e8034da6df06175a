// Doc examples need real threads, which a loom build does not have. This comes first, because it
// removes only what follows it.
#![cfg(not(all(doctest, loom)))]
//! Reference-counted, write-once async values with continuations, on a work-stealing thread pool.
//!
//! An [`AsyncValueRef`] is a handle to a value that is pending at first, and then holds a payload
//! or a [`Diagnostic`] for good. Work is attached to values and runs on a [`CpuDevice`] as soon as
//! its inputs are ready, so a program states its dependencies and no thread blocks on them.
//!
//! ```
//! use asyncrt::{AsyncValueRef, CpuDevice};
//!
//! let device = CpuDevice::new()?;
//! let source = AsyncValueRef::<String>::allocate(&device);
//! let words = source.map(|text| text.split(' ').count());
//! let bytes = source.map(String::len);
//! let average = device.spawn_after((words, bytes), |(words, bytes)| bytes / words);
//!
//! source.emplace("one two six".to_owned());
//! assert_eq!(*device.wait(&average)?, 3);
//! # Ok::<(), asyncrt::Diagnostic>(())
//! ```
//!
//! The design is that of `AsyncValue` in Modular's AsyncRT.

#![deny(unsafe_code)]
// A loom build has capacities of 0 and 1.
#![cfg_attr(loom, allow(clippy::modulo_one, clippy::absurd_extreme_comparisons))]

// Each layer uses only those listed before it.
mod sync;

mod stack;

mod diagnostic;

mod waits;

mod task;

mod probe;

mod pool;

mod device;

mod value;

mod flow;

mod fork;

mod kit;

#[cfg(feature = "query")]
pub mod query;

#[cfg(any(feature = "profile", feature = "tracing"))]
mod observe;

mod global;

#[cfg(feature = "macros")]
#[doc(hidden)]
#[path = "harness.rs"]
pub mod __private;
#[cfg(feature = "macros")]
mod macros;

#[cfg(loom)]
#[doc(hidden)]
pub mod internals;

pub use device::*;
pub use diagnostic::*;
pub use flow::*;
pub use fork::*;
pub use kit::*;
#[cfg(feature = "macros")]
pub use macros::*;
#[cfg(feature = "profile")]
pub use observe::*;
pub use pool::*;
pub use value::*;
