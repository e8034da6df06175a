//! On a target without threads, a thread that blocks does the work of those that are missing: it fires
//! every device's timers and runs the other devices' tasks. So values of several devices mix as they do
//! on pools.

use std::sync::Weak;

use parking_lot::Mutex;

use super::timers::Timers;
use super::wait::{DeviceId, Wait};
use crate::sync::{Arc, HAS_THREADS};

/// Each device, by the part of it that also knows its scheduler.
static DEVICES: Mutex<Vec<Weak<Timers>>> = Mutex::new(Vec::new());

pub(crate) fn add_device(timers: &Arc<Timers>) {
    if !HAS_THREADS {
        let mut devices = DEVICES.lock();
        devices.retain(|device| device.strong_count() > 0);
        devices.push(Arc::downgrade(timers));
    }
}

/// Fires the timers that are due, and runs some tasks of each device but `own`. If there was nothing
/// to do, returns the wait to sleep on, which ends when the next timer is due.
pub(super) fn help(own: DeviceId, wait: &Wait) -> Option<Wait> {
    let devices: Vec<_> = DEVICES.lock().iter().filter_map(Weak::upgrade).collect();
    let mut moved = false;
    for device in &devices {
        moved |= device.fire_due();
        moved |= device.id != own && device.scheduler.clone().run_some(&|| wait.is_over());
    }
    let timers = devices.iter().filter_map(|device| device.next_due());
    (!moved).then(|| Wait {
        signal: wait.signal.clone(),
        deadline: timers.chain(wait.deadline).min(),
        ..*wait
    })
}
