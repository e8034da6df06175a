//! The stack that each device has promised its tasks. The promise outlives the device.

use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::wait::DeviceId;
use crate::sync::Relaxed;

/// By device index: the latest device's promise, above a byte with its epoch; and the largest of any.
///
/// ORDERING: Relaxed, and hidden from loom. A size is stored before its device opens, and so before
/// any task of that device can reach another thread.
static LATEST: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static LARGEST: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

pub(super) fn promise(device: DeviceId, bytes: usize) {
    let latest = (bytes as u64).min(u64::MAX >> 8) << 8 | u64::from(device.epoch());
    LATEST[usize::from(device.index())].store(latest, Relaxed);
    LARGEST[usize::from(device.index())].fetch_max(bytes, Relaxed);
}

/// It is never less than was promised, and is more only once the index has gone to another device.
#[inline]
pub(crate) fn of(device: DeviceId) -> usize {
    let latest = LATEST[usize::from(device.index())].load(Relaxed);
    match latest as u8 == device.epoch() {
        true => (latest >> 8) as usize,
        false => LARGEST[usize::from(device.index())].load(Relaxed),
    }
}
