//! The queues, the signal, and a jobserver's tokens.

use std::sync::Arc;

use crate::DeviceRef;
use crate::pool::{DeviceId, Mode, Pool, Wait, deque, injector, signal};
use crate::task;

/// Puts an idle pool under a jobserver that has a token only when [`grant_token`] gives one.
pub fn require_tokens(device: DeviceRef) {
    pool_of(device).require_tokens(|| ());
}

pub fn grant_token(device: DeviceRef, token: impl Send + 'static) {
    pool_of(device).grant(Box::new(token));
}

fn pool_of(device: DeviceRef) -> Arc<Pool> {
    let core = device.core().expect("an open device");
    core.scheduler.clone().as_pool().expect("a pool")
}

pub struct Task(task::Runnable);

impl Task {
    pub fn new(work: impl FnOnce() + Send + 'static) -> Self {
        Self(task::Runnable::new(work))
    }

    /// A task that says that it has nothing left to do.
    pub fn spent() -> Self {
        struct Spent;
        impl task::Job for Spent {
            fn run(self) {}

            fn is_spent(&self) -> bool {
                true
            }
        }
        Self(task::Runnable::new(Spent))
    }

    pub fn run(self) {
        assert!(self.0.run().is_none(), "a closure has no successor");
    }
}

pub struct Deque(deque::Deque);

impl Deque {
    pub fn new() -> Self {
        Self(deque::Deque::new())
    }

    pub fn strictly_lifo() -> Self {
        Self(deque::Deque::strictly_lifo())
    }

    pub fn stealer(&self) -> Stealer {
        Stealer(self.0.stealer())
    }

    pub fn push(&self, task: Task) {
        self.0.push(task.0);
    }

    pub fn pop(&self) -> Option<Task> {
        self.0.pop().map(Task)
    }

    pub fn pop_oldest(&self) -> Option<Task> {
        self.0.pop_oldest().map(Task)
    }

    pub fn shrink(&self) {
        self.0.shrink();
    }
}

pub struct Stealer(Arc<deque::Stealer>);

impl Stealer {
    pub fn steal(&self, own: &Deque) -> Option<Task> {
        self.0.steal(&own.0).map(Task)
    }
}

pub struct Injector(injector::Injector);

impl Injector {
    pub fn new() -> Self {
        Self(injector::Injector::new())
    }

    pub fn push(&self, task: Task) {
        self.0.push(task.0);
    }

    pub fn push_ahead(&self, task: Task) {
        self.0.push_ahead(task.0);
    }

    pub fn pop(&self) -> Option<Task> {
        self.0.pop().map(Task)
    }

    pub fn pop_spent(&self) -> Option<Task> {
        self.0.pop_spent().map(Task)
    }
}

pub struct Signal(Arc<signal::Signal>);

impl Signal {
    pub fn new(missing: usize) -> Self {
        Self(signal::Signal::new(missing))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_set()
    }

    pub fn count_down(&self) {
        self.0.count_down();
    }

    pub fn set(&self) {
        self.0.set();
    }

    pub fn rearm(&self) {
        self.0.rearm();
    }

    pub fn interrupt(&self, why: crate::Diagnostic) {
        self.0.interrupt(why);
    }

    pub fn take_verdict(&self) -> Option<crate::Diagnostic> {
        self.0.take_verdict()
    }

    pub fn park(&self) {
        self.0.park(None);
    }

    pub fn unpark(&self) {
        self.0.unpark();
    }

    /// Parks until the signal is over, as a blocking call does.
    pub fn wait(&self) {
        Wait::new(DeviceId::NONE, self.0.clone(), Mode::Value).park();
    }
}
