//! Profiles, stall reports and `tracing` spans. One binary, because linking is slow.
#![cfg(not(loom))]

mod common;
mod costs;
mod edges;
mod formats;
mod recording;
mod spans;
mod stalls;
mod work;
