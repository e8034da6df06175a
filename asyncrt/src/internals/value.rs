//! A value's lock, the sets of indirect values, and the search for cycles of futures.

use crate::DeviceRef;
use crate::device::AFTER_CLOSE;
use crate::value::nodes::union_find;

#[derive(Default)]
pub struct Member(union_find::Member);

impl Member {
    pub fn unite(&self, other: &Self) -> bool {
        self.0.unite(&other.0)
    }
}

pub fn after_close(device: DeviceRef) {
    AFTER_CLOSE.get().expect("a future has suspended")(device.id());
}

pub fn while_locked(value: &crate::AnyAsyncValueRef, f: impl FnOnce()) {
    crate::value::waiters::while_locked(value, f);
}
