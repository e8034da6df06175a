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
//! # The ticket
//!
//! Helpers come by the scope's [`Ticket`]. It lies on the owner's fork stack, where idle workers
//! and the frames that wait for the owner's find it, or else in the device's queue. While a task is
//! queued, the ticket is on offer and the owner is awake, or some thread is about to see to that:
//!
//! | Pushing to an empty queue | Redeeming the ticket | The owner, to sleep |
//! |---|---|---|
//! | A1. store the length | B1. clear `offered` | C1. set `asleep` |
//! | A2. fence | B2. fence | C2. fence |
//! | A3. offer unless `offered`; wake if `asleep` | B3. steal; offer if tasks remain | C3. stay awake if a task is queued |
//!
//! The fences are ordered, so A3 sees B1 or B3 sees A1, and the same goes for C.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{OnceLock, Weak};
use std::time::Duration;
use std::{iter, mem, ptr};

use smallvec::SmallVec;

use super::job::Job;
use super::queue::{Busy, Queue, SpawnOrder};
use crate::device::DeviceRef;
use crate::diagnostic::{abort_on_unwind, discard_panic};
use crate::fork::idle::{Idle, Parts};
use crate::fork::origin::inherit;
use crate::pool::forks::{Branch, Forker, Origin, Stolen, Ticket, Tickets};
use crate::pool::{DeviceId, Signal, Wait, Worker, context};
use crate::probe::probe;
use crate::sync::{
    Arc, AtomicBool, CachePadded, Instant, Mutex, Relaxed, SeqCst, capacity, fence, local,
    spin_for, yield_now,
};
use crate::task::{self, Runnable};

/// Threads beyond this many share queues.
const MOST_QUEUES: usize = capacity(256, 2);
/// A thread steals at most this often, which lets a producer of tiny tasks get a batch ahead.
const STEAL_PERIOD: Duration = Duration::from_micros(2);
/// A spinning owner reads the other threads' queues once in this many polls, about a microsecond.
const POLLS_PER_LOOK: u32 = 32;

pub(super) type Panic = Box<dyn Any + Send>;

/// What the owner does once the body has returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::fork) enum Owner {
    /// It runs tasks. It must be running as the device.
    Works,
    /// The same, for `scope_in_place`, whose tasks may be rayon's jobs.
    WorksInPlace,
    /// It leaves them to the device's own threads.
    Waits,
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
    /// Whether the ticket is on offer. ORDERING: Relaxed, with the fences in the module's docs.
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

/// The scope whose body or tasks a thread is running.
#[derive(Clone, Copy)]
struct Place {
    tasks: *const Tasks,
    queue: usize,
    /// The depth of the thread's fork stack when it came, or `None` while it is in the body.
    depth: Option<usize>,
    /// Its worker's device when it came. On a visit to another, the depth says nothing.
    worker_device: DeviceId,
}

