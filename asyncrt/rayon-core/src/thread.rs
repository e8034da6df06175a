//! The life of a pool's thread.

use std::fmt;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

use asyncrt::WorkerThread;

use crate::handlers::Handlers;
use crate::member::{KeepOpen, Member};

/// A thread's place on one device. A pool may have several devices in turn.
pub(crate) type Assignment = (WorkerThread, KeepOpen);

/// A thread that a pool needs, as a [`spawn_handler`](crate::ThreadPoolBuilder::spawn_handler) is
/// given it.
pub struct ThreadBuilder {
    pub(crate) name: Option<String>,
    pub(crate) handlers: Arc<Handlers>,
    pub(crate) index: usize,
    /// With the room that the device wants beyond what it promises a job.
    pub(crate) full_stack: usize,
    /// It ends when the pool does. The lock only makes this type `Sync`.
    pub(crate) assignments: Mutex<Receiver<Assignment>>,
}

impl ThreadBuilder {
    /// The index that the thread will have in its pool.
    #[must_use]
    pub fn index(&self) -> usize {
        self.index
    }

    /// What [`thread_name`](crate::ThreadPoolBuilder::thread_name) chose for it.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What [`stack_size`](crate::ThreadPoolBuilder::stack_size) was given.
    #[must_use]
    pub fn stack_size(&self) -> Option<usize> {
        self.handlers.stack_size
    }

    /// Works for the pool on the calling thread, and returns when the pool has ended.
    pub fn run(self) {
        let mut outer = None;
        let assignments = self
            .assignments
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        for (worker, keep_open) in assignments {
            let member = Member::new(self.handlers.clone(), &worker, keep_open);
            let before = Member::replace(Some(Rc::new(member)));
            if outer.is_none() {
                outer = Some(before);
                if self.handlers.on_start.is_some() {
                    worker.enter(|| self.handlers.started(self.index));
                }
            }
            worker.run();
        }
        self.handlers.exiting(self.index);
        Member::replace(outer.flatten());
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBuilder")
            .field("index", &self.index)
            .field("name", &self.name)
            .field("stack_size", &self.stack_size())
            .finish_non_exhaustive()
    }
}
