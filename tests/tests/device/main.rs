//! Devices and errors in a process that lives long, and the global device.
#![cfg(not(loom))]

mod error_chains;
mod errors;
mod global;
mod own_threads;
#[cfg(target_os = "linux")]
mod resident;
mod stale;
mod stalls;
#[cfg(target_os = "linux")]
mod surroundings;
