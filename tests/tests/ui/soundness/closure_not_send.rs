// Tasks, waiters, futures and forks may run on another thread.
use asyncrt::{AsyncValueRef, DeviceRef};
use std::rc::Rc;

fn task(device: DeviceRef, local: Rc<u32>) {
    device.add_local_task(move || drop(local));
}

fn waiter(value: AsyncValueRef<u32>, local: Rc<u32>) {
    value.and_then_sync(move |_| drop(local));
}

fn future(device: DeviceRef, local: Rc<u32>) {
    let _ = device.spawn_future(async move { Ok(*local) });
}

fn second_half(device: DeviceRef, local: Rc<u32>) {
    device.join(|| (), move || drop(local));
}

fn second_result(device: DeviceRef) {
    device.join(|| (), || Rc::new(1));
}

fn scoped(device: DeviceRef) {
    device.scope(|s| {
        let local = Rc::new(1);
        s.spawn(move || drop(local));
    });
}

fn main() {}
