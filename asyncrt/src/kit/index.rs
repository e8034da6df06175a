//! A hash index of 32-bit ids, whose lookups take no lock and write nothing.
//!
//! It is an array of words. A probe starts at the hash's low bits, so that consecutive hashes fill
//! consecutive words, and goes on in steps that depend on all of its bits, so that no pattern in the
//! low ones costs more than a step or two. A word is written once:
//!
//! | Word | Meaning | Written by |
//! |---|---|---|
//! | [`EMPTY`] | the probe ends here | |
//! | hash and id | an entry | the compare-and-swap of `insert` |
//! | [`MOVED`] | it was empty when the array was outgrown | the compare-and-swap of `grow` |
//!
//! `grow` closes each empty word and copies each entry, so an insertion either is copied or meets
//! `MOVED` and starts again in the next array. Two insertions of one key probe the same words in the
//! same order, so the later one meets the earlier one's entry. An outgrown array stays readable
//! until [`Index::trim`].
//!
//! The index knows nothing of keys, and runs its caller's comparisons under no lock.

use std::sync::OnceLock;

use crate::sync::{Acquire, AtomicU64, AtomicUsize, Mutex, Relaxed, Release, capacity};

const EMPTY: u64 = 0;
const MOVED: u64 = 1 << 32;

const LEAST_WORDS: usize = capacity(16, 4);
/// Arrays below this many words grow fourfold, which copies and keeps a third as much as doubling.
const SMALL: usize = capacity(1 << 16, 0);

type Words = Box<[AtomicU64]>;

pub(crate) struct Index {
    /// Each is at least twice the one before.
    arrays: [OnceLock<Words>; 32],
    current: AtomicUsize,
    /// How many entries there is sure to be room for. It is held while the index grows.
    reserved: Mutex<usize>,
}

/// The low half is `id + 1`, which sets an entry apart from the other words.
fn entry(hash: u32, id: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(id + 1)
}

#[inline]
fn id_of(word: u64) -> Option<u32> {
    (word as u32).checked_sub(1)
}

#[inline]
fn hash_of(word: u64) -> u32 {
    (word >> 32) as u32
}

/// The words to try for a hash, in order. It comes to each word before it repeats one.
struct Probe<'a> {
    words: &'a [AtomicU64],
    hash: u32,
    at: usize,
}

impl<'a> Probe<'a> {
    #[inline]
    fn new(words: &'a [AtomicU64], hash: u32) -> Self {
        let at = hash as usize;
        Self { words, hash, at }
    }

    #[inline]
    fn word(&self) -> &'a AtomicU64 {
        &self.words[self.at & (self.words.len() - 1)]
    }

    #[inline]
    fn advance(&mut self) {
        let step = u64::from(self.hash).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        self.at = self.at.wrapping_add(step as usize | 1);
    }
}

/// The length that keeps `entries` to thirteen sixteenths of the words.
fn words_for(entries: usize) -> usize {
    let words = entries + (entries * 3).div_ceil(13);
    words.next_power_of_two().max(LEAST_WORDS)
}

/// An array that no other thread can see yet.
fn build(len: usize, entries: impl Iterator<Item = u64>) -> Words {
    let words: Words = (0..len).map(|_| AtomicU64::new(EMPTY)).collect();
    for entry in entries {
        let mut probe = Probe::new(&words, hash_of(entry));
        // ORDERING: Relaxed, as the array is published as a whole.
        while probe.word().load(Relaxed) != EMPTY {
            probe.advance();
        }
        probe.word().store(entry, Relaxed);
    }
    words
}

impl Default for Index {
    fn default() -> Self {
        Self::holding(build(LEAST_WORDS, std::iter::empty()), 0)
    }
}

impl Index {
    fn holding(words: Words, reserved: usize) -> Self {
        let mut arrays = std::array::from_fn(|_| OnceLock::new());
        arrays[0] = words.into();
        Self {
            arrays,
            current: AtomicUsize::new(0),
            reserved: Mutex::new(reserved),
        }
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        // ORDERING: Acquire meets the Release in `reserve`, for the copied entries and what their
        // ids stand for.
        let current = self.current.load(Acquire) % self.arrays.len();
        self.arrays[current].get().expect("it is set before use")
    }

