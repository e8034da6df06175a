//! The state word: three bits of state beside a pointer. Only this module touches the bits.
//!
//! | State | Meaning | Pointer | Moves to |
//! |---|---|---|---|
//! | 0 `EMPTY` | pending, no waiter, body free | null | 1, 2, or ready |
//! | 1 `BUSY` | one thread has the body and the list | null | 2, 3, or ready |
//! | 2 `LISTED` | pending, no inline waiter | newest link, or null | 1, 2, or ready |
//! | 3 `INLINE` | pending, first waiter in the body | newest link, or null | 1, 3, or ready |
//! | 5 `FORWARDED` | available in another value | that value | |
//! | 6 `AVAILABLE` | payload in the body | null | |
//! | 7 `ERROR` | diagnostic in the body | null | |
//!
//! A link is added by one exchange, which never reads another link, so it cannot meet one that a
//! completer has freed. Three things take `BUSY`: writing the inline waiter, adding a waiter while
//! giving up a handle, and completing. No closure, waker or destructor runs under it, though a
//! completer may allocate a block, and tell a recorder. The owner of the only reference
//! has nobody to exclude, and completes without it.

use std::ptr::{self, NonNull};

use super::link::Link;
use crate::sync::{Acquire, AtomicUsize, Backoff, Relaxed, Release};

const EMPTY: usize = 0;
const BUSY: usize = 1;
const LISTED: usize = 2;
const INLINE: usize = 3;
const FORWARDED: usize = 5;
const AVAILABLE: usize = 6;
const ERROR: usize = 7;
const STATE: usize = 0b111;

const _: () = assert!(align_of::<Link>() > STATE);

/// One value of the state word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Word(usize);

impl Word {
    pub(super) const EMPTY: Self = Self(EMPTY);
    /// Pending, with the body in use for something other than a waiter.
    pub(super) const OCCUPIED: Self = Self(LISTED);
    /// Pending, with the inline waiter and no other.
    pub(super) const INLINE: Self = Self(INLINE);
    pub(super) const AVAILABLE: Self = Self(AVAILABLE);
    pub(super) const ERROR: Self = Self(ERROR);

    pub(super) fn forwarded<T>(target: NonNull<T>) -> Self {
        const { assert!(align_of::<T>() > STATE) };
        Self(target.as_ptr().expose_provenance() | FORWARDED)
    }

    #[inline(always)]
    pub(super) fn is_ready(self) -> bool {
        self.0 & STATE >= FORWARDED
    }

    #[inline(always)]
    pub(super) fn has_inline(self) -> bool {
        self.0 & STATE == INLINE
    }

    /// The newest link of a pending value, or the target of a forwarded one. Otherwise null.
    #[inline(always)]
    pub(super) fn pointer<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0 & !STATE)
    }

    /// This pending word, with `link` as its newest link.
    #[inline(always)]
    pub(super) fn with_link(self, link: NonNull<Link>) -> Self {
        Self(link.as_ptr().expose_provenance() | (self.0 & STATE) | LISTED)
    }
}

const _: () = assert!(EMPTY | LISTED == LISTED && INLINE | LISTED == INLINE);

#[repr(transparent)]
pub(super) struct StateWord(AtomicUsize);

impl StateWord {
    #[inline(always)]
    pub(super) fn new(word: Word) -> Self {
        Self(AtomicUsize::new(word.0))
    }

    /// The word now. `BUSY` counts as pending.
    #[inline(always)]
    pub(super) fn load(&self) -> Word {
        // ORDERING: Acquire meets the Release in `store` and `replace`: we see the body, the
        // count and the links that go with the word.
        Word(self.0.load(Acquire))
    }

    /// The word, once it is not `BUSY`.
    #[inline(always)]
    pub(super) fn settled(&self) -> Word {
        match self.load() {
            Word(BUSY) => self.wait_out_busy(),
            word => word,
        }
    }

    #[cold]
    fn wait_out_busy(&self) -> Word {
        let backoff = Backoff::new();
        loop {
            backoff.snooze();
            let word = self.load();
            if word.0 != BUSY {
                return word;
            }
        }
    }

    /// Takes `BUSY` if the word is still `pending`, which the caller has from `load`.
    #[inline(always)]
    pub(super) fn try_lock(&self, pending: Word) -> bool {
        // ORDERING: Relaxed. No pending word ever comes back, so `load` has acquired all that goes
        // with this one.
        self.0
            .compare_exchange(pending.0, BUSY, Relaxed, Relaxed)
            .is_ok()
    }

    /// Takes `BUSY` and returns the pending word that it replaced, unless the value is ready.
    #[inline(always)]
    pub(super) fn lock(&self) -> Option<Word> {
        loop {
            let word = self.settled();
            if word.is_ready() {
                return None;
            }
            if self.try_lock(word) {
                return Some(word);
            }
        }
    }

    /// Changes one pending word for another.
    #[inline(always)]
    pub(super) fn replace(&self, old: Word, new: Word) -> bool {
        // ORDERING: Release hands the new link to the Acquire in `load`. Later
        // exchanges continue the release sequence.
        self.0
            .compare_exchange(old.0, new.0, Release, Relaxed)
            .is_ok()
    }

    /// Ends `BUSY`, or a sole owner's completion. The block may be freed as soon as this lands.
    #[inline(always)]
    pub(super) fn store(&self, word: Word) {
        // ORDERING: Release hands the body, the count and the links to `load`.
        #[cfg(not(loom))]
        self.0.store(word.0, Release);
        // Loom does not order a plain store against a racing exchange of the same word.
        #[cfg(loom)]
        self.0.swap(word.0, Release);
    }
}
