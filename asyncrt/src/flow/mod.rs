//! Dataflow: making values from tasks and from other values, and waiting for them.

mod blocking;
mod first;
mod future;
mod inputs;
mod map;
mod observer;
mod payloads;
mod pending;
mod race;
mod spawn;
mod split;
mod timeout;
mod timer;
mod unwanted;
mod wait;

pub use future::{Available, ValueFuture};
pub use inputs::Inputs;
pub(crate) use inputs::apply;
pub(crate) use observer::{is_in_future, took};
pub use payloads::{Payloads, PayloadsIter};
pub(crate) use split::HandleList;
pub use timer::Timer;
pub(crate) use wait::site;
