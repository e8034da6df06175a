//! The second halves of a thread's unfinished `join`s, and how they are stolen.
//!
//! A fork lives in its `join`'s stack frame. The slot for that `join`'s depth holds:
//!
//! | Slot | Meaning | Next |
//! |---|---|---|
//! | null | no `join` at this depth | the owner stores a fork |
//! | a fork | on offer | the owner swaps in null, or a thief exchanges it for a theft |
//! | a theft (odd) | stolen | the owner swaps it out |
//! | `STOLEN` (odd) | the owner is waiting for the thief | the owner stores null |
//!
//! One atomic operation on the slot decides who runs the fork, and nobody reads through a slot's
//! pointer before winning it. A thief that wins a newer fork at the same address simply runs that.

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use super::{DeviceId, Mode, Signal, Wait, block};
use crate::diagnostic::discard_panic;
use crate::probe::probe;
use crate::sync::{
    AcqRel, Acquire, Arc, AtomicBool, AtomicPtr, Mutex, Relaxed, Release, Witness, capacity,
    spin_for,
};

/// How deeply `join`s nest on one thread before they take a slower way.
const DEPTH: usize = capacity(512, 3);
const STOLEN: *mut ForkHeader = ptr::without_provenance_mut(1);

/// How long an owner spins for its thief, and the bounds of the naps that it takes after that.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

fn is_stolen(slot: *mut ForkHeader) -> bool {
    slot.addr() & 1 == 1
}

#[repr(C, align(2))]
struct ForkHeader {
    run: unsafe fn(*mut ForkHeader),
    witness: Witness,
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
    /// The caller has won the fork, which is of this type.
    unsafe fn run_stolen(fork: *mut ForkHeader) {
        let fork = fork.cast::<Self>();
        // SAFETY: the owner neither touches the fork nor returns until the theft is done.
        unsafe {
            (*fork).header.witness.write();
            let work = ManuallyDrop::take(&mut (*fork).work);
            (*fork).result.write(catch_unwind(AssertUnwindSafe(work)));
        }
    }
}

/// What a thief leaves in the slot, so that the owner can wait for it and help it.
struct Theft {
    thief: Arc<ForkStack>,
    /// While the stolen fork runs, every fork on the thief's stack from here up descends from it.
    depth: usize,
    /// Held to set `done`, and by the owner to steal back, so that it never takes later work.
    running: Mutex<()>,
    done: Arc<Signal>,
}

/// The side of a fork stack that any thread may use.
pub(crate) struct ForkStack {
    slots: [AtomicPtr<ForkHeader>; DEPTH],
    /// Whether the owner is blocked, so that it will offer nothing new. Only a hint.
    blocked: AtomicBool,
    /// Whether a [`Forker`] exists.
    owned: AtomicBool,
}

impl ForkStack {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            blocked: AtomicBool::new(false),
            owned: AtomicBool::new(false),
        })
    }

    /// The oldest fork on offer from `depth` up, and its slot.
    fn oldest(&self, depth: usize) -> Option<(&AtomicPtr<ForkHeader>, *mut ForkHeader)> {
        // ORDERING: Relaxed, as the exchange in `steal` checks what we saw.
        let mut slots = self.slots[depth..]
            .iter()
            .map(|slot| (slot, slot.load(Relaxed)));
        slots
            .find(|&(_, fork)| !is_stolen(fork))
            .filter(|(_, fork)| !fork.is_null())
    }

    pub(crate) fn has_work(&self) -> bool {
        self.oldest(0).is_some()
    }

    pub(super) fn set_blocked(&self, blocked: bool) {
        // ORDERING: Relaxed, as it only decides how another thread sleeps.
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
        let _running = self.theft.running.lock();
        self.theft.done.set();
    }
}

/// The side of a fork stack that its one thread uses.
pub(crate) struct Forker {
    device: DeviceId,
    stack: Arc<ForkStack>,
    depth: Cell<usize>,
}

impl Drop for Forker {
    fn drop(&mut self) {
        // ORDERING: Release hands the empty slots to the next owner's Acquire in `new`.
        self.stack.owned.store(false, Release);
    }
}

