//! A device on a host's pool, which counts its active tasks to know when a wait is hopeless.

use asyncrt::ErrorKind::Cancelled;
use asyncrt_loom_tests::{Data, bounded, race};
use loom::thread::JoinHandle;

use crate::fixtures::{Outcome, Shelf, Value, blocked_thread, chore, outcome};

/// Starts a task on a thread of its own, and leaves it blocked on `value`.
fn waiting_task(shelf: &Shelf, value: Value, expected: Outcome) -> JoinHandle<()> {
    let device = value.device();
    device.add_task(move || assert_eq!(outcome(device.wait(&value)), expected));
    let task = shelf.take();
    blocked_thread(|| task.run())
}

#[test]
fn shutdown_against_submit() {
    bounded(3, || {
        let (device, shelf) = Shelf::device();
        let handle = device.handle();
        race(|| drop(device), || handle.add_task(chore()));
        shelf.run_the_rest();
    });
}

/// The last task to end must not cancel a wait that an earlier one has satisfied.
#[test]
fn last_task_against_a_satisfied_wait() {
    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let (promise, value) = Value::promise(&device);
        device.add_task(|| promise.emplace(Data::new(7)));
        device.add_task(chore());
        let (completer, other) = (shelf.take(), shelf.take());
        let waiter = waiting_task(&shelf, value, Ok(7));
        drop(device);
        race(|| completer.run(), || other.run());
        waiter.join().unwrap();
    });
}

#[test]
fn shutdown_and_last_task_against_a_hopeless_wait() {
    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let value = Value::allocate(&device);
        device.add_task(chore());
        let task = shelf.take();
        let waiter = waiting_task(&shelf, value, Err(Cancelled));
        race(|| drop(device), || task.run());
        waiter.join().unwrap();
    });
}

#[test]
fn shutdown_against_the_task_that_satisfies_a_wait() {
    bounded(2, || {
        let (device, shelf) = Shelf::device();
        let (promise, value) = Value::promise(&device);
        device.add_task(|| promise.emplace(Data::new(7)));
        let completer = shelf.take();
        let waiter = waiting_task(&shelf, value, Ok(7));
        race(|| drop(device), || completer.run());
        waiter.join().unwrap();
    });
}
