//! The second halves of a thread's unfinished `join`s, and how they are stolen.
//!
//! A fork lives in its `join`'s stack frame. Below `top`, the slot for that `join`'s depth holds:
//!
//! | Slot | Meaning | Next |
//! |---|---|---|
//! | a fork | on offer | the owner swaps in null, or a thief exchanges it for a theft |
//! | a theft (odd) | stolen | the owner swaps it out |
//! | `STOLEN` (odd) | the owner is waiting for the thief | the owner lowers `top` |
//!
//! One atomic operation on the slot decides who runs the fork, and nobody reads through a slot's
//! pointer before winning it. A thief that wins a newer fork at the same address simply runs that.
//!
//! # Private forks
//!
//! Nearly all forks are deep and nearly all thefts are shallow. So thieves keep below `public`, and
//! from there up the owner takes a fork back with no atomic operation, leaving the slot stale: it
//! lowers `top`, runs a [light](asymmetric_fence) fence, and reads `public`. A thief that has run out of
//! public forks raises `public`, runs a heavy fence, and reads `top`. So for each fork, either the
//! owner sees that it has become public and swaps, or the thief sees that it is gone. The thief
//! needs nothing from the owner. `public` changes only under the lock that thieves hold to steal.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Weak;
use std::{ptr, thread};

use super::theft::Theft;
use crate::diagnostic::{abort_on_unwind, discard_panic};
use crate::sync::{
    Acquire, Arc, AtomicBool, AtomicPtr, AtomicUsize, Mutex, RaceCheck, Relaxed, Release,
    asymmetric_fence, capacity,
};

/// How deeply `join`s nest on one thread before they take a slower way.
const DEPTH: usize = capacity(512, 3);
/// How many levels are made public at a time.
const WINDOW: usize = capacity(6, 1);
const STOLEN: *mut ForkHeader = ptr::without_provenance_mut(1);

/// The value of `public` that makes a window of levels from `depth` up public.
fn window_from(depth: usize) -> usize {
    if asymmetric_fence::is_available() {
        depth + WINDOW
    } else {
        DEPTH
    }
}

#[repr(C, align(2))]
struct ForkHeader {
    run: unsafe fn(*mut ForkHeader),
    race_check: RaceCheck,
}

#[repr(C)]
struct Fork<F, R> {
    header: ForkHeader,
    work: ManuallyDrop<F>,
    /// Written only by a thief.
    result: MaybeUninit<thread::Result<R>>,
}

impl<F: FnOnce() -> R + Send, R: Send> Fork<F, R> {
    /// # Safety
    /// The caller is the owner, and the fork's thief has finished.
    unsafe fn stolen_result(fork: *mut Self) -> thread::Result<R> {
        // SAFETY: the thief has written the result and let go.
        unsafe {
            (*fork).header.race_check.write();
            (*fork).result.assume_init_read()
        }
    }

    /// # Safety
    /// The caller has won the fork, which is of this type.
    unsafe fn run_stolen(fork: *mut ForkHeader) {
        let fork = fork.cast::<Self>();
        // SAFETY: the owner neither touches the fork nor returns until the theft is done.
        unsafe {
            (*fork).header.race_check.write();
            let work = ManuallyDrop::take(&mut (*fork).work);
            (*fork).result.write(catch_unwind(AssertUnwindSafe(work)));
        }
    }
}

/// The side of a fork stack that any thread may use.
#[repr(C)]
pub(crate) struct ForkStack {
    /// ORDERING: every store is Release, so whichever one a thief's Acquire load in `oldest` reads,
    /// the slots below it are no older than their forks.
    top: AtomicUsize,
    /// ORDERING: Relaxed. The lock orders it among thieves, and the fences with the owner.
    public: AtomicUsize,
    slots: [AtomicPtr<ForkHeader>; DEPTH],
    stealing: Mutex<()>,
    /// Whether the owner is blocked, so that it will offer nothing new.
    /// ORDERING: Relaxed, as it only decides how another thread sleeps.
    blocked: AtomicBool,
    /// Whether an [`Ownership`] exists.
    owned: AtomicBool,
    this: Weak<Self>,
}

