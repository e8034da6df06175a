//! The thief's side of a fork stack: winning a fork or a ticket, and running it.

use std::time::Duration;
use std::{mem, ptr};

use super::origin::Origin;
use super::stack::{Branch, ForkHeader, ForkStack, Forker, Running, STOLEN, Theft};
use super::tickets::Ticket;
use crate::pool::signal::Signal;
use crate::sync::{
    Acquire, Arc, AtomicBool, Backoff, Mutex, Relaxed, Release, spin_for, yield_now,
};

/// How long a thief that has nothing else to do watches its victim for the next fork. Loops come in
/// a row, and a search of the pool would look again only after a pause.
const LINGER: Duration = Duration::from_micros(2);
/// How many forks it takes in that way before it gives the other lanes their turn.
const MOST_IN_A_ROW: usize = 32;

impl Theft {
    pub(crate) fn is_done(&self) -> bool {
        // ORDERING: Acquire meets the Release in `finish`.
        self.done.load(Acquire)
    }

    /// Where the stolen half offers its forks. It gives `None` only once the theft is done.
    pub(crate) fn thief(&self) -> Option<Branch> {
        self.while_running(|running| running.thief.clone())
    }

    /// Takes work that the stolen half has forked.
    pub(crate) fn steal_back(&self, owner: &Forker) -> Option<Stolen> {
        self.while_running(|running| owner.steal_from(&running.thief))?
    }

    /// Has `signal` set when the thief is done. Returns false if it is done already.
    pub(crate) fn wake_when_done(&self, signal: &Arc<Signal>) -> bool {
        self.while_running(|running| running.sleeper = Some(signal.clone()))
            .is_some()
    }

    /// Calls `f` and keeps the thief from finishing meanwhile, or else sees the theft done.
    fn while_running<R>(&self, f: impl FnOnce(&mut Running) -> R) -> Option<R> {
        let result = self.running.lock().as_mut().map(f);
        let backoff = Backoff::new();
        // A thief that has emptied `running` is one store from done.
        while result.is_none() && !self.is_done() {
            backoff.snooze();
        }
        result
    }

    /// # Safety
    /// The caller is the thief, has written the fork's result, and calls this once.
    unsafe fn finish(theft: *const Self) {
        // SAFETY: the owner keeps the theft alive until it sees `done`, and we use it no more then.
        let running = unsafe {
            let running = (*theft).running.lock().take();
            // ORDERING: Release hands the fork and its result to the Acquire in `is_done`.
            (*theft).done.store(true, Release);
            running
        };
        if let Some(owner) = running.and_then(|running| running.sleeper) {
            owner.set();
        }
    }
}

/// A fork or a ticket that this thread has won.
#[must_use = "its owner waits until it has run"]
pub(crate) struct Stolen(Prize);

enum Prize {
    Fork {
        fork: *mut ForkHeader,
        origin: Origin,
        /// The stack that it was taken from.
        victim: *const ForkStack,
    },
    Ticket {
        ticket: Arc<dyn Ticket>,
        may_leave: bool,
    },
}

impl Stolen {
    /// Runs it. The owner can help with what it forks on the `thief` that stole it.
    pub(crate) fn run(self, thief: &Forker) {
        match self.0 {
            Prize::Fork { fork, origin, .. } => {
                // SAFETY: our compare-and-swap won the fork, so its owner leaves it alone and alive
                // until `finish`. `join` paired it with the `run` for its type.
                thief.with_origin(origin, || unsafe { ((*fork).run)(fork) });
                // SAFETY: `steal_fork` wrote the theft, `run` has written the result, and a
                // `Stolen` runs once.
                unsafe { Theft::finish((&raw const (*fork).theft).cast()) };
            }
            Prize::Ticket { ticket, may_leave } => ticket.redeem(may_leave),
        }
    }

