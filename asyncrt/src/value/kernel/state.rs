//! The state word: three bits of state beside a pointer. Only this module touches the bits.
//!
//! | State | Meaning | Pointer | Moves to |
//! |---|---|---|---|
//! | 0 `EMPTY` | pending, no waiter, body free | null | 1, 2, or ready |
//! | 1 `BUSY` | pending, and one thread has the body and the list | null | 0, 2, 3, or ready |
//! | 2 `LISTED` | pending, no inline waiter; a node with a task starts here | newest link, or null | 1, 2, or ready |
//! | 3 `INLINE` | pending, first waiter in the body | newest link, or null | 1, 3, or ready |
//! | 5 `FORWARDED` | ready, and another value holds the payload | that value | |
//! | 6 `AVAILABLE` | ready, payload in the body | null | |
//! | 7 `ERROR` | ready, diagnostic in the body | null | |
//!
//! A link is added by one compare-and-swap, which reads no other link, so it cannot meet one that
//! a completer has freed.
//!
//! `BUSY` is a spin lock. A completer holds it to move the payload in and walk the list once. A waiter holds it to write
//! itself into the body, to look at the newest link, or to give up its reference as it joins the
//! list. No closure, waker or destructor of the user's runs under it, though its holder may
//! allocate, and tell a recorder. The owner of the only reference has nobody to exclude, and goes
//! from pending to ready without it.

use std::ptr::{self, NonNull};

use crate::sync::{Acquire, AtomicUsize, Backoff, Relaxed, Release};

const EMPTY: usize = 0;
const BUSY: usize = 1;
const LISTED: usize = 2;
const INLINE: usize = 3;
const FORWARDED: usize = 5;
const AVAILABLE: usize = 6;
const ERROR: usize = 7;
const STATE: usize = 0b111;

/// One value of the state word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Word(usize);

impl Word {
    pub(super) const EMPTY: Self = Self(EMPTY);
    /// Pending with no waiter, and with a task's state in the body.
    pub(super) const OCCUPIED: Self = Self(LISTED);
    /// Pending, with the inline waiter and no other.
    pub(super) const INLINE: Self = Self(INLINE);
    pub(super) const AVAILABLE: Self = Self(AVAILABLE);
    pub(super) const ERROR: Self = Self(ERROR);

    fn pointing_to<T>(target: NonNull<T>, state: usize) -> Self {
        const { assert!(align_of::<T>() > STATE) };
        Self(target.as_ptr().expose_provenance() | state)
    }

    pub(super) fn forwarded<T>(holder: NonNull<T>) -> Self {
        Self::pointing_to(holder, FORWARDED)
    }

    /// This pending word, with `link` as its newest link.
    #[inline]
    pub(super) fn with_link<T>(self, link: NonNull<T>) -> Self {
        const { assert!(EMPTY | LISTED == LISTED && INLINE | LISTED == INLINE) };
        Self::pointing_to(link, (self.0 & STATE) | LISTED)
    }

    #[inline]
    pub(super) fn is_ready(self) -> bool {
        self.0 & STATE >= FORWARDED
    }

    #[inline]
    pub(super) fn has_inline(self) -> bool {
        self.0 & STATE == INLINE
    }

    /// The newest link of a pending value, or where a forwarded one's payload is. Otherwise null.
    #[inline]
    pub(super) fn pointer<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0 & !STATE)
    }
}

#[repr(transparent)]
pub(super) struct StateWord(AtomicUsize);

impl StateWord {
    #[inline]
    pub(super) fn new(word: Word) -> Self {
        Self(AtomicUsize::new(word.0))
    }

    /// The word now. `BUSY` counts as pending.
    #[inline]
    pub(super) fn load(&self) -> Word {
        // ORDERING: Acquire meets the Release in `store` and `replace`: we see the body, the
        // count and the links that go with the word.
        Word(self.0.load(Acquire))
    }

    /// The word, once it is not `BUSY`.
    #[inline]
    pub(super) fn load_unlocked(&self) -> Word {
        match self.load() {
            Word(BUSY) => self.spin(),
            word => word,
        }
    }

    #[cold]
    fn spin(&self) -> Word {
        let backoff = Backoff::new();
        loop {
            backoff.snooze();
            let word = self.load();
            if word.0 != BUSY {
                return word;
            }
        }
    }

    /// Takes `BUSY` if the word is still `pending`.
    #[inline]
    pub(super) fn try_lock(&self, pending: Word) -> bool {
        // ORDERING: Acquire meets the Release in `store`. Since the caller loaded the word, another
        // thread may have locked it and put the same word back.
        self.0
            .compare_exchange(pending.0, BUSY, Acquire, Relaxed)
            .is_ok()
    }

    /// Takes `BUSY` and returns the pending word that it replaced, unless the value is ready.
    #[inline]
    pub(super) fn lock(&self) -> Option<Word> {
        loop {
            let word = self.load_unlocked();
            if word.is_ready() {
                return None;
            }
            if self.try_lock(word) {
                return Some(word);
            }
        }
    }

    /// Changes one pending word for another, if the word is still `old`.
    #[inline]
    pub(super) fn replace(&self, old: Word, new: Word) -> bool {
        // ORDERING: Release hands the new link to the Acquire in `load`. A later compare-and-swap
        // continues the release sequence, and a thread that locks acquires it and releases it again
        // in `store`. Either way, whoever sees a newer link sees this one too.
        self.0
            .compare_exchange(old.0, new.0, Release, Relaxed)
            .is_ok()
    }

    /// Ends `BUSY`, or a sole owner's completion. The value may be freed as soon as this lands.
    #[inline]
    pub(super) fn store(&self, word: Word) {
        // ORDERING: Release hands the body, the count and the links to `load` and `try_lock`.
        #[cfg(not(loom))]
        self.0.store(word.0, Release);
        // Loom does not order a plain store against a racing compare-and-swap of the same word. The swap
        // also continues a release sequence, which the proof in `replace` does not rely on.
        #[cfg(loom)]
        self.0.swap(word.0, Release);
    }
}
