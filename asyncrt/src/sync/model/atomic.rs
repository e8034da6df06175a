//! Loom's atomics, made to show loom two races that it would miss.
//!
//! Loom tries two operations in the other order when a write follows another thread's access, but
//! it remembers only the latest access to each atomic. So a thread that loads and then compare-and-swaps
//! hides every earlier load behind its own, and the order in which it goes first is never tried.
//! Here each load first touches a marker, and a write touches the markers of the hidden loads.
//!
//! The other race is with the freeing of the allocation that holds the atomic: see [`heap`].

#![allow(dead_code, reason = "each type has the same methods as std's")]

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use loom::sync::atomic as inner;
use loom::thread::{self, ThreadId};
use smallvec::SmallVec;

use super::heap;

std::thread_local! {
    static MADE: Cell<u64> = const { Cell::new(0) };
}

/// A step that conflicts with the same marker's other steps, and orders no memory.
#[derive(Default)]
struct Marker(loom::sync::Condvar);

impl Marker {
    fn touch(&self) {
        self.0.notify_one();
    }
}

/// Each thread's latest load since the last write, oldest first. It owns no memory, because atomics
/// in slots are never dropped.
#[derive(Default)]
struct Loads(RefCell<SmallVec<[(ThreadId, Marker); loom::MAX_THREADS]>>);

// SAFETY: loom runs all of a model's threads on one real thread, and switches between them only in
// its own operations, across which no borrow is held.
unsafe impl Sync for Loads {}

impl Loads {
    #[track_caller]
    fn load<R>(&self, load: impl FnOnce() -> R) -> R {
        heap::note_use(self);
        let (me, marker) = (thread::current().id(), Marker::default());
        marker.touch();
        let result = load();
        let mut loads = self.0.borrow_mut();
        loads.retain(|(thread, _)| *thread != me);
        loads.push((me, marker));
        result
    }

    #[track_caller]
    fn write<R>(&self, write: impl FnOnce() -> R) -> R {
        heap::note_use(self);
        while let Some((thread, marker)) = self.take_hidden() {
            if thread != thread::current().id() {
                marker.touch();
            }
        }
        let result = write();
        self.0.borrow_mut().clear();
        result
    }

    fn take_hidden(&self) -> Option<(ThreadId, Marker)> {
        let mut loads = self.0.borrow_mut();
        (loads.len() > 1).then(|| loads.remove(0))
    }
}

macro_rules! atomic {
    ($name:ident $(<$param:ident>)?, $value:ty, $($update:ident),*) => {
        pub(crate) struct $name $(<$param>)? {
            inner: inner::$name $(<$param>)?,
            loads: Loads,
            serial: u64,
        }

        impl $(<$param>)? Default for $name $(<$param>)? {
            fn default() -> Self {
                Self::new(Default::default())
            }
        }

        impl $(<$param>)? $name $(<$param>)? {
            #[track_caller]
            pub(crate) fn new(value: $value) -> Self {
                let serial = MADE.replace(MADE.get() + 1);
                Self { inner: inner::$name::new(value), loads: Loads::default(), serial }
            }

            /// Orders atomics by age, which unlike their addresses is the same in a repeated run.
            pub(crate) fn serial(&self) -> u64 {
                self.serial
            }

            #[track_caller]
            pub(crate) fn load(&self, order: Ordering) -> $value {
                self.loads.load(|| self.inner.load(order))
            }

            #[track_caller]
            pub(crate) fn store(&self, value: $value, order: Ordering) {
                self.loads.write(|| self.inner.store(value, order));
            }

            #[track_caller]
            pub(crate) fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.loads.write(|| self.inner.compare_exchange(old, new, success, failure))
            }

            #[track_caller]
            pub(crate) fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, success, failure) {
                        Ok(old) => return Ok(old),
                        Err(now) => old = now,
                    }
                }
                Err(old)
            }

            $(
                #[track_caller]
                pub(crate) fn $update(&self, value: $value, order: Ordering) -> $value {
                    self.loads.write(|| self.inner.$update(value, order))
                }
            )*
        }
    };
}

macro_rules! integers {
    ($($name:ident: $value:ty),*) => {$(
        atomic!($name, $value, swap, fetch_add, fetch_sub, fetch_and, fetch_or, fetch_xor, fetch_min, fetch_max);
    )*};
}

integers!(AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic!(AtomicBool, bool, swap, fetch_and, fetch_or);
atomic!(AtomicPtr<T>, *mut T, swap);

impl<T> AtomicPtr<T> {
    /// A plain write, as far as loom is concerned.
    #[track_caller]
    pub(crate) fn with_mut<R>(&mut self, f: impl FnOnce(&mut *mut T) -> R) -> R {
        self.inner.with_mut(f)
    }
}
