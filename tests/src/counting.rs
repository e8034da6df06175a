//! An allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The system allocator, with counts over all threads. As a `#[global_allocator]`, read it inside
/// [`alone`](crate::alone).
#[derive(Debug, Default)]
pub struct CountingAllocator {
    allocations: AtomicUsize,
    frees: AtomicUsize,
    live_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

/// What a [`CountingAllocator`] has seen. Growing a block counts as an allocation and a free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocations {
    /// Blocks handed out.
    pub allocations: usize,
    /// Blocks given back.
    pub frees: usize,
    /// Bytes handed out and not given back.
    pub live_bytes: usize,
    /// The most that `live_bytes` has been since [`CountingAllocator::reset_peak`].
    pub peak_bytes: usize,
}

impl CountingAllocator {
    /// An allocator with every count at zero.
    pub const fn new() -> Self {
        Self {
            allocations: AtomicUsize::new(0),
            frees: AtomicUsize::new(0),
            live_bytes: AtomicUsize::new(0),
            peak_bytes: AtomicUsize::new(0),
        }
    }

    /// The counts now.
    pub fn read(&self) -> Allocations {
        Allocations {
            allocations: self.allocations.load(SeqCst),
            frees: self.frees.load(SeqCst),
            live_bytes: self.live_bytes.load(SeqCst),
            peak_bytes: self.peak_bytes.load(SeqCst),
        }
    }

    /// Starts the peak again from the bytes that are live now.
    pub fn reset_peak(&self) {
        self.peak_bytes.store(self.live_bytes.load(SeqCst), SeqCst);
    }
}

// SAFETY: every request goes to `System` unchanged, and counting does not allocate or panic.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a layout of non-zero size, which is all that `System` asks.
        let block = unsafe { System.alloc(layout) };
        if !block.is_null() {
            self.allocations.fetch_add(1, SeqCst);
            let before = self.live_bytes.fetch_add(layout.size(), SeqCst);
            self.peak_bytes.fetch_max(before + layout.size(), SeqCst);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.frees.fetch_add(1, SeqCst);
        self.live_bytes.fetch_sub(layout.size(), SeqCst);
        // SAFETY: the caller got `block` from `alloc` with this layout, so it came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
