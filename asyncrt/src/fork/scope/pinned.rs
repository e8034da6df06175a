//! A scope's task that only one worker may run.
//!
//! It goes to that worker's mail, like any task for one worker, or to the scope's inbox if that worker
//! is the owner. But the worker may be waiting for forks that wait for this very task, so it is also
//! pinned to the worker's fork stack. A frame looks there only once the threads that it waits for have
//! blocked, or are in other pinned tasks of the same scope.

use super::job::Job;
use super::tasks::Tasks;
use crate::pool::context;
use crate::pool::forks::{ForkStack, Ticket};
use crate::sync::{Arc, Mutex};
use crate::task::{self, Runnable};

struct Pinned {
    tasks: Arc<Tasks>,
    stack: Arc<ForkStack>,
    /// The scope is held open for it.
    job: Mutex<Option<Job>>,
}

impl Ticket for Pinned {
    fn redeem(self: Arc<Self>, _: bool) {
        let Some(job) = self.job.lock().take() else {
            return;
        };
        let device = self.tasks.device();
        let run = || device.with_task_stack(|| self.tasks.run_held(job));
        self.stack.redeeming(self.scope(), run);
        // A worker that stays inside one task would collect a spent reminder for each.
        context::with_worker(device.id(), |worker| worker.map(|it| it.drop_spent_mail()));
    }

    fn scope(&self) -> usize {
        self.tasks.scope()
    }
}

/// What the mail or the inbox holds. It does nothing once the pinned ticket has been taken.
struct Reminder(Arc<Pinned>);

impl Reminder {
    fn follow(&self) {
        if !task::Job::is_spent(self) && self.0.stack.unpin(&(self.0.clone() as _)) {
            self.0.clone().redeem(false);
        }
    }
}

impl Ticket for Reminder {
    fn redeem(self: Arc<Self>, _: bool) {
        self.follow();
    }

    fn scope(&self) -> usize {
        self.0.scope()
    }
}

impl task::Job for Reminder {
    fn run(self) {
        self.follow();
    }

    fn is_spent(&self) -> bool {
        self.0.job.lock().is_none()
    }
}

impl Tasks {
    /// As [`push`](Self::push), for one worker.
    pub(super) fn push_on(&self, worker: usize, job: Job) {
        let device = self.device();
        let Some(stack) = device
            .pool()
            .and_then(|pool| pool.forks_of(worker).cloned())
        else {
            return self.push(job);
        };
        self.hold();
        let pinned = Arc::new(Pinned {
            tasks: self.arc(),
            stack,
            job: Mutex::new(Some(job)),
        });
        pinned.stack.pin(pinned.clone());
        match self.is_owner(worker) {
            true => self.send_to_owner(Arc::new(Reminder(pinned))),
            false => device.queue_of(worker)(Runnable::new(Reminder(pinned))),
        }
    }
}