local! {
    static PLACE: Cell<Place> = Cell::new(Place {
        tasks: ptr::null(),
        queue: 0,
        depth: None,
        worker_device: DeviceId::NONE,
    });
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

    /// For a thread that is about to block. Returns whether it is in a task of this scope
    /// and outside any fork of that, so that its one unit then stands for no work at all.
    pub(in crate::fork) fn pause_directly(&self) -> bool {
        let place = PLACE.with(Cell::get);
        let directly = ptr::eq(place.tasks, self)
            && place.depth == Some(self.fork_depth())
            && place.worker_device == context::worker_device();
        if directly {
            self.queue(place.queue).leave(&self.busy);
        }
        directly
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

    /// The number of the calling thread's queue. Other threads seldom have the same.
    #[inline]
    pub(in crate::fork) fn queue_index(&self) -> usize {
        let place = PLACE.with(Cell::get);
        match ptr::eq(place.tasks, self) {
            true => place.queue,
            false => self.choose_queue(),
        }
    }

    #[inline(never)]
    fn choose_queue(&self) -> usize {
        let number = match self.device.worker_index() {
            index @ Some(_) if index == self.owners_index => return 0,
            Some(index) => index,
            None => {
                let mut state = self.state.lock();
                state.strangers = state.strangers.wrapping_add(1);
                state.strangers
            }
        };
        1 + number % self.helpers_queues().len()
    }

    /// Queues a task. The caller has a unit, or is a part of something that has.
    #[inline]
    pub(in crate::fork) fn push(&self, job: Job) {
        let queue = self.queue(self.queue_index());
        if queue.push(job, &self.busy, &self.owners_queue) {
            self.announce();
        }
    }

    /// Steps A2 and A3.
    #[inline(never)]
    fn announce(&self) {
        // ORDERING: pairs with the fences in `redeem` and `sleep`.
        fence(SeqCst);
        if self.asleep.load(Relaxed) {
            self.wake_owner();
        }
        if !self.offered.load(Relaxed) && !self.offered.swap(true, Relaxed) {
            self.offer();
        }
    }

    fn offer(&self) {
        let on_pool = context::worker_device() == self.device.id();
        if let Some(home) = self.home.as_ref().filter(|_| on_pool) {
            home.post(self.arc());
            return Worker::announce_fork();
        }
        // The pool may have no worker but one that is waiting for us.
        let mut callers = iter::successors(self.caller(), |caller| caller.caller());
        if let Some(caller) = callers.find(|caller| caller.owners_device == self.device.id()) {
            caller.send_to_owner(self.arc());
        }
        let ticket = Runnable::new(QueuedTicket(self.arc()));
        self.device.submit(ticket, crate::pool::Urgency::Parallel);
    }

    /// The innermost scope around this one that a worker of another device is waiting for. Call it
    /// only while this scope is open.
    fn caller(&self) -> Option<&Self> {
        // SAFETY: only `as_helper` makes such an origin, for the tasks of that scope and their parts.
        // This scope was opened in one of those, and is still open, so that one has not returned.
        unsafe { self.origin.caller.cast::<Self>().as_ref() }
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

    /// Runs `f`, which must not unwind, as the thread of queue `index`.
    fn at<R>(&self, index: usize, depth: Option<usize>, f: impl FnOnce() -> R) -> R {
        let place = Place {
            tasks: self,
            queue: index,
            depth,
            worker_device: context::worker_device(),
        };
        let outer = PLACE.with(|current| current.replace(place));
        let result = f();
        PLACE.with(|current| current.set(outer));
        result
    }

    fn fork_depth(&self) -> usize {
        context::with_forker(self.device.id(), |forker| forker.map_or(0, Forker::depth))
    }

    /// For the owner: runs `body` with a unit, and then the tasks that are in its own queue.
    pub(in crate::fork) fn run_body<R>(&self, body: impl FnOnce() -> R) -> Result<R, Panic> {
        self.busy.acquire();
        let result = self.at(0, None, || catch_unwind(AssertUnwindSafe(body)));
        abort_on_unwind(|| {
            if self.owner != Owner::Waits && self.owners_queue.has_work() {
                self.device.with_task_stack(|| self.drain(0, None, false));
            } else {
                self.owners_queue.leave(&self.busy);
            }
        });
        self.busy.release();
        result
    }

    #[inline]
    fn run_job(&self, job: Job) {
        let number = job.number;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job.run())) {
            self.keep_panic(number, panic);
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

    /// Runs `first`, and then the tasks of queue `index`. Returns false if it stopped early for
    /// work from outside. The caller has a unit.
    fn drain(&self, index: usize, mut first: Option<Job>, may_leave: bool) -> bool {
        let queue = self.queue(index);
        let pop = || {
            let draw = self.seeded.then(|| self.device.pick(1 << 30)).flatten();
            queue.pop(self.order, draw, &self.busy)
        };
        self.at(index, Some(self.fork_depth()), || {
            while let Some(job) = first.take().or_else(pop) {
                self.run_job(job);
                if context::let_outside_work_start_in_scope(self.owner != Owner::Works) && may_leave
                {
                    queue.leave(&self.busy);
                    return false;
                }
            }
            true
        })
    }

    /// Finds work for queue `index`, in that or by stealing, and takes a unit with it.
    fn find_work(&self, index: usize) -> Option<Option<Job>> {
        let own = self.queue(index);
        if own.has_work() && own.enter(&self.busy) {
            return Some(None);
        }
        let queues = self.queues().enumerate();
        let victims = queues.clone().skip(index + 1).chain(queues.take(index));
        victims
            .filter(|(_, victim)| victim.has_work())
            .find_map(|(number, victim)| own.steal(victim, index < number, &self.busy))
            .map(Some)
    }

    /// Runs tasks for as long as it finds any, and returns whether it did.
    fn work(&self, index: usize, may_leave: bool, origin: Origin) -> bool {
        let mut found = false;
        while let Some(first) = self.find_work(index) {
            found = true;
            let began = self.parallel.then(Instant::now);
            // The ticket is ours to pass on, or a batch has just filled our queue.
            if self.has_queued() {
                self.announce();
            }
            let stay = inherit(origin, || self.drain(index, first, may_leave));
            self.release();
            if !stay || self.busy.units() == 0 {
                break;
            }
            if let Some(rest) = began.and_then(|began| STEAL_PERIOD.checked_sub(began.elapsed())) {
                spin_for(rest, || self.busy.units() == 0);
            }
        }
        found
    }

    /// Runs `f`, and lets the owner steal what it forks. `f` is given the origin for the scope's tasks.
    /// That points into the owner's stack, so `f` may inherit it only while it has a unit.
    fn as_helper(&self, f: impl FnOnce(Origin)) {
        let branch = context::with_forker(self.device.id(), |forker| forker.map(Forker::branch));
        let entry = branch.map(|branch| {
            let helpers = &mut self.state.lock().helpers;
            let entry = helpers.iter().position(Option::is_none).unwrap_or_else(|| {
                helpers.push(None);
                helpers.len() - 1
            });
            helpers[entry] = Some(branch);
            entry
        });
        let mut origin = self.origin;
        if self.owner == Owner::Waits && self.owners_device != DeviceId::NONE {
            origin.caller = ptr::from_ref(self).cast();
        }
        abort_on_unwind(|| f(origin));
        if let Some(entry) = entry {
            self.state.lock().helpers[entry] = None;
        }
    }

    /// Runs a task that was kept out of the queues, and gives up the unit that was held for it.
    pub(super) fn run_held(&self, job: Job) {
        self.as_helper(|origin| {
            let index = self.choose_queue();
            inherit(origin, || self.drain(index, Some(job), false));
            self.release();
        });
    }

    /// For the owner, after the body: returns once the count is 0. It runs the scope's tasks and
    /// their forks meanwhile, if it may, and calls `block` when it must wait.
    pub(in crate::fork) fn finish(&self, block: &mut dyn FnMut(Wait)) {
        if self.busy.units() == 0 {
            return;
        }
        probe!(let _pause = crate::probe::pause());
        let mut idle = Idle::default();
        let mut polls = 0_u32;
        let mut worth_a_look = || {
            if self.owner == Owner::Waits {
                // We are one thread more than the pool was made for, and may have a worker's CPU.
                yield_now();
                return self.busy.units() == 0 || self.can_help();
            }
            polls = polls.wrapping_add(1);
            self.busy.units() == 0 || (polls.is_multiple_of(POLLS_PER_LOOK) && self.can_help())
        };
        abort_on_unwind(|| {
            while self.busy.units() > 0 {
                if self.help() {
                    idle = Idle::default();
                } else if !(self.parallel && idle.spin(&mut worth_a_look)) {
                    self.sleep(&mut idle, block);
                }
            }
        });
    }

    fn can_help(&self) -> bool {
        let has_forks = || (self.state.lock().helpers.iter().flatten()).any(Branch::has_work);
        self.inbox.offers_from(0)
            || (self.owner != Owner::Waits && (self.has_queued() || has_forks()))
    }

    fn help(&self) -> bool {
        if let Some(ticket) = self.inbox.take_from(0) {
            DeviceRef::from_id(self.owners_device).with_task_stack(|| ticket.redeem(false));
            return true;
        }
        if self.owner == Owner::Waits {
            return false;
        }
        if self.has_queued() {
            return self
                .device
                .with_task_stack(|| self.work(0, false, Origin::current()));
        }
        context::with_forker(self.device.id(), |forker| {
            let Some(forker) = forker else { return false };
            // The fork is no direct part of a task of an enclosing scope, which this thread may be in.
            let run = |fork: Stolen| self.at(0, None, || fork.run(forker));
            let fork = self.steal_from_helpers(forker);
            (fork.map(|fork| self.device.with_task_stack(|| run(fork)))).is_some()
        })
    }

    fn steal_from_helpers(&self, forker: &Forker) -> Option<Stolen> {
        // A helper takes this lock to leave, so we never take its later work.
        let state = self.state.lock();
        (state.helpers.iter().flatten()).find_map(|helper| forker.steal_from(helper))
    }

    fn sleep(&self, idle: &mut Idle, block: &mut dyn FnMut(Wait)) {
        let signal = Signal::new(1);
        let mut state = self.state.lock();
        state.sleeper = Some(signal.clone());
        let parts = match state.helpers.iter().flatten().all(Branch::is_blocked) {
            true => Parts::Blocked,
            false => Parts::Running,
        };
        drop(state);
        let works = self.owner != Owner::Waits;
        self.asleep.store(works, Relaxed);
        // ORDERING: pairs with the fence in `announce`. The last unit and the inbox need none: their
        // threads look for the signal under the lock that we have just held.
        fence(SeqCst);
        if self.busy.units() > 0 && !self.inbox.offers_from(0) && !(works && self.has_queued()) {
            idle.sleep(self.device, signal, parts, block);
        }
        self.asleep.store(false, Relaxed);
    }
}

impl Ticket for Tasks {
    fn redeem(self: Arc<Self>, may_leave: bool) {
        self.offered.store(false, Relaxed);
        // ORDERING: pairs with the fence in `announce`.
        fence(SeqCst);
        if self.has_queued() {
            self.as_helper(|origin| {
                // An owner that only waits has no use for its queue once the body has returned.
                let vacant = self.owner == Owner::Waits && self.busy.units() == 1;
                let index = if vacant { 0 } else { self.choose_queue() };
                self.work(index, may_leave, origin);
            });
            if self.owner == Owner::Waits && self.parallel && self.busy.units() == 0 {
                // The owner may be spinning for this CPU.
                yield_now();
            }
        }
    }
}

/// The ticket as a task of the device.
struct QueuedTicket(Arc<Tasks>);

impl task::Job for QueuedTicket {
    fn run(self) {
        self.0.redeem(true);
    }

    fn is_spent(&self) -> bool {
        self.0.busy.units() == 0
    }
}

impl DeviceRef {
    /// The device's pool, if it is of that kind and has not shut down.
    pub(in crate::fork) fn pool(self) -> Option<Arc<crate::pool::Pool>> {
        self.core()?.scheduler.clone().as_pool()
    }
}
