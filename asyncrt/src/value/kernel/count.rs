//! The reference count, and in its two low bits the kind of value, which never changes.

use crate::sync::{Acquire, AtomicU32, Relaxed, Release};

/// Who may complete a value, and how it was allocated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::value) enum Kind {
    /// It has no producer, and any handle may complete it.
    Open = 0,
    /// Its promise is its producer.
    Promised = 1,
    /// A client allocated it, with a [`VTable`](super::VTable) that says how to free it.
    Node = 2,
}

const KIND: u32 = 0b11;
const ONE: u32 = 4;
/// Half the range, so that racing increments abort long before the count can wrap.
const LIMIT: u32 = u32::MAX / 2;

#[repr(transparent)]
pub(super) struct Count(AtomicU32);

impl Count {
    #[inline]
    pub(super) fn new(references: u32, kind: Kind) -> Self {
        Self(AtomicU32::new(references * ONE + kind as u32))
    }

    #[inline]
    pub(super) fn kind(&self) -> Kind {
        // ORDERING: Relaxed, as these bits never change.
        match self.0.load(Relaxed) & KIND {
            0 => Kind::Open,
            1 => Kind::Promised,
            _ => Kind::Node,
        }
    }

    #[inline]
    pub(super) fn get(&self) -> u32 {
        // ORDERING: Acquire meets the Release in `release`. If we read 1, all that the other owners
        // did before they let go has happened. One that let go under `BUSY` may still hold the
        // lock, but our next load of the state word sees that `BUSY`, or what came after it.
        self.0.load(Acquire) / ONE
    }

    /// Adds references, for a caller that has one. Aborts past 2^29, as nothing else is sound.
    #[inline]
    pub(super) fn add(&self, references: usize) {
        // ORDERING: Relaxed, as the caller's own reference keeps the count from reaching zero, and
        // a new one reaches another thread only through something that synchronises.
        if references > (LIMIT / ONE) as usize
            || self.0.fetch_add(references as u32 * ONE, Relaxed) > LIMIT - references as u32 * ONE
        {
            std::process::abort();
        }
    }

    /// Gives up a reference, unless it is the last: then the count stays 1, and the result is true.
    ///
    /// The last reference is kept because a pending value outlives it: its waiters are given
    /// references to the `Abandoned` error, and those are made from this one.
    #[inline]
    #[must_use = "the last reference must be disposed of"]
    pub(super) fn release(&self) -> bool {
        if self.get() == 1 {
            return true;
        }
        // ORDERING: Release puts our use of the value before the last owner's Acquire, in `get` or
        // `restore`.
        let before = self.0.fetch_sub(ONE, Release);
        if before >= 2 * ONE {
            return false;
        }
        self.restore(before);
        true
    }

    /// Takes back a reference that turned out to be the last, as another owner let go just before.
    #[cold]
    fn restore(&self, word: u32) {
        // ORDERING: Acquire meets the Release in the other owners' `release`. Nobody changes the
        // count meanwhile, since that takes a reference.
        self.0.swap(word, Acquire);
    }
}
