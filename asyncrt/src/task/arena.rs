//! Where the threads' caches get blocks, and return them.
//!
//! Memory comes from the global allocator in 2 MiB *chunks*, cut into 16 KiB *pages*, each cut
//! into blocks of one size class. Both are aligned to their size, so a block's address gives its
//! page and chunk. A page whose blocks have all come back can serve any class, and a chunk whose
//! pages have all come back is freed, but for a few spares.
//!
//! A chunk belongs to one of several arenas, whose lock guards the chunk's headers. A thread takes
//! that lock about once per page of blocks.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::{CachePadded, Mutex, MutexGuard, local};

pub(super) const CLASSES: usize = 32;
const GRAIN: usize = 16;
const PAGE: usize = 16 << 10;
/// Room for [`Chunk`], and the greatest alignment that a block can have.
const PAGE_HEADER: usize = 64;
const CHUNK: usize = PAGE * u128::BITS as usize;
const ARENAS: usize = 32;
const SPARE_CHUNKS: usize = 4;

const CHUNK_LAYOUT: Layout = match Layout::from_size_align(CHUNK, CHUNK) {
    Ok(layout) => layout,
    Err(_) => panic!("a chunk's size is a power of two"),
};
const _: () = assert!(size_of::<Chunk>() <= PAGE_HEADER);

/// A block size: a multiple of 16 bytes, up to 512.
#[derive(Clone, Copy)]
pub(super) struct Class(usize);

impl Class {
    /// Blocks lie end to end after the page header, so a size that is a multiple of the alignment
    /// keeps every one aligned.
    #[inline(always)]
    pub(super) fn of(layout: Layout) -> Option<Self> {
        let index = layout.pad_to_align().size().wrapping_sub(1) / GRAIN;
        (index < CLASSES && layout.align() <= PAGE_HEADER).then_some(Self(index))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES).map(Self)
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0
    }

    fn size(self) -> usize {
        (self.0 + 1) * GRAIN
    }

    pub(super) fn blocks_per_page(self) -> usize {
        (PAGE - PAGE_HEADER) / self.size()
    }
}

pub(super) struct FreeBlock {
    pub(super) next: *mut FreeBlock,
}

/// The start of a page in use.
struct Page {
    /// The blocks that have come back, and their number.
    free: *mut FreeBlock,
    free_count: usize,
    /// Its index in `Arena::partial`, while `free_count` is not 0.
    position: usize,
}

/// The start of a chunk.
#[repr(C)]
struct Chunk {
    first_page: Page,
    /// Does not change while any block of the chunk is out.
    arena: usize,
    /// Its index in `Arena::roomy`, while `unused` is not 0.
    position: usize,
    /// One bit for each page that is not in use.
    unused: u128,
}

struct Arena {
    /// For each class, the pages that have some blocks free and some out.
    partial: [Vec<*mut Page>; CLASSES],
    /// The chunks that have an unused page.
    roomy: Vec<*mut Chunk>,
}

// SAFETY: the pointers lead to headers that only the holder of the arena's lock touches, but for a
// page that `take` has to itself, and `Chunk::arena`, which is fixed while the chunk has a block out.
unsafe impl Send for Arena {}

struct SpareChunk(*mut Chunk);

// SAFETY: nothing else points into a spare chunk.
unsafe impl Send for SpareChunk {}

static ARENA: [CachePadded<Mutex<Arena>>; ARENAS] = [const {
    CachePadded::new(Mutex::new(Arena {
        partial: [const { Vec::new() }; CLASSES],
        roomy: Vec::new(),
    }))
}; ARENAS];
static SPARES: Mutex<Vec<SpareChunk>> = Mutex::new(Vec::new());

local! {
    static HOME: std::cell::Cell<Option<usize>> = std::cell::Cell::new(None);
}

/// The arena that this thread takes blocks from.
fn home() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // ORDERING: Relaxed, as any arena will do.
    let home = HOME
        .get()
        .unwrap_or_else(|| NEXT.fetch_add(1, Relaxed) % ARENAS);
    HOME.set(Some(home));
    home
}

fn containing<T, U>(inner: *mut T, size: usize) -> *mut U {
    inner.map_addr(|address| address & !(size - 1)).cast()
}

/// Returns a list of free blocks, at most a page's worth, and their number.
pub(super) fn take(class: Class) -> (NonNull<FreeBlock>, usize) {
    let home = home();
    let mut arena = ARENA[home].lock();
    if let Some(page) = arena.partial[class.0].pop() {
        // SAFETY: we hold the lock, and a partial page has at least one free block.
        return unsafe {
            let first =
                NonNull::new_unchecked(ptr::replace(&raw mut (*page).free, ptr::null_mut()));
            (first, ptr::replace(&raw mut (*page).free_count, 0))
        };
    }
    let page = arena.take_page(home);
    drop(arena);

    let count = class.blocks_per_page();
    // SAFETY: the page is ours alone until one of its blocks comes back, and `count` blocks fit.
    unsafe {
        page.write(Page {
            free: ptr::null_mut(),
            free_count: 0,
            position: 0,
        });
        let first = page.byte_add(PAGE_HEADER).cast::<FreeBlock>();
        let mut block = first;
        for _ in 1..count {
            let next = block.byte_add(class.size());
            block.write(FreeBlock { next });
            block = next;
        }
        block.write(FreeBlock {
            next: ptr::null_mut(),
        });
        (NonNull::new_unchecked(first), count)
    }
}

