//! The second halves of a thread's unfinished `join`s, and the tickets of its open scopes.
//!
//! A fork lives in its `join`'s stack frame. Below `top`, the slot for that `join`'s depth holds:
//!
//! | Slot | Meaning | Next |
//! |---|---|---|
//! | a fork | on offer | a compare-and-swap puts in null for the owner, or `STOLEN` for a thief |
//! | null | taken back | the owner offers its next fork |
//! | `STOLEN` | a thief has won it | the owner waits for the thief, and then lowers `top` |
//!
//! One atomic operation on the slot decides who runs the fork, and nobody reads through a slot's
//! pointer before winning it. A thief that wins a newer fork at the same address simply runs that.
//!
//! # Private forks
//!
//! Nearly all forks are deep and nearly all thefts are shallow. So thieves keep below `public`, and
//! from there up the owner takes a fork back with no atomic operation, leaving the slot stale: it
//! lowers `top`, runs a [light](asymmetric_fence) fence, and reads `public`. A thief that has run
//! out of public forks raises `public`, runs a heavy fence, and reads `top`. So for each fork,
//! either the owner sees that it has become public, or the thief sees that it is gone.
//! The thief needs nothing from the owner. `public` changes only under the lock that thieves hold
//! to steal.
//!
//! If the heavy fence fails, the thief makes every level public and lowers `reach` to the old
//! border. Thieves see nothing above `reach`, until the owner next takes the lock and lifts it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Weak;

use super::origin::Origin;
use super::tickets::{Ticket, Tickets};
use crate::pool::signal::Signal;
use crate::sync::{
    Acquire, Arc, AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Mutex, RaceCheck, Relaxed,
    Release, asymmetric_fence, capacity,
};

/// How deeply `join`s nest on one thread before they take a slower way.
pub(super) const DEPTH: usize = capacity(512, 3);
/// How many levels are made public at a time.
pub(super) const WINDOW: usize = capacity(6, 1);

/// The value of `public` that makes a window of levels from `depth` up public.
pub(super) fn window_from(depth: usize) -> usize {
    if asymmetric_fence::is_available() {
        depth + WINDOW
    } else {
        DEPTH
    }
}

/// What a thief leaves in a fork's slot. No fork has an odd address.
pub(super) const STOLEN: *mut ForkHeader = ptr::without_provenance_mut(1);

/// The part of a fork that does not depend on its type. It lies in the owner's frame, so a theft
/// allocates nothing.
#[repr(C)]
pub(super) struct ForkHeader {
    pub(super) run: unsafe fn(*mut ForkHeader),
    /// The stack that the fork is offered on. Only the owner reads it.
    pub(super) owner: *const Forker,
    pub(super) race_check: RaceCheck,
    /// Written by the thief, before it lets go of the lock under which it won the fork.
    pub(super) theft: MaybeUninit<Theft>,
}

/// A thief's work on one fork.
pub(crate) struct Theft {
    /// The thief's last access to the fork sets it.
    pub(super) done: AtomicBool,
    /// The thief empties it just before that. The owner steals back under this lock, so it never
    /// takes the thief's later work.
    pub(super) running: Mutex<Option<Running>>,
}

pub(super) struct Running {
    /// The forks of the stolen half.
    pub(super) thief: Branch,
    /// What wakes the owner.
    pub(super) sleeper: Option<Arc<Signal>>,
}

/// The side of a fork stack that any thread may use.
// A theft of a shallow fork finds all that it needs on the first cache line.
#[repr(C, align(128))]
pub(crate) struct ForkStack {
    pub(super) stealing: Mutex<()>,
    /// Counts, and wraps, the calls that the owner has run for threads outside the pool.
    /// ORDERING: Relaxed, as it only decides whether a thief yields its CPU.
    pub(super) outside_calls: AtomicU32,
    /// ORDERING: every store is Release, so whichever one a thief's Acquire load in `oldest` reads,
    /// the slots below it are no older than their forks.
    pub(super) top: AtomicUsize,
    /// ORDERING: Relaxed. The lock orders it among thieves, and the fences with the owner.
    pub(super) public: AtomicUsize,
    pub(super) slots: [AtomicPtr<ForkHeader>; DEPTH],
    /// `DEPTH`, but for a while after a heavy fence has failed.
    /// ORDERING: Relaxed. It is written under the lock, and a read without that is only a hint.
    pub(super) reach: AtomicUsize,
    /// Those of the open scopes, whose level is the number of open scopes around it.
    pub(super) tickets: Tickets,
    /// Whether the owner is blocked, so that it will offer nothing new.
    /// ORDERING: Relaxed, as it only decides how another thread sleeps.
    blocked: AtomicBool,
    /// Whether the owner blocks only for a short while, and then looks for work again.
    /// ORDERING: Relaxed, as it only decides how another thread sleeps.
    polling: AtomicBool,
    /// Tickets that only this stack's worker may redeem.
    pub(super) pinned: Tickets,
    /// The scope of the pinned ticket that the owner is redeeming, or 0.
    /// ORDERING: Relaxed, and hidden from loom. Others poll it, and only compare it.
    redeeming: std::sync::atomic::AtomicUsize,
    /// What ends the owner's wait for forks, so that it looks at `pinned`.
    sleeper: Mutex<Option<Arc<Signal>>>,
    /// Whether an [`Ownership`] exists.
    owned: AtomicBool,
    /// For each depth, null or the origin of the forks from there up.
    /// ORDERING: Relaxed. The Release store of a fork's slot publishes those at and below it.
    pub(super) origins: [AtomicPtr<Origin>; DEPTH + 1],
    /// The number of open scopes. ORDERING: Relaxed, as only the owner uses it.
    scopes: AtomicUsize,
    pub(super) this: Weak<Self>,
}

