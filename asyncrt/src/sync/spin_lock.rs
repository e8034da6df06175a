//! A spin lock, for data that is locked for every task and seldom contended.
//!
//! It costs one read-modify-write where a mutex costs two. No code of the user's runs under it.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Acquire, AtomicBool, Backoff, RaceCheck, Relaxed, Release};

pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    race_check: RaceCheck,
    data: UnsafeCell<T>,
}

// SAFETY: the lock lends the data to one thread at a time, which may be any thread.
unsafe impl<T: Send> Sync for SpinLock<T> {}

/// It holds no reference to the data, since the next holder may free the lock while `drop` is still
/// returning.
pub(crate) struct Guard<'a, T> {
    locked: &'a AtomicBool,
    data: *mut T,
    borrow: PhantomData<&'a mut T>,
}

impl<T> SpinLock<T> {
    #[inline]
    pub(crate) fn new(data: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            race_check: RaceCheck::new(),
            data: UnsafeCell::new(data),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        // ORDERING: Acquire meets the Release in the last guard's `drop`, and so sees its changes.
        while (self.locked.compare_exchange(false, true, Acquire, Relaxed)).is_err() {
            self.await_release();
        }
        self.race_check.write();
        Guard {
            locked: &self.locked,
            data: self.data.get(),
            borrow: PhantomData,
        }
    }

    #[cold]
    fn await_release(&self) {
        let backoff = Backoff::new();
        // ORDERING: Relaxed, as the compare-and-swap that follows decides.
        while self.locked.load(Relaxed) {
            backoff.snooze();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: we hold the lock, and the result cannot outlive the guard.
        unsafe { &*self.data }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the lock, and the result borrows the one guard exclusively.
        unsafe { &mut *self.data }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // ORDERING: Release hands our changes to the Acquire in the next `lock`.
        #[cfg(not(loom))]
        self.locked.store(false, Release);
        // Loom does not order a plain store against a racing compare-and-swap of the same word.
        #[cfg(loom)]
        self.locked.swap(false, Release);
    }
}