/// # Safety
/// `list` is null or a list of blocks from `take(class)` that nothing else will use.
pub(super) unsafe fn give_back(class: Class, mut list: *mut FreeBlock) {
    let mut held: Option<(usize, MutexGuard<'_, Arena>)> = None;
    while !list.is_null() {
        // SAFETY: the blocks are ours, and keep their page and chunk alive until they are handed
        // over, which happens under the lock of the chunk's arena.
        unsafe {
            // Neighbours in the list are mostly neighbours in memory: move them as one run.
            let page: *mut Page = containing(list, PAGE);
            let (first, mut last, mut count) = (list, list, 1);
            list = (*last).next;
            while containing(list, PAGE) == page {
                (last, list, count) = (list, (*list).next, count + 1);
            }

            let owner = (*containing::<_, Chunk>(page, CHUNK)).arena;
            held.take_if(|(index, _)| *index != owner);
            let (_, arena) = held.get_or_insert_with(|| (owner, ARENA[owner].lock()));
            (*last).next = ptr::replace(&raw mut (*page).free, first);
            arena.note_freed(class, page, count);
        }
    }
}

impl Arena {
    fn take_page(&mut self, index: usize) -> *mut Page {
        let chunk = match self.roomy.last() {
            Some(&chunk) => chunk,
            None => self.add_chunk(index),
        };
        // SAFETY: the chunk is this arena's, and a roomy one has a bit set for a page within it.
        unsafe {
            let page = (*chunk).unused.trailing_zeros() as usize;
            (*chunk).unused &= !(1 << page);
            if (*chunk).unused == 0 {
                self.roomy.pop();
            }
            chunk.byte_add(page * PAGE).cast()
        }
    }

    fn add_chunk(&mut self, index: usize) -> *mut Chunk {
        let spare = SPARES.lock().pop();
        let chunk = spare.map_or_else(new_chunk, |spare| spare.0);
        // SAFETY: the chunk is allocated, and nothing else points into it.
        unsafe {
            (&raw mut (*chunk).arena).write(index);
            (&raw mut (*chunk).position).write(self.roomy.len());
            (&raw mut (*chunk).unused).write(u128::MAX);
        }
        self.roomy.push(chunk);
        chunk
    }

    /// # Safety
    /// `page` is this arena's, serves `class`, and has just had `count` blocks put on its list.
    unsafe fn note_freed(&mut self, class: Class, page: *mut Page, count: usize) {
        let partial = &mut self.partial[class.0];
        // SAFETY: we have the arena, so its headers are ours.
        unsafe {
            if (*page).free_count == 0 {
                (*page).position = partial.len();
                partial.push(page);
            }
            (*page).free_count += count;
            if (*page).free_count == class.blocks_per_page() {
                let position = (*page).position;
                partial.swap_remove(position);
                if let Some(&moved) = partial.get(position) {
                    (*moved).position = position;
                }
                self.release_page(page);
            }
        }
    }

    /// # Safety
    /// `page` is this arena's, is in no list, and has no block out.
    unsafe fn release_page(&mut self, page: *mut Page) {
        let chunk: *mut Chunk = containing(page, CHUNK);
        // SAFETY: we have the arena, so its headers are ours. Nothing points into a chunk whose
        // pages are all unused, once it has left `roomy`.
        unsafe {
            if (*chunk).unused == 0 {
                (*chunk).position = self.roomy.len();
                self.roomy.push(chunk);
            }
            (*chunk).unused |= 1 << ((page.addr() - chunk.addr()) / PAGE);
            if (*chunk).unused != u128::MAX {
                return;
            }
            let position = (*chunk).position;
            self.roomy.swap_remove(position);
            if let Some(&moved) = self.roomy.get(position) {
                (*moved).position = position;
            }
            let mut spares = SPARES.lock();
            if spares.len() < SPARE_CHUNKS {
                spares.push(SpareChunk(chunk));
            } else {
                drop(spares);
                alloc::dealloc(chunk.cast(), CHUNK_LAYOUT);
            }
        }
    }
}

fn new_chunk() -> *mut Chunk {
    // SAFETY: the size is not zero.
    let chunk = unsafe { alloc::alloc(CHUNK_LAYOUT) };
    if chunk.is_null() {
        alloc::handle_alloc_error(CHUNK_LAYOUT);
    }
    chunk.cast()
}