impl ForkStack {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            top: AtomicUsize::new(0),
            public: AtomicUsize::new(window_from(0)),
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            stealing: Mutex::new(()),
            blocked: AtomicBool::new(false),
            owned: AtomicBool::new(false),
        })
    }

    /// The oldest fork that seems to be on offer from `depth` up, and its depth.
    fn oldest(&self, depth: usize) -> Option<(usize, *mut ForkHeader)> {
        // ORDERING: Relaxed, as the exchange in `steal` checks what we saw.
        let mut forks =
            (depth..self.top.load(Acquire)).map(|depth| (depth, self.slots[depth].load(Relaxed)));
        forks
            .find(|(_, fork)| fork.addr() & 1 == 0)
            .filter(|(_, fork)| !fork.is_null())
    }

    /// As `oldest`, but the slot is public and not stale. The caller must hold `stealing`.
    fn oldest_public(&self, from: usize) -> Option<(usize, *mut ForkHeader)> {
        loop {
            let (depth, fork) = self.oldest(from)?;
            let public = self.public.load(Relaxed);
            if depth < public {
                return Some((depth, fork));
            }
            self.public.store(depth + WINDOW, Relaxed);
            // ORDERING: pairs with the light fence in `join`.
            if !asymmetric_fence::heavy() {
                self.public.store(public, Relaxed);
                return None;
            }
        }
    }

    pub(super) fn offers_from(&self, depth: usize) -> bool {
        self.oldest(depth).is_some()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.offers_from(0)
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.blocked.load(Relaxed)
    }

    pub(super) fn set_blocked(&self, blocked: bool) {
        self.blocked.store(blocked, Relaxed);
    }
}

/// A fork that this thread has won.
#[must_use = "its owner waits until it has run"]
pub(crate) struct Stolen {
    fork: *mut ForkHeader,
    theft: Arc<Theft>,
}

impl Stolen {
    pub(crate) fn run(self) {
        // SAFETY: we won the fork, and `run` is the function for its type.
        unsafe { ((*self.fork).run)(self.fork) };
        // From here on the fork's frame may be gone, but the theft is ours too.
        self.theft.finish();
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
        // SAFETY: the two types have one layout. We are the only owner, and are not `Sync`.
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
    stack: ForkStack,
    not_sync: PhantomData<Cell<()>>,
}

impl Forker {
    #[inline(always)]
    fn depth(&self) -> usize {
        // ORDERING: Relaxed, as only we write it.
        self.stack.top.load(Relaxed)
    }

    /// Offers `b` to thieves, calls `offered` if it is public, runs `a`, and then runs `b` or waits
    /// for its thief. Both always run; a panic, `a`'s for choice, resumes after that. If the
    /// stack has no room, it leaves all that to `if_full`.
    #[inline(always)]
    pub(crate) fn join<A, B: Send, E: FnOnce() -> A, F: FnOnce() -> B + Send>(
        &self,
        offered: impl FnOnce(),
        a: E,
        b: F,
        if_full: impl FnOnce(E, F) -> (A, B),
    ) -> (A, B) {
        let (stack, depth) = (&self.stack, self.depth());
        if depth >= DEPTH {
            return if_full(a, b);
        }
        let mut fork = Fork::<F, B> {
            header: ForkHeader {
                run: Fork::<F, B>::run_stolen,
                race_check: RaceCheck::new(),
            },
            work: ManuallyDrop::new(b),
            result: MaybeUninit::uninit(),
        };
        let fork = &raw mut fork;
        // ORDERING: Release hands the fork, and all that it borrows, to the exchange in `steal`.
        stack.slots[depth].store(fork.cast(), Release);
        stack.top.store(depth + 1, Release);

        let a = catch_unwind(AssertUnwindSafe(|| {
            if depth < stack.public.load(Relaxed) {
                offered();
            }
            a()
        }));

        // SAFETY: the fork is the top of our stack again. Its work is still there if no thief can
        // have it, and otherwise the thief has finished.
        unsafe {
            match a {
                Ok(a) if self.retract(depth) || self.take_back(depth) => {
                    (a, ManuallyDrop::take(&mut (*fork).work)())
                }
                Ok(a) => both(Ok(a), Fork::stolen_result(fork)),
                Err(panic) => both(Err(panic), self.finish_after_panic(fork, depth)),
            }
        }
    }

