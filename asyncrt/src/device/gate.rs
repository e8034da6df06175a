//! Lock-free access to something that can be closed, and later replaced.
//!
//! One word holds the epoch, two flags, and the number of threads inside:
//!
//! | Flags | Meaning | Who may touch the content |
//! |---|---|---|
//! | none | vacant | nobody |
//! | `OCCUPIED` | being opened | the opener |
//! | `OCCUPIED`, `OPEN` | open | those inside, to read |
//! | `OCCUPIED` | closing | those inside, to read; then the last one out, to drop it |
//!
//! So the content is dropped after every use of it has ended, and nobody waits for anybody.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::process::abort;

use crate::sync::{AcqRel, Acquire, AtomicUsize, RaceCheck, Relaxed, Release, const_fn};

const EPOCH: usize = 0xff;
const OPEN: usize = 1 << 8;
const OCCUPIED: usize = 1 << 9;
const INSIDE: usize = 1 << 10;

pub(crate) struct Gate<T> {
    word: AtomicUsize,
    content: UnsafeCell<Option<T>>,
    race_check: RaceCheck,
}

// SAFETY: threads share the content by reference, and any of them may drop it.
unsafe impl<T: Send + Sync> Sync for Gate<T> {}

/// Keeps the content alive.
pub(crate) struct Pass<'a, T>(&'a Gate<T>);

fn admits(word: usize, epoch: u8) -> bool {
    word & (OPEN | EPOCH) == OPEN | usize::from(epoch)
}

impl<T> Gate<T> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                word: AtomicUsize::new(0),
                content: UnsafeCell::new(None),
                race_check: RaceCheck::new(),
            }
        }
    }

    /// # Panics
    /// If the last content has not been dropped.
    pub(crate) fn open(&self, epoch: u8, content: T) {
        // ORDERING: Acquire meets the Release that vacated the gate.
        let before = self.word.fetch_or(OCCUPIED, Acquire);
        assert_eq!(before & OCCUPIED, 0, "a gate is opened only when vacant");
        self.race_check.write();
        // SAFETY: the gate was vacant, so the last user of the content has left, and we are the one
        // thread that set `OCCUPIED`. Nobody can enter until `OPEN` is set below.
        unsafe { *self.content.get() = Some(content) };
        // ORDERING: Release hands the content to the Acquire in `enter`.
        self.word
            .swap(OCCUPIED | OPEN | usize::from(epoch), Release);
    }

    pub(crate) fn is_open(&self, epoch: u8) -> bool {
        // ORDERING: Relaxed, as nothing is read on the strength of it.
        admits(self.word.load(Relaxed), epoch)
    }

    pub(crate) fn enter(&self, epoch: u8) -> Option<Pass<'_, T>> {
        // A count that wrapped would let the content be dropped under those inside.
        let one_more = |word: usize| word.checked_add(INSIDE).unwrap_or_else(|| abort());
        let step_in = |word| admits(word, epoch).then(|| one_more(word));
        // ORDERING: Acquire meets the Release in `open`.
        self.word
            .fetch_update(Acquire, Relaxed, step_in)
            .ok()
            .map(|_| Pass(self))
    }

    /// Admits nobody more. Does nothing if `epoch` is not the open one.
    pub(crate) fn close(&self, epoch: u8) {
        if let Some(_pass) = self.enter(epoch) {
            // ORDERING: Relaxed, as dropping the pass follows on the same word.
            self.word.fetch_and(!OPEN, Relaxed);
        }
    }
}

impl<T> Deref for Pass<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.race_check.read();
        // SAFETY: a pass is given only while the gate is open, after the content was stored. It is
        // counted in the word, and the content is taken only when that count reaches zero.
        unsafe { (*self.0.content.get()).as_ref().unwrap_unchecked() }
    }
}

impl<T> Drop for Pass<'_, T> {
    fn drop(&mut self) {
        let gate = self.0;
        // ORDERING: Release puts what we did inside before the last one's Acquire.
        if gate.word.fetch_sub(INSIDE, AcqRel) & !EPOCH == OCCUPIED | INSIDE {
            gate.race_check.write();
            // SAFETY: `OPEN` is clear, so nobody can enter, and the count was 1, so no other pass
            // exists. `OCCUPIED` is still set, which keeps an opener away.
            let content = unsafe { (*gate.content.get()).take() };
            // ORDERING: Release, to the next `open`.
            gate.word.fetch_and(!OCCUPIED, Release);
            drop(content);
        }
    }
}
