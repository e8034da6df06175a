//! The threads that the whole process shares, for work of closed devices that must not run in a waker
//! or on a timer thread.

use super::ledger::{Activity, Ledger};
use super::offload::Offload;
use super::scheduler::{Accounts, PanicHandler};
use super::threads::ThreadConfig;
use super::wait::DeviceId;
use super::{closed, context, fairness};
use crate::sync::{Arc, global};
use crate::task::Runnable;

/// The accounts of threads that work for closed devices, which have no ledger left.
struct NoLedger;

impl Accounts for NoLedger {
    fn update(&self, _: &mut dyn FnMut(&mut Ledger)) {}

    fn panic_handler(&self) -> Option<&PanicHandler> {
        None
    }

    fn activity(&self) -> Activity {
        Activity::default()
    }
}

global! {
    static BACKGROUND: Arc<Offload> = {
        let config = ThreadConfig {
            name: "asyncrt-closed".into(),
            detached: true,
            ..ThreadConfig::default()
        };
        Offload::with_accounts(DeviceId::NONE, Arc::new(NoLedger), config, 512)
    };
}

/// Runs a closed device's task on the caller's thread, unless that fires another device's timers, which
/// would stop meanwhile. The device's own timer thread has none left, and its shutdown waits for it.
pub(crate) fn run_for_closed(device: DeviceId, task: Runnable) {
    if fairness::is_timer_thread() && context::running() != Some(device) {
        return run_in_background(device, task);
    }
    closed::run(device, task);
}

/// Runs a closed device's task on a thread that the whole process shares; or on the caller's, if no
/// thread can start.
pub(crate) fn run_in_background(device: DeviceId, task: Runnable) {
    // A model must end with all its threads, and an idle one would never retire.
    if cfg!(loom) {
        return closed::run(device, task);
    }
    BACKGROUND.submit(Box::new(move |turn| match turn {
        Ok(()) => closed::run_alone(device, task),
        Err(_) => closed::run(device, task),
    }));
}
