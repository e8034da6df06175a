//! The tasks of one scope: where they are queued, who runs them, and when they have all ended.
//!
//! The thread that opened the scope is its *owner*, and any other that runs its tasks is a *helper*.
//! Each has a [`Queue`] in the scope, and steals from the others when that is empty. The device
//! never sees the tasks, so a frame that waits for them runs nothing else.
//!
//! # The end
//!
//! [`Busy`] has a unit for each thread that is running the body or tasks, each queue that may have
//! tasks, and each task or value that is yet to arrive from elsewhere. Only the holder of a unit can
//! make another, so once the count is 0 it stays so, unless the owner starts again.
//!
//! | Module | Job |
//! |---|---|
//! | `place` | which queue a thread has |
//! | `work` | running and stealing tasks |
//! | `ticket` | how helpers come, and why no task is missed |
//! | `owner` | the body, and the wait for the end |

mod owner;
mod place;
mod ticket;
mod work;

use std::any::Any;
use std::sync::{OnceLock, Weak};
use std::{iter, mem};

use smallvec::SmallVec;

use super::job::Job;
use super::queue::{Busy, Queue, SpawnOrder};
use crate::device::DeviceRef;
use crate::diagnostic::discard_panic;
use crate::pool::forks::{Branch, Forker, Origin, Ticket, Tickets};
use crate::pool::{DeviceId, Signal, context};
use crate::sync::{Arc, AtomicBool, CachePadded, Mutex, Relaxed, capacity};

/// Threads beyond this many share queues.
const MOST_QUEUES: usize = capacity(256, 2);

pub(super) type Panic = Box<dyn Any + Send>;

/// What the owner does once the body has returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::fork) enum Owner {
    /// It runs tasks. It must be running as the device.
    Works,
    /// The same, for `scope_in_place` and `join`, whose tasks may be rayon's jobs.
    WorksInPlace,
    /// It leaves them to the device's own threads.
    Waits {
        /// Whether its call has woken a worker, which will wake the others. It then blocks with no
        /// spin: were it spinning, the kernel would find no idle CPU for the last of them, and queue
        /// that behind another for up to a scheduler tick.
        woke_a_worker: bool,
    },
}

impl Owner {
    fn works(self) -> bool {
        !matches!(self, Self::Waits { .. })
    }
}

/// The fields up to `state` change only when work changes hands. That field is long enough to keep
/// the owner's queue off their cache line.
#[repr(C)]
pub(in crate::fork) struct Tasks {
    device: DeviceRef,
    owner: Owner,
    order: SpawnOrder,
    seeded: bool,
    /// Whether threads besides the owner can be running, so that spinning can be of use.
    parallel: bool,
    /// Whether the ticket is on offer. ORDERING: Relaxed, with the fences in `ticket`'s docs.
    offered: AtomicBool,
    /// Whether a push should wake the owner. ORDERING: Relaxed, with those same fences.
    asleep: AtomicBool,
    /// Whether `state` has a panic. ORDERING: Relaxed, as it is read once the scope has finished.
    panicked: AtomicBool,
    /// The device of the worker that the owner is, and its index if that is this scope's device.
    owners_device: DeviceId,
    owners_index: Option<usize>,
    /// The owner's fork stack, if it is on a pool of this device.
    home: Option<Branch>,
    origin: Origin,
    busy: Busy,
    helpers_queues: OnceLock<Box<[CachePadded<Queue>]>>,
    this: Weak<Self>,
    /// Tickets for the owner's thread: a task that is pinned to it, or a call back into its pool.
    inbox: Tickets,
    state: Mutex<State>,
    owners_queue: Queue,
}

#[derive(Default)]
struct State {
    /// What wakes the owner.
    sleeper: Option<Arc<Signal>>,
    /// What the helpers on pools have forked.
    helpers: SmallVec<[Option<Branch>; 2]>,
    /// That of the task with the lowest number.
    panic: Option<(u64, Panic)>,
    /// Deals out queues to threads that have no worker index.
    strangers: usize,
}

impl Tasks {
    /// The caller becomes the owner, and must [`close`](Self::close) the scope.
    pub(in crate::fork) fn open(device: DeviceRef, order: SpawnOrder, owner: Owner) -> Arc<Self> {
        let home = context::with_forker(device.id(), |forker| forker.map(Forker::open_scope));
        let owners_device = context::worker_device();
        let tasks = Arc::new_cyclic(|this| Self {
            device,
            owner,
            order,
            seeded: device.pick(2).is_some(),
            parallel: device.runs_unattended(),
            offered: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            panicked: AtomicBool::new(false),
            owners_device,
            owners_index: home.as_ref().and_then(|_| device.worker_index()),
            home,
            origin: Origin::current(),
            busy: Busy::new(),
            helpers_queues: OnceLock::new(),
            this: this.clone(),
            inbox: Tickets::new(),
            state: Mutex::default(),
            owners_queue: Queue::new(),
        });
        // Loom does not see that a `OnceLock` orders what is made in it.
        if cfg!(loom) {
            tasks.helpers_queues();
        }
        tasks
    }

