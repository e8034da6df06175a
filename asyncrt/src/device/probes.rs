//! A device's part in the hooks of the `profile` and `tracing` features.

use std::panic::Location;

use super::{CpuDevice, DeviceError, DeviceRef};
use crate::probe::{self, Device, Options};
use crate::task::Runnable;

impl From<DeviceRef> for Device {
    #[inline]
    fn from(device: DeviceRef) -> Self {
        device.id().into()
    }
}

impl CpuDevice {
    pub(super) fn observed(mut self, options: Options) -> Result<Self, DeviceError> {
        if !cfg!(loom) {
            let installed = options.install(self.handle().into());
            self.probes = Some(installed.map_err(|source| DeviceError::StallThread { source })?);
        }
        Ok(self)
    }
}

impl DeviceRef {
    /// A bare task that the device's observers know of.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn observed_task(self, work: impl FnOnce() + Send + 'static) -> Runnable {
        let mut task = probe::TaskProbe::new(self, Location::caller());
        Runnable::new(move || task.run(work))
    }
}
