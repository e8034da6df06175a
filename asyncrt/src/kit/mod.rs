//! The parts that a parallel compiler would otherwise build for itself.

mod computation;
mod cycles;
mod demand;
mod group;
mod handoff;
mod limiter;
mod member;
mod memo;
mod run;
mod shard;
mod sink;

pub use group::{Progress, TaskGroup};
pub use limiter::Limiter;
pub use memo::Memo;
pub use sink::DiagnosticSink;
