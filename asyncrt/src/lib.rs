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

// Each layer uses only those listed before it.
mod sync;

mod diagnostic;

mod task;

mod probe;

mod pool;

mod device;

mod value;

mod flow;

mod fork;

mod kit;

#[cfg(any(feature = "profile", feature = "tracing"))]
mod observe;

#[cfg(feature = "macros")]
#[doc(hidden)]
#[path = "harness.rs"]
pub mod __private;
#[cfg(feature = "macros")]
mod macros;

#[cfg(loom)]
#[doc(hidden)]
pub mod internals;

pub use device::{
    Buffer, BufferStats, CpuDevice, DeviceBuilder, DeviceError, DeviceRef, DeviceStats,
};
#[cfg(feature = "placement")]
pub use device::{NumaNode, numa_nodes};
pub use diagnostic::{Diagnostic, ErrorKind, Location, Result};
pub use flow::{Available, Inputs, Payloads, PayloadsIter, Timer, ValueFuture};
pub use fork::{Balancer, Done, Schedule, Scope};
pub use kit::{DiagnosticSink, Limiter, Memo, Progress, TaskGroup};
#[cfg(feature = "macros")]
pub use macros::{dataflow, main, match_type, test};
#[cfg(feature = "profile")]
pub use observe::{
    PathTask, Profile, ProfileReport, Recorder, StallEntry, StallKind, StallReport, ThreadLoad,
    name_task,
};
pub use pool::{Task, WorkQueue, WorkerStats};
pub use value::{
    AnyAsyncValueRef, AsyncValueRef, AsyncView, Promise, TypeId, live_values, register_type,
};
