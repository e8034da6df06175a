//! `Memo`, `TaskGroup`, `Limiter` and `DiagnosticSink`. One binary, because linking is slow.
#![cfg(not(loom))]

mod cancelled_queries;
mod common;
mod costs;
mod cycles;
mod deep_queries;
mod groups;
mod keys;
mod limiter;
mod memo;
mod once_map;
mod passing_failures;
mod queued_members;
mod shared_queries;
mod sink;
mod yielding;
