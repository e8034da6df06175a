//! A node's state word.
//!
//! A query's node is in one of three phases. Only an edit moves it up the table, and only the holder
//! of its claim, or the finder of its cycle, moves it down.
//!
//! | Phase | Bits | Meaning |
//! |---|---|---|
//! | dirty | `DIRTY` | It must run: it never has, it was invalidated, or an input that it read changed. |
//! | suspect | neither | Something that it read is not fresh, or was not at some edit. |
//! | fresh | `FRESH` | Its last run holds for the present inputs, and so do those of all that it read. |
//!
//! An input's node is always fresh.

use std::ops::BitOr;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) struct State(pub(super) u32);

impl State {
    pub(super) const NONE: Self = Self(0);
    /// The slot holds a key.
    pub(super) const LIVE: Self = Self(1);
    pub(super) const FRESH: Self = Self(1 << 1);
    pub(super) const DIRTY: Self = Self(1 << 2);
    /// An input is set, or the result of a query's last run is there.
    pub(super) const VALUE: Self = Self(1 << 3);
    /// One thread is checking or running it.
    pub(super) const CLAIMED: Self = Self(1 << 4);
    /// The claim is in the graph of waits, and must be released under that graph's lock.
    pub(super) const WATCHED: Self = Self(1 << 5);
    /// It, or something that it read at any depth, may have reports.
    pub(super) const REPORTS: Self = Self(1 << 6);
    /// Its last run was ended by a cycle.
    pub(super) const MEMBER: Self = Self(1 << 7);
    /// Its value was computed again after an eviction, and so is not the one that its readers saw.
    pub(super) const REFILLED: Self = Self(1 << 8);

    /// A value that may be handed out.
    pub(super) const READY: Self = Self(Self::FRESH.0 | Self::VALUE.0);

    /// Whether all of `bits` are set.
    #[inline]
    pub(super) fn has(self, bits: Self) -> bool {
        self.0 & bits.0 == bits.0
    }

    #[inline]
    pub(super) fn only(self, bits: Self) -> Self {
        Self(self.0 & bits.0)
    }

    #[inline]
    pub(super) fn without(self, bits: Self) -> Self {
        Self(self.0 & !bits.0)
    }
}

impl BitOr for State {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
