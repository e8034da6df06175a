//! The reference count, and in its two low bits the kind of value, which never changes.

use crate::sync::{Acquire, AtomicU32, Relaxed, Release};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Any handle may complete it.
    Open = 0,
    /// Only its promise may complete it.
    Promised = 1,
    /// Another value will hold its payload.
    Indirect = 2,
    /// It shares a block with the task that computes it.
    Node = 3,
}

const KIND: u32 = 0b11;
const ONE: u32 = 4;
/// Half the range, so that racing increments abort long before the count can wrap.
const LIMIT: u32 = u32::MAX / 2;

#[repr(transparent)]
pub(super) struct Count(AtomicU32);

impl Count {
    #[inline(always)]
    pub(super) fn new(references: u32, kind: Kind) -> Self {
        Self(AtomicU32::new(references * ONE + kind as u32))
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> Kind {
        // ORDERING: Relaxed, as these bits never change.
        match self.0.load(Relaxed) & KIND {
            0 => Kind::Open,
            1 => Kind::Promised,
            2 => Kind::Indirect,
            _ => Kind::Node,
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> u32 {
        // ORDERING: Acquire meets the Release in `release`: if we are alone, all that the others
        // did with the value has happened, including their taking `BUSY`.
        self.0.load(Acquire) / ONE
    }

    /// Adds references. The caller must hold one. Aborts past 2^29, as nothing else is sound.
    #[inline(always)]
    pub(super) fn add(&self, references: usize) {
        // ORDERING: Relaxed, as the caller's own reference keeps the count from reaching zero, and
        // a new one reaches another thread only through something that synchronises.
        if references > (LIMIT / ONE) as usize
            || self.0.fetch_add(references as u32 * ONE, Relaxed) > LIMIT - references as u32 * ONE
        {
            std::process::abort();
        }
    }

    /// Gives up a reference, unless it is the last: then it stays, and the result is true.
    #[inline(always)]
    #[must_use = "the last reference must be disposed of"]
    pub(super) fn release(&self) -> bool {
        if self.get() == 1 {
            return true;
        }
        // ORDERING: Release puts our use of the value before the last holder's Acquire.
        let before = self.0.fetch_sub(ONE, Release);
        if before >= 2 * ONE {
            return false;
        }
        self.restore(before);
        true
    }

    /// Takes back a reference that turned out to be the last.
    #[cold]
    fn restore(&self, word: u32) {
        // ORDERING: Acquire meets the Release in `release`. Nobody else can reach the count now.
        self.0.swap(word, Acquire);
    }
}