    /// The first answer of `matching` among the ids that were inserted with `hash`.
    #[inline]
    pub(crate) fn find<R>(
        &self,
        hash: u32,
        mut matching: impl FnMut(u32) -> Option<R>,
    ) -> Option<R> {
        let mut probe = Probe::new(self.words(), hash);
        loop {
            // ORDERING: Acquire meets the Release in `insert`, for what the id stands for.
            let word = probe.word().load(Acquire);
            let id = id_of(word)?;
            if hash_of(word) == hash
                && let Some(found) = matching(id)
            {
                return Some(found);
            }
            probe.advance();
        }
    }

    /// Adds `id`, unless `matching` has an answer for an id that is there, which is then returned.
    /// Room must have been [reserved](Self::reserve).
    #[inline]
    pub(crate) fn insert<R>(
        &self,
        hash: u32,
        id: u32,
        mut matching: impl FnMut(u32) -> Option<R>,
    ) -> Option<R> {
        let mut probe = Probe::new(self.words(), hash);
        loop {
            // ORDERING: Release hands what `id` stands for to the Acquire in `find`, in `reserve`,
            // and here, where it is on the load and on a failure.
            let word = match probe.word().load(Acquire) {
                EMPTY => probe
                    .word()
                    .compare_exchange(EMPTY, entry(hash, id), Release, Acquire)
                    .err()?,
                word => word,
            };
            let Some(other) = id_of(word) else {
                drop(self.reserved.lock());
                probe = Probe::new(self.words(), hash);
                continue;
            };
            if hash_of(word) == hash
                && let Some(found) = matching(other)
            {
                return Some(found);
            }
            probe.advance();
        }
    }

    /// Makes room for `more` entries beyond those reserved so far.
    pub(crate) fn reserve(&self, more: usize) {
        let mut reserved = self.reserved.lock();
        *reserved += more;
        let (old, needed) = (self.words(), words_for(*reserved));
        if needed <= old.len() {
            return;
        }
        // ORDERING: Acquire, on the load and on a failure, meets the Release in `insert`, so that
        // the store below passes on what the ids stand for. `MOVED` carries nothing.
        let close = |word: &AtomicU64| match word.load(Acquire) {
            EMPTY => word.compare_exchange(EMPTY, MOVED, Relaxed, Acquire).err(),
            entry => Some(entry),
        };
        let least = if old.len() < SMALL { 4 * old.len() } else { 0 };
        let new = build(needed.max(least), old.iter().filter_map(close));
        // ORDERING: Relaxed, as only the lock's holder writes it.
        let next = self.current.load(Relaxed) + 1;
        self.arrays[next].get_or_init(|| new);
        // ORDERING: Release, to `words`.
        self.current.store(next, Release);
    }
}

#[cfg(feature = "query")]
impl Index {
    /// Whether it holds outgrown arrays.
    pub(crate) fn has_grown(&self) -> bool {
        self.arrays[1].get().is_some()
    }

    /// Frees the outgrown arrays.
    pub(crate) fn trim(&mut self) {
        // ORDERING: Relaxed, here and in `retain`, as no other thread has the index.
        let current = self.current.load(Relaxed);
        if current > 0 {
            let words = self.arrays[current].take().expect("it is set before use");
            let reserved = *self.reserved.lock();
            *self = Self::holding(words, reserved);
        }
    }

    /// Keeps the ids that `keep` accepts, in an array with room for `reserved` entries in all.
    pub(crate) fn retain(&mut self, reserved: usize, keep: impl Fn(u32) -> bool) {
        let words = self.words().iter().map(|word| word.load(Relaxed));
        let kept = words.filter(|&word| id_of(word).is_some_and(&keep));
        *self = Self::holding(build(words_for(reserved), kept), reserved);
    }
}
