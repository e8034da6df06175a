//! Systems on which threads cannot be placed. Every request stops at `allowed_cpus`.

use std::io;

use crate::device::DeviceError;

pub(super) fn allowed_cpus() -> Result<Vec<usize>, DeviceError> {
    Err(DeviceError::PlacementUnsupported)
}

pub(super) fn confine_this_thread(_cpus: &[usize]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn cpu_lists() -> io::Result<Vec<(usize, String)>> {
    Err(io::ErrorKind::Unsupported.into())
}
