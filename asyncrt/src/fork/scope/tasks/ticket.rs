//! How other threads come to help with a scope.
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

use std::{iter, ptr};

use super::{Owner, Tasks};
use crate::diagnostic::abort_on_unwind;
use crate::fork::origin::inherit;
use crate::fork::scope::job::Job;
use crate::pool::forks::{Forker, Origin, Ticket};
use crate::pool::{DeviceId, Worker, context};
use crate::sync::{Arc, Relaxed, SeqCst, fence, yield_now};
use crate::task::{self, Runnable};

impl Tasks {
    /// Steps A2 and A3.
    #[inline(never)]
    pub(super) fn announce(&self) {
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
        if !self.owner.works() && self.owners_device != DeviceId::NONE {
            origin.caller = ptr::from_ref(self).cast();
        }
        abort_on_unwind(|| f(origin));
        if let Some(entry) = entry {
            self.state.lock().helpers[entry] = None;
        }
    }

    /// Runs a task that was kept out of the queues, and gives up the unit that was held for it. It runs
    /// no other, since the caller may be a frame that waits for something else.
    pub(in crate::fork::scope) fn run_held(&self, job: Job) {
        self.as_helper(|origin| {
            let index = self.choose_queue();
            let run = || self.at(index, Some(self.fork_depth()), || self.run_job(job));
            inherit(origin, run);
            context::let_outside_work_start_in_scope(self.owner != Owner::Works);
            self.queue(index).leave(&self.busy);
            self.release();
        });
    }
}

impl Ticket for Tasks {
    fn scope(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn redeem(self: Arc<Self>, may_leave: bool) {
        self.offered.store(false, Relaxed);
        // ORDERING: pairs with the fence in `announce`.
        fence(SeqCst);
        if !self.has_queued() {
            may_leave.then(context::note_empty_ticket);
        } else {
            self.as_helper(|origin| {
                // An owner that only waits has no use for its queue once the body has returned.
                let vacant = !self.owner.works() && self.busy.units() == 1;
                let index = if vacant { 0 } else { self.choose_queue() };
                self.work(index, may_leave, origin);
            });
            if !self.owner.works() && self.parallel && self.busy.units() == 0 {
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
        // A spent one is also run in passing, by a task that only clears it away.
        let is_own_task = !self.is_spent();
        self.0.redeem(is_own_task);
    }

    fn is_spent(&self) -> bool {
        self.0.busy.units() == 0
    }
}
