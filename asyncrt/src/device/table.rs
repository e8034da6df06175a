//! The table that turns a device's 8-bit index into the device. Its slots are never freed, and
//! each one's epoch tells its tenants apart.
//!
//! An epoch has 8 bits, so an id comes round again. It is skipped while anything owns a part of its
//! last device, such as the `CpuDevice` or a host's `Task`: those can close the device that their id
//! names. A `DeviceRef` or a value owns nothing, and can only give work.

use std::ops::Deref;
use std::sync::Weak;

use super::DeviceError;
use super::after_close::Unattended;
use super::buffer::Heap;
use super::gate::{Gate, Pass};
use super::placement::Placement;
use crate::pool::{DeviceId, Offload, Scheduler, Signal, Timers};
use crate::sync::{Arc, CachePadded, Mutex, capacity, constant, repeat};

const SLOTS: usize = capacity(255, 2);

/// Everything that one device consists of.
pub(crate) struct Core {
    pub(crate) scheduler: Arc<dyn Scheduler>,
    pub(crate) parallelism: usize,
    /// Whether tasks run while no thread is blocked on the device.
    pub(crate) runs_unattended: bool,
    /// Set when the device has shut down, which frees its slot.
    pub(super) finished: Arc<Signal>,
    /// How many indices `add_task_on` takes.
    pub(crate) workers: usize,
    /// Whether the builder was given `on_panic`.
    pub(super) handles_panics: bool,
    pub(super) unattended: Unattended,
    pub(super) timers: Arc<Timers>,
    pub(super) offload: Arc<Offload>,
    pub(super) heap: Arc<Heap>,
    #[cfg_attr(not(feature = "placement"), expect(dead_code))]
    pub(super) placement: Option<Placement>,
    #[cfg(feature = "jobserver")]
    pub(super) tokens: Arc<super::jobserver::TokenSource>,
}

/// An open device. The gate drops it once nobody can submit a task any more.
pub(crate) struct Open(Arc<Core>);

impl Deref for Open {
    type Target = Arc<Core>;

    fn deref(&self) -> &Arc<Core> {
        &self.0
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.timers.close();
        self.0.offload.close();
        self.0.scheduler.clone().close();
    }
}

struct Tenants {
    /// The latest one's.
    epoch: u8,
    core: Option<Weak<Core>>,
    /// Each epoch that may still be in use, the latest last, with its device's `finished` signal.
    /// Every part of a device holds that signal.
    in_use: Vec<(u8, Weak<Signal>)>,
}

impl Tenants {
    /// Starts a new epoch, if the latest device has shut down.
    fn admit(&mut self, finished: &Arc<Signal>) -> Option<u8> {
        let latest = self.in_use.last().and_then(|(_, signal)| signal.upgrade());
        if latest.is_some_and(|finished| !finished.is_set()) {
            return None;
        }
        self.in_use.retain(|(_, signal)| signal.strong_count() > 0);
        let mut epochs = (1..=256_u16).map(|step| self.epoch.wrapping_add(step as u8));
        self.epoch = epochs.find(|&epoch| self.in_use.iter().all(|used| used.0 != epoch))?;
        self.in_use.push((self.epoch, Arc::downgrade(finished)));
        self.core = None;
        Some(self.epoch)
    }
}

struct Slot {
    gate: CachePadded<Gate<Open>>,
    tenants: Mutex<Tenants>,
    /// Every hook reads it, so it is kept off the lines that submitters write.
    #[cfg(any(feature = "profile", feature = "tracing"))]
    observers: CachePadded<crate::probe::ObserverSlot>,
}

struct Table {
    /// There is one for `DeviceId::NONE` too, so that an index needs no check.
    slots: [Slot; SLOTS + 1],
    /// Slots are given out in rotation, so that an id comes round as seldom as it can.
    next: Mutex<usize>,
}

constant! {
    static TABLE: Table = Table {
        slots: repeat![
            Slot {
                gate: CachePadded::new(Gate::new()),
                tenants: Mutex::new(Tenants { epoch: 0, core: None, in_use: Vec::new() }),
                #[cfg(any(feature = "profile", feature = "tracing"))]
                observers: CachePadded::new(crate::probe::ObserverSlot::new()),
            };
            SLOTS + 1
        ],
        next: Mutex::new(0),
    };
}

#[inline]
fn slot(id: DeviceId) -> &'static Slot {
    &TABLE.slots[usize::from(id.index()).min(SLOTS)]
}

#[cfg(any(feature = "profile", feature = "tracing"))]
impl From<DeviceId> for crate::probe::Device {
    #[inline]
    fn from(id: DeviceId) -> Self {
        slot(id).observers.device(id.epoch())
    }
}

/// Takes a slot, which is free again once `finished` is set.
pub(super) fn reserve(finished: &Arc<Signal>) -> Result<DeviceId, DeviceError> {
    let mut next = TABLE.next.lock();
    for index in (*next..SLOTS).chain(0..*next) {
        if let Some(epoch) = TABLE.slots[index].tenants.lock().admit(finished) {
            *next = index + 1;
            return Ok(DeviceId::new(index as u8, epoch));
        }
    }
    Err(DeviceError::TooManyDevices)
}

pub(super) fn open(id: DeviceId, core: Arc<Core>) {
    slot(id).tenants.lock().core = Some(Arc::downgrade(&core));
    slot(id).gate.open(id.epoch(), Open(core));
}

pub(super) fn close(id: DeviceId) {
    slot(id).gate.close(id.epoch());
}

pub(super) fn is_open(id: DeviceId) -> bool {
    slot(id).gate.is_open(id.epoch())
}

/// The device, if it is open. It takes no lock, and the device stays open to its holder.
pub(super) fn enter(id: DeviceId) -> Option<Pass<'static, Open>> {
    slot(id).gate.enter(id.epoch())
}

/// The device, if it is open or still shutting down.
pub(super) fn find(id: DeviceId) -> Option<Arc<Core>> {
    let tenants = slot(id).tenants.lock();
    let core = (tenants.epoch == id.epoch()).then(|| tenants.core.as_ref()?.upgrade());
    drop(tenants);
    core.flatten().filter(|core| !core.finished.is_set())
}
