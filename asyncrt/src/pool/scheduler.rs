//! What every way of running a device's tasks provides.

use std::any::Any;

use super::lane::WorkerStats;
use super::ledger::{Activity, Hold, Ledger};
use super::wait::Wait;
use crate::diagnostic::{Diagnostic, Result};
use crate::sync::Arc;
use crate::task::Runnable;

/// Takes the panics that have no value to go to. It must not unwind.
pub(crate) type PanicHandler = Arc<dyn Fn(Diagnostic) + Send + Sync>;

/// Access to a device's [`Ledger`], and the uses of it that are the same on every kind of device.
pub(crate) trait Accounts {
    /// Calls `change` once, under the scheduler's lock, and then acts on the new state.
    fn update(&self, change: &mut dyn FnMut(&mut Ledger));

    fn activity(&self) -> Activity;

    fn panic_handler(&self) -> Option<&PanicHandler>;

    /// Counts work outside the queues, such as a set timer, as running until `release`.
    fn hold(&self, hold: Hold) {
        self.update(&mut |ledger| *ledger.holds(hold) += 1);
    }

    fn release(&self, hold: Hold) {
        self.update(&mut |ledger| *ledger.holds(hold) -= 1);
    }

    /// Takes a panic that has no value to go to. With no handler, keeps it unless an earlier one is
    /// still kept.
    fn keep_panic(&self, panic: Diagnostic) {
        if let Some(handler) = self.panic_handler() {
            return handler(panic);
        }
        // A later panic stays here, so its payload is not dropped under the lock.
        let mut panic = Some(panic);
        self.update(&mut |ledger| ledger.panic = ledger.panic.take().or_else(|| panic.take()));
    }

    fn take_panic(&self) -> Option<Diagnostic> {
        let mut panic = None;
        self.update(&mut |ledger| panic = ledger.panic.take());
        panic
    }
}

/// A device's tasks, as threads outside it see them.
pub(crate) trait Scheduler: Accounts + Any + Send + Sync {
    /// Queues a task. Never called after `close`.
    fn submit(&self, task: Runnable);

    /// Blocks the calling thread, which is not running one of this device's tasks, until `wait`
    /// is over.
    fn attend(self: Arc<Self>, wait: &Wait);

    /// Starts the shutdown. The scheduler sets its `finished` signal when nothing is left to run.
    fn close(self: Arc<Self>);

    /// Waits for the scheduler's threads to end, once it has finished.
    fn join_threads(&self);

    /// If its tasks run only on the threads that block on it, runs a few until `stop` says so.
    /// Returns whether there were any.
    fn run_some(self: Arc<Self>, _stop: &dyn Fn() -> bool) -> bool {
        false
    }

    /// Discards the newest queued tasks for as long as they are spent.
    fn drop_spent_tasks(&self) {}

    /// A number below `choices`, if this scheduler shuffles work by a seed.
    fn pick(&self, _choices: usize) -> Option<usize> {
        None
    }

    /// The counters of each worker, and the sum for all other threads.
    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats);
}

/// A thread's place in a scheduler, while it runs that scheduler's tasks.
pub(crate) trait Runner {
    fn accounts(&self) -> &dyn Accounts;

    /// Queues a task. Unlike [`Scheduler::submit`], it also works while the device is closing.
    fn submit(&self, task: Runnable);

    /// Gives the place up because the thread is about to block. An error says why no other thread
    /// takes it; the place is given up all the same.
    fn step_aside(&self, wait: &Wait) -> Result<()>;

    /// Takes the place again.
    fn step_back(&self, wait: &Wait);

    fn worker_index(&self) -> Option<usize>;
}
