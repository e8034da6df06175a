//! The unsafe core of values. No use of its safe exports is undefined behaviour.
//! Inside, it is one unit of trust: its private functions assume the rules below.
//!
//! A value is one block: a 16-byte [`Header`](cell::Header), then a *body* that holds, in turn,
//! the inline first waiter (or the task that will compute the value) and the payload or error.
//!
//! # Access rules
//!
//! The `SAFETY` comments in this module cite these.
//!
//! 1. A *reference* is one unit of the count. It keeps the block alive. Each handle owns one, and
//!    so does the *producer*: the promise, task or target that will complete the value.
//! 2. A thread that holds the state word `BUSY` keeps the block alive too, even after giving up its
//!    reference: whoever drops the last reference waits for `BUSY` to end.
//! 3. The body of a pending value belongs to the thread that holds `BUSY`, or to the owner of the
//!    only reference. But in a node it belongs to the task, until that completes the value.
//! 4. The body of a ready value never changes. Any reference may read it, and the last may take it.
//! 5. A link belongs to its maker until it is in a list. Then it belongs to the value's completer,
//!    which claims it once and fires it once, and does not touch it after that.
//! 6. A waiter holds no reference while the value is pending. The completer gives one to each
//!    waiter that claims one, and drops its own, before the value can be seen ready.
//! 7. The payload of an `AsyncValueRef<T>` is a `T`, and `T` is `Send + Sync + 'static`.

#![allow(unsafe_code)]

mod cell;
mod complete;
mod count;
mod destroy;
mod future;
mod handle;
mod handles;
mod indirect;
mod join;
mod link;
mod map;
mod node;
mod receiver;
mod registry;
pub(crate) mod ring;
mod spawn;
mod state;
mod typed;
mod waiter;

pub use cell::live_values;
pub(crate) use future::spawn_future;
pub use handle::AnyAsyncValueRef;
pub(crate) use handle::{Handle, Refusal};
pub(crate) use handles::{Handles, for_each_tuple};
pub(crate) use indirect::Unresolved;
pub(crate) use join::{run_after, spawn_after};
pub(crate) use map::{map, map_owned};
pub(crate) use receiver::Receiver;
pub use registry::{TypeId, register_type};
pub(crate) use spawn::spawn;
pub use typed::{AsyncValueRef, Promise};
pub(crate) use waiter::{CountDown, then, then_owned};

/// What a payload must be.
pub(crate) trait Payload: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Payload for T {}
