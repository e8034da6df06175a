//! Devices: the owner that opens and closes one, and the small handle by which all else names it.

mod builder;
mod cpu;
mod error;
#[allow(unsafe_code)]
pub(crate) mod gate;
mod handle;
mod table;

pub use builder::DeviceBuilder;
pub use cpu::CpuDevice;
pub use error::DeviceError;
pub use handle::DeviceRef;
