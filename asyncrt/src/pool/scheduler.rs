//! What every way of running a device's tasks provides.

use std::time::Instant;

use super::{Pool, Signal, WorkerStats};
use crate::diagnostic::{Diagnostic, Result};
use crate::sync::{Arc, has_passed};
use crate::task::Runnable;

/// A slot of the device table, and which of that slot's tenants is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct DeviceId(u16);

impl DeviceId {
    /// No device has this id: index 255 is never given out.
    pub(crate) const NONE: Self = Self::new(u8::MAX, 0);

    pub(crate) const fn new(index: u8, epoch: u8) -> Self {
        Self(u16::from_le_bytes([index, epoch]))
    }

    pub(crate) fn index(self) -> u8 {
        self.0.to_le_bytes()[0]
    }

    pub(crate) fn epoch(self) -> u8 {
        self.0.to_le_bytes()[1]
    }
}

/// Why a thread blocks, which decides what may happen meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// For values. A worker must get a spare thread, and a quiet device may interrupt the wait.
    Value,
    /// As `Value`, but the thread runs the device's tasks meanwhile.
    Donate,
    /// For something that cannot report an error. A worker gets a spare thread if there is one.
    Patient,
    /// For forks that are running elsewhere. On their own device, a worker gets a spare thread
    /// only if other work turns up and no thread is idle.
    Fork,
}

impl Mode {
    /// Whether the call has a way to report an error.
    pub(super) fn can_fail(self) -> bool {
        matches!(self, Self::Value | Self::Donate)
    }
}

/// One blocking call.
pub(crate) struct Wait {
    pub(crate) device: DeviceId,
    pub(crate) signal: Arc<Signal>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) mode: Mode,
}

impl Wait {
    pub(crate) fn new(device: DeviceId, signal: Arc<Signal>, mode: Mode) -> Self {
        Self {
            device,
            signal,
            deadline: None,
            mode,
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.signal.is_over() || has_passed(self.deadline)
    }

    /// Sleeps until the wait is over.
    pub(crate) fn park(&self) {
        while !self.is_over() {
            self.signal.park(self.deadline);
        }
    }
}

/// A device's tasks, as threads outside it see them.
pub(crate) trait Scheduler: Send + Sync + 'static {
    /// Queues a task. Never called after `close`.
    fn submit(&self, task: Runnable);

    /// Blocks the calling thread, which is not running one of this device's tasks, until `wait`
    /// is over.
    fn attend(self: Arc<Self>, wait: &Wait);

    /// Starts the shutdown. The scheduler sets its `finished` signal when nothing is left to run.
    fn close(self: Arc<Self>);

    /// Waits for the scheduler's threads to end, once it has finished.
    fn join_threads(&self);

    /// Counts work outside the queues, such as a set timer, as running until `release`.
    fn hold(&self);

    fn release(&self);

    /// Keeps a panic that has no value to go to, unless an earlier one is still kept.
    fn keep_panic(&self, panic: Diagnostic);

    fn take_panic(&self) -> Option<Diagnostic>;

    /// Discards the newest queued tasks for as long as they are spent.
    fn drop_spent_tasks(&self) {}

    /// A number below `choices`, if this scheduler shuffles work by a seed.
    fn pick(&self, _choices: usize) -> Option<usize> {
        None
    }

    fn as_pool(self: Arc<Self>) -> Option<Arc<Pool>> {
        None
    }

    /// The counters of each worker, and the sum for all other threads.
    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats);
}

/// A thread's place in a scheduler, while it runs that scheduler's tasks.
pub(crate) trait Runner {
    /// See [`Scheduler::keep_panic`].
    fn keep_panic(&self, panic: Diagnostic);

    /// Queues a task. Unlike [`Scheduler::submit`], it also works while the device is closing.
    fn submit(&self, task: Runnable);

    /// Gives the place up because the thread is about to block.
    fn step_aside(&self, wait: &Wait) -> Result<()>;

    /// Takes the place again, after a successful `step_aside`.
    fn step_back(&self, wait: &Wait);

    fn worker_index(&self) -> Option<usize>;
}
