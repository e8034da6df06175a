//! Support for the loom models. It is empty without `--cfg loom`.

#![cfg(loom)]

mod explore;
mod probes;
mod threads;

pub use explore::{Outcomes, bounded, exhaustive, note, start_exploring, stop_exploring};
pub use probes::{Data, Duty, Flag};
pub use threads::{Latch, race, race3};
