//! The stack that each device has promised its tasks. The promise outlives the device.

use std::sync::atomic::AtomicUsize;

use super::wait::DeviceId;
use crate::sync::Relaxed;

/// By device index: the promise of the latest device, and the largest of any.
///
/// ORDERING: Relaxed, and hidden from loom. A size is stored before its device opens, and so before
/// any task of that device can reach another thread.
static LATEST: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
static LARGEST: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

pub(super) fn promise(device: DeviceId, bytes: usize) {
    LATEST[usize::from(device.index())].store(bytes, Relaxed);
    LARGEST[usize::from(device.index())].fetch_max(bytes, Relaxed);
}

/// For a device that has not finished shutting down.
#[inline]
pub(crate) fn of_running(device: DeviceId) -> usize {
    LATEST[usize::from(device.index())].load(Relaxed)
}

/// For a device whose index may have gone to another. It is never less than was promised.
pub(crate) fn of_closed(device: DeviceId) -> usize {
    LARGEST[usize::from(device.index())].load(Relaxed)
}
