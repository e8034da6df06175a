//! Dataflow: making values from tasks and from other values, and waiting for them.

mod blocking;
mod future;
mod inputs;
mod map;
mod payloads;
mod spawn;
mod timeout;
mod timer;
mod wait;

pub use future::{Available, ValueFuture};
pub use inputs::Inputs;
pub use payloads::{Payloads, PayloadsIter};
pub use timer::Timer;
