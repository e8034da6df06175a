//! The devices of a running program.

use super::nodes::Payload;
use super::{BUDGET, Device, Kind};
use crate::{pool, seeded, single_threaded};
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, Limiter, Memo, Promise, TaskGroup};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::{self, JoinHandle};

pub(super) struct Site {
    pub(super) device: DeviceRef,
    pub(super) group: TaskGroup,
    pub(super) memo: Memo<usize, Payload>,
    pub(super) limiter: Limiter,
    /// The weight of the limiter's running tasks, by their own count.
    pub(super) weight: Arc<AtomicU64>,
    /// Whether a task may block for a value that is not its own spawn. It may not on a device that
    /// runs other work on a waiting stack, or that will close.
    pub(super) may_block: bool,
    owner: Option<CpuDevice>,
    driver: Option<(Promise<()>, JoinHandle<()>)>,
}

impl Site {
    /// A device without workers runs only while a thread blocks on it. If it is not `alone`, the
    /// program may be blocked on another, so it gets a thread for that.
    pub(super) fn open(plan: Device, alone: bool) -> Self {
        let owner = match plan.kind {
            Kind::Pool(threads) => pool(threads),
            Kind::SingleThreaded => single_threaded(),
            Kind::Seeded(seed) => seeded(seed),
        };
        let device = owner.handle();
        let driver = (!alone && !matches!(plan.kind, Kind::Pool(_))).then(|| {
            let (stop, stopped) = AsyncValueRef::promise(device);
            let drive = move || *device.wait(&stopped).expect("the driver is told to stop");
            (stop, thread::spawn(drive))
        });
        Self {
            may_block: plan.close_at.is_none() && !matches!(plan.kind, Kind::SingleThreaded),
            owner: Some(owner),
            driver,
            ..Self::borrow(device)
        }
    }

    /// A pool that outlives the program.
    pub(super) fn borrow(device: DeviceRef) -> Self {
        Self {
            device,
            group: TaskGroup::new(device),
            memo: Memo::new(device, "node"),
            limiter: Limiter::new(device, BUDGET),
            weight: Arc::default(),
            may_block: true,
            owner: None,
            driver: None,
        }
    }

    /// Closes the device, if it is the program's own, and returns how many tasks it had run.
    pub(super) fn close(&mut self) -> u64 {
        let Some(owner) = self.owner.take() else {
            return 0;
        };
        let tasks = owner.stats().total().tasks as u64;
        owner.shutdown().expect("no bare task or waiter panicked");
        if let Some((stop, driver)) = self.driver.take() {
            stop.emplace(());
            driver.join().expect("the driver ends");
        }
        tasks
    }
}
