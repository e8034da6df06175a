//! The table that turns a device's 8-bit index into the device. Its slots are never freed, and
//! each one's epoch tells its tenants apart.

use std::ops::Deref;
use std::sync::Weak;

use super::DeviceError;
use super::buffer::Heap;
use super::gate::{Gate, Pass};
use super::placement::Placement;
use crate::pool::{DeviceId, Offload, Scheduler, Signal, Timers};
use crate::sync::{Arc, CachePadded, Mutex, capacity, global};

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

#[derive(Default)]
struct Tenant {
    epoch: u8,
    core: Weak<Core>,
    finished: Option<Arc<Signal>>,
}

struct Slot {
    gate: Gate<Open>,
    tenant: Mutex<Tenant>,
}

struct Table {
    slots: Box<[CachePadded<Slot>]>,
    /// Slots are given out in rotation, so that an id comes round as seldom as it can.
    next: Mutex<usize>,
}

global! {
    static TABLE: Table = Table {
        slots: (0..SLOTS)
            .map(|_| CachePadded::new(Slot { gate: Gate::new(), tenant: Mutex::default() }))
            .collect(),
        next: Mutex::new(0),
    };
}

fn slot(id: DeviceId) -> &'static Slot {
    &TABLE.slots[usize::from(id.index())]
}

/// Takes a slot, which is free again once `finished` is set.
pub(super) fn reserve(finished: &Arc<Signal>) -> Result<DeviceId, DeviceError> {
    let mut next = TABLE.next.lock();
    for index in (*next..SLOTS).chain(0..*next) {
        let mut tenant = TABLE.slots[index].tenant.lock();
        if tenant
            .finished
            .as_ref()
            .is_none_or(|finished| finished.is_set())
        {
            let epoch = tenant.epoch.wrapping_add(1);
            *tenant = Tenant {
                epoch,
                core: Weak::new(),
                finished: Some(finished.clone()),
            };
            *next = index + 1;
            return Ok(DeviceId::new(index as u8, epoch));
        }
    }
    Err(DeviceError::TooManyDevices)
}

pub(super) fn open(id: DeviceId, core: Arc<Core>) {
    slot(id).tenant.lock().core = Arc::downgrade(&core);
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
    let tenant = slot(id).tenant.lock();
    let core = (tenant.epoch == id.epoch()).then(|| tenant.core.upgrade());
    drop(tenant);
    core.flatten().filter(|core| !core.finished.is_set())
}
