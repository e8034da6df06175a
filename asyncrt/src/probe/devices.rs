//! Who observes each device.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::watch::Alarm;
use super::{Recording, Watch};

/// A device's index and epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Device {
    pub(crate) index: u8,
    pub(crate) epoch: u8,
}

#[derive(Clone, Default)]
pub(crate) struct Observers {
    pub(crate) recording: Option<Arc<Recording>>,
    pub(crate) watch: Option<Arc<Watch>>,
    pub(super) spans: bool,
}

/// Aligned so that nothing that is written often shares a cache line with it.
#[repr(align(128))]
struct Flags([AtomicBool; 256]);

/// By device index: whether `SLOTS` has an observer there.
///
/// ORDERING: Relaxed throughout, as the observers themselves are read under the slot's lock.
static FLAGS: Flags = Flags([const { AtomicBool::new(false) }; 256]);
static SLOTS: [RwLock<Option<(Device, Observers)>>; 256] = [const { RwLock::new(None) }; 256];

/// Whether `device` may have an observer. This is all that a hook costs when it has none.
#[inline(always)]
pub(crate) fn is_on(device: impl Into<Device>) -> bool {
    !cfg!(loom) && FLAGS.0[usize::from(device.into().index)].load(Relaxed)
}

pub(crate) fn observers(device: Device) -> Observers {
    match &*SLOTS[usize::from(device.index)].read() {
        Some((tenant, observers)) if *tenant == device => observers.clone(),
        _ => Observers::default(),
    }
}

/// Changes the observers of `device`. Only an addition displaces another tenant of its slot.
pub(super) fn change<R>(device: Device, change: impl FnOnce(&mut Observers) -> R) -> R {
    let index = usize::from(device.index);
    let mut slot = SLOTS[index].write();
    let ours = slot.take_if(|(tenant, _)| *tenant == device);
    let mut observers = ours.map(|(_, observers)| observers).unwrap_or_default();
    let result = change(&mut observers);
    if observers.recording.is_some() || observers.watch.is_some() || observers.spans {
        *slot = Some((device, observers));
    }
    FLAGS.0[index].store(slot.is_some(), Relaxed);
    result
}

/// The observers that a builder asks for, which last as long as the device.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) watch: bool,
    pub(crate) alarm: Option<Alarm>,
    pub(crate) spans: bool,
}

impl Options {
    /// Fails if the alarm's thread cannot start.
    pub(crate) fn install(self, device: Device) -> io::Result<Installed> {
        let watch = self.watch.then(|| Watch::new(device));
        let alarm = self.alarm.zip(watch.clone());
        let alarm = alarm.map(|(alarm, watch)| alarm.start(watch)).transpose()?;
        change(device, |observers| {
            *observers = Observers {
                recording: None,
                watch,
                spans: self.spans,
            };
        });
        Ok(Installed {
            device,
            _alarm: alarm,
        })
    }
}

/// Dropping it removes the device's observers.
pub(crate) struct Installed {
    device: Device,
    _alarm: Option<super::watch::AlarmThread>,
}

impl Drop for Installed {
    fn drop(&mut self) {
        change(self.device, std::mem::take);
    }
}
