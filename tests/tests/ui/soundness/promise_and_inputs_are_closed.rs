// A value has one promise, and the library trusts every implementation of `Inputs`.
use asyncrt::{Inputs, Promise};

fn copy(promise: Promise<u32>) -> Promise<u32> {
    promise.clone()
}

struct Mine;

impl Inputs for Mine {
    type Values<'a> = ();
}

fn main() {}
