//! Any number of pools, on at most 255 devices.
//!
//! A pool keeps its threads for life, and *leases* a device. Each call into the pool and each
//! detached job shares the lease, and the last to let go closes the device. When devices run short,
//! an idle pool loses its lease, and opens another device for the same threads on its next use.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use asyncrt::{CpuDevice, DeviceError, DeviceRef};

use crate::handlers::Handlers;
use crate::thread::Assignment;

/// Idle pools give up their devices past this many, which leaves some for the rest of the program.
const KEPT_OPEN: usize = 224;
/// How long to wait for a device to become free. Those that were closed may still be finishing.
const PATIENCE: Duration = Duration::from_secs(10);

/// The pools that have a lease which they could give up, oldest first.
static TENANTS: Mutex<VecDeque<Weak<Tenant>>> = Mutex::new(VecDeque::new());

/// No user code runs under these locks, and no update is left half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub(crate) struct Lease(OnceLock<CpuDevice>);

impl Lease {
    /// Opens a device, and has `assign` find a thread for each worker.
    pub(crate) fn open(
        handlers: &Arc<Handlers>,
        threads: Option<usize>,
        assign: &mut dyn FnMut(Assignment) -> io::Result<()>,
    ) -> Result<Arc<Self>, DeviceError> {
        let lease = Arc::new(Self::default());
        let mut since = None;
        evict_down_to(KEPT_OPEN - 1);
        loop {
            let keep_open = Arc::downgrade(&lease);
            let builder = handlers.device(threads);
            match builder.build_with(|worker| assign((worker, keep_open.clone()))) {
                Err(DeviceError::TooManyDevices)
                    if !cfg!(no_threads)
                        && since.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    let open = lock(&TENANTS).len();
                    evict_down_to(open.saturating_sub(1));
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => {
                    let device = opened?;
                    device.record_until_exit();
                    lease.0.get_or_init(|| device);
                    return Ok(lease);
                }
            }
        }
    }

    pub(crate) fn device(&self) -> DeviceRef {
        self.0.get().expect("`open` has set it").handle()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(device) = self.0.take() {
            device.shutdown_in_background();
        }
    }
}

/// A pool's threads, and its lease if it has one. Dropping it lets the threads end.
pub(crate) struct Tenant {
    pub(crate) handlers: Arc<Handlers>,
    pub(crate) size: usize,
    threads: Vec<Sender<Assignment>>,
    lease: Mutex<Option<Arc<Lease>>>,
}

impl Tenant {
    /// `threads` lacks the one that `use_current_thread` added, if any.
    pub(crate) fn new(
        handlers: Arc<Handlers>,
        threads: Vec<Sender<Assignment>>,
        lease: Arc<Lease>,
    ) -> Arc<Self> {
        let size = lease.device().parallelism();
        let lease = Mutex::new(Some(lease));
        let tenant = Arc::new(Self {
            handlers,
            size,
            threads,
            lease,
        });
        // A thread that is not waiting for assignments cannot move to another device.
        if tenant.threads.len() == size {
            lock(&TENANTS).push_back(Arc::downgrade(&tenant));
        }
        tenant
    }

    /// # Panics
    /// If the pool needs a device, and 255 others stay in use.
    pub(crate) fn lease(self: &Arc<Self>) -> Arc<Lease> {
        let mut held = lock(&self.lease);
        let reopen = || {
            let mut assign = |assignment: Assignment| {
                // If the thread was never run, spare threads stand in for its worker.
                _ = self.threads[assignment.0.index()].send(assignment);
                Ok(())
            };
            let lease = Lease::open(&self.handlers, Some(self.size), &mut assign);
            let lease = lease
                .unwrap_or_else(|error| panic!("too many thread pools are busy at once: {error}"));
            lock(&TENANTS).push_back(Arc::downgrade(self));
            lease
        };
        held.get_or_insert_with(reopen).clone()
    }

    fn take_idle_lease(&self) -> Option<Arc<Lease>> {
        let mut held = self.lease.try_lock().ok()?;
        held.take_if(|lease| Arc::strong_count(lease) == 1)
    }
}

fn evict_down_to(limit: usize) {
    // They are dropped after the lock, since that can drop the user's handlers.
    let (mut seen, mut evicted) = (Vec::new(), Vec::new());
    let mut tenants = lock(&TENANTS);
    tenants.retain(|tenant| tenant.strong_count() > 0);
    let excess = tenants.len().saturating_sub(limit);
    tenants.retain(|tenant| {
        let Some(tenant) = (evicted.len() < excess).then(|| tenant.upgrade()).flatten() else {
            return true;
        };
        let lease = tenant.take_idle_lease();
        seen.push(tenant);
        lease.map(|lease| evicted.push(lease)).is_none()
    });
}
