//! A spawned task that `wait` may run before its queue entry does.

use asyncrt::{CpuDevice, DeviceRef};
use asyncrt_loom_tests::{Data, Duty, bounded, exhaustive, race};

use crate::fixtures::{Shelf, Value, unwrap};

fn spawn_seven(device: DeviceRef) -> Value {
    let duty = Duty::new();
    device.spawn(|| {
        duty.done();
        Data::new(7)
    })
}

/// Queues a spawn, and after it a task that waits for that and then calls `then`.
fn spawn_and_waiter(then: impl FnOnce(Value) + Send + 'static) -> (CpuDevice, Shelf) {
    let (device, shelf) = Shelf::device();
    let (handle, value, duty) = (device.handle(), spawn_seven(*device), Duty::new());
    device.add_task(move || {
        assert_eq!(handle.wait(&value).unwrap().get(), 7);
        then(value);
        duty.done();
    });
    (device, shelf)
}

#[test]
fn entry_against_dropping_the_value() {
    exhaustive(|| {
        let (device, shelf) = Shelf::device();
        let (value, entry) = (spawn_seven(*device), shelf.take());
        race(|| drop(value), || entry.run());
    });
}

#[test]
fn wait_against_entry() {
    bounded(3, || {
        let (_device, shelf) = spawn_and_waiter(|value| assert_eq!(unwrap(value), 7));
        let (entry, waiter) = (shelf.take(), shelf.take());
        race(|| waiter.run(), || entry.run());
    });
}

#[test]
fn spent_entry_against_dropping_the_value() {
    exhaustive(|| {
        let (sender, receiver) = std::sync::mpsc::channel();
        let (_device, shelf) = spawn_and_waiter(move |value| sender.send(value).unwrap());
        let entry = shelf.take();
        shelf.run_the_rest();
        let value = receiver.try_recv().expect("`wait` has run the task itself");
        race(|| drop(value), || entry.run());
    });
}
