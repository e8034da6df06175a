//! Dataflow: making values from tasks and from other values, and waiting for them.

mod awaits;
mod blocking;
mod future;
mod inputs;
mod map;
mod payloads;
mod pending;
mod ring;

mod spawn;
mod split;
mod timeout;
mod timer;
mod wait;

pub(crate) use awaits::{Computation, Query};
pub use future::{Available, ValueFuture};
pub use inputs::Inputs;
pub(crate) use inputs::apply;
pub use payloads::{Payloads, PayloadsIter};
pub(crate) use split::HandleList;
pub use timer::Timer;
