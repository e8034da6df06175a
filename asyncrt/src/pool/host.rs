//! Runs a device's tasks on a pool that the application already has.
//!
//! A host's threads often have less stack than the device promises, and mapping a segment for each
//! task would cost far more than a small task does. So once that has happened often, new tasks go to
//! a queue of the device's, and the host gets *tickets*. A ticket that has to map a segment runs queued
//! tasks on it for a short while, and one that finds the queue empty does nothing. The host never has
//! fewer tickets than there are tasks queued. It may have one more for each of its threads, since a
//! ticket can be stuck behind a long task, as it is in tokio's LIFO slot.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use super::background::run_in_background;
use super::lane::WorkerStats;
use super::ledger::{Activity, Ledger};
use super::scheduler::{Accounts, PanicHandler, Runner, Scheduler};
use super::signal::Signal;
use super::threads::ThreadConfig;
use super::wait::{DeviceId, Wait};
use super::{closed, context};
use crate::diagnostic::{Contained, Diagnostic, ErrorKind, Result};
use crate::stack;
use crate::sync::{Acquire, Arc, AtomicUsize, FIRST_COUNT, Instant, Mutex, Relaxed, Release};
use crate::task::{self, catch};

/// How many tasks map a segment of their own before the device turns to tickets.
const MAX_LONE_SEGMENTS: usize = 256;
/// How long a ticket goes on starting tasks before it gives the host its thread back.
const BATCH_TIME: Duration = Duration::from_micros(500);

/// A thread pool of the application's, on which a device runs its tasks.
///
/// Give one to [`DeviceBuilder::work_queue`](crate::DeviceBuilder::work_queue). The device then
/// starts no threads, so some of its promises become the host's: that queued tasks start promptly,
/// that a blocked `wait` leaves a thread to run the rest, and that idle threads rest. If as many tasks
/// are blocked as the host runs at once, and it starts none of the queued ones for 1.5 seconds, a
/// `wait` fails with a [`Limit`](ErrorKind::Limit) error.
///
/// Tasks still get the device's [`stack_size`](crate::DeviceBuilder::stack_size). On a thread with less
/// than that left they run on a new stack segment, which takes some microseconds to map. After a few
/// hundred of those, one [`Task::run`] may run several tasks, for half a millisecond, and a later one
/// none. To avoid both, give the host's threads a larger stack than the device's.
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

    /// How many tasks the host runs at once. It is asked once. 0 counts as 1, and more than 32,768
    /// as that many.
    fn parallelism(&self) -> usize;
}

/// One task of a device, for a [`WorkQueue`] to run.
///
/// Dropping it unrun, as a host does when it shuts down, closes the device. The task then runs on
/// the dropping thread, like all work for a closed device, so nothing is lost.
#[must_use = "dropping a task closes its device"]
pub struct Task {
    work: Option<Work>,
    account: Arc<Account>,
}

enum Work {
    Own(task::Runnable),
    Ticket,
}

#[derive(Default)]
struct Ticketed {
    tasks: VecDeque<task::Runnable>,
    /// How many the host has been given and has not started.
    tickets: usize,
}

impl Ticketed {
    /// Returns whether the host must be given a ticket.
    fn push(&mut self, task: task::Runnable, threads: usize) -> bool {
        self.tasks.push_back(task);
        let needs_ticket = self.tickets < self.tasks.len() + threads;
        self.tickets += usize::from(needs_ticket);
        needs_ticket
    }

    fn redeem(&mut self) -> Option<task::Runnable> {
        self.tickets -= 1;
        self.pop()
    }

    fn pop(&mut self) -> Option<task::Runnable> {
        let task = self.tasks.pop_front();
        if self.tasks.is_empty() {
            self.tasks.shrink_to(64);
        }
        task
    }
}