    /// As [`run`](Self::run), and then runs what the same victim offers next, if that comes at once.
    /// `is_free` says whether `thief` has nothing else to do, and `stole` is told of each theft.
    pub(crate) fn run_in_a_row(
        mut self,
        thief: &Forker,
        is_free: impl Fn() -> bool,
        stole: impl Fn(),
    ) {
        let victim = match self.0 {
            // SAFETY: the fork's owner keeps its stack alive, and cannot leave its `join` before we
            // have run the fork.
            Prize::Fork { victim, .. } if !ptr::eq(victim, &thief.stack) => unsafe {
                (*victim).this.upgrade()
            },
            _ => None,
        };
        let Some(victim) = victim else {
            return self.run(thief);
        };
        let mut seen = None;
        for _ in 1..MOST_IN_A_ROW {
            let calls = Some(victim.outside_calls.load(Relaxed));
            self.run(thief);
            if mem::replace(&mut seen, calls) != calls {
                // A caller from outside the pool may be waiting for this CPU, to make its next call.
                yield_now();
            }
            let offers = spin_for(LINGER, || victim.has_work() || !is_free()) && is_free();
            match offers.then(|| thief.steal(&victim, 0)).flatten() {
                Some(next) => self = next,
                None => return,
            }
            stole();
        }
        self.run(thief);
    }
}

impl Forker {
    /// For a thread that is free to run anything: takes a ticket from `victim`, or else its oldest
    /// fork from `depth` up.
    pub(crate) fn steal(&self, victim: &ForkStack, depth: usize) -> Option<Stolen> {
        Self::steal_ticket(victim, 0, true).or_else(|| self.steal_fork(victim, depth))
    }

    /// For a thread that waits for the frame below `branch`, and makes sure that it still lasts.
    pub(crate) fn steal_from(&self, branch: &Branch) -> Option<Stolen> {
        Self::steal_ticket(&branch.stack, branch.level, false)
            .or_else(|| self.steal_fork(&branch.stack, branch.depth))
    }

    /// Takes the oldest ticket that is pinned to this worker.
    pub(crate) fn steal_pinned(&self) -> Option<Stolen> {
        let (ticket, may_leave) = (self.stack.pinned.take_from(0)?, true);
        Some(Stolen(Prize::Ticket { ticket, may_leave }))
    }

    fn steal_ticket(victim: &ForkStack, level: usize, may_leave: bool) -> Option<Stolen> {
        let ticket = victim.tickets.take_from(level)?;
        Some(Stolen(Prize::Ticket { ticket, may_leave }))
    }

    fn steal_fork(&self, victim: &ForkStack, depth: usize) -> Option<Stolen> {
        victim.oldest(depth)?;
        let running = Running {
            thief: self.branch(),
            sleeper: None,
        };
        let theft = Theft {
            done: AtomicBool::new(false),
            running: Mutex::new(Some(running)),
        };
        let stealing = victim.stealing.lock();
        let (depth, fork) = victim.oldest_public(depth)?;
        // ORDERING: Acquire meets the Release store in `join`. The lock hands over the theft.
        let won = victim.slots[depth].compare_exchange(fork, STOLEN, Acquire, Relaxed);
        let fork = won.ok()?;
        // SAFETY: we have won the fork, so it lives until we finish the theft. Its owner reads this
        // field only after it has seen `STOLEN` and then taken the lock that we hold.
        unsafe { (&raw mut (*fork).theft).cast::<Theft>().write(theft) };
        drop(stealing);
        let mut origins = victim.origins[..=depth].iter().rev();
        // SAFETY: an entry up to the fork's depth points into a `with_origin` around the fork's
        // `join`. That cannot return, nor can the entry change, before we finish the theft.
        let origin = origins.find_map(|origin| unsafe { origin.load(Relaxed).as_ref() });
        Some(Stolen(Prize::Fork {
            fork,
            origin: origin.copied().unwrap_or(Origin::NONE),
            victim,
        }))
    }
}
