//! The thief's side of a fork stack: winning a fork or a ticket, and running it.

use std::time::Duration;

use super::origin::Origin;
use super::stack::{Branch, ForkHeader, ForkStack, Forker};
use super::tickets::Ticket;
use crate::pool::signal::Signal;
use crate::sync::{Acquire, Arc, AtomicBool, Mutex, Relaxed, Release, spin_for, yield_now};

/// How long a thief that has nothing else to do watches its victim for the next fork. Loops come in
/// a row, and a search of the pool would look again only after a pause.
const LINGER: Duration = Duration::from_micros(2);

/// What a thief leaves in the fork's slot.
pub(crate) struct Theft {
    /// The forks of the stolen half, for as long as it runs.
    thief: Branch,
    done: AtomicBool,
    /// What wakes the owner. The lock is held to set `done`, and by the owner to steal back, so
    /// that it never takes the thief's later work.
    sleeper: Mutex<Option<Arc<Signal>>>,
}

impl Theft {
    pub(crate) fn is_done(&self) -> bool {
        // ORDERING: Acquire meets the Release in `finish`.
        self.done.load(Acquire)
    }

    pub(crate) fn thief(&self) -> &Branch {
        &self.thief
    }

    /// Takes work that the stolen half has forked.
    pub(crate) fn steal_back(&self, owner: &Forker) -> Option<Stolen> {
        if !self.thief.has_work() {
            return None;
        }
        let _running = self.sleeper.lock();
        (!self.is_done()).then(|| owner.steal_from(&self.thief))?
    }

    /// Has `signal` set when the thief is done. Returns false if it is done already.
    pub(crate) fn wake_when_done(&self, signal: &Arc<Signal>) -> bool {
        *self.sleeper.lock() = Some(signal.clone());
        !self.is_done()
    }

    fn finish(&self) {
        let mut sleeper = self.sleeper.lock();
        // ORDERING: Release hands the fork's result to the Acquire in `is_done`.
        self.done.store(true, Release);
        let owner = sleeper.take();
        drop(sleeper);
        if let Some(owner) = owner {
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
        theft: Arc<Theft>,
        /// The fork stack of the thread that won it, which is `theft.thief`.
        forker: *const Forker,
        /// The stack to watch afterwards.
        victim: Option<Arc<ForkStack>>,
    },
    Ticket {
        ticket: Arc<dyn Ticket>,
        may_leave: bool,
    },
}

impl Stolen {
    /// To be called in the frame that stole it.
    pub(crate) fn run(self) {
        match self.0 {
            Prize::Fork {
                fork,
                origin,
                theft,
                forker,
                victim,
            } => {
                // SAFETY: `theft` keeps the stack alive, and a `Stolen` is not `Send`, so this is
                // the thread that owned the stack when it stole. Only atomics are reached this way.
                let forker = unsafe { &*forker };
                // SAFETY: our compare-and-swap won the fork, so its owner leaves it alone and alive
                // until `finish`. `join` paired it with the `run` for its type.
                forker.with_origin(origin, || unsafe { ((*fork).run)(fork) });
                // From here on the fork's frame may be gone, but the theft is ours too.
                theft.finish();
                if let Some(victim) = victim {
                    // A caller from outside the pool may be waiting for this CPU to make that fork.
                    yield_now();
                    spin_for(LINGER, || victim.has_work());
                }
            }
            Prize::Ticket { ticket, may_leave } => ticket.redeem(may_leave),
        }
    }
}

impl Forker {
    /// For a thread that is free to run anything: takes a ticket from `victim`, or else its oldest
    /// fork from `depth` up.
    pub(crate) fn steal(&self, victim: &ForkStack, depth: usize) -> Option<Stolen> {
        Self::steal_ticket(victim, 0, true)
            .or_else(|| self.steal_fork(victim, depth, !std::ptr::eq(victim, &self.stack)))
    }

    /// For a thread that waits for the frame below `branch`, and makes sure that it still lasts.
    pub(crate) fn steal_from(&self, branch: &Branch) -> Option<Stolen> {
        Self::steal_ticket(&branch.stack, branch.level, false)
            .or_else(|| self.steal_fork(&branch.stack, branch.depth, false))
    }

    fn steal_ticket(victim: &ForkStack, level: usize, may_leave: bool) -> Option<Stolen> {
        let ticket = victim.tickets.take_from(level)?;
        Some(Stolen(Prize::Ticket { ticket, may_leave }))
    }

    fn steal_fork(&self, victim: &ForkStack, depth: usize, linger: bool) -> Option<Stolen> {
        victim.oldest(depth)?;
        let theft = Arc::new(Theft {
            thief: self.branch(),
            done: AtomicBool::new(false),
            sleeper: Mutex::new(None),
        });
        let stealing = victim.stealing.lock();
        let (depth, fork) = victim.oldest_public(depth)?;
        let for_owner = Arc::into_raw(theft.clone());
        let marked = for_owner
            .cast_mut()
            .cast::<ForkHeader>()
            .map_addr(|address| address | 1);
        // ORDERING: Acquire meets the Release store in `join`. The lock hands over the theft.
        let Ok(fork) = victim.slots[depth].compare_exchange(fork, marked, Acquire, Relaxed) else {
            // SAFETY: it came from `into_raw` above, and the slot did not take it.
            drop(unsafe { Arc::from_raw(for_owner) });
            return None;
        };
        drop(stealing);
        let mut origins = victim.origins[..=depth].iter().rev();
        // SAFETY: an entry up to the fork's depth points into a `with_origin` around the fork's
        // `join`. That cannot return, nor can the entry change, before we finish the theft.
        let origin = origins.find_map(|origin| unsafe { origin.load(Relaxed).as_ref() });
        Some(Stolen(Prize::Fork {
            fork,
            origin: origin.copied().unwrap_or(Origin::NONE),
            theft,
            forker: self,
            victim: linger.then(|| victim.this.upgrade()).flatten(),
        }))
    }
}
