//! Profiles, stall reports and `tracing` spans. One binary, because linking is slow.
#![cfg(all(not(loom), feature = "profile"))]

mod common;
mod costs;
mod edges;
mod formats;
mod recording;
#[cfg(feature = "tracing")]
mod spans;
mod stalls;
mod work;
