// These closures and payloads outlive the call, so they cannot borrow from it.
use asyncrt::{AsyncValueRef, DeviceRef};

fn task(device: DeviceRef, local: u32) {
    device.add_task(|| println!("{local}"));
}

fn spawned(device: DeviceRef, local: u32) {
    let _ = device.spawn(|| local + 1);
}

fn waiter(value: AsyncValueRef<u32>, local: u32) {
    value.and_then_sync(|_| println!("{local}"));
}

fn mapped(value: AsyncValueRef<u32>, local: u32) {
    let _ = value.map(|n| n + local);
}

fn future(device: DeviceRef, local: u32) {
    let _ = device.spawn_future(async { Ok(local + 1) });
}

fn payload(device: DeviceRef, local: u32) {
    let _ = AsyncValueRef::create_ready(device, &local);
}

fn borrowed_input(device: DeviceRef, value: AsyncValueRef<u32>) {
    let _ = device.spawn_after(&value, |n| *n);
}

fn main() {}
