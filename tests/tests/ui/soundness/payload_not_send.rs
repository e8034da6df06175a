// Any thread may drop a payload, so it must be `Send`, even if it is `Sync`.
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, DeviceRef};
use std::rc::Rc;
use std::sync::MutexGuard;

fn counted(device: DeviceRef) {
    let _ = AsyncValueRef::create_ready(device, Rc::new(1));
}

fn guard(device: DeviceRef, guard: MutexGuard<'static, u32>) {
    let _ = AnyAsyncValueRef::create_ready(device, guard);
}

fn main() {}
