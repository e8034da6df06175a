//! Memory that is handed out in order and freed all at once, and what must be dropped before that.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use smallvec::SmallVec;

use crate::sync::prefetch::prefetch;

/// Each chunk is twice as large as the last, within these bounds.
const FIRST_CHUNK: usize = 1 << 10;
const LARGEST_CHUNK: usize = 1 << 20;
/// How far ahead of itself an allocation fetches memory, which its user's next lock would wait for.
const AHEAD: usize = 1024;

/// Something in an arena, and the function that drops it.
pub(super) type Destructor = (NonNull<u8>, unsafe fn(NonNull<u8>));

pub(super) struct Arena {
    /// The unused part of the newest chunk.
    next: *mut u8,
    left: usize,
    chunks: SmallVec<[(NonNull<u8>, Layout); 1]>,
    /// The arena only keeps the list. Its owner runs them.
    pub(super) destructors: Vec<Destructor>,
}

// SAFETY: it owns its chunks, and never reads what is in them.
unsafe impl Send for Arena {}

impl Arena {
    pub(super) fn new() -> Self {
        Self {
            next: ptr::null_mut(),
            left: 0,
            chunks: SmallVec::new(),
            destructors: Vec::new(),
        }
    }

    /// Uninitialised memory that lasts as long as the arena. The size must not be zero.
    #[inline]
    pub(super) fn allocate(&mut self, layout: Layout) -> NonNull<u8> {
        let mut padding = self.next.addr().wrapping_neg() & (layout.align() - 1);
        if padding + layout.size() > self.left {
            self.add_chunk(layout);
            padding = 0;
        }
        let start = self.next.wrapping_add(padding);
        self.next = start.wrapping_add(layout.size());
        self.left -= padding + layout.size();
        prefetch(start.wrapping_add(AHEAD));
        prefetch(start.wrapping_add(AHEAD + 64));
        NonNull::new(start).expect("memory that has a size lies in a chunk")
    }

    /// Starts a chunk that begins with room for `first`.
    #[cold]
    fn add_chunk(&mut self, first: Layout) {
        let last = self.chunks.last().map_or(0, |(_, layout)| layout.size());
        let size = (2 * last)
            .clamp(FIRST_CHUNK, LARGEST_CHUNK)
            .max(first.size());
        let layout = Layout::from_size_align(size, first.align()).expect("`first` is a layout");
        // SAFETY: the size is at least `FIRST_CHUNK`, and so not zero.
        let chunk = NonNull::new(unsafe { alloc::alloc(layout) });
        let chunk = chunk.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        self.chunks.push((chunk, layout));
        (self.next, self.left) = (chunk.as_ptr(), size);
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        for &(chunk, layout) in &self.chunks {
            // SAFETY: `add_chunk` allocated it with this layout, and it is listed once.
            unsafe { alloc::dealloc(chunk.as_ptr(), layout) };
        }
    }
}
