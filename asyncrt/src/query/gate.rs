//! A readers-writer lock whose writer first asks the readers to leave, and whose waits are the pool's.
//!
//! A waiting writer keeps new readers out. Everything is decided under one mutex, which is taken
//! twice by each read or edit and never by a query.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use super::threads::Threads;
use crate::pool::Signal;
use crate::sync::{Arc, AtomicBool, Mutex, MutexGuard, RaceCheck, Relaxed};

pub(super) struct Gate<T> {
    content: UnsafeCell<T>,
    race: RaceCheck,
    users: Mutex<Users>,
    /// Whether there is a writer, waiting or inside.
    ///
    /// ORDERING: Relaxed. It is written under the mutex. A reader must not miss it, and does not:
    /// the writer's `hurry` comes after the store, and passes it on by the alarm's Release to a
    /// reader that is running, and by the lock of `Watched` to one that is about to block.
    wanted: AtomicBool,
}

// SAFETY: as with any readers-writer lock, readers on several threads share the content, and a
// writer on any thread has it alone. The mutex orders each after the last that conflicts with it.
unsafe impl<T: Send + Sync> Sync for Gate<T> {}

#[derive(Default)]
struct Users {
    readers: usize,
    /// Waiting or inside.
    writers: usize,
    writing: bool,
    blocked: Vec<Arc<Signal>>,
}

impl Users {
    fn wake_all(&mut self) {
        self.blocked.drain(..).for_each(|signal| signal.set());
    }
}

impl<T> Gate<T> {
    pub(super) fn new(content: T) -> Self {
        Self {
            content: UnsafeCell::new(content),
            race: RaceCheck::new(),
            users: Mutex::default(),
            wanted: AtomicBool::new(false),
        }
    }

    /// Whether the readers should leave.
    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    fn lock_when(&self, threads: Threads, ready: fn(&Users) -> bool) -> MutexGuard<'_, Users> {
        loop {
            let mut users = self.users.lock();
            if ready(&users) {
                return users;
            }
            let signal = Signal::new(1);
            users.blocked.push(signal.clone());
            drop(users);
            threads.block(&signal);
        }
    }

    pub(super) fn read(&self, threads: Threads) -> Reading<'_, T> {
        self.lock_when(threads, |users| users.writers == 0).readers += 1;
        Reading(self)
    }

    /// For a thread that is inside a read already, and so must not wait behind a writer.
    pub(super) fn read_again(&self) -> Reading<'_, T> {
        let mut users = self.users.lock();
        assert!(users.readers > 0, "the caller is inside a read");
        users.readers += 1;
        Reading(self)
    }

    /// Calls `hurry` if there are readers to wait for.
    pub(super) fn write(&self, threads: Threads, hurry: impl FnOnce()) -> Writing<'_, T> {
        let mut users = self.users.lock();
        users.writers += 1;
        self.wanted.store(true, Relaxed);
        let has_readers = users.readers > 0;
        drop(users);
        if has_readers {
            hurry();
        }
        let is_free = |users: &Users| users.readers == 0 && !users.writing;
        self.lock_when(threads, is_free).writing = true;
        self.race.write();
        Writing(self)
    }
}

pub(super) struct Reading<'a, T>(&'a Gate<T>);

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.race.read();
        // SAFETY: this guard is counted in `readers`. It was counted while no writer was inside,
        // and none enters until the count is zero.
        unsafe { &*self.0.content.get() }
    }
}

impl<T> Drop for Reading<'_, T> {
    fn drop(&mut self) {
        let mut users = self.0.users.lock();
        users.readers -= 1;
        if users.readers == 0 {
            users.wake_all();
        }
    }
}

pub(super) struct Writing<'a, T>(&'a Gate<T>);

impl<T> Deref for Writing<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: `writing` keeps every other guard out, and this one is borrowed.
        unsafe { &*self.0.content.get() }
    }
}

impl<T> DerefMut for Writing<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard set `writing` when there were no readers. Until it is dropped no other
        // guard is made, and it is borrowed mutably.
        unsafe { &mut *self.0.content.get() }
    }
}

impl<T> Drop for Writing<'_, T> {
    fn drop(&mut self) {
        let mut users = self.0.users.lock();
        users.writing = false;
        users.writers -= 1;
        self.0.wanted.store(users.writers > 0, Relaxed);
        users.wake_all();
    }
}
