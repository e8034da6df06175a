//! What the thread that opened a scope does: it runs the body, and helps or waits until the end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Owner, Panic, Tasks};
use crate::device::DeviceRef;
use crate::diagnostic::abort_on_unwind;
use crate::fork::idle::{Idle, Parts};
use crate::pool::forks::{Branch, Forker, Origin, Stolen};
use crate::pool::{Signal, Wait, context};
use crate::probe::probe;
use crate::sync::{Relaxed, SeqCst, fence, yield_now};

/// A spinning owner reads the other threads' queues once in this many polls, about a microsecond.
const POLLS_PER_LOOK: u32 = 32;

impl Tasks {
    /// For the owner: runs `body` with a unit, and then the tasks that are in its own queue.
    pub(in crate::fork) fn run_body<R>(&self, body: impl FnOnce() -> R) -> Result<R, Panic> {
        self.busy.acquire();
        let result = self.at(0, None, || catch_unwind(AssertUnwindSafe(body)));
        abort_on_unwind(|| {
            if self.owner.works() && self.owners_queue.has_work() {
                self.device.with_task_stack(|| self.drain(0, None, false));
            } else {
                self.owners_queue.leave(&self.busy);
            }
        });
        self.busy.release();
        result
    }

    /// For the owner, after the body: returns once the count is 0. It runs the scope's tasks and
    /// their forks meanwhile, if it may, and calls `block` when it must wait.
    pub(in crate::fork) fn finish(&self, block: &mut dyn FnMut(Wait)) {
        if self.busy.units() == 0 {
            return;
        }
        probe!(let _pause = crate::probe::pause());
        let mut idle = match self.owner {
            Owner::Waits {
                woke_a_worker: true,
            } => Idle::without_spin(),
            _ => Idle::default(),
        };
        let mut polls = 0_u32;
        let mut worth_a_look = || {
            if !self.owner.works() {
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
        self.inbox.offers_from(0) || (self.owner.works() && (self.has_queued() || has_forks()))
    }

    fn help(&self) -> bool {
        let redeemed = self.inbox.take_from(0).is_some_and(|ticket| {
            DeviceRef::from_id(self.owners_device).with_task_stack(|| ticket.redeem(false));
            true
        });
        // Also after a ticket, since each may bring another.
        if self.owner.works() && self.has_queued() {
            let work = || self.work(0, false, Origin::current());
            return self.device.with_task_stack(work) || redeemed;
        }
        if redeemed || !self.owner.works() {
            return redeemed;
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
        let parts = Parts::of(state.helpers.iter().flatten());
        drop(state);
        let works = self.owner.works();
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
