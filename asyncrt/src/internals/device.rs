//! Devices and their gates.

use std::ops::Deref;

use crate::DeviceRef;
use crate::device::gate;
use crate::pool::DeviceId;

/// A device that was never open, so that its tasks run on the thread that gives them.
pub fn closed_device() -> DeviceRef {
    let device = DeviceRef::from_id(DeviceId::new(0, 0));
    // This also builds the device table, which would otherwise order the first two threads to ask.
    assert!(!device.is_open());
    device
}

pub struct Gate<T>(gate::Gate<T>);

impl<T> Gate<T> {
    pub fn new() -> Self {
        Self(gate::Gate::new())
    }

    pub fn open(&self, epoch: u8, content: T) {
        self.0.open(epoch, content);
    }

    pub fn enter(&self, epoch: u8) -> Option<impl Deref<Target = T>> {
        self.0.enter(epoch)
    }

    pub fn close(&self, epoch: u8) {
        self.0.close(epoch);
    }
}
