//! The parts that a parallel compiler would otherwise build for itself.

mod group;
mod handoff;
mod limiter;
mod member;
mod memo;
mod sink;

pub use group::{Progress, TaskGroup};
pub use limiter::Limiter;
pub use memo::Memo;
pub use sink::DiagnosticSink;
