//! An array of pointers that grows under a shared reference, and is read in a few instructions.
//!
//! Growing copies it. The outgrown copies stay, for whoever is still looking at one, and together
//! are smaller than the last. Nothing here follows the pointers.

use std::ptr::{self, NonNull};

use crate::sync::{Acquire, AtomicPtr, AtomicU64, AtomicUsize, Mutex, Relaxed, Release, capacity};

#[derive(Default)]
struct Entry {
    pointer: AtomicPtr<u8>,
    word: AtomicU64,
}

#[derive(Default)]
pub(super) struct Directory {
    /// The start of one of `copies`, which is at least `len` long.
    entries: AtomicPtr<Entry>,
    len: AtomicUsize,
    /// Each is longer than the one before. None changes its length or is dropped before `self`.
    copies: Mutex<Vec<Vec<Entry>>>,
}

impl Directory {
    /// The pointer at `index`, and the word that goes with it.
    #[inline]
    pub(super) fn get(&self, index: u32) -> Option<(NonNull<u8>, u64)> {
        // ORDERING: each Acquire meets the Release of the same field in `set`. That of `len` makes
        // `entries` a copy at least so long, that of `entries` shows what was copied, and that of
        // `pointer` shows the word and what is pointed at.
        if index as usize >= self.len.load(Acquire) {
            return None;
        }
        // SAFETY: `len` was stored after `entries` led to a copy of that length, later copies are
        // longer, and every copy stays where it is until `self` is dropped.
        let entry = unsafe { &*self.entries.load(Acquire).add(index as usize) };
        let pointer = NonNull::new(entry.pointer.load(Acquire))?;
        Some((pointer, entry.word.load(Relaxed)))
    }

    /// Fills an entry that is empty.
    pub(super) fn set(&self, index: u32, pointer: NonNull<u8>, word: u64) {
        let (mut copies, index) = (self.copies.lock(), index as usize);
        let old = copies.last().map_or(&[][..], Vec::as_slice);
        if index >= old.len() {
            // ORDERING: Relaxed, as entries are written only under the lock that we hold.
            let copied = old.iter().map(|entry| Entry {
                pointer: AtomicPtr::new(entry.pointer.load(Relaxed)),
                word: AtomicU64::new(entry.word.load(Relaxed)),
            });
            let len = (index + 1).next_power_of_two().max(capacity(16, 2));
            let new: Vec<_> = copied
                .chain(std::iter::repeat_with(Entry::default))
                .take(len)
                .collect();
            self.entries.store(new.as_ptr().cast_mut(), Release);
            self.len.store(len, Release);
            copies.push(new);
        }
        let entry = &copies[copies.len() - 1][index];
        entry.word.store(word, Relaxed);
        entry.pointer.store(pointer.as_ptr(), Release);
    }

    /// Empties an entry that has been set.
    pub(super) fn clear(&mut self, index: u32) {
        let copies = self.copies.lock();
        // ORDERING: Relaxed, as no other thread has the directory. Only the last copy is read again.
        (copies[copies.len() - 1][index as usize].pointer).store(ptr::null_mut(), Relaxed);
    }
}
