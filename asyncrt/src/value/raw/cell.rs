//! The layout of a value's block.

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::TypeId;
use super::count::{Count, Kind};
use super::state::{StateWord, Word};
use crate::diagnostic::Diagnostic;
use crate::pool::DeviceId;
use crate::sync::RaceCheck;
use crate::task::{TaskVTable, slab};

/// Only the state and the count ever change.
#[repr(C, align(16))]
pub(super) struct Header {
    pub(super) state: StateWord,
    pub(super) count: Count,
    pub(super) type_id: TypeId,
    pub(super) device: DeviceId,
    /// For the body.
    pub(super) race_check: RaceCheck,
}

/// The space for a closure in the body.
pub(super) type InlineSpace = MaybeUninit<[u64; 3]>;

#[repr(C)]
pub(super) struct InlineWaiter {
    pub(super) vtable: &'static TaskVTable,
    pub(super) closure: InlineSpace,
}

#[cfg(not(loom))]
const _: () = {
    assert!(size_of::<Header>() == 16);
    assert!(size_of::<TypeId>() == 2 && size_of::<DeviceId>() == 2);
    assert!(size_of::<InlineWaiter>() <= 32);
    assert!(plain_layout(Layout::new::<u64>()).size() == 48);
    assert!(size_of::<Diagnostic>() == size_of::<usize>());
};

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// How far past the header's start the body holds something of this layout.
#[inline(always)]
const fn body_offset(content: Layout) -> usize {
    size_of::<Header>().next_multiple_of(content.align())
}

/// A header and a body that can hold any one of `contents`, or a diagnostic.
#[inline(always)]
pub(super) const fn cell_layout(contents: [Layout; 2]) -> Layout {
    let [a, b] = contents;
    let align = max(align_of::<Header>(), max(a.align(), b.align()));
    let error_end = size_of::<Header>() + size_of::<Diagnostic>();
    let size = max(
        error_end,
        max(body_offset(a) + a.size(), body_offset(b) + b.size()),
    );
    match Layout::from_size_align(size.next_multiple_of(align), align) {
        Ok(layout) => layout,
        Err(_) => panic!("this payload is too large; box it"),
    }
}

/// The block of an open or promised value.
#[inline(always)]
pub(super) const fn plain_layout(payload: Layout) -> Layout {
    cell_layout([payload, Layout::new::<InlineWaiter>()])
}

/// ORDERING: Relaxed, as it is only a statistic.
static LIVE: AtomicUsize = AtomicUsize::new(0);

/// The number of values alive in the process, for finding leaks. It is counted only in builds with
/// debug assertions, and is `None` in others.
#[must_use]
pub fn live_values() -> Option<usize> {
    cfg!(debug_assertions).then(|| LIVE.load(Relaxed))
}

/// A pointer to a value's header. It owns nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Cell(pub(super) NonNull<Header>);

impl Cell {
    /// # Safety
    /// `at` is the place for the header in a fresh block of the layout that `kind` calls for.
    #[inline(always)]
    pub(super) unsafe fn init(
        at: NonNull<u8>,
        word: Word,
        count: Count,
        type_id: TypeId,
        device: DeviceId,
    ) -> Self {
        if cfg!(debug_assertions) {
            LIVE.fetch_add(1, Relaxed);
        }
        let header = Header {
            state: StateWord::new(word),
            count,
            type_id,
            device,
            race_check: RaceCheck::new(),
        };
        // SAFETY: the caller's promise.
        unsafe { at.cast().write(header) };
        Self(at.cast())
    }

    /// A new pending value of the kind `Open` or `Promised`.
    #[inline(always)]
    pub(super) fn plain(payload: Layout, type_id: TypeId, device: DeviceId, kind: Kind) -> Self {
        let references = if kind == Kind::Promised { 2 } else { 1 };
        let block = slab::allocate(plain_layout(payload));
        // SAFETY: a plain block starts with its header.
        unsafe {
            Self::init(
                block,
                Word::EMPTY,
                Count::new(references, kind),
                type_id,
                device,
            )
        }
    }

    /// Notes that the value is about to be freed.
    ///
    /// # Safety
    /// The caller has the last reference.
    #[inline(always)]
    pub(super) unsafe fn note_freed(self) {
        // SAFETY: rule 1.
        unsafe { self.header() }.race_check.write();
        if cfg!(debug_assertions) {
            LIVE.fetch_sub(1, Relaxed);
        }
    }

    /// # Safety
    /// The block is alive for as long as the result is used.
    #[inline(always)]
    pub(super) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }
    }

    /// Where the body holds something of this layout.
    #[inline(always)]
    pub(super) fn body_for(self, content: Layout) -> *mut u8 {
        self.0
            .as_ptr()
            .cast::<u8>()
            .wrapping_add(body_offset(content))
    }

    /// Where the body holds a `T`.
    #[inline(always)]
    pub(super) fn body<T>(self) -> *mut T {
        self.body_for(Layout::new::<T>()).cast()
    }

    /// Given this value's word: the value that holds its payload, if it is available.
    #[inline(always)]
    pub(super) fn holder(self, word: Word) -> Option<Self> {
        if word == Word::AVAILABLE {
            Some(self)
        } else {
            word.is_ready()
                .then(|| NonNull::new(word.pointer()).map(Self))?
        }
    }
}
