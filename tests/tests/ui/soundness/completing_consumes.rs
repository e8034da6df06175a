// Completing gives up the handle, and a promise has no second copy.
use asyncrt::{AsyncValueRef, Promise};

fn twice(value: AsyncValueRef<u32>) {
    value.emplace(1);
    value.emplace(2);
}

fn promise_twice(promise: Promise<u32>) {
    promise.emplace(1);
    promise.emplace(2);
}

fn main() {}