impl ForkStack {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            top: AtomicUsize::new(0),
            public: AtomicUsize::new(window_from(0)),
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            reach: AtomicUsize::new(DEPTH),
            tickets: Tickets::new(),
            blocked: AtomicBool::new(false),
            polling: AtomicBool::new(false),
            pinned: Tickets::new(),
            redeeming: 0.into(),
            sleeper: Mutex::new(None),
            owned: AtomicBool::new(false),
            origins: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            stealing: Mutex::new(()),
            outside_calls: AtomicU32::new(0),
            scopes: AtomicUsize::new(0),
        })
    }

    /// The oldest fork that seems to be on offer from `depth` up, and its depth.
    pub(super) fn oldest(&self, depth: usize) -> Option<(usize, *mut ForkHeader)> {
        // ORDERING: Acquire meets the Release by which the owner moves `top`, and so orders the slots
        // below it. Those loads are Relaxed, as the compare-and-swap in `steal_fork` checks them.
        let mut forks =
            (depth..self.top.load(Acquire)).map(|depth| (depth, self.slots[depth].load(Relaxed)));
        forks
            .find(|&(_, fork)| fork != STOLEN)
            .filter(|&(depth, fork)| !fork.is_null() && depth < self.reach.load(Relaxed))
    }

    /// As `oldest`, but the slot is public and not stale. The caller must hold `stealing`.
    pub(super) fn oldest_public(&self, from: usize) -> Option<(usize, *mut ForkHeader)> {
        loop {
            let (depth, fork) = self.oldest(from)?;
            let public = self.public.load(Relaxed);
            if depth < public {
                return Some((depth, fork));
            }
            self.public.store(depth + WINDOW, Relaxed);
            // ORDERING: pairs with the light fence in `reclaim`.
            if !asymmetric_fence::heavy() {
                self.public.store(DEPTH, Relaxed);
                self.reach.store(public, Relaxed);
            }
        }
    }

    /// For the owner, between its `join`'s steps: lets thieves reach every level again. The lock
    /// does the work of the fences, by showing us the border and them our `top`.
    #[inline]
    pub(super) fn lift_reach(&self) {
        if self.reach.load(Relaxed) != DEPTH {
            let _stealing = self.stealing.lock();
            self.reach.store(DEPTH, Relaxed);
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        self.oldest(0).is_some() || self.tickets.offers_from(0)
    }

    /// Only the owner's thread calls it.
    pub(in crate::pool) fn set_blocked(&self, blocked: bool) {
        self.lift_reach();
        self.blocked.store(blocked, Relaxed);
    }

    /// Leaves a ticket for this stack's worker, in case that is waiting for forks.
    pub(crate) fn pin(&self, ticket: Arc<dyn Ticket>) {
        self.pinned.post(0, ticket);
        let sleeper = self.sleeper.lock().take();
        if let Some(sleeper) = sleeper {
            sleeper.set();
        }
    }

    /// For this stack's worker: runs `f`, a pinned task of `scope`. It must not unwind.
    pub(crate) fn redeeming(&self, scope: usize, f: impl FnOnce()) {
        let outer = self.redeeming.swap(scope, Relaxed);
        f();
        self.redeeming.store(outer, Relaxed);
    }

    /// Takes a pinned ticket back, and returns whether it was still there.
    pub(crate) fn unpin(&self, ticket: &Arc<dyn Ticket>) -> bool {
        self.pinned.withdraw(ticket)
    }
}

/// The part of a fork stack above some frame. While that frame lasts, all that is offered there
/// descends from it.
#[derive(Clone)]
pub(crate) struct Branch {
    pub(super) stack: Arc<ForkStack>,
    pub(super) depth: usize,
    pub(super) level: usize,
}

impl Branch {
    pub(crate) fn has_work(&self) -> bool {
        self.stack.oldest(self.depth).is_some() || self.stack.tickets.offers_from(self.level)
    }

