//! Threads for work that blocks outside the library, and so should not take a worker's place.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Weak;

use super::callback::{Callback, finish};
use super::fairness::HAS_CLOCK;
use super::ledger::{Activity, Hold};
use super::reserve::Reserve;
use super::scheduler::{Accounts, Scheduler};
use super::threads::{ThreadConfig, Threads};
use super::wait::{DeviceId, PATIENCE};
use super::{context, stack_size};
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::sync::{Arc, Instant, Mutex, has_passed};

pub(crate) struct Offload {
    id: DeviceId,
    accounts: Arc<dyn Accounts + Send + Sync>,
    threads: Threads,
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By serial number. A tree, so that a job that is withdrawn leaves nothing.
    queue: BTreeMap<u64, Callback>,
    /// Those of them that other jobs have queued, and so may be waiting for.
    children: BTreeSet<u64>,
    serial: u64,
    /// Threads that will look at the queue again.
    threads: usize,
    idle: Reserve,
    closed: bool,
    /// Before this, no more threads start beyond the limit.
    next_overdraft: Option<Instant>,
}

impl State {
    fn remove(&mut self, serial: u64) -> Option<Callback> {
        self.children.remove(&serial);
        self.queue.remove(&serial)
    }
}

/// Which job a thread takes, and what it does when there is none.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    /// The oldest; it waits for more.
    Regular,
    /// The newest child, or the oldest job once it is within the limit; it ends.
    Overdraft,
}

std::thread_local! {
    /// Whose thread this is. Loom's threads share one real thread, so there it is never set.
    static OWNER: OnceCell<Weak<Offload>> = const { OnceCell::new() };
}

/// The means to withdraw one blocking job.
pub(crate) struct BlockingTicket {
    offload: Weak<Offload>,
    serial: u64,
}

impl Offload {
    /// Every kind of device has one, so this also records the stack that the device promises.
    pub(crate) fn new(
        id: DeviceId,
        scheduler: Arc<dyn Scheduler>,
        mut config: ThreadConfig,
        limit: usize,
    ) -> Arc<Self> {
        stack_size::promise(id, config.stack_size);
        config.name.push_str("-io");
        Self::with_accounts(id, scheduler, config, limit)
    }

    pub(super) fn with_accounts(
        id: DeviceId,
        accounts: Arc<dyn Accounts + Send + Sync>,
        config: ThreadConfig,
        limit: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            accounts,
            threads: Threads::new(config),
            limit,
            state: Mutex::default(),
        })
    }

    /// Calls `callback` on one of the threads. The caller keeps the scheduler from finishing meanwhile.
    pub(crate) fn submit(self: &Arc<Self>, callback: Callback) -> Option<BlockingTicket> {
        self.accounts.hold(Hold::Imminent);
        let mut state = self.state.lock();
        if !state.idle.call() && state.threads < self.limit {
            match self.start_thread(&mut state, Duty::Regular) {
                Ok(()) => {}
                // As at the limit, a thread that is busy now will come to it.
                Err(_) if state.threads > 0 => {}
                Err(error) => {
                    drop(state);
                    let message =
                        format!("a blocking task needs a thread, and none could start: {error}");
                    self.call(
                        callback,
                        Err(Diagnostic::of_kind(ErrorKind::Limit, message)),
                    );
                    return None;
                }
            }
        }
        state.serial += 1;
        let serial = state.serial;
        state.queue.insert(serial, callback);
        if Self::of_this_thread(self.id).is_some() {
            state.children.insert(serial);
        }
        Some(BlockingTicket {
            offload: Arc::downgrade(self),
            serial,
        })
    }

    fn start_thread(self: &Arc<Self>, state: &mut State, duty: Duty) -> io::Result<()> {
        let this = self.clone();
        let body = move || context::running_as(this.id, || this.run_thread(duty));
        self.threads.start(Some(state.threads), body)?;
        state.threads += 1;
        Ok(())
    }

    /// The blocking threads of `device`, if the caller is one of them.
    pub(super) fn of_this_thread(device: DeviceId) -> Option<Arc<Self>> {
        let owner = OWNER.try_with(|owner| owner.get()?.upgrade());
        owner.ok()?.filter(|owner| owner.id == device)
    }

    /// Whether the device has nothing left to do but queued jobs, of which some are children. It also
    /// gives what the device is doing.
    pub(super) fn is_stuck(&self) -> (bool, Activity) {
        let now = self.accounts.activity();
        let state = self.state.lock();
        let is_busy = now.running || now.queued || now.distant || now.imminent != state.queue.len();
        (!is_busy && !state.children.is_empty(), now)
    }

    /// Starts a thread beyond the limit, at most once in each [`PATIENCE`]. The caller is a job.
    pub(super) fn overdraw(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.next_overdraft.is_none() || has_passed(state.next_overdraft) {
            state.next_overdraft = Some(Instant::now() + PATIENCE);
            // If none can start, the next stall tries again.
            _ = self.start_thread(&mut state, Duty::Overdraft);
        }
    }

    fn call(&self, callback: Callback, turn: Result<()>) {
        finish(&*self.accounts, Hold::Imminent, || callback(turn));
    }

    fn run_thread(self: &Arc<Self>, duty: Duty) {
        if HAS_CLOCK {
            OWNER.with(|owner| _ = owner.set(Arc::downgrade(self)));
        }
        self.threads.started(None, &*self.accounts);
        while let Some(callback) = self.await_job(duty) {
            self.call(callback, Ok(()));
        }
        self.threads.stopping(None, &*self.accounts);
        self.threads.join_retired();
    }

    /// Returns nothing when the thread should end.
    fn await_job(&self, duty: Duty) -> Option<Callback> {
        let mut state = self.state.lock();
        loop {
            let next = match duty {
                Duty::Overdraft if state.threads > self.limit => state.children.last().copied(),
                _ => state.queue.keys().next().copied(),
            };
            if let Some(serial) = next {
                return state.remove(serial);
            }
            if state.closed || duty == Duty::Overdraft {
                break;
            }
            let wait = state.idle.enlist();
            drop(state);
            wait.park();
            state = self.state.lock();
            if !state.idle.was_called(&wait) {
                break;
            }
        }
        state.threads -= 1;
        // An emptied tree keeps its root.
        if state.queue.is_empty() {
            (state.queue, state.children) = Default::default();
        }
        None
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.state.lock().threads
    }

    /// From now on a thread ends as soon as it finds the queue empty.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.idle.dismiss();
    }

    pub(crate) fn join_threads(&self) {
        self.threads.join_all();
    }
}

impl BlockingTicket {
    /// Calls the job's callback with a `Cancelled` error, unless a thread has taken it.
    pub(crate) fn withdraw(&self) {
        let Some(offload) = self.offload.upgrade() else {
            return;
        };
        let callback = offload.state.lock().remove(self.serial);
        if let Some(callback) = callback {
            let message = "the blocking task was cancelled before it started";
            offload.call(
                callback,
                Err(Diagnostic::of_kind(ErrorKind::Cancelled, message)),
            );
        }
    }
}
