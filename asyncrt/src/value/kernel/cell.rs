//! A value's header, where its body lies, and how both are made and read.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::count::{Count, Kind};
use super::state::{StateWord, Word};
use crate::diagnostic::Diagnostic;
use crate::pool::DeviceId;
use crate::sync::RaceCheck;
use crate::task::slab;
use crate::value::registry::TypeId;

/// Only the state and the count ever change, and only the kernel changes the state.
#[repr(C, align(16))]
pub(in crate::value) struct Header {
    pub(super) state: StateWord,
    pub(super) count: Count,
    pub(in crate::value) type_id: TypeId,
    pub(in crate::value) device: DeviceId,
    /// Stands for the body in a loom build, and is nothing in any other.
    pub(in crate::value) race_check: RaceCheck,
}

/// The room in a plain value's body for the inline waiter.
pub(super) const INLINE_ROOM: Layout = Layout::new::<[u64; 4]>();

#[cfg(not(loom))]
const _: () = {
    assert!(size_of::<Header>() == 16);
    assert!(size_of::<TypeId>() == 2 && size_of::<DeviceId>() == 2);
    assert!(plain_layout(Layout::new::<u64>()).size() == 48);
};

impl Header {
    #[inline]
    pub(in crate::value) fn kind(&self) -> Kind {
        self.count.kind()
    }

    #[inline]
    pub(in crate::value) fn references(&self) -> u32 {
        self.count.get()
    }

    /// Adds a reference. A header is borrowed from a reference, so this makes one from another
    /// (rule 1). If nobody takes the new one, the value is leaked.
    #[inline]
    pub(in crate::value) fn retain(&self) {
        self.count.add(1);
    }

    #[inline]
    pub(in crate::value) fn is_ready(&self) -> bool {
        self.state.load().is_ready()
    }

    #[inline]
    pub(in crate::value) fn is_error(&self) -> bool {
        self.state.load() == Word::ERROR
    }

    /// Whether the payload is in this value's own body.
    #[inline]
    pub(in crate::value) fn holds_payload(&self) -> bool {
        self.state.load() == Word::AVAILABLE
    }

    /// Whether there is one reference, and no former owner is still at work under `BUSY`. Then
    /// only that reference's owner can change the value.
    #[inline]
    pub(in crate::value) fn is_exclusive(&self) -> bool {
        self.count.get() == 1 && {
            self.state.load_unlocked();
            true
        }
    }
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// How far past the header's start the body holds something of this layout.
#[inline]
const fn body_offset(content: Layout) -> usize {
    size_of::<Header>().next_multiple_of(content.align())
}

/// A header and a body that can hold any one of `contents`, or a diagnostic.
#[inline]
pub(in crate::value) const fn cell_layout(contents: [Layout; 2]) -> Layout {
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

/// The allocation of a plain value: one that is open or promised.
#[inline]
pub(super) const fn plain_layout(payload: Layout) -> Layout {
    cell_layout([payload, INLINE_ROOM])
}

/// ORDERING: Relaxed, as it is only a statistic.
pub(super) static LIVE: AtomicUsize = AtomicUsize::new(0);

/// The number of values alive in the process, for finding leaks. It is counted only in builds with
/// debug assertions, and is `None` in others.
#[must_use]
pub fn live_values() -> Option<usize> {
    cfg!(debug_assertions).then(|| LIVE.load(Relaxed))
}

/// A pointer to a value's header. It owns nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Cell(pub(in crate::value) NonNull<Header>);

impl Cell {
    /// # Safety
    /// `at` is valid for writing a header.
    #[inline]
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
        // SAFETY: the caller says that a header may be written there.
        unsafe { at.cast().write(header) };
        Self(at.cast())
    }

    #[inline]
    fn plain<T>(word: Word, count: Count, type_id: TypeId, device: DeviceId) -> Self {
        let memory = slab::allocate(const { plain_layout(Layout::new::<T>()) });
        // SAFETY: the memory is fresh, and a plain layout starts with a header.
        unsafe { Self::init(memory, word, count, type_id, device) }
    }

    /// A pending, open value for a `T`, with one reference.
    #[inline]
    pub(in crate::value) fn open<T: Send + Sync + 'static>(device: DeviceId) -> Self {
        let count = Count::new(1, Kind::Open);
        Self::plain::<T>(Word::EMPTY, count, TypeId::of::<T>(), device)
    }

    /// A pending value for a `T`, with two references, of which one is the producer's.
    #[inline]
    pub(in crate::value) fn promised<T: Send + Sync + 'static>(device: DeviceId) -> Self {
        let count = Count::new(2, Kind::Promised);
        Self::plain::<T>(Word::EMPTY, count, TypeId::of::<T>(), device)
    }

    /// An available value, with one reference.
    #[inline]
    pub(in crate::value) fn available<T: Send + Sync + 'static>(
        device: DeviceId,
        payload: T,
    ) -> Self {
        let count = Count::new(1, Kind::Open);
        let cell = Self::plain::<T>(Word::AVAILABLE, count, TypeId::of::<T>(), device);
        // SAFETY: nobody else knows of the value yet, and its body has room for a `T`.
        unsafe { cell.body::<T>().write(payload) };
        cell
    }

    /// A failed value of the type `T`, or of no type unless `typed`, with one reference.
    pub(in crate::value) fn failed<T: 'static>(
        device: DeviceId,
        typed: bool,
        error: Diagnostic,
    ) -> Self {
        let count = Count::new(1, Kind::Open);
        let cell = match typed {
            true => Self::plain::<T>(Word::ERROR, count, TypeId::of::<T>(), device),
            false => Self::plain::<()>(Word::ERROR, count, TypeId::NONE, device),
        };
        // SAFETY: nobody else knows of the value yet, and every body has room for a diagnostic.
        unsafe { cell.body::<Diagnostic>().write(error) };
        cell
    }

    /// The value's identity, for as long as it is allocated.
    #[inline]
    pub(in crate::value) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// # Safety
    /// The value stays allocated for as long as the result is used (rules 1 and 2).
    #[inline]
    pub(in crate::value) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller keeps it allocated, `init` wrote it, and what changes in it is atomic.
        unsafe { self.0.as_ref() }
    }

    /// Where the body holds something of this layout.
    #[inline]
    pub(super) fn body_for(self, content: Layout) -> *mut u8 {
        let header = self.0.as_ptr().cast::<u8>();
        header.wrapping_add(body_offset(content))
    }

    /// Where the body holds a `T`. Rules 3 and 4 say who may use the pointer.
    #[inline]
    pub(in crate::value) fn body<T>(self) -> *mut T {
        self.body_for(Layout::new::<T>()).cast()
    }

    /// If the value is available, the one whose body holds the payload: itself, or the value that
    /// it forwards to and owns a reference to.
    ///
    /// # Safety
    /// The caller has a reference.
    #[inline]
    pub(in crate::value) unsafe fn holder(self) -> Option<Self> {
        // SAFETY: the caller's reference keeps the value allocated.
        match unsafe { self.header() }.state.load() {
            Word::AVAILABLE => Some(self),
            word if word.is_ready() => NonNull::new(word.pointer()).map(Self),
            _ => None,
        }
    }
}
