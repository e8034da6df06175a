//! Where the threads' caches get slots, and return them.
//!
//! A *slot* is one small allocation. Each page in use is cut into slots of one size class, and once
//! they have all come back the page returns to its [chunk](super::chunks).
//!
//! A page belongs to one of several arenas, whose lock guards the page's header. A thread takes that
//! lock about once per page of slots.

use std::alloc::Layout;
use std::ptr::{self, NonNull};

use super::chunks::{ARENA_HEADER, Chunks, PAGE, PAGE_HEADER, arena_of, containing};
use crate::sync::{AtomicUsize, CachePadded, Mutex, MutexGuard, Relaxed};

pub(super) const CLASSES: usize = 32;
const GRAIN: usize = 16;
const ARENAS: usize = 32;

/// A slot size: a multiple of 16 bytes, up to 512.
#[derive(Clone, Copy)]
pub(super) struct Class(usize);

impl Class {
    /// Slots lie end to end after the page header, so a size that is a multiple of the alignment
    /// keeps every one aligned.
    #[inline]
    pub(super) fn of(layout: Layout) -> Option<Self> {
        let index = layout.pad_to_align().size().wrapping_sub(1) / GRAIN;
        (index < CLASSES && layout.align() <= PAGE_HEADER).then_some(Self(index))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES).map(Self)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0
    }

    fn size(self) -> usize {
        (self.0 + 1) * GRAIN
    }

    pub(super) fn slots_per_page(self) -> usize {
        (PAGE - PAGE_HEADER) / self.size()
    }
}

pub(super) struct FreeSlot {
    pub(super) next: *mut FreeSlot,
}

/// The start of a page in use.
struct Page {
    /// The slots that have come back, and their number.
    free: *mut FreeSlot,
    free_count: usize,
    /// Its index in `Arena::partial`, while `free_count` is not 0.
    position: usize,
}

const _: () = assert!(size_of::<Page>() <= ARENA_HEADER);

struct Arena {
    /// For each class, the pages that have some slots free and some out.
    partial: [Vec<*mut Page>; CLASSES],
    chunks: Chunks,
}

// SAFETY: the pointers lead to page headers, which only the holder of the arena's lock touches once
// a slot of the page has come back.
unsafe impl Send for Arena {}

static ARENA: [CachePadded<Mutex<Arena>>; ARENAS] = [const {
    CachePadded::new(Mutex::new(Arena {
        partial: [const { Vec::new() }; CLASSES],
        chunks: Chunks::new(),
    }))
}; ARENAS];

/// The arena that a thread takes slots from.
#[derive(Clone, Copy)]
pub(super) struct Home(usize);

impl Home {
    pub(super) fn next() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        // ORDERING: Relaxed, as any arena will do.
        Self(NEXT.fetch_add(1, Relaxed) % ARENAS)
    }
}

/// Returns a list of free slots, at most a page's worth, and their number.
pub(super) fn take(Home(home): Home, class: Class) -> (NonNull<FreeSlot>, usize) {
    let mut arena = ARENA[home].lock();
    if let Some(page) = arena.partial[class.0].pop() {
        // SAFETY: a listed page is in use, and its header is ours while we hold its arena's lock. It
        // is listed only while it has a free slot, so `free` is not null.
        return unsafe {
            let first =
                NonNull::new_unchecked(ptr::replace(&raw mut (*page).free, ptr::null_mut()));
            (first, ptr::replace(&raw mut (*page).free_count, 0))
        };
    }
    let page = arena.chunks.take_page(home).cast::<Page>();
    drop(arena);

    let count = class.slots_per_page();
    // SAFETY: the page is ours alone until one of its slots comes back. We write its first
    // `ARENA_HEADER` bytes at most, and a link in each of `count` slots, which fit after
    // `PAGE_HEADER` and are aligned to 16 bytes.
    unsafe {
        page.write(Page {
            free: ptr::null_mut(),
            free_count: 0,
            position: 0,
        });
        let first = page.byte_add(PAGE_HEADER).cast::<FreeSlot>();
        let mut slot = first;
        for _ in 1..count {
            let next = slot.byte_add(class.size());
            slot.write(FreeSlot { next });
            slot = next;
        }
        slot.write(FreeSlot {
            next: ptr::null_mut(),
        });
        (NonNull::new_unchecked(first), count)
    }
}

/// Returns whether the slots were scattered: most lay on another page than the one before.
///
/// # Safety
/// `list` is null or a list of slots from `take(_, class)` that nothing else will use.
pub(super) unsafe fn give_back(class: Class, mut list: *mut FreeSlot) -> bool {
    let (mut runs, mut slots) = (0, 0);
    let mut held: Option<(usize, MutexGuard<'_, Arena>)> = None;
    while !list.is_null() {
        // SAFETY: the listed slots are ours to read and write. They keep their page in use until
        // they are put on its list, which we do under the lock of the page's arena, and after that
        // we touch only slots that are still on ours.
        unsafe {
            // Neighbours in the list are mostly neighbours in memory: move them as one run.
            let page: *mut Page = containing(list, PAGE);
            let (first, mut last, mut count) = (list, list, 1);
            list = (*last).next;
            while containing(list, PAGE) == page {
                (last, list, count) = (list, (*list).next, count + 1);
            }

            let owner = arena_of(page.cast());
            held.take_if(|(index, _)| *index != owner);
            let (_, arena) = held.get_or_insert_with(|| (owner, ARENA[owner].lock()));
            (*last).next = ptr::replace(&raw mut (*page).free, first);
            arena.note_freed(class, page, count);
            (runs, slots) = (runs + 1, slots + count);
        }
    }
    runs > slots / 2 + 1
}

impl Arena {
    /// # Safety
    /// `page` is this arena's, serves `class`, and has just had `count` slots put on its list.
    unsafe fn note_freed(&mut self, class: Class, page: *mut Page, count: usize) {
        let partial = &mut self.partial[class.0];
        // SAFETY: `&mut self` comes from the arena's lock, which guards the headers of this page and
        // of the listed ones. A page with every slot free is reached only through `partial`, which
        // it leaves before it is released.
        unsafe {
            if (*page).free_count == 0 {
                (*page).position = partial.len();
                partial.push(page);
            }
            (*page).free_count += count;
            if (*page).free_count == class.slots_per_page() {
                let position = (*page).position;
                partial.swap_remove(position);
                if let Some(&moved) = partial.get(position) {
                    (*moved).position = position;
                }
                self.chunks.release_page(page.cast());
            }
        }
    }
}
