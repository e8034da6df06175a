//! Who has the futures of a closed device searched for cycles, and when.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use crate::pool::{DeviceId, ThreadConfig};
use crate::sync::{Arc, Relaxed};

/// Set by the layer of futures, and called once a device has closed, to drop the futures that nothing
/// can wake.
pub(crate) static AFTER_CLOSE: OnceLock<fn(DeviceId)> = OnceLock::new();

pub(super) fn after_close(device: DeviceId) {
    if let Some(drop_futures) = AFTER_CLOSE.get() {
        drop_futures(device);
    }
}

/// Whether the drop has left the shutdown to finish by itself. Futures may enter a cycle until then, so
/// the first worker looks for those as it ends.
///
/// ORDERING: Relaxed, and hidden from loom. It is set before the device closes, which the pool's lock
/// orders before that worker's end.
#[derive(Default)]
pub(super) struct Unattended(Arc<AtomicBool>);

impl Unattended {
    pub(super) fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub(super) fn install(&self, id: DeviceId, threads: &mut ThreadConfig) {
        let (is_set, inner) = (self.0.clone(), threads.on_stop.take());
        threads.on_stop = Some(Arc::new(move |worker| {
            if worker == Some(0) && is_set.load(Relaxed) {
                after_close(id);
            }
            inner.iter().for_each(|hook| hook(worker));
        }));
    }
}
