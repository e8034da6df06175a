//! Blocks straight from the allocator, so that loom and the sanitizers see every one come and go.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;

#[cfg(loom)]
use crate::sync::{alloc, dealloc};
#[cfg(not(loom))]
use std::alloc::{alloc, dealloc};

pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
    assert_ne!(layout.size(), 0, "every block has a header");
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout))
}

/// # Safety
/// `block` came from `allocate(layout)` and is not used again.
pub(crate) unsafe fn free(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the caller's promise.
    unsafe { dealloc(block.as_ptr(), layout) }
}

pub(crate) fn trim() {}
