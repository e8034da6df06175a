//! The owner's side of a fork stack: offering a `join`'s second half, and taking it back.

use std::any::Any;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{ptr, thread};

use super::stack::{DEPTH, ForkHeader, Forker, Theft, WINDOW, window_from};
use crate::diagnostic::{abort_on_unwind, discard_panic};
use crate::sync::{RaceCheck, Relaxed, Release, asymmetric_fence};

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
    /// The caller is the owner, has seen the fork's theft done, and calls this once.
    #[cold]
    #[inline(never)]
    unsafe fn with_stolen_result<A>(fork: *mut Self, a: A) -> (A, R) {
        // SAFETY: the caller promises what this asks.
        both(Ok(a), unsafe { Self::stolen_result(fork) })
    }

    /// Sees the second half to its end, and resumes the first one's `panic`.
    ///
    /// # Safety
    /// The caller is the fork's `join`, and the fork is on offer at `depth`, the top of its stack.
    #[cold]
    #[inline(never)]
    unsafe fn finish_after_panic(
        fork: *mut Self,
        depth: usize,
        panic: Box<dyn Any + Send>,
        wait: WaitForThief,
    ) -> ! {
        // SAFETY: the caller promises what `reclaim` asks. If that says yes, no thief has won the
        // fork or ever can, so its work is still there. If it says no, it has seen the theft done.
        let b = unsafe {
            if Forker::reclaim(fork.cast(), depth, wait) {
                let work = ManuallyDrop::take(&mut (*fork).work);
                catch_unwind(AssertUnwindSafe(|| work(false)))
            } else {
                Self::stolen_result(fork)
            }
        };
        both::<(), R>(Err(panic), b);
        unreachable!("`both` resumes a panic")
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
    // It has one hot caller, `join_context`, of which it is nearly all.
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
                owner: self,
                race_check: RaceCheck::new(),
                theft: MaybeUninit::uninit(),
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
            let mut a = a;
            if depth < stack.public.load(Relaxed) {
                a = carry_across(offered, a);
            }
            a()
        }));

        // SAFETY: `a` has ended, and all of its `join`s with it, so the fork is the top of its
        // owner's stack again. If `reclaim` says yes, no thief has won the fork or ever can, so its
        // work is still there. If it says no, it has seen the theft done.
        unsafe {
            match a {
                Ok(a) if Self::reclaim(fork.cast(), depth, wait) => {
                    (a, ManuallyDrop::take(&mut (*fork).work)(false))
                }
                Ok(a) => Fork::with_stolen_result(fork, a),
                Err(panic) => Fork::finish_after_panic(fork, depth, panic, wait),
            }
        }
    }

    /// Ends a fork's offer. Returns true if it is the owner's to run, and otherwise false once its
    /// thief has finished.
    ///
    /// # Safety
    /// The caller is the fork's `join`, and the fork is on offer at `depth`, the top of its stack.
    #[inline]
    unsafe fn reclaim(fork: *mut ForkHeader, depth: usize, wait: WaitForThief) -> bool {
        // A store and a load are cheaper than keeping the forker in a register across the first half.
        // SAFETY: the `join` borrows the forker and holds the fork, and no thief writes this field.
        let this = unsafe { &*(*fork).owner };
        this.stack.top.store(depth, Release);
        // ORDERING: pairs with the heavy fence in `oldest_public`.
        asymmetric_fence::light();
        // SAFETY: the fork was offered at `depth`, and its `join` is our caller.
        depth >= this.stack.public.load(Relaxed) || unsafe { this.take_back(fork, depth, wait) }
    }

    /// Settles who runs a public fork. Returns true if we do, and otherwise false once its thief
    /// has finished. It cannot unwind, which would free the fork under the thief.
    ///
    /// # Safety
    /// `fork` is alive, was offered at `depth`, and has not been taken back.
    #[cold]
    unsafe fn take_back(&self, fork: *mut ForkHeader, depth: usize, wait: WaitForThief) -> bool {
        let stack = &self.stack;
        // We have no fork on offer at or above `depth`, so the border may move either way there.
        let set_depth = |depth| {
            let _stealing = stack.stealing.lock();
            stack.top.store(depth, Release);
            stack.public.store(window_from(depth), Relaxed);
        };
        // ORDERING: Relaxed, as we read a theft only after taking the lock that its thief held.
        let taken = stack.slots[depth].compare_exchange(fork, ptr::null_mut(), Relaxed, Relaxed);
        if taken.is_ok() {
            // Every level is public while the heavy fence is not to be had.
            if stack.public.load(Relaxed) > depth + 2 * WINDOW {
                stack.lift_reach();
                if asymmetric_fence::is_available() {
                    set_depth(depth);
                }
            }
            return true;
        }
        set_depth(depth + 1);
        stack.lift_reach();
        // SAFETY: the slot held our fork, which only `steal_fork` replaces. That wrote the theft
        // under the lock that we have just held. A finished theft owns nothing that needs a drop.
        let theft = unsafe { (*fork).theft.assume_init_ref() };
        abort_on_unwind(|| {
            while !theft.is_done() {
                wait(self, theft);
            }
        });
        set_depth(depth);
        false
    }
}

/// Calls `f` and gives `value` back. The caller then needs no register that a call preserves to keep
/// `value` in, which it would have to save and restore on its other paths too.
#[cold]
#[inline(never)]
fn carry_across<T>(f: impl FnOnce(), value: T) -> T {
    f();
    value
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
