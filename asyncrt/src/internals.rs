//! Lets the loom models reach private parts. Each method only forwards to the one of the same name.

#![allow(missing_debug_implementations, clippy::new_without_default)]

use std::ops::Deref;
use std::sync::Arc;

use crate::DeviceRef;
use crate::device::gate;
use crate::pool::{DeviceId, Mode, Wait, deque, forks, injector, signal};
pub use crate::sync::model::Clock;
use crate::task;
use crate::value::raw::ring;

/// A device that was never open, so that its tasks run on the thread that gives them.
pub fn closed_device() -> DeviceRef {
    let device = DeviceRef::from_id(DeviceId::new(0, 0));
    // This also builds the device table, which would otherwise order the first two threads to ask.
    assert!(!device.is_open());
    device
}

pub struct Task(task::Task);

impl Task {
    pub fn new(work: impl FnOnce() + Send + 'static) -> Self {
        Self(task::Task::new(work))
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

    pub fn pop(&self) -> Option<Task> {
        self.0.pop().map(Task)
    }
}

#[derive(Clone)]
pub struct ForkStack(Arc<forks::ForkStack>);

impl ForkStack {
    pub fn new() -> Self {
        Self(forks::ForkStack::new())
    }
}

pub struct Forker(forks::Ownership);

impl Forker {
    pub fn new(stack: &ForkStack) -> Self {
        Self(forks::Ownership::new(stack.0.clone()))
    }

    pub fn join<A, B: Send>(&self, a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
        let if_full = |_, _| panic!("the model nests its joins too deeply");
        self.0.forker().join(|| (), a, b, if_full)
    }

    /// Also runs the fork, and returns whether there was one.
    pub fn steal(&self, victim: &ForkStack) -> bool {
        let stolen = self.0.forker().steal(&victim.0, 0);
        stolen.map(forks::Stolen::run).is_some()
    }
}

pub struct Gate<T>(gate::Gate<T>);

impl<T> Gate<T> {
    pub fn new() -> Self {
        Self(gate::Gate::new())
    }

    pub fn open(&self, epoch: u8, content: T) {
        self.0.open(epoch, content);
    }

    pub fn enter(&self, epoch: u8) -> Option<impl Deref<Target = T>> {
        self.0.enter(epoch)
    }

    pub fn close(&self, epoch: u8) {
        self.0.close(epoch);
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

#[derive(Default)]
pub struct Member(ring::Member);

impl Member {
    pub fn unite(&self, other: &Self) -> bool {
        self.0.unite(&other.0)
    }
}
