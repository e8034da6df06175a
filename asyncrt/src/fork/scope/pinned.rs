//! A scope's task that only one worker may run.
//!
//! It goes to that worker's mail, like any task for one worker. But the worker may be waiting for
//! forks that wait for this very task, so it is also pinned to the worker's fork stack. A frame
//! looks there only once the threads that it waits for have blocked.

use super::job::Job;
use super::tasks::Tasks;
use crate::pool::forks::Ticket;
use crate::sync::{Arc, Mutex};

struct Pinned {
    tasks: Arc<Tasks>,
    /// The scope is held open for it.
    job: Mutex<Option<Job>>,
}

impl Ticket for Pinned {
    fn redeem(self: Arc<Self>, _: bool) {
        let job = self.job.lock().take();
        if let Some(job) = job {
            self.tasks.run_held(job);
        }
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
        let ticket: Arc<dyn Ticket> = Arc::new(Pinned {
            tasks: self.arc(),
            job: Mutex::new(Some(job)),
        });
        if self.is_owner(worker) {
            return self.send_to_owner(ticket);
        }
        stack.pin(ticket.clone());
        device.add_task_on(worker, move || {
            if stack.unpin(&ticket) {
                ticket.redeem(false);
            }
        });
    }
}
