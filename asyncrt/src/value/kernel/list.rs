//! Adding a waiter to a pending value.
//!
//! A waiter that races the completer is never lost, and never runs twice, because both must change
//! the state word. If the waiter's change comes first, the word that the completer takes leads to
//! it. If the completer's comes first, the waiter's fails; it spins until `BUSY` ends, finds the
//! value ready, and is told to serve itself.

use std::iter;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::cell::{Cell, INLINE_ROOM};
use super::destroy::Last;
use super::link::Link;
use super::node::VTable;
use super::state::Word;

/// The room for the inline waiter's closure.
pub(in crate::value) type InlineSpace = [MaybeUninit<u64>; INLINE_WORDS];
pub(super) const INLINE_WORDS: usize = 3;

/// The first waiter, in the body. The completer moves it into a `Waiter<InlineSpace>` from the slab.
#[repr(C)]
pub(in crate::value) struct InlineWaiter {
    pub(super) vtable: &'static VTable,
    pub(super) closure: InlineSpace,
}

const _: () = assert!(size_of::<InlineWaiter>() <= INLINE_ROOM.size());
const _: () = assert!(align_of::<InlineWaiter>() <= INLINE_ROOM.align());

/// A pending value whose `BUSY` we hold.
#[must_use = "other threads spin until the value is unlocked"]
pub(in crate::value) struct Locked {
    cell: Cell,
    /// What unlocking will store.
    word: Word,
}

impl Cell {
    /// Adds a waiter without locking. If the value is ready, it returns false and the link is still
    /// the caller's.
    ///
    /// # Safety
    /// The caller has a reference, and gives up `link`, which is [fit to fire](Link#firing).
    #[inline]
    #[must_use = "a waiter that was not added must be served"]
    pub(in crate::value) unsafe fn push(self, link: NonNull<Link>) -> bool {
        // SAFETY: the caller's reference keeps the value allocated.
        let state = unsafe { &self.header().state };
        loop {
            let word = state.load_unlocked();
            if word.is_ready() {
                return false;
            }
            // SAFETY: the link is not in the list yet, so it is still the caller's (rule 5).
            unsafe { (*link.as_ptr()).next = word.pointer() };
            if state.replace(word, word.with_link(link)) {
                return true;
            }
        }
    }

    /// Takes `BUSY`, unless the value is ready.
    ///
    /// # Safety
    /// The caller has a reference until it unlocks.
    #[inline]
    pub(in crate::value) unsafe fn lock(self) -> Option<Locked> {
        // SAFETY: the caller's reference keeps the value allocated.
        let word = unsafe { self.header() }.state.lock()?;
        Some(Locked { cell: self, word })
    }

    /// Makes `closure` the inline waiter, and leaves the value locked. It gives the closure back if
    /// that does not fit, or if the value is anything but `EMPTY`.
    ///
    /// # Safety
    /// The caller has a reference until it unlocks. `vtable` can run a `Waiter<InlineSpace>` that
    /// holds an `F`.
    #[inline]
    pub(in crate::value) unsafe fn lock_with_inline<F: Send + 'static>(
        self,
        vtable: &'static VTable,
        closure: F,
    ) -> Result<Locked, F> {
        let fits = size_of::<F>() <= size_of::<InlineSpace>()
            && align_of::<F>() <= align_of::<InlineSpace>();
        // SAFETY: the caller's reference keeps the value allocated.
        let header = unsafe { self.header() };
        if !(fits && header.state.load() == Word::EMPTY && header.state.try_lock(Word::EMPTY)) {
            return Err(closure);
        }
        header.race_check.write();
        let slot = self.body::<InlineWaiter>();
        // SAFETY: `BUSY` gives us the body (rule 3). It was `EMPTY`, so it holds nothing and has
        // room for an inline waiter, in which the closure fits.
        unsafe {
            (&raw mut (*slot).vtable).write(vtable);
            (&raw mut (*slot).closure).cast::<F>().write(closure);
        }
        Ok(Locked {
            cell: self,
            word: Word::INLINE,
        })
    }

    /// Whether the value has an inline waiter, and its links, newest first. Links that are added
    /// meanwhile are missed.
    ///
    /// # Safety
    /// The value is pending and allocated, and stays so for as long as the links are used.
    pub(in crate::value) unsafe fn waiters(self) -> (bool, impl Iterator<Item = NonNull<Link>>) {
        // SAFETY: the caller keeps the value allocated.
        let word = unsafe { self.header() }.state.load_unlocked();
        // SAFETY: listed links stay allocated and unchanged until the value completes (rule 5).
        let older = |link: &NonNull<Link>| NonNull::new(unsafe { (*link.as_ptr()).next });
        let links = iter::successors(NonNull::new(word.pointer()), older);
        (word.has_inline(), links)
    }

    /// The newest link's address, or null, as a hint: it may have been freed already.
    ///
    /// # Safety
    /// The caller has a reference.
    #[inline]
    pub(in crate::value) unsafe fn newest_link(self) -> *const Link {
        // SAFETY: the caller's reference keeps the value allocated.
        unsafe { self.header() }.state.load().pointer()
    }
}

impl Locked {
    /// The newest link, which no completer can touch while we hold the lock.
    #[inline]
    pub(in crate::value) fn newest(&self) -> Option<NonNull<Link>> {
        NonNull::new(self.word.pointer())
    }

    /// # Safety
    /// The caller gives up `link`, which is [fit to fire](Link#firing).
    #[inline]
    pub(in crate::value) unsafe fn push(&mut self, link: NonNull<Link>) {
        // SAFETY: the link is not in the list yet, so it is still the caller's (rule 5).
        unsafe { (*link.as_ptr()).next = self.word.pointer() };
        self.word = self.word.with_link(link);
    }

    #[inline]
    pub(in crate::value) fn unlock(self) {
        // SAFETY: whoever took the lock has a reference until now.
        unsafe { self.cell.header() }.state.store(self.word);
    }

    /// Gives up the caller's reference, and then unlocks. The other way round, a completer could
    /// come between the two, and the waiter would find the value shared with its own old handle.
    ///
    /// # Safety
    /// The caller owns a reference, other than the producer's, and does not use it again.
    #[inline]
    #[must_use = "the last reference must be disposed of"]
    pub(in crate::value) unsafe fn unlock_giving_up(self) -> Option<Last> {
        // SAFETY: the reference is ours to give up. After that `BUSY` keeps the value allocated
        // (rule 2), and the store that ends it is our last access.
        unsafe {
            let last = self.cell.release();
            self.cell.header().state.store(self.word);
            last
        }
    }
}
