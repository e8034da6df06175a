//! Fork-join: parallel work that borrows from the caller's stack.

mod balancer;
#[allow(unsafe_code)]
mod borrowed;
mod by_cost;
mod crossing;
mod cutoff;
mod entry;
mod idle;
mod items;
mod join;
mod loops;
mod map;
mod options;
pub(crate) mod origin;
mod pace;
mod pieces;
mod plan;
mod reduce;
#[allow(unsafe_code)]
mod scope;
#[allow(unsafe_code)]
mod slots;
mod source;
mod splitter;
#[allow(unsafe_code)]
mod values;

pub use balancer::Balancer;
pub use borrowed::Scope;
#[cfg(loom)]
pub(crate) use idle::wait_for_thief;
pub use items::LoopItems;
pub use join::ForkContext;
pub use loops::Schedule;
pub use options::{Loop, Scratch};
pub use plan::{Done, Plan};
pub use scope::{SpawnOrder, Spawner};
pub use values::{ScopedInputs, ScopedPromise, ScopedValue};
