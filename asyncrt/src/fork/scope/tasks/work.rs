//! Running a scope's tasks: those of the thread's own queue, and then what it can steal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{Owner, Tasks};
use crate::fork::origin::inherit;
use crate::fork::scope::job::Job;
use crate::pool::context;
use crate::pool::forks::Origin;
use crate::sync::{Instant, spin_for};

/// A thread steals at most this often, which lets a producer of tiny tasks get a batch ahead.
const STEAL_PERIOD: Duration = Duration::from_micros(2);

impl Tasks {
    #[inline]
    pub(super) fn run_job(&self, job: Job) {
        let number = job.number;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job.run())) {
            self.keep_panic(number, panic);
        }
    }

    /// Runs `first`, and then the tasks of queue `index`. Returns false if it stopped early, for
    /// work from outside or for a caller that yields. The caller has a unit.
    pub(super) fn drain(&self, index: usize, mut first: Option<Job>, may_leave: bool) -> bool {
        let queue = self.queue(index);
        let pop = || {
            let draw = self.seeded.then(|| self.device.pick(1 << 30)).flatten();
            queue.pop(self.order, draw, &self.busy)
        };
        let only_one = may_leave && context::is_running_one_task();
        self.at(index, Some(self.fork_depth()), || {
            while let Some(job) = first.take().or_else(pop) {
                self.run_job(job);
                let others_wait =
                    context::let_outside_work_start_in_scope(self.owner != Owner::Works);
                if (others_wait && may_leave) || only_one {
                    queue.leave(&self.busy);
                    return false;
                }
            }
            true
        })
    }

    /// Finds work for queue `index`, in that or by stealing, and takes a unit with it.
    fn find_work(&self, index: usize) -> Option<Option<Job>> {
        let own = self.queue(index);
        if own.has_work() && own.enter(&self.busy) {
            return Some(None);
        }
        let queues = self.queues().enumerate();
        let victims = queues.clone().skip(index + 1).chain(queues.take(index));
        victims
            .filter(|(_, victim)| victim.has_work())
            .find_map(|(number, victim)| own.steal(victim, index < number, &self.busy))
            .map(Some)
    }

    /// Runs tasks for as long as it finds any, and returns whether it did.
    pub(super) fn work(&self, index: usize, may_leave: bool, origin: Origin) -> bool {
        let mut found = false;
        while let Some(first) = self.find_work(index) {
            found = true;
            let began = self.parallel.then(Instant::now);
            // The ticket is ours to pass on, or a batch has just filled our queue.
            if self.has_queued() {
                self.announce();
            }
            let stay = inherit(origin, || self.drain(index, first, may_leave));
            self.release();
            if !stay || self.busy.units() == 0 {
                break;
            }
            if let Some(rest) = began.and_then(|began| STEAL_PERIOD.checked_sub(began.elapsed())) {
                spin_for(rest, || self.busy.units() == 0);
            }
        }
        found
    }
}
