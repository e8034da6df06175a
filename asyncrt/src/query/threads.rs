//! How a database uses its device: whether it forks, and how its threads block.

use crate::device::DeviceRef;
use crate::pool::{self, Mode, Signal, Wait};
use crate::sync::Arc;

#[derive(Clone, Copy)]
pub(super) struct Threads {
    pub(super) device: DeviceRef,
    pub(super) parallelism: usize,
    seeded: bool,
}

impl Threads {
    pub(super) fn new(device: DeviceRef) -> Self {
        Self {
            device,
            parallelism: device.parallelism(),
            seeded: device.pick(2).is_some(),
        }
    }

    /// A seeded device runs one part at a time, but the order is what it is for.
    pub(super) fn forks(self) -> bool {
        (self.parallelism > 1 || self.seeded) && self.device.is_open()
    }

    /// Blocks until `signal` is set. It cannot fail, and runs nothing on this thread's stack.
    pub(super) fn block(self, signal: &Arc<Signal>) {
        // A seeded device runs its tasks, on threads of its own, only while someone waits on it.
        if self.seeded {
            let wait = Wait::new(self.device.id(), signal.clone(), Mode::Patient);
            return self
                .device
                .block(&wait)
                .expect("a patient wait cannot fail");
        }
        pool::block_for_thread(signal);
    }
}