    /// Ends the offer at `depth`. Returns true if the fork was private, and so is ours to run.
    #[inline(always)]
    fn retract(&self, depth: usize) -> bool {
        self.stack.top.store(depth, Release);
        // ORDERING: pairs with the heavy fence in `oldest_public`.
        asymmetric_fence::light();
        depth >= self.stack.public.load(Relaxed)
    }

    /// # Safety
    /// `fork` is on offer at `depth`, the top of our stack.
    #[cold]
    unsafe fn finish_after_panic<F: FnOnce() -> B + Send, B: Send>(
        &self,
        fork: *mut Fork<F, B>,
        depth: usize,
    ) -> thread::Result<B> {
        // SAFETY: the work is still there if no thief can have it, and otherwise the result is.
        unsafe {
            if self.retract(depth) || self.take_back(depth) {
                catch_unwind(AssertUnwindSafe(ManuallyDrop::take(&mut (*fork).work)))
            } else {
                Fork::stolen_result(fork)
            }
        }
    }

    /// Takes the oldest fork that `victim` offers from `depth` up.
    pub(crate) fn steal(&self, victim: &ForkStack, depth: usize) -> Option<Stolen> {
        victim.oldest(depth)?;
        let theft = Theft::new(self.stack.this.upgrade()?, self.depth());
        let _stealing = victim.stealing.lock();
        let (depth, fork) = victim.oldest_public(depth)?;
        let for_owner = Arc::into_raw(theft.clone());
        let marked = for_owner
            .cast_mut()
            .cast::<ForkHeader>()
            .map_addr(|address| address | 1);
        // ORDERING: Acquire meets the Release store in `join`. The lock hands over the theft.
        match victim.slots[depth].compare_exchange(fork, marked, Acquire, Relaxed) {
            Ok(fork) => Some(Stolen { fork, theft }),
            Err(_) => {
                // SAFETY: it came from `into_raw` above, and was not handed over.
                drop(unsafe { Arc::from_raw(for_owner) });
                None
            }
        }
    }

    /// Settles who runs the public fork at `depth`. Returns true if we do, and otherwise false once
    /// its thief has finished. It cannot unwind, which would free the fork under the thief.
    #[cold]
    fn take_back(&self, depth: usize) -> bool {
        let ForkStack {
            top,
            public,
            slots,
            stealing,
            ..
        } = &self.stack;
        // ORDERING: Relaxed, as we read a theft only after taking the lock that its thief held.
        let left = slots[depth].swap(ptr::null_mut(), Relaxed);
        if left.addr() & 1 == 0 {
            return true;
        }
        // SAFETY: the slot held a fork, which only `steal` replaces: by an `Arc` that is for us.
        let theft = unsafe { Arc::from_raw(left.map_addr(|address| address & !1).cast::<Theft>()) };
        // We have no fork on offer at or above `depth`, so the border may move either way there.
        let set_depth = |depth| {
            let _stealing = stealing.lock();
            top.store(depth, Release);
            public.store(window_from(depth), Relaxed);
        };
        // ORDERING: Relaxed, as it leads to no data.
        slots[depth].store(STOLEN, Relaxed);
        set_depth(depth + 1);
        abort_on_unwind(|| theft.help(self));
        set_depth(depth);
        false
    }
}

/// Both results, or else the first panic.
#[cold]
pub(crate) fn both<A, B>(a: thread::Result<A>, b: thread::Result<B>) -> (A, B) {
    let (panic, other) = match (a, b) {
        (Ok(a), Ok(b)) => return (a, b),
        (Err(panic), b) => (panic, catch_unwind(AssertUnwindSafe(|| b.map(drop)))),
        (a, Err(panic)) => (panic, catch_unwind(AssertUnwindSafe(|| a.map(drop)))),
    };
    if let Err(second) | Ok(Err(second)) = other {
        discard_panic(second);
    }
    resume_unwind(panic)
}
