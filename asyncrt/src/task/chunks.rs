//! Where an arena gets its pages, and how their memory goes back.
//!
//! Memory comes from the global allocator in *chunks*, cut into 16 KiB *pages*. Both are aligned to
//! their size, so an address gives its page and chunk. A chunk whose pages have all come back is
//! freed, but for a few spares.
//!
//! A few survivors of a burst would keep all of its chunks. So the system gets the memory of the
//! unused pages of a chunk that has become *sparse*: one that is nearly empty, or that the frees have
//! moved on from after emptying half of it. A few sparse chunks are left alone, as they are usually
//! about to empty or to fill again. Where the system cannot take pages, chunks are small instead.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use super::resident::{CAN_DISCARD, discard};
use crate::sync::Mutex;

pub(super) const PAGE: usize = 16 << 10;
/// The bytes at the start of a page that hold no allocation, and so the greatest alignment.
pub(super) const PAGE_HEADER: usize = 64;
/// The part of those that is the arena's. In a chunk's first page, the rest is [`Header`].
pub(super) const ARENA_HEADER: usize = 24;

const PAGES: u32 = if CAN_DISCARD { u128::BITS } else { 4 };
const ALL_PAGES: u128 = u128::MAX >> (u128::BITS - PAGES);
const CHUNK: usize = PAGE * PAGES as usize;
const CHUNK_LAYOUT: Layout = match Layout::from_size_align(CHUNK, CHUNK) {
    Ok(layout) => layout,
    Err(_) => panic!("a chunk's size is a power of two"),
};

/// How much is kept for the next burst.
struct Reserve {
    /// Empty chunks, in the whole process.
    spares: usize,
    /// Sparse chunks with all their memory, in each arena.
    sparse: usize,
}

const USUAL: Reserve = Reserve {
    spares: (8 << 20) / CHUNK,
    sparse: 4,
};
/// After a large burst that has left sparse chunks.
const AFTER_SURVIVORS: Reserve = Reserve {
    spares: (2 << 20) / CHUNK,
    sparse: 1,
};
/// A burst is large once this many pages have come back, with no growth in between. The global
/// allocator often keeps what we free, so from then on it gets chunks without their memory.
const LARGE_BURST: usize = (40 << 20) / PAGE;

#[repr(C)]
struct Header {
    first_page: [u8; ARENA_HEADER],
    /// Does not change while any page is in use.
    arena: u32,
    /// Its index in `Chunks::roomy`, while `unused` is not 0.
    position: u32,
    /// One bit for each page that is not in use.
    unused: u128,
    /// Those of them that have been written since their memory was last discarded.
    resident: u128,
}

const _: () = assert!(size_of::<Header>() <= PAGE_HEADER);

/// An allocated chunk, whose header is initialised but for `first_page`.
///
/// A chunk belongs to one [`Chunks`] or to `SPARES`, and copies of this pointer exist only there.
/// So whoever has that owner exclusively has the header's `position`, `unused` and `resident`, and
/// the unused pages.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Chunk(NonNull<Header>);

// SAFETY: it is plain memory from the global allocator, and its owner is behind a lock.
unsafe impl Send for Chunk {}

static SPARES: Mutex<Vec<Chunk>> = Mutex::new(Vec::new());

/// The header's fields are reached one by one, since other threads read `arena` meanwhile.
macro_rules! field {
    ($get:ident, $set:ident: $type:ty) => {
        fn $get(self) -> $type {
            // SAFETY: the chunk is allocated, the field is initialised, and only the chunk's owner,
            // which we are a part of, touches it.
            unsafe { (*self.0.as_ptr()).$get }
        }

        fn $set(self, value: $type) {
            // SAFETY: the chunk is allocated, and only its owner, which we are a part of, touches
            // the field.
            unsafe { (*self.0.as_ptr()).$get = value }
        }
    };
}

impl Chunk {
    field!(position, set_position: u32);
    field!(unused, set_unused: u128);
    field!(resident, set_resident: u128);

    fn allocate() -> Self {
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(CHUNK_LAYOUT) });
        let header = start
            .unwrap_or_else(|| alloc::handle_alloc_error(CHUNK_LAYOUT))
            .cast();
        let empty = Header {
            first_page: [0; ARENA_HEADER],
            arena: 0,
            position: 0,
            unused: ALL_PAGES,
            resident: 0,
        };
        // SAFETY: the allocation is fresh, and larger and more aligned than a header.
        unsafe { header.write(empty) };
        Self(header)
    }

    /// # Safety
    /// No page is in use, and this is the last copy of the pointer.
    unsafe fn free(self) {
        // SAFETY: `allocate` got the chunk with this layout, and nothing else leads to it.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), CHUNK_LAYOUT) }
    }

    fn page(self, index: u32) -> *mut u8 {
        self.0
            .as_ptr()
            .cast::<u8>()
            .wrapping_add(index as usize * PAGE)
    }

    /// A discard takes a system call for each page that is in use, and is wasted if the rest follow.
    /// So it waits until those are few, and is repeated only when half of them are left.
    fn is_nearly_empty(self) -> bool {
        let used = PAGES - self.unused().count_ones();
        used <= PAGES / 8 && self.resident().count_ones() >= used
    }

    fn is_half_wasted(self) -> bool {
        self.resident().count_ones() >= PAGES / 2
    }

    fn discard_unused(self) {
        // The first page holds the header.
        let (mut unused, resident) = (self.unused() & !1, self.resident());
        while unused != 0 {
            let first = unused.trailing_zeros();
            let count = (unused >> first).trailing_ones();
            let run = u128::MAX >> (u128::BITS - count) << first;
            if run & resident != 0 {
                // SAFETY: unused pages are the owner's, and an arena writes a page before it reads it.
                unsafe { discard(self.page(first), count as usize * PAGE) };
            }
            unused &= !run;
        }
        self.set_resident(0);
    }
}

