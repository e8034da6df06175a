// A value belongs to one scope, and a promise or a spawner accepts nothing that lives too briefly.
use asyncrt::{DeviceRef, ScopedPromise, ScopedValue, Spawner};

fn a_value<'long: 'short, 'short>(value: ScopedValue<'long, u8>) -> ScopedValue<'short, u8> {
    value
}

fn a_promise<'s, 'short>(promise: ScopedPromise<'s, &'static u8>) -> ScopedPromise<'s, &'short u8> {
    promise
}

fn a_spawner<'a, 'long: 'short, 'short>(spawner: &'a Spawner<'long>) -> &'a Spawner<'short> {
    spawner
}

fn an_input_from_another_scope(device: DeviceRef) {
    device.scope(|outer| {
        let value = outer.compute(|| 1);
        device.scope(|inner| {
            inner.compute_after(value, |n| n + 1);
        });
    });
}

fn main() {}
