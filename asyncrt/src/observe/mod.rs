//! Looking inside a run: the public side of the `profile` and `tracing` features.

#[cfg(feature = "profile")]
mod dot;
#[cfg(feature = "profile")]
mod names;
#[cfg(feature = "profile")]
mod recorder;
#[cfg(feature = "profile")]
mod report;
#[cfg(feature = "tracing")]
mod spans;
#[cfg(feature = "profile")]
mod stall;
#[cfg(feature = "profile")]
mod text;
#[cfg(feature = "profile")]
mod trace;

#[cfg(feature = "profile")]
pub use {
    names::name_task,
    recorder::{Profile, Recorder},
    report::{PathTask, ProfileReport, ThreadLoad},
    stall::{StallEntry, StallKind, StallReport},
};