impl Forker {
    pub(crate) fn new(device: DeviceId, stack: Arc<ForkStack>) -> Self {
        // ORDERING: Acquire meets the Release in `drop`.
        assert!(
            !stack.owned.swap(true, Acquire),
            "a fork stack has one owner at a time"
        );
        Self {
            device,
            stack,
            depth: Cell::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.depth.get() < DEPTH
    }

    /// Offers `b` to thieves, calls `offered`, runs `a`, and then runs `b` or waits for its thief.
    /// Both always run; a panic, `a`'s for choice, resumes after that.
    #[inline(always)]
    pub(crate) fn join<A, B: Send, F: FnOnce() -> B + Send>(
        &self,
        offered: impl FnOnce(),
        a: impl FnOnce() -> A,
        b: F,
    ) -> (A, B) {
        let depth = self.depth.get();
        let slot = &self.stack.slots[depth];
        let mut fork = Fork::<F, B> {
            header: ForkHeader {
                run: Fork::<F, B>::run_stolen,
                witness: Witness::new(),
            },
            work: ManuallyDrop::new(b),
            result: MaybeUninit::uninit(),
        };
        let fork = &raw mut fork;
        // ORDERING: Release hands the fork, and all that it borrows, to the exchange in `steal`.
        slot.store(fork.cast(), Release);
        self.depth.set(depth + 1);

        let a = catch_unwind(AssertUnwindSafe(|| {
            offered();
            a()
        }));

        // ORDERING: Acquire meets the Release exchange in `steal`, so we may read the theft.
        let left = slot.swap(ptr::null_mut(), Acquire);
        if left == fork.cast() {
            self.depth.set(depth);
            // SAFETY: we won the fork back, so its work is still there and is ours.
            let b = unsafe { ManuallyDrop::take(&mut (*fork).work) };
            match a {
                Ok(a) => (a, b()),
                Err(panic) => both(Err(panic), catch_unwind(AssertUnwindSafe(b))),
            }
        } else {
            // SAFETY: only a thief changes our slot, and it leaves a theft.
            unsafe { self.await_thief(depth, left) };
            // SAFETY: the theft is done, so the thief has written the result and let go.
            let b = unsafe {
                (*fork).header.witness.write();
                (*fork).result.assume_init_read()
            };
            both(a, b)
        }
    }

    /// Takes the oldest fork that `victim` offers from `depth` up.
    pub(crate) fn steal(&self, victim: &ForkStack, depth: usize) -> Option<Stolen> {
        let (slot, fork) = victim.oldest(depth)?;
        let theft = Arc::new(Theft {
            thief: self.stack.clone(),
            depth: self.depth.get(),
            running: Mutex::new(()),
            done: Signal::new(1),
        });
        let for_owner = Arc::into_raw(theft.clone());
        let marked = for_owner
            .cast_mut()
            .cast::<ForkHeader>()
            .map_addr(|address| address | 1);
        // ORDERING: Acquire meets the Release store in `join`. Release hands over the theft.
        match slot.compare_exchange(fork, marked, AcqRel, Relaxed) {
            Ok(fork) => Some(Stolen { fork, theft }),
            Err(_) => {
                // SAFETY: it came from `into_raw` above, and was not handed over.
                drop(unsafe { Arc::from_raw(for_owner) });
                None
            }
        }
    }

    /// Returns once the thief is done, helping meanwhile with the stolen fork's own forks. It
    /// cannot unwind, which would free the fork under the thief.
    ///
    /// # Safety
    /// `marked` is what a thief left in our slot at `depth`.
    #[cold]
    unsafe fn await_thief(&self, depth: usize, marked: *mut ForkHeader) {
        // SAFETY: `steal` made this from `Arc::into_raw`, for us.
        let theft =
            unsafe { Arc::from_raw(marked.map_addr(|address| address & !1).cast::<Theft>()) };
        let slot = &self.stack.slots[depth];
        // Thieves stop at a null slot, and should see the forks that we make while helping.
        // ORDERING: Relaxed, here and below, as neither value leads to any data.
        slot.store(STOLEN, Relaxed);
        if catch_unwind(AssertUnwindSafe(|| self.help(&theft))).is_err() {
            std::process::abort();
        }
        slot.store(ptr::null_mut(), Relaxed);
        self.depth.set(depth);
    }

    fn help(&self, theft: &Theft) {
        probe!(let _pause = crate::probe::pause());
        let on_offer = || theft.thief.oldest(theft.depth).is_some();
        let mut nap = SPIN;
        while !theft.done.is_set() {
            let running = theft.running.lock();
            let descendant = if theft.done.is_set() {
                None
            } else {
                self.steal(&theft.thief, theft.depth)
            };
            drop(running);
            if let Some(descendant) = descendant {
                descendant.run();
                nap = SPIN;
            } else if nap == SPIN && spin_for(SPIN, || theft.done.is_set() || on_offer()) {
                // Look again at once.
            } else if theft.thief.blocked.load(Relaxed) {
                // The thief may stay blocked for long, and the device must know that we are too.
                let wait = Wait::new(self.device, theft.done.clone(), Mode::Fork);
                block(&wait, || None).expect("a wait for forks cannot fail");
            } else {
                theft.done.park(Some(Instant::now() + nap));
                nap = LONGEST_NAP.min(nap * 2);
            }
        }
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