/// The part of the scheduler that tasks keep alive. The host's queue is not in it, because that
/// owns the tasks.
struct Account {
    id: DeviceId,
    /// The tasks that are queued or running, and not blocked.
    active: AtomicUsize,
    /// The tasks that have started, and those that have ended.
    ///
    /// ORDERING: Relaxed, and hidden from loom. They are statistics, and a stall is declared only
    /// once they have stood still for long.
    started: std::sync::atomic::AtomicUsize,
    ended: std::sync::atomic::AtomicUsize,
    /// How many tasks have mapped a segment of their own. It only picks a way to queue the next.
    lone_segments: std::sync::atomic::AtomicUsize,
    ticketed: Mutex<Ticketed>,
    parallelism: usize,
    stack_size: usize,
    on_panic: Option<PanicHandler>,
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
        let Some(work) = self.work.take() else { return };
        let account = &*self.account;
        let promised = account.stack_size;
        let is_short = stack::is_short(promised);
        match work {
            Work::Own(task) => {
                if is_short {
                    account.lone_segments.fetch_add(1, Relaxed);
                }
                stack::for_tasks(promised, || account.run(task));
            }
            Work::Ticket => {
                let Some(first) = account.ticketed.lock().redeem() else {
                    return;
                };
                let end = is_short.then(|| Instant::now() + BATCH_TIME);
                stack::for_tasks(promised, || {
                    account.run(first);
                    while end.is_some_and(|end| Instant::now() < end)
                        && let Some(task) = account.take_ticketed()
                    {
                        account.run(task);
                    }
                });
            }
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if self.work.is_some() {
            (self.account.close_device)(self.account.id);
            if closed::is_waking() {
                let task = Self {
                    work: self.work.take(),
                    account: self.account.clone(),
                };
                return run_in_background(self.account.id, task::Runnable::new(|| task.run()));
            }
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
    fn run(&self, task: task::Runnable) {
        self.started.fetch_add(1, Relaxed);
        context::enter(self.id, self, None, || closed::defer(|| context::run(task)));
        self.ended.fetch_add(1, Relaxed);
        self.deactivate();
    }

    fn take_ticketed(&self) -> Option<task::Runnable> {
        self.ticketed.lock().pop()
    }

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

impl Accounts for Account {
    fn update(&self, change: &mut dyn FnMut(&mut Ledger)) {
        self.change(change);
    }

    fn panic_handler(&self) -> Option<&PanicHandler> {
        self.on_panic.as_ref()
    }

    fn activity(&self) -> Activity {
        let ledger = self.ledger.lock();
        let (started, blocked) = (self.started.load(Relaxed), ledger.blocked_tasks());
        let running = started.wrapping_sub(self.ended.load(Relaxed)) != blocked;
        // ORDERING: Relaxed, as nothing is read on the strength of it.
        let queued = !running && self.active.load(Relaxed) > 0;
        Activity {
            running,
            queued,
            out_of_threads: queued && blocked >= self.parallelism,
            started,
            ..ledger.activity()
        }
    }
}

impl Runner for Account {
    fn accounts(&self) -> &dyn Accounts {
        self
    }

    fn submit(&self, task: task::Runnable) {
        // The runner is asked only once the device has closed.
        closed::run(self.id, task);
    }

    fn step_aside(&self, wait: &Wait) -> Result<()> {
        let mut ledger = self.ledger.lock();
        ledger.add(wait, true);
        let blocked = ledger.blocked_tasks();
        drop(ledger);
        self.deactivate();
        if blocked < self.parallelism {
            return Ok(());
        }
        let message = "every thread of the host's pool is blocked, so the queued tasks cannot start; \
                       use a continuation or a future in place of the wait, or more threads";
        Err(Diagnostic::of_kind(ErrorKind::Limit, message))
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
    pub(crate) fn open(
        id: DeviceId,
        queue: Arc<dyn WorkQueue>,
        parallelism: usize,
        config: &ThreadConfig,
        finished: Arc<Signal>,
        close_device: fn(DeviceId),
    ) -> Arc<Self> {
        let account = Arc::new(Account {
            id,
            active: AtomicUsize::new(0),
            started: FIRST_COUNT.into(),
            ended: FIRST_COUNT.into(),
            lone_segments: 0.into(),
            ticketed: Mutex::default(),
            parallelism,
            stack_size: config.stack_size,
            on_panic: config.on_panic.clone(),
            ledger: Mutex::new(Ledger::new(finished)),
            close_device,
        });
        let queue = Contained::new(queue);
        Arc::new(Self { queue, account })
    }
}

impl Accounts for Host {
    fn update(&self, change: &mut dyn FnMut(&mut Ledger)) {
        self.account.update(change);
    }

    fn panic_handler(&self) -> Option<&PanicHandler> {
        self.account.panic_handler()
    }

    fn activity(&self) -> Activity {
        self.account.activity()
    }
}

impl Scheduler for Host {
    fn submit(&self, work: task::Runnable) {
        self.account.activate();
        let work = if self.account.lone_segments.load(Relaxed) < MAX_LONE_SEGMENTS {
            Work::Own(work)
        } else if (self.account.ticketed.lock()).push(work, self.account.parallelism) {
            Work::Ticket
        } else {
            return;
        };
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

    fn stats(&self) -> (Vec<WorkerStats>, WorkerStats) {
        let tasks = self.account.started.load(Relaxed).wrapping_sub(FIRST_COUNT);
        (
            Vec::new(),
            WorkerStats {
                tasks,
                ..WorkerStats::default()
            },
        )
    }
}
