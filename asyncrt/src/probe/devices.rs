//! Who observes a device.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::watch::Alarm;
use super::{Recording, Watch};

/// A device as the hooks know it: its part of a slot in the device table, and its epoch there.
#[derive(Clone, Copy)]
pub(crate) struct Device {
    slot: &'static ObserverSlot,
    epoch: u8,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.slot, other.slot) && self.epoch == other.epoch
    }
}

impl Eq for Device {}

#[derive(Clone, Default)]
pub(crate) struct Observers {
    pub(crate) recording: Option<Arc<Recording>>,
    pub(crate) watch: Option<Arc<Watch>>,
    pub(super) spans: bool,
}

/// What each slot of the device table keeps for the hooks.
pub(crate) struct ObserverSlot {
    /// Whether `observed` has anything.
    ///
    /// ORDERING: Relaxed throughout, as the observers themselves are read under the lock.
    is_on: AtomicBool,
    /// The epoch of the observed device, and its observers.
    observed: RwLock<Option<Box<(u8, Observers)>>>,
}

impl ObserverSlot {
    pub(crate) const fn new() -> Self {
        Self { is_on: AtomicBool::new(false), observed: RwLock::new(None) }
    }

    #[inline]
    pub(crate) fn device(&'static self, epoch: u8) -> Device {
        Device { slot: self, epoch }
    }
}

/// Whether `device` may have an observer. This is all that a hook costs when it has none.
#[inline]
pub(crate) fn is_on(device: impl Into<Device>) -> bool {
    !cfg!(loom) && device.into().slot.is_on.load(Relaxed)
}

pub(crate) fn observers(device: Device) -> Observers {
    match device.slot.observed.read().as_deref() {
        Some((epoch, observers)) if *epoch == device.epoch => observers.clone(),
        _ => Observers::default(),
    }
}

/// Changes the observers of `device`. Only an addition displaces those of another epoch.
pub(super) fn change<R>(device: Device, change: impl FnOnce(&mut Observers) -> R) -> R {
    let mut observed = device.slot.observed.write();
    let ours = observed.take_if(|observed| observed.0 == device.epoch);
    let mut observers = ours.map(|ours| ours.1).unwrap_or_default();
    let result = change(&mut observers);
    if observers.recording.is_some() || observers.watch.is_some() || observers.spans {
        *observed = Some(Box::new((device.epoch, observers)));
    }
    device.slot.is_on.store(observed.is_some(), Relaxed);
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
        // The slot's last device may have left its spans on.
        *device.slot.observed.write() = None;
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

/// Dropping it removes the device's observers. Spans stay on, for the work of the closed device, until
/// another device takes its slot.
pub(crate) struct Installed {
    device: Device,
    _alarm: Option<super::watch::AlarmThread>,
}

impl Drop for Installed {
    fn drop(&mut self) {
        change(self.device, |observers| (observers.recording.take(), observers.watch.take()));
    }
}
