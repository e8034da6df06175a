//! Slots straight from the allocator, so that loom and the sanitizers see every one come and go.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;

#[cfg(loom)]
use crate::sync::{alloc, dealloc};
#[cfg(not(loom))]
use std::alloc::{alloc, dealloc};

pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
    assert_ne!(layout.size(), 0, "every slot has a header");
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout))
}

/// # Safety
/// `slot` came from `allocate(layout)` and is not used again.
pub(crate) unsafe fn free(slot: NonNull<u8>, layout: Layout) {
    // SAFETY: `allocate` got the slot from `alloc` with this layout, and the caller has given it up.
    unsafe { dealloc(slot.as_ptr(), layout) }
}

pub(crate) fn trim() {}
