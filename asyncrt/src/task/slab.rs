//! Each thread's cache of small allocations, called *slots*: one free list per size class.
//!
//! A slot is freed into the list of whichever thread frees it, so both fast paths are a few
//! plain loads and stores. An empty list takes a page's worth of slots from the [`arena`], and a
//! full one gives all of its slots back at once.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};

use super::arena::{self, CLASSES, Class, FreeSlot, Home};
use crate::sync::local;

/// How many slots a list takes after it was full of scattered ones, each of which keeps a page.
const SCATTERED: usize = 16;

struct Bin {
    first: Cell<*mut FreeSlot>,
    /// How many more slots the list may take. It is 0 until the thread has arranged to empty its
    /// cache on exit, and again after that, which sends every call down the slow paths. It is also 0
    /// after [`trim`], until the next call.
    room: Cell<usize>,
}

struct Cache {
    bins: [Bin; CLASSES],
    home: Cell<Option<Home>>,
    /// Whether a list has overflowed since the last [`trim`].
    overflowed: Cell<bool>,
}

local! {
    static CACHE: Cache = Cache {
        bins: [const { Bin { first: Cell::new(ptr::null_mut()), room: Cell::new(0) } }; CLASSES],
        home: Cell::new(None),
        overflowed: Cell::new(false),
    };
}

/// The cache itself has no destructor, so that its fast paths need not check for one.
struct EmptyOnExit;

impl Drop for EmptyOnExit {
    fn drop(&mut self) {
        CACHE.with(Cache::empty);
    }
}

thread_local!(static EMPTY_ON_EXIT: EmptyOnExit = const { EmptyOnExit });

/// How many slots of `class` this thread may keep: two pages' worth, or none once it is exiting.
fn allowance(class: Class) -> usize {
    EMPTY_ON_EXIT
        .try_with(|_| 2 * class.slots_per_page())
        .unwrap_or(0)
}

impl Bin {
    /// Returns whether the slots were scattered.
    fn empty(&self, class: Class) -> bool {
        self.room.set(0);
        // SAFETY: the list holds free slots of this class, and we have just given it up.
        unsafe { arena::give_back(class, self.first.replace(ptr::null_mut())) }
    }
}

impl Cache {
    fn empty(&self) {
        for (class, bin) in Class::all().zip(&self.bins) {
            bin.empty(class);
        }
    }
}

/// Returns uninitialised memory for `layout`, whose size must not be zero.
///
/// It is always inlined, as is `free`: with a constant layout only a few instructions are left.
#[inline(always)]
pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
    let Some(class) = Class::of(layout) else {
        assert_ne!(layout.size(), 0, "every slot has a header");
        // SAFETY: the size is not zero.
        let slot = unsafe { alloc::alloc(layout) };
        return NonNull::new(slot).unwrap_or_else(|| alloc::handle_alloc_error(layout));
    };
    let cached = CACHE.with(
        #[inline(always)]
        |cache| {
            let bin = &cache.bins[class.index()];
            let slot = NonNull::new(bin.first.get())?;
            // SAFETY: a listed slot is free, and starts with its link.
            bin.first.set(unsafe { slot.as_ref().next });
            bin.room.set(bin.room.get() + 1);
            Some(slot.cast())
        },
    );
    cached.unwrap_or_else(|| refill(class))
}

#[cold]
fn refill(class: Class) -> NonNull<u8> {
    let allowance = allowance(class);
    CACHE.with(|cache| {
        let home = cache.home.get().unwrap_or_else(Home::next);
        cache.home.set(Some(home));
        let (first, count) = arena::take(home, class);
        // SAFETY: `take` gave us the whole list, and each slot on it starts with its link.
        let rest = unsafe { first.as_ref().next };
        let bin = &cache.bins[class.index()];
        bin.first.set(rest);
        match allowance {
            0 => _ = bin.empty(class),
            _ => bin.room.set(allowance - count),
        }
        first.cast()
    })
}

/// # Safety
/// `slot` came from `allocate(layout)`, on any thread, and is not used again.
#[inline(always)]
pub(crate) unsafe fn free(slot: NonNull<u8>, layout: Layout) {
    let Some(class) = Class::of(layout) else {
        // SAFETY: a layout has a class always or never, so `allocate` took this memory from the
        // global allocator, with this layout. The caller has given it up.
        return unsafe { alloc::dealloc(slot.as_ptr(), layout) };
    };
    CACHE.with(
        #[inline(always)]
        |cache| {
            let bin = &cache.bins[class.index()];
            let slot = slot.cast::<FreeSlot>();
            let next = bin.first.replace(slot.as_ptr());
            // SAFETY: the caller has given the slot up, and every class has the size and alignment
            // for a link.
            unsafe { slot.write(FreeSlot { next }) };
            match bin.room.get() {
                0 => overflow(class),
                room => bin.room.set(room - 1),
            }
        },
    );
}

#[cold]
fn overflow(class: Class) {
    CACHE.with(|cache| {
        let bin = &cache.bins[class.index()];
        // SAFETY: `free` has just listed a slot, which starts with its link.
        let was_full = !unsafe { (*bin.first.get()).next }.is_null();
        let most = if bin.empty(class) {
            SCATTERED
        } else {
            usize::MAX
        };
        bin.room.set(allowance(class).min(most));
        cache.overflowed.set(cache.overflowed.get() || was_full);
    });
}

/// After a burst, empties this thread's cache: its few slots could keep many chunks alive.
pub(crate) fn trim() {
    CACHE.with(|cache| {
        if cache.overflowed.replace(false) {
            cache.empty();
        }
    });
}
