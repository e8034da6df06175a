//! Set-up that several subjects share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use asyncrt::internals::closed_device;
use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, Result, Task, WorkQueue};
use asyncrt_loom_tests::{Data, Duty, Latch};
use loom::thread::JoinHandle;

pub type Value = AsyncValueRef<Data>;

/// Two handles to a pending value, whose waiters run on the thread that makes them runnable.
pub fn pending() -> (Value, Value) {
    let value = Value::allocate(closed_device());
    (value.clone(), value)
}

pub type Outcome = Result<u8, ErrorKind>;

pub fn outcome(result: Result<&Data>) -> Outcome {
    result.map(Data::get).map_err(|error| error.kind())
}

/// A waiter that must run once, and see `expected`. It is small enough to be stored inline.
pub fn expect(expected: Outcome) -> impl FnOnce(Result<&Data>) + Send + use<> {
    let duty = Duty::new();
    move |result| {
        assert_eq!(outcome(result), expected);
        duty.done();
    }
}

/// A waiter that must run once, and be able to move `expected` out.
pub fn expect_unique(expected: u8) -> impl FnOnce(Value) + Send + use<> {
    let duty = Duty::new();
    move |value| {
        assert_eq!(unwrap(value), expected);
        duty.done();
    }
}

pub fn unwrap(value: Value) -> u8 {
    value.try_unwrap().expect("available and unique").get()
}

/// A task that must run once.
pub fn chore() -> impl FnOnce() + Send {
    let duty = Duty::new();
    || duty.done()
}

/// A task that must run once, and the latch that it opens.
pub fn awaited_chore() -> (impl FnOnce() + Send, Latch) {
    let (chore, latch) = (chore(), Latch::default());
    let opener = latch.clone();
    let task = move || {
        chore();
        opener.open();
    };
    (task, latch)
}

/// A pool whose workers have all gone to sleep. Call it during the set-up.
pub fn idle_pool(threads: usize) -> CpuDevice {
    let device = CpuDevice::builder().threads(threads).build().unwrap();
    let_others_block();
    device
}

/// During the set-up, lets every other thread run for as long as it can.
pub fn let_others_block() {
    loom::thread::yield_now();
}

pub fn spawn_thread(body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let builder = loom::thread::Builder::new().stack_size(1 << 16);
    builder.spawn(body).unwrap()
}

/// During the set-up, starts a thread and lets it run until it blocks.
pub fn blocked_thread(body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let thread = spawn_thread(body);
    let_others_block();
    thread
}

/// A host that keeps its tasks for the model to run. Loom does not see its lock, so take a task only
/// on a thread that is ordered after the one that queued it.
#[derive(Clone, Default)]
pub struct Shelf(Arc<Mutex<VecDeque<Task>>>);

impl Shelf {
    pub fn device() -> (CpuDevice, Self) {
        let shelf = Self::default();
        let builder = CpuDevice::builder().work_queue(shelf.clone());
        (builder.build().unwrap(), shelf)
    }

    pub fn take(&self) -> Task {
        self.0.lock().unwrap().pop_front().expect("a queued task")
    }

    pub fn run_the_rest(&self) {
        while !self.0.lock().unwrap().is_empty() {
            self.take().run();
        }
    }
}

impl WorkQueue for Shelf {
    fn add_task(&self, task: Task) {
        self.0.lock().unwrap().push_back(task);
    }

    fn parallelism(&self) -> usize {
        2
    }
}
