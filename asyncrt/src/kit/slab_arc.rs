//! A reference-counted pointer into the slab.
//!
//! A memo's keys stay long, and are made between short-lived futures. In the global allocator each
//! could keep a page of its own resident.

use std::alloc::Layout;
use std::any::Any;
use std::fmt::Debug;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use crate::sync::{AcqRel, Arc, AtomicUsize, Relaxed};
use crate::task::slab;

struct Inner<T: ?Sized> {
    /// ORDERING: each drop's Release puts its owner's uses before the last drop's Acquire. A clone
    /// is Relaxed, as it reaches another thread only by synchronising.
    count: AtomicUsize,
    content: T,
}

/// Each owns one unit of the count, which keeps the allocation and its content alive.
pub(super) struct SlabArc<T: ?Sized>(NonNull<Inner<T>>);

// SAFETY: any owner may drop the content, and `new` takes only what is `Send` and `Sync`.
unsafe impl<T: ?Sized> Send for SlabArc<T> {}
// SAFETY: a shared one gives the shared content or a clone, and `new` takes only what is `Send` and `Sync`.
unsafe impl<T: ?Sized> Sync for SlabArc<T> {}

impl<T: Send + Sync> SlabArc<T> {
    #[inline]
    pub(super) fn new(content: T) -> Self {
        let inner = slab::allocate(Layout::new::<Inner<T>>()).cast();
        let count = AtomicUsize::new(1);
        // SAFETY: the memory is fresh, and has this layout.
        unsafe { inner.write(Inner { count, content }) };
        Self(inner)
    }
}

/// A memo's key, of any type.
pub(super) trait Key: Debug {
    fn to_any(&self) -> Arc<dyn Any + Send + Sync>;
}

impl<K: Any + Clone + Debug + Send + Sync> Key for K {
    fn to_any(&self) -> Arc<dyn Any + Send + Sync> {
        Arc::new(self.clone())
    }
}

impl<K: Key + 'static> SlabArc<K> {
    #[inline]
    pub(super) fn erase(self) -> SlabArc<dyn Key> {
        SlabArc::<dyn Key>(ManuallyDrop::new(self).0)
    }
}

impl<T: ?Sized> SlabArc<T> {
    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: our unit of the count keeps it alive, and only the last drop borrows it mutably.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        ptr::addr_eq(self.0.as_ptr(), other.0.as_ptr())
    }
}

impl<T: ?Sized> Deref for SlabArc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().content
    }
}

impl<T: ?Sized> Clone for SlabArc<T> {
    /// The count cannot overflow, since no user is given one to forget.
    #[inline]
    fn clone(&self) -> Self {
        self.inner().count.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T: ?Sized> Drop for SlabArc<T> {
    #[inline]
    fn drop(&mut self) {
        /// Frees the memory even if the content's drop panics.
        struct Free(NonNull<u8>, Layout);
        impl Drop for Free {
            fn drop(&mut self) {
                // SAFETY: `new` took this layout from the slab, and the last owner has dropped the content.
                unsafe { slab::free(self.0, self.1) };
            }
        }
        if self.inner().count.fetch_sub(1, AcqRel) == 1 {
            let _free = Free(self.0.cast(), Layout::for_value(self.inner()));
            // SAFETY: we had the last unit of the count, so the content is ours alone.
            unsafe { (&raw mut (*self.0.as_ptr()).content).drop_in_place() };
        }
    }
}
