//! A hash index of 32-bit ids, whose lookups take no lock and write nothing.
//!
//! It is an array of words, probed linearly. A word is written once:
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
const SMALL: usize = capacity(1 << 18, 0);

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

/// Where a probe starts. Using the high bits keeps the entries in order when they are copied.
#[inline]
fn home(words: &[AtomicU64], hash: u32) -> usize {
    ((u64::from(hash) * words.len() as u64) >> 32) as usize
}

/// The length that keeps `entries` to five eighths of the words.
fn words_for(entries: usize) -> usize {
    (entries.div_ceil(5) * 8)
        .next_power_of_two()
        .max(LEAST_WORDS)
}

/// An array that no other thread can see yet.
fn build(len: usize, entries: impl Iterator<Item = u64>) -> Words {
    let words: Words = (0..len).map(|_| AtomicU64::new(EMPTY)).collect();
    for entry in entries {
        let mut at = home(&words, hash_of(entry));
        // ORDERING: Relaxed, as the array is published as a whole.
        while words[at].load(Relaxed) != EMPTY {
            at = (at + 1) & (len - 1);
        }
        words[at].store(entry, Relaxed);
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
        let words = self.words();
        let mut at = home(words, hash);
        loop {
            // ORDERING: Acquire meets the Release in `insert`, for what the id stands for.
            let word = words[at].load(Acquire);
            let id = id_of(word)?;
            if hash_of(word) == hash
                && let Some(found) = matching(id)
            {
                return Some(found);
            }
            at = (at + 1) & (words.len() - 1);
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
        let mut words = self.words();
        let mut at = home(words, hash);
        loop {
            // ORDERING: Release hands what `id` stands for to the Acquire in `find`, in `reserve`,
            // and here, where it is on the load and on a failure.
            let word = match words[at].load(Acquire) {
                EMPTY => words[at]
                    .compare_exchange(EMPTY, entry(hash, id), Release, Acquire)
                    .err()?,
                word => word,
            };
            let Some(other) = id_of(word) else {
                drop(self.reserved.lock());
                words = self.words();
                at = home(words, hash);
                continue;
            };
            if hash_of(word) == hash
                && let Some(found) = matching(other)
            {
                return Some(found);
            }
            at = (at + 1) & (words.len() - 1);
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
