// Several threads read one payload, so it must be `Sync`.
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef};
use std::cell::Cell;

fn ready(device: DeviceRef) {
    let _ = AsyncValueRef::create_ready(device, Cell::new(1));
}

fn erased(value: AnyAsyncValueRef) {
    value.emplace(Cell::new(1));
}

fn spawned(device: DeviceRef) {
    let _ = device.spawn(|| Cell::new(1));
}

fn mapped(value: AsyncValueRef<u32>) {
    let _ = value.map(|n| Cell::new(*n));
}

fn joined(device: DeviceRef) {
    let _ = device.spawn_after((), |()| Cell::new(1));
}

fn polled(device: DeviceRef) {
    let _ = device.spawn_future(async { Ok(Cell::new(1)) });
}

fn main() {}
