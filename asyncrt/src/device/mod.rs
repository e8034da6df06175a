//! Devices: the owner that opens and closes one, and the small handle by which all else names it.

mod after_close;
mod allocate;
mod ambient;
#[allow(unsafe_code)]
mod buffer;
mod builder;
mod callbacks;
mod cpu;
mod error;
mod fifo;
#[allow(unsafe_code)]
pub(crate) mod gate;
mod handle;
#[cfg(feature = "jobserver")]
mod jobserver;
mod open;
#[cfg_attr(not(feature = "placement"), allow(dead_code, unused_imports))]
mod placement;
#[cfg(any(feature = "profile", feature = "tracing"))]
mod probes;
mod spawner;
mod stats;
mod table;
mod workers;

pub(crate) use after_close::AFTER_CLOSE;
pub use buffer::{Buffer, BufferStats};
pub use builder::DeviceBuilder;
pub use cpu::CpuDevice;
pub use error::DeviceError;
pub use handle::DeviceRef;
#[cfg(feature = "placement")]
pub use placement::{NumaNode, numa_nodes};
pub use spawner::WorkerThread;
pub use stats::DeviceStats;
pub(crate) use {
    builder::Kind,
    open::{Spawn, thread_limit},
};
