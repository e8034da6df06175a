//! What a group shares with its members, and how a member that is a future gets cancelled.
//!
//! A member reads the flag before each poll, and again before it suspends for the first time, under
//! the lock that it leaves its waker under. `cancel` sets the flag and then takes that lock. So
//! either the member sees the flag, or `cancel` finds its waker.

use std::mem;
use std::task::Waker;

use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::closed;
use crate::pool::observer::Observer;
use crate::sync::{Acquire, Arc, AtomicBool, AtomicUsize, Mutex, Relaxed, Release};
use crate::value::nodes::future::stopper;
use crate::value::{AsyncValueRef, CountDown, Promise};
use crate::waits::{Roster, Ticket};

pub(super) struct Members {
    cancelled: AtomicBool,
    total: AtomicUsize,
    /// Counted just before a member's value is ready, so whoever sees the value sees the count.
    done: AtomicUsize,
    /// Counted down just after, so whoever sees the group drained sees the values.
    unready: AtomicUsize,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    /// The members that have suspended and not ended.
    wakers: Roster<Waker>,
    /// Whether the group's last handle is gone, so that nobody can cancel it.
    disowned: bool,
    drained: Vec<Promise<()>>,
}

impl Members {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            cancelled: AtomicBool::new(false),
            total: AtomicUsize::new(0),
            done: AtomicUsize::new(0),
            unready: AtomicUsize::new(0),
            lists: Mutex::default(),
        })
    }

    pub(super) fn is_cancelled(&self) -> bool {
        // ORDERING: Acquire meets the Release in `cancel`.
        self.cancelled.load(Acquire)
    }

    /// Fails if the group is cancelled.
    pub(super) fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Diagnostic::cancelled()),
            false => Ok(()),
        }
    }

    pub(super) fn cancel(&self) {
        // ORDERING: Release hands what the caller did first to `is_cancelled`.
        self.cancelled.store(true, Release);
        let wakers = self.lists.lock().wakers.take_all();
        closed::defer(|| wakers.for_each(Waker::wake));
    }

    /// Lets go of the wakers, so that a member that nothing else can wake is abandoned, not leaked.
    pub(super) fn disown(&self) {
        let mut lists = self.lists.lock();
        lists.disowned = true;
        let wakers = lists.wakers.take_all();
        drop(lists);
        // `cancel` has returned by now if it was called, so it has woken all that it had to.
        closed::defer(|| drop(wakers));
    }

    /// Counts a member in the group's progress.
    pub(super) fn admit(self: &Arc<Self>) -> Membership {
        // ORDERING: Relaxed. The membership reaches whoever counts it off through a queue or a lock.
        self.total.fetch_add(1, Relaxed);
        Membership {
            members: self.clone(),
            waker: None,
        }
    }

    /// Keeps the group from being drained.
    pub(super) fn hold(self: &Arc<Self>) -> Hold {
        self.count_up();
        Hold(self.clone())
    }

    /// Keeps the group from being drained until a `count_down`.
    pub(super) fn count_up(&self) {
        // ORDERING: Relaxed. Whoever counts this off learns of it through a value or a lock.
        self.unready.fetch_add(1, Relaxed);
    }

    /// Has `cancel` wake `waker`, until that is [forgotten](Self::forget). Fails if it is too late.
    pub(super) fn listen(&self, waker: &Waker) -> Result<Option<Ticket>> {
        let waker = stopper(waker);
        let mut lists = self.lists.lock();
        self.check()?;
        if lists.disowned {
            return Ok(None);
        }
        Ok(Some(lists.wakers.insert(waker)))
    }

    pub(super) fn forget(&self, ticket: Option<Ticket>) {
        let waker = ticket.and_then(|ticket| self.lists.lock().wakers.remove(ticket));
        drop(waker);
    }

    /// How many members are done, and of how many.
    pub(super) fn counts(&self) -> (usize, usize) {
        // ORDERING: Acquire meets the Release in `Membership::drop`, so `total` is no less.
        let done = self.done.load(Acquire);
        (done, self.total.load(Relaxed))
    }

    /// Whether nobody can ask any more when the members end. It runs no code of the user's.
    pub(super) fn is_unobserved(&self) -> bool {
        let lists = self.lists.lock();
        lists.disowned && lists.drained.iter().all(Promise::is_unobserved)
    }

    fn is_drained(&self) -> bool {
        // ORDERING: Acquire meets the Release in `count_down`, for every member's value.
        self.unready.load(Acquire) == 0
    }

    #[cfg_attr(feature = "profile", track_caller)]
    pub(super) fn drained(&self, device: DeviceRef) -> AsyncValueRef<()> {
        let mut lists = self.lists.lock();
        if self.is_drained() {
            return AsyncValueRef::create_ready(device, ());
        }
        let (promise, drained) = AsyncValueRef::promise(device);
        // Callers that gave up on a group that stays busy must leave nothing behind.
        let (promises, mut given_up) = (&mut lists.drained, Vec::new());
        if promises.len() == promises.capacity() {
            given_up.extend(promises.extract_if(.., |promise| promise.is_unobserved()));
            promises.shrink_to(2 * promises.len() + 4);
            promises.reserve(promises.len());
        }
        promises.push(promise);
        drop(lists);
        drained
    }
}

impl CountDown for Members {
    fn count_down(&self) {
        // ORDERING: Release, to `is_drained`, whose Acquire below gathers the other members too.
        if self.unready.fetch_sub(1, Release) == 1 {
            let mut lists = self.lists.lock();
            // A member may have joined meanwhile, and a newer promise must wait for it.
            if self.is_drained() {
                let promises = mem::take(&mut lists.drained);
                drop(lists);
                promises.into_iter().for_each(|promise| promise.emplace(()));
            }
        }
    }
}

impl Observer for Members {
    fn is_cancelled(&self) -> bool {
        Self::is_cancelled(self)
    }
}

/// The group is not drained until this is dropped, which must not happen under a lock.
pub(super) struct Hold(Arc<Members>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.count_down();
    }
}

/// A member's place in its group. Dropping it counts the member as done.
pub(super) struct Membership {
    members: Arc<Members>,
    waker: Option<Ticket>,
}

impl Membership {
    /// Fails if the group is cancelled.
    pub(super) fn check(&self) -> Result<()> {
        self.members.check()
    }

    pub(super) fn members(&self) -> &Arc<Members> {
        &self.members
    }

    /// Has `cancel` wake the member. That is a task of its own, so its waker never changes.
    pub(super) fn suspend(&mut self, waker: &Waker) -> Result<()> {
        if self.waker.is_none() {
            self.waker = self.members.listen(waker)?;
        }
        Ok(())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.members.forget(self.waker);
        // ORDERING: Release, to `counts`.
        self.members.done.fetch_add(1, Release);
    }
}
