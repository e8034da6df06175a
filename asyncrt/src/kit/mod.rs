//! The parts that a parallel compiler would otherwise build for itself.

mod buckets;
mod by_address;
mod computation;
mod cycles;
mod demand;
#[allow(unsafe_code)]
mod frame;
mod gather;
mod group;
mod handoff;
mod index;
mod limiter;
mod member;
mod memo;
mod once_map;
mod place;
mod queued;
mod reentry;
mod run;
mod shard;
mod sink;
#[allow(unsafe_code)]
mod slab_arc;
mod table;
mod taint;

pub use group::{Progress, TaskGroup};
pub use limiter::Limiter;
pub use memo::Memo;
pub use once_map::OnceMap;
pub use sink::DiagnosticSink;

#[cfg(feature = "query")]
pub(crate) use {buckets::Buckets, index::Index};
