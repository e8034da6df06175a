//! The device of the `block_on` that a thread is in.

use std::cell::Cell;

use super::DeviceRef;
use crate::sync::local;

local! {
    /// The pool's context does not have this, as the thread is not running the device's work.
    static BLOCKED_ON: Cell<Option<DeviceRef>> = Cell::new(None);
}

/// Dropping it ends [`DeviceRef::make_ambient`].
pub(crate) struct AmbientGuard(Option<DeviceRef>);

impl Drop for AmbientGuard {
    fn drop(&mut self) {
        BLOCKED_ON.with(|device| device.set(self.0));
    }
}

impl DeviceRef {
    /// Makes this the device that [`enclosing`](Self::enclosing) gives outside any task.
    pub(crate) fn make_ambient(self) -> AmbientGuard {
        AmbientGuard(BLOCKED_ON.with(|device| device.replace(Some(self))))
    }

    /// [`current`](Self::current), or else the device of the innermost
    /// [`block_on`](Self::block_on) that this thread is in.
    #[inline]
    pub(crate) fn enclosing() -> Option<Self> {
        Self::current().or_else(|| BLOCKED_ON.with(Cell::get))
    }
}
