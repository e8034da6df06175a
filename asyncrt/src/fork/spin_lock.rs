//! A lock for data that one thread uses all the time and others seldom.
//!
//! Taking and releasing it costs one read-modify-write, where a mutex costs two. It is held only
//! to move a bounded number of words or to grow a buffer, and no user's code runs under it.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::sync::{Acquire, AtomicBool, Backoff, RaceCheck, Relaxed, Release};

pub(super) struct SpinLock<T> {
    locked: AtomicBool,
    race_check: RaceCheck,
    data: UnsafeCell<T>,
}

// SAFETY: only a guard reaches the data, and there is one guard at a time, on any thread.
unsafe impl<T: Send> Sync for SpinLock<T> {}

pub(super) struct Guard<'a, T>(&'a SpinLock<T>, PhantomData<&'a mut T>);

impl<T> SpinLock<T> {
    pub(super) fn new(data: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            race_check: RaceCheck::new(),
            data: UnsafeCell::new(data),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        // ORDERING: Acquire meets the Release in the last guard's `drop`, which hands over the data.
        while self
            .locked
            .compare_exchange(false, true, Acquire, Relaxed)
            .is_err()
        {
            self.await_release();
        }
        self.race_check.write();
        Guard(self, PhantomData)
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
        // SAFETY: our compare-and-swap found the lock free, so until we drop there is no other guard.
        unsafe { &*self.0.data.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: our compare-and-swap found the lock free, so until we drop there is no other guard, and the
        // result borrows this one exclusively.
        unsafe { &mut *self.0.data.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // ORDERING: Release hands the data to the Acquire in the next `lock`.
        self.0.locked.store(false, Release);
    }
}
