//! The owner's side of a fork stack: offering a `join`'s second half, and taking it back.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{ptr, thread};

use super::stack::{DEPTH, ForkHeader, Forker, WINDOW, window_from};
use super::theft::Theft;
use crate::diagnostic::{abort_on_unwind, discard_panic};
use crate::sync::{Arc, RaceCheck, Relaxed, Release, asymmetric_fence};

const STOLEN: *mut ForkHeader = ptr::without_provenance_mut(1);

/// Passes the time until a thief is done. It is called again if it returns sooner.
type WaitForThief = fn(&Forker, &Theft);

#[repr(C)]
struct Fork<F, R> {
    header: ForkHeader,
    work: ManuallyDrop<F>,
    /// Written only by a thief.
    result: MaybeUninit<thread::Result<R>>,
}

impl<F: FnOnce(bool) -> R + Send, R: Send> Fork<F, R> {
    /// # Safety
    /// The caller is the owner, has seen the fork's theft done, and calls this once.
    unsafe fn stolen_result(fork: *mut Self) -> thread::Result<R> {
        // SAFETY: a thief writes the result before it marks its theft done, and then lets go.
        unsafe {
            (*fork).header.race_check.write();
            (*fork).result.assume_init_read()
        }
    }

    /// # Safety
    /// The caller has won the fork, which is of this type, and has not marked its theft done.
    unsafe fn run_stolen(fork: *mut ForkHeader) {
        let fork = fork.cast::<Self>();
        // SAFETY: the owner neither touches the fork nor returns until the theft is done, and it
        // takes the work only from a fork that no thief has won.
        unsafe {
            (*fork).header.race_check.write();
            let work = ManuallyDrop::take(&mut (*fork).work);
            let result = catch_unwind(AssertUnwindSafe(|| work(true)));
            (*fork).result.write(result);
        }
    }
}

impl Forker {
    /// Offers `b` to thieves, calls `offered` if it is public, runs `a`, and then runs `b` or waits
    /// for its thief. `b` is told whether it was stolen. Both always run; a panic, `a`'s for choice,
    /// resumes after that. If the stack has no room, it leaves all that to `if_full`.
    // Inlined into a recursive caller, a fork costs a few stores and no call of its own.
    #[inline(always)]
    pub(crate) fn join<A, B: Send, E: FnOnce() -> A, F: FnOnce(bool) -> B + Send>(
        &self,
        offered: impl FnOnce(),
        wait: WaitForThief,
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
        // ORDERING: Release hands the fork, and all that it borrows, to the compare-and-swap in
        // `steal_fork`.
        stack.slots[depth].store(fork.cast(), Release);
        stack.top.store(depth + 1, Release);

        let a = catch_unwind(AssertUnwindSafe(|| {
            if depth < stack.public.load(Relaxed) {
                offered();
            }
            a()
        }));

        // SAFETY: `a` has ended, and all of its `join`s with it, so the fork is the top of our stack
        // again. If `retract` or `take_back` says yes, no thief has won it or ever can, so its work
        // is still there. If both say no, `take_back` has seen its theft done.
        unsafe {
            match a {
                Ok(a) if self.retract(depth) || self.take_back(depth, wait) => {
                    (a, ManuallyDrop::take(&mut (*fork).work)(false))
                }
                Ok(a) => both(Ok(a), Fork::stolen_result(fork)),
                Err(panic) => both(Err(panic), self.finish_after_panic(fork, depth, wait)),
            }
        }
    }

    /// Ends the offer at `depth`. Returns true if the fork was private, and so is ours to run.
    #[inline]
    fn retract(&self, depth: usize) -> bool {
        self.stack.top.store(depth, Release);
        // ORDERING: pairs with the heavy fence in `oldest_public`.
        asymmetric_fence::light();
        depth >= self.stack.public.load(Relaxed)
    }

    /// # Safety
    /// `fork` was offered at `depth`, the top of our stack, and has not been retracted.
    #[cold]
    unsafe fn finish_after_panic<F: FnOnce(bool) -> B + Send, B: Send>(
        &self,
        fork: *mut Fork<F, B>,
        depth: usize,
        wait: WaitForThief,
    ) -> thread::Result<B> {
        if self.retract(depth) || self.take_back(depth, wait) {
            // SAFETY: no thief has won the fork or ever can, so its work is still there.
            let work = unsafe { ManuallyDrop::take(&mut (*fork).work) };
            catch_unwind(AssertUnwindSafe(|| work(false)))
        } else {
            // SAFETY: `take_back` says no only once it has seen the fork's theft done.
            unsafe { Fork::stolen_result(fork) }
        }
    }

    /// Settles who runs the public fork at `depth`. Returns true if we do, and otherwise false once
    /// its thief has finished. It cannot unwind, which would free the fork under the thief.
    #[cold]
    fn take_back(&self, depth: usize, wait: WaitForThief) -> bool {
        let stack = &self.stack;
        // We have no fork on offer at or above `depth`, so the border may move either way there.
        let set_depth = |depth| {
            let _stealing = stack.stealing.lock();
            stack.top.store(depth, Release);
            stack.public.store(window_from(depth), Relaxed);
        };
        // ORDERING: Relaxed, as we read a theft only after taking the lock that its thief held.
        let left = stack.slots[depth].swap(ptr::null_mut(), Relaxed);
        if left.addr() & 1 == 0 {
            // Every level is public while the heavy fence is not to be had.
            if stack.public.load(Relaxed) > depth + 2 * WINDOW {
                stack.lift_reach();
                if asymmetric_fence::is_available() {
                    set_depth(depth);
                }
            }
            return true;
        }
        // ORDERING: Relaxed, as it leads to no data.
        stack.slots[depth].store(STOLEN, Relaxed);
        set_depth(depth + 1);
        stack.lift_reach();
        // SAFETY: the slot held a fork, which only `steal_fork` replaces: by an `Arc` that is for
        // us, with the low bit set. It wrote the theft under the lock that we have just held.
        let theft = unsafe { Arc::from_raw(left.map_addr(|address| address & !1).cast::<Theft>()) };
        abort_on_unwind(|| {
            while !theft.is_done() {
                wait(self, &theft);
            }
        });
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
