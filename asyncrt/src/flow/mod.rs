//! Dataflow: making values from tasks and from other values, and waiting for them.

mod future;
mod inputs;
mod map;
mod payloads;
mod spawn;
mod wait;

pub use future::{Available, ValueFuture};
pub use inputs::Inputs;
pub use payloads::{Payloads, PayloadsIter};