    /// Whether its thread is blocked until something wakes it.
    pub(crate) fn is_blocked(&self) -> bool {
        self.stack.blocked.load(Relaxed) && !self.stack.polling.load(Relaxed)
    }

    /// The scope whose pinned task its thread is in, if any.
    pub(crate) fn redeeming(&self) -> Option<usize> {
        Some(self.stack.redeeming.load(Relaxed)).filter(|&scope| scope != 0)
    }

    /// Offers the ticket of the scope that this branch was [opened](Forker::open_scope) for.
    pub(crate) fn post(&self, ticket: Arc<dyn Ticket>) {
        self.stack.tickets.post(self.level, ticket);
    }
}

/// The right to be a fork stack's one owner.
pub(crate) struct Ownership(Arc<ForkStack>, PhantomData<Forker>);

impl Ownership {
    pub(crate) fn new(stack: Arc<ForkStack>) -> Self {
        // ORDERING: Acquire meets the Release in `drop`.
        assert!(
            !stack.owned.swap(true, Acquire),
            "a fork stack has one owner at a time"
        );
        Self(stack, PhantomData)
    }

    pub(crate) fn forker(&self) -> &Forker {
        // SAFETY: `Forker` is a transparent wrapper of `ForkStack`. It must stay on one thread at a
        // time: `new` made sure that we are the stack's only owner, and neither type is `Sync`.
        unsafe { &*ptr::from_ref::<ForkStack>(&self.0).cast() }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        // ORDERING: Release hands the empty stack to the next owner's Acquire in `new`.
        self.0.owned.store(false, Release);
    }
}

/// A fork stack as its owner's thread sees it. No other thread can have a reference to one.
#[repr(transparent)]
pub(crate) struct Forker {
    pub(super) stack: ForkStack,
    not_sync: PhantomData<Cell<()>>,
}

impl Forker {
    /// The number of `join`s whose first half this thread is in, or whose thief it waits for.
    #[inline]
    pub(crate) fn depth(&self) -> usize {
        // ORDERING: Relaxed, as only we write it.
        self.stack.top.load(Relaxed)
    }

    /// Whatever this thread offers from now on, until the caller returns.
    pub(crate) fn branch(&self) -> Branch {
        Branch {
            stack: (self.stack.this.upgrade()).expect("the stack's owner keeps it alive"),
            depth: self.depth(),
            level: self.stack.scopes.load(Relaxed),
        }
    }

    /// Gives a new scope a place for its ticket. Scopes close in the reverse order.
    pub(crate) fn open_scope(&self) -> Branch {
        let branch = self.branch();
        self.stack.scopes.store(branch.level + 1, Relaxed);
        branch
    }

    /// Ends the innermost scope, and discards its tickets.
    pub(crate) fn close_scope(&self, scope: &Branch) {
        self.stack.scopes.store(scope.level, Relaxed);
        while self.stack.tickets.take_from(scope.level).is_some() {}
    }

    /// Makes `origin` that of this thread during `f`, and of every fork stolen from inside `f`.
    #[inline]
    pub(crate) fn with_origin<R>(&self, origin: Origin, f: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a AtomicPtr<Origin>, *mut Origin);
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.store(self.1, Relaxed);
            }
        }
        let place = &self.stack.origins[self.depth()];
        let outer = place.load(Relaxed);
        // Most threads have no origin, and a store would take the line from their thieves' caches.
        if origin == Origin::NONE && self.depth() == 0 && outer.is_null() {
            return origin.enter(f);
        }
        let _restore = Restore(place, outer);
        place.store(ptr::from_ref(&origin).cast_mut(), Relaxed);
        origin.enter(f)
    }

    /// Tells thieves that we begin a call for a thread outside the pool.
    pub(crate) fn count_outside_call(&self) {
        let calls = &self.stack.outside_calls;
        calls.store(calls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Says whether the blocking calls that follow are short, so that others keep watching us.
    pub(crate) fn set_polling(&self, polling: bool) {
        self.stack.polling.store(polling, Relaxed);
    }

    /// Takes the oldest ticket of `scope` that is pinned to this worker.
    pub(crate) fn take_pinned_of(&self, scope: usize) -> Option<Arc<dyn Ticket>> {
        self.stack.pinned.take_of(scope)
    }

    /// Takes the oldest ticket that is pinned to this worker. If there is none, the next sets
    /// `sleeper`.
    pub(crate) fn take_pinned(&self, sleeper: &Arc<Signal>) -> Option<Arc<dyn Ticket>> {
        // `pin` posts and then takes this lock, so it finds the signal or we find its ticket.
        *self.stack.sleeper.lock() = Some(sleeper.clone());
        self.stack.pinned.take_from(0)
    }
}
