//! Runs a device's tasks on a pool that the application already has.

use std::fmt;

use super::ledger::Ledger;
use super::scheduler::Runner;
use super::{DeviceId, Scheduler, Signal, Wait, WorkerStats, closed, context};
use crate::diagnostic::{Contained, Diagnostic, Result};
use crate::sync::{Acquire, Arc, AtomicUsize, Mutex, Relaxed, Release};
use crate::task::{self, catch};

/// A thread pool of the application's, on which a device runs its tasks.
///
/// Give one to [`DeviceBuilder::work_queue`](crate::DeviceBuilder::work_queue). The device then
/// starts no threads, so some of its promises become the host's: that queued tasks start promptly,
/// that a blocked `wait` leaves a thread to run the rest, and that idle threads rest.
///
/// ```
/// use asyncrt::{CpuDevice, Task, WorkQueue};
///
/// struct ThreadPerTask;
///
/// impl WorkQueue for ThreadPerTask {
///     fn add_task(&self, task: Task) {
///         std::thread::spawn(|| task.run());
///     }
///
///     fn parallelism(&self) -> usize {
///         4
///     }
/// }
///
/// let device = CpuDevice::builder().work_queue(ThreadPerTask).build()?;
/// assert_eq!(device.wait_owned(device.spawn(|| 6 * 7))?, 42);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub trait WorkQueue: Send + Sync + 'static {
    /// Arranges for [`Task::run`] to be called, on any thread. It must not run the task before it
    /// returns: its caller may hold locks, and chains of tasks would overflow the stack.
    fn add_task(&self, task: Task);

    /// How many tasks the host runs at once. It is asked once, and 0 counts as 1.
    fn parallelism(&self) -> usize;
}

/// One task of a device, for a [`WorkQueue`] to run.
///
/// Dropping it unrun, as a host does when it shuts down, closes the device. The task then runs on
/// the dropping thread, like all work for a closed device, so nothing is lost.
#[must_use = "dropping a task closes its device"]
pub struct Task {
    work: Option<task::Runnable>,
    account: Arc<Account>,
}

/// The part of the scheduler that tasks keep alive. The host's queue is not in it, because that
/// owns the tasks.
struct Account {
    id: DeviceId,
    /// The tasks that are queued or running, and not blocked.
    active: AtomicUsize,
    tasks_run: AtomicUsize,
    ledger: Mutex<Ledger>,
    close_device: fn(DeviceId),
}

pub(crate) struct Host {
    queue: Contained<Arc<dyn WorkQueue>>,
    account: Arc<Account>,
}

impl Task {
    /// Runs the task. It never unwinds: the device deals with a panic.
    pub fn run(mut self) {
        self.run_once();
    }

    fn run_once(&mut self) {
        /// How much of the host's stack `wait` may use to run tasks on top of its caller.
        const HOST_STACK: usize = 64 << 10;
        let Some(work) = self.work.take() else { return };
        let account = &*self.account;
        // ORDERING: Relaxed, as it is only a statistic.
        account.tasks_run.fetch_add(1, Relaxed);
        let stack_floor = context::stack_position().saturating_sub(HOST_STACK);
        context::enter(account.id, account, None, stack_floor, || {
            closed::defer(|| context::run(work))
        });
        account.deactivate();
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if self.work.is_some() {
            (self.account.close_device)(self.account.id);
            self.run_once();
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("device", &self.account.id.index())
            .finish_non_exhaustive()
    }
}

impl Account {
    fn activate(&self) {
        // ORDERING: Relaxed. Whoever must see this count learns of it through the task or a lock.
        self.active.fetch_add(1, Relaxed);
    }

    fn deactivate(&self) {
        // ORDERING: Release hands the task's effects to the Acquire in `change`.
        if self.active.fetch_sub(1, Release) == 1 {
            self.change(|_| ());
        }
    }

    fn change(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger.lock();
        change(&mut ledger);
        // ORDERING: Acquire meets the Release in `deactivate`.
        if self.active.load(Acquire) == 0 {
            ledger.quiet();
        }
    }
}

impl Runner for Account {
    fn keep_panic(&self, panic: Diagnostic) {
        self.ledger.lock().keep_panic(panic);
    }

    fn submit(&self, task: task::Runnable) {
        // The seat is asked only once the device has closed.
        closed::run(self.id, task);
    }

    fn step_aside(&self, wait: &Wait) -> Result<()> {
        self.ledger.lock().add(wait, true);
        self.deactivate();
        Ok(())
    }

    fn step_back(&self, wait: &Wait) {
        self.activate();
        self.ledger.lock().remove(wait, true);
    }

    fn worker_index(&self) -> Option<usize> {
        None
    }
}

impl Host {
    pub(crate) fn new(
        id: DeviceId,
        queue: Arc<dyn WorkQueue>,
        finished: Arc<Signal>,
        close_device: fn(DeviceId),
    ) -> Arc<Self> {
        let account = Arc::new(Account {
            id,
            active: AtomicUsize::new(0),
            tasks_run: AtomicUsize::new(0),
            ledger: Mutex::new(Ledger::new(finished)),
            close_device,
        });
        let queue = Contained::new(queue);
        Arc::new(Self { queue, account })
    }
}

impl Scheduler for Host {
    fn submit(&self, work: task::Runnable) {
        self.account.activate();
        let task = Task {
            work: Some(work),
            account: self.account.clone(),
        };
        if let Err(panic) = catch(|| self.queue.add_task(task)) {
            self.keep_panic(panic);
        }
    }

    fn attend(self: Arc<Self>, wait: &Wait) {
        self.account.change(|ledger| ledger.add(wait, false));
        wait.park();
        self.account.ledger.lock().remove(wait, false);
    }

    fn close(self: Arc<Self>) {
        self.account.change(|ledger| {
            ledger.closing = true;
            // The host may never run what it has, so the drop does not wait for that.
            ledger.finished.set();
        });
    }

    fn join_threads(&self) {}

    fn hold(&self) {
        self.account.ledger.lock().holds += 1;
    }

    fn release(&self) {
        self.account.change(|ledger| ledger.holds -= 1);
    }

    fn keep_panic(&self, panic: Diagnostic) {
        Runner::keep_panic(&*self.account, panic);
    }

    fn take_panic(&self) -> Option<Diagnostic> {
        self.account.ledger.lock().panic.take()
    }

    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats) {
        // ORDERING: Relaxed, as it is only a statistic.
        let tasks = self.account.tasks_run.load(Relaxed);
        (
            Vec::new(),
            WorkerStats {
                tasks,
                ..WorkerStats::default()
            },
        )
    }
}
