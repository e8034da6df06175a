//! Fork-join: parallel work that borrows from the caller's stack.

mod balancer;
mod by_cost;
mod cutoff;
mod dag;
mod entry;
mod graph;
mod idle;
mod items;
mod join;
mod loops;
mod map;
mod options;
pub(crate) mod origin;
mod pace;
mod pieces;
mod reduce;
#[allow(unsafe_code)]
mod scope;
#[allow(unsafe_code)]
mod slots;
mod source;
#[allow(unsafe_code)]
mod spin_lock;
mod splitter;

pub use balancer::Balancer;
pub use dag::Done;
#[cfg(loom)]
pub(crate) use idle::wait_for_thief;
pub use items::LoopItems;
pub use join::ForkContext;
pub use loops::Schedule;
pub use options::{Loop, Scratch};
pub use scope::{Scope, SpawnOrder, Spawner};