/// The arena that was given to [`Chunks::take_page`] for `page`.
///
/// # Safety
/// The page is in use.
pub(super) unsafe fn arena_of(page: *mut u8) -> usize {
    let header: *mut Header = containing(page, CHUNK);
    // SAFETY: a page in use keeps its chunk allocated, and `arena` was written before the page was
    // given out and is not written again until it has come back.
    unsafe { (*header).arena as usize }
}

pub(super) fn containing<T, U>(inner: *mut T, size: usize) -> *mut U {
    inner.map_addr(|address| address & !(size - 1)).cast()
}

/// The chunks of one arena.
pub(super) struct Chunks {
    /// Those that have an unused page.
    roomy: Vec<Chunk>,
    /// The sparse ones that still have their memory, oldest first.
    sparse: Vec<Chunk>,
    /// The chunk that the last page came back to, and how many in a row have.
    streak: Option<(Chunk, u32)>,
    /// How many pages have come back since the arena last grew.
    returned: usize,
    /// Whether a sparse chunk's memory was discarded in that time.
    has_survivors: bool,
}

impl Chunks {
    pub(super) const fn new() -> Self {
        Self {
            roomy: Vec::new(),
            sparse: Vec::new(),
            has_survivors: false,
            streak: None,
            returned: 0,
        }
    }

    /// Returns a page, which is the caller's but for the bytes from [`ARENA_HEADER`] up to
    /// [`PAGE_HEADER`]. Its contents are uninitialised.
    pub(super) fn take_page(&mut self, arena: usize) -> *mut u8 {
        let chunk = self
            .roomy
            .last()
            .copied()
            .unwrap_or_else(|| self.add_chunk(arena));
        let index = match chunk.resident() {
            0 => {
                (self.has_survivors, self.returned) = (false, 0);
                chunk.unused().trailing_zeros()
            }
            resident => resident.trailing_zeros(),
        };
        chunk.set_unused(chunk.unused() & !(1 << index));
        chunk.set_resident(chunk.resident() & !(1 << index));
        if chunk.unused() == 0 {
            self.roomy.pop();
        }
        chunk.page(index)
    }

    fn add_chunk(&mut self, arena: usize) -> Chunk {
        let spare = SPARES.lock().pop();
        let chunk = spare.unwrap_or_else(Chunk::allocate);
        // SAFETY: the chunk is allocated and has no page in use, so no other thread reads the field.
        unsafe { (*chunk.0.as_ptr()).arena = arena as u32 };
        self.note_roomy(chunk);
        chunk
    }

    fn note_roomy(&mut self, chunk: Chunk) {
        chunk.set_position(self.roomy.len() as u32);
        self.roomy.push(chunk);
    }

    fn reserve(&self) -> Reserve {
        if self.has_survivors && self.returned > LARGE_BURST {
            AFTER_SURVIVORS
        } else {
            USUAL
        }
    }

    /// # Safety
    /// `page` came from `take_page` of these chunks, and is not used again.
    pub(super) unsafe fn release_page(&mut self, page: *mut u8) {
        // SAFETY: the page lies in an allocation that starts at this address, so that is not null.
        let chunk = Chunk(unsafe { NonNull::new_unchecked(containing(page, CHUNK)) });
        if chunk.unused() == 0 {
            self.note_roomy(chunk);
        }
        let bit = 1 << (page.addr() % CHUNK / PAGE);
        chunk.set_unused(chunk.unused() | bit);
        chunk.set_resident(chunk.resident() | bit);
        self.returned = self.returned.saturating_add(1);
        match self.streak.replace((chunk, 1)) {
            Some((last, count)) if last == chunk => {
                self.streak = Some((chunk, count.saturating_add(1)))
            }
            Some((last, count)) if count >= PAGES / 2 && last.is_half_wasted() => {
                self.note_sparse(last)
            }
            _ => {}
        }
        if chunk.unused() == ALL_PAGES {
            self.remove_empty(chunk);
        } else if chunk.is_nearly_empty() {
            self.note_sparse(chunk);
        }
    }

    fn note_sparse(&mut self, chunk: Chunk) {
        if !CAN_DISCARD || self.sparse.contains(&chunk) {
            return;
        }
        (self.sparse).retain(|older| older.is_nearly_empty() || older.is_half_wasted());
        while self.sparse.len() >= self.reserve().sparse {
            // Those with the most memory are the best start for the next burst.
            let resident = |&index: &usize| self.sparse[index].resident().count_ones();
            let least = (0..self.sparse.len()).min_by_key(resident).unwrap_or(0);
            self.sparse.remove(least).discard_unused();
            self.has_survivors = true;
        }
        self.sparse.push(chunk);
        self.free_extra_spares();
    }

    fn remove_empty(&mut self, chunk: Chunk) {
        self.streak = None;
        self.sparse.retain(|&other| other != chunk);
        let position = chunk.position();
        self.roomy.swap_remove(position as usize);
        if let Some(moved) = self.roomy.get(position as usize) {
            moved.set_position(position);
        }
        SPARES.lock().push(chunk);
        self.free_extra_spares();
    }

    fn free_extra_spares(&mut self) {
        let limit = self.reserve().spares;
        let pop_extra = || {
            let mut spares = SPARES.lock();
            (spares.len() > limit).then(|| spares.pop())?
        };
        while let Some(chunk) = pop_extra() {
            if self.returned > LARGE_BURST {
                chunk.discard_unused();
            }
            // SAFETY: a spare has no page in use, and `SPARES` held the only pointer to it.
            unsafe { chunk.free() };
        }
    }
}
