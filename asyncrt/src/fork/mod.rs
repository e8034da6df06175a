//! Fork-join: parallel work that borrows from the caller's stack.

mod balancer;
mod cutoff;
mod dag;
mod graph;
mod join;
mod loops;
mod map;
mod reduce;
#[allow(unsafe_code)]
mod scope;
#[allow(unsafe_code)]
mod slots;
mod splitter;
mod sweep;

pub use balancer::Balancer;
pub use dag::Done;
pub use loops::Schedule;
pub use scope::Scope;
