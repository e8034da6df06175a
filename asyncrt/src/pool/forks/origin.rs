//! What a forked part inherits from the frame that forked it, on whichever thread it runs.

use std::cell::Cell;
use std::ptr;

use crate::sync::local;

/// Addresses, which the pool passes on and never reads through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Origin {
    /// The computation that the part belongs to, or null.
    pub(crate) token: *const (),
    /// The innermost scope around the part that a worker of another device waits for, or null.
    pub(crate) caller: *const (),
    /// Those who hear what the part reads, or null.
    pub(crate) listeners: *const (),
}

// SAFETY: these are plain addresses here. Whoever reads through one argues that for itself.
unsafe impl Send for Origin {}
// SAFETY: a shared `Origin` gives nothing but copies of its addresses.
unsafe impl Sync for Origin {}

local! {
    static CURRENT: Cell<Origin> = Cell::new(Origin::NONE);
}

impl Origin {
    pub(crate) const NONE: Self = Self {
        token: ptr::null(),
        caller: ptr::null(),
        listeners: ptr::null(),
    };

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(Cell::get)
    }

    /// Makes this the thread's origin during `f`. On a worker, use
    /// [`with_origin`](super::Forker::with_origin), which also tells its thieves.
    #[inline]
    pub(crate) fn enter<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Origin);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                CURRENT.with(|current| current.set(self.0));
            }
        }
        let _restore = Restore(CURRENT.with(|current| current.replace(self)));
        f()
    }
}