    /// Ends a scope that has [finished](Self::finish), and returns its tasks' first panic.
    pub(super) fn close(&self) -> Option<Panic> {
        if let Some(home) = &self.home {
            context::with_forker(self.device.id(), |forker| {
                (forker.expect("a scope closes in the frame that opened it")).close_scope(home);
            });
        } else if self.offered.load(Relaxed) {
            self.device.drop_spent_tasks();
        }
        // What is left here has been finished by others, and may hold this scope in turn.
        while self.inbox.take_from(0).is_some() {}
        let take = || self.state.lock().panic.take();
        let panic = self.panicked.load(Relaxed).then(take)?;
        panic.map(|(_, panic)| panic)
    }

    pub(in crate::fork) fn device(&self) -> DeviceRef {
        self.device
    }

    pub(in crate::fork) fn arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("we are borrowed from an `Arc`")
    }

    fn helpers_queues(&self) -> &[CachePadded<Queue>] {
        self.helpers_queues.get_or_init(|| {
            let count = self.device.parallelism().clamp(1, MOST_QUEUES);
            (0..count).map(|_| Queue::new().into()).collect()
        })
    }

    /// The highest [`queue_index`](Self::queue_index).
    pub(in crate::fork) fn helper_queues(&self) -> usize {
        self.helpers_queues().len()
    }

    pub(in crate::fork) fn units(&self) -> usize {
        self.busy.units()
    }

    /// Whether the calling thread is working for the scope's device.
    pub(in crate::fork) fn may_run_here(&self) -> bool {
        context::running() == Some(self.device.id())
    }

    #[inline]
    fn queue(&self, index: usize) -> &Queue {
        match index {
            0 => &self.owners_queue,
            _ => &self.helpers_queues()[index - 1],
        }
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> + Clone {
        let helpers = self.helpers_queues.get().map_or(&[][..], |queues| queues);
        iter::once(&self.owners_queue).chain(helpers.iter().map(|queue| &**queue))
    }

    pub(in crate::fork) fn has_queued(&self) -> bool {
        self.queues().any(Queue::has_work)
    }

    /// Queues a task. The caller has a unit, or is a part of something that has.
    #[inline]
    pub(in crate::fork) fn push(&self, job: Job) {
        let queue = self.queue(self.queue_index());
        if queue.push(job, &self.busy, &self.owners_queue) {
            self.announce();
        }
    }

    /// Whether no helper can go on: each is blocked, if there is any.
    pub(in crate::fork) fn helpers_are_blocked(&self) -> bool {
        (self.state.lock().helpers.iter().flatten()).all(Branch::is_blocked)
    }

    pub(super) fn is_owner(&self, worker: usize) -> bool {
        self.owners_index == Some(worker)
    }

    pub(in crate::fork) fn send_to_owner(&self, ticket: Arc<dyn Ticket>) {
        self.inbox.post(0, ticket);
        self.wake_owner();
    }

    #[cold]
    pub(in crate::fork) fn wake_owner(&self) {
        self.asleep.store(false, Relaxed);
        let sleeper = self.state.lock().sleeper.take();
        if let Some(sleeper) = sleeper {
            sleeper.set();
        }
    }

    /// Keeps the scope open until [`release`](Self::release). The caller has a unit, or is a part of
    /// something that has.
    pub(in crate::fork) fn hold(&self) {
        self.busy.acquire();
    }

    /// Gives up a unit. From then on the caller may touch nothing that the scope borrows.
    pub(in crate::fork) fn release(&self) {
        if self.busy.release() {
            self.wake_owner();
        }
    }

    #[cold]
    pub(in crate::fork) fn keep_panic(&self, number: u64, panic: Panic) {
        self.panicked.store(true, Relaxed);
        let mut panic = Some((number, panic));
        let mut state = self.state.lock();
        if state.panic.as_ref().is_none_or(|(kept, _)| number < *kept) {
            mem::swap(&mut state.panic, &mut panic);
        }
        drop(state);
        if let Some((_, surplus)) = panic {
            discard_panic(surplus);
        }
    }
}

impl DeviceRef {
    /// The device's pool, if it is of that kind and has not shut down.
    pub(in crate::fork) fn pool(self) -> Option<Arc<crate::pool::Pool>> {
        self.core()?.scheduler.clone().as_pool()
    }
}
