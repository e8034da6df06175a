//! The copyable handle to a device, and the ways that a task reaches it.

use std::fmt;
use std::time::Duration;

use super::table::{self, Core};
use crate::diagnostic::Result;
use crate::pool::{self, DeviceId, Urgency, Wait, closed, context, stack_size};
use crate::probe::probe;
use crate::stack;
use crate::sync::{Arc, spin_for};
use crate::task::{Runnable, boxed_if_large};

/// Callers size tables by the parallelism, and a host may claim any number.
const MAX_PARALLELISM: usize = 1 << 15;

/// A two-byte, copyable handle to a [`CpuDevice`](crate::CpuDevice), with all the methods that
/// give it work or wait for that work.
///
/// It does not keep the device open. Work for a closed device runs on the thread that gives it. The
/// handle is an index and an epoch. Such an id comes round after 65,280 devices have been opened at the
/// soonest, and never while the `CpuDevice` or a host's [`Task`](crate::Task) lives. Only a `DeviceRef`
/// or a value that is kept for that long may come to mean a newer device.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeviceRef(DeviceId);

impl DeviceRef {
    /// Inside a task, a waiter or a fork: its device.
    #[must_use]
    #[inline]
    pub fn current() -> Option<Self> {
        context::running().map(Self)
    }

    /// The device's place in the table of open devices, below 255.
    #[must_use]
    pub fn index(self) -> u8 {
        self.0.index()
    }

    /// Whether the device has not yet begun to shut down.
    #[must_use]
    pub fn is_open(self) -> bool {
        table::is_open(self.0)
    }

    /// How many tasks the device runs at once: 1 if it is single-threaded, seeded or shut down. While
    /// long loops or scopes hold every worker, spare threads may run outside work beyond that.
    #[must_use]
    #[inline]
    pub fn parallelism(self) -> usize {
        context::with_worker(self.0, |worker| match worker {
            Some(worker) => worker.pool().worker_count().max(1),
            None => self
                .core()
                .map_or(1, |core| core.parallelism.min(MAX_PARALLELISM)),
        })
    }

    /// Queues a task that gives no result.
    ///
    /// If it panics, the device keeps the panic. A [`wait`](Self::wait) that could otherwise hang
    /// returns it, or else [`shutdown`](crate::CpuDevice::shutdown) does.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn add_task(self, task: impl FnOnce() + Send + 'static) {
        self.submit(self.bare_task(task), Urgency::Parallel);
    }

    /// Queues a task to run next on this worker, while its data is still in the cache.
    ///
    /// It wakes no other worker unless more work is queued here, but an idle one steals it within
    /// about a millisecond. Off the device's workers this is [`add_task`](Self::add_task).
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn add_local_task(self, task: impl FnOnce() + Send + 'static) {
        self.submit(self.bare_task(task), Urgency::Next);
    }

    /// The task for a user's closure that gives no result.
    #[inline(always)]
    #[cfg_attr(feature = "profile", track_caller)]
    pub(super) fn bare_task(self, work: impl FnOnce() + Send + 'static) -> Runnable {
        probe!(if crate::probe::is_on(self) {
            return self.observed_task(Box::new(work));
        });
        boxed_if_large!(work => Runnable::new(work))
    }

    #[inline(always)]
    pub(crate) fn from_id(id: DeviceId) -> Self {
        Self(id)
    }

    #[inline(always)]
    pub(crate) fn id(self) -> DeviceId {
        self.0
    }

    /// The device, if it is open or still shutting down.
    pub(crate) fn core(self) -> Option<Arc<Core>> {
        table::find(self.0)
    }

    #[inline(always)]
    pub(crate) fn submit(self, task: Runnable, urgency: Urgency) {
        context::with_worker(self.0, |worker| match worker {
            Some(worker) => worker.push(task, urgency),
            None => self.submit_shared(task),
        });
    }

    /// Queues a task behind the work that has come from outside the device.
    #[inline]
    pub(crate) fn submit_shared(self, task: Runnable) {
        self.submit_or(task, pool::run_for_closed);
    }

    /// As `submit_shared`, giving the task to `if_closed` if no scheduler will take it.
    #[inline(never)]
    pub(super) fn submit_or(self, task: Runnable, if_closed: fn(DeviceId, Runnable)) {
        match table::enter(self.0) {
            Some(open) => open.scheduler.submit(task),
            None => context::with_frame_of(self.0, |frame| match frame {
                Some(frame) => frame.runner.submit(task),
                None => if_closed(self.0, task),
            }),
        }
    }

    /// Runs `f`, which starts tasks, with the stack that the device has promised them.
    #[inline]
    pub(crate) fn with_task_stack<R>(self, f: impl FnOnce() -> R) -> R {
        stack::for_tasks(stack_size::of(self.0), f)
    }

    /// See [`pool::block`].
    pub(crate) fn block(self, wait: &Wait) -> Result<()> {
        pool::block(wait, || self.core().map(|core| core.scheduler.clone()))
    }

    /// Whether the device's tasks run while no thread is blocked on it.
    pub(crate) fn runs_unattended(self) -> bool {
        context::with_worker(self.0, |worker| match worker {
            Some(worker) => worker.pool().has_workers(),
            None => table::enter(self.0).is_some_and(|open| open.runs_unattended),
        })
    }

    /// Polls `done` for about as long as blocking and waking would take, if that can help.
    pub(crate) fn spin_until(self, mut done: impl FnMut() -> bool) -> bool {
        if done() {
            return true;
        }
        probe!(let _pause = crate::probe::pause());
        self.runs_unattended() && spin_for(Duration::from_micros(30), done)
    }

    /// Discards the tasks that this thread queued last, for as long as they are spent.
    pub(crate) fn drop_spent_tasks(self) {
        context::with_worker(self.0, |worker| match worker {
            Some(worker) => worker.drop_spent_tasks(),
            None => {
                closed::drop_spent_tasks();
                if let Some(core) = self.core() {
                    core.scheduler.drop_spent_tasks();
                }
            }
        });
    }

    /// On a seeded device, draws a number below `choices`.
    pub(crate) fn pick(self, choices: usize) -> Option<usize> {
        if choices < 2 || context::worker_device() == self.0 {
            return None;
        }
        self.core()?.scheduler.pick(choices)
    }

    /// On a seeded device, puts `items` in a random order.
    pub(crate) fn shuffle<T>(self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let Some(other) = self.pick(last + 1) else {
                return;
            };
            items.swap(last, other);
        }
    }
}

impl From<&DeviceRef> for DeviceRef {
    #[inline]
    fn from(device: &DeviceRef) -> Self {
        *device
    }
}

impl fmt::Debug for DeviceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceRef")
            .field("index", &self.index())
            .field("epoch", &self.0.epoch())
            .finish()
    }
}
