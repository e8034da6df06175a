//! Finds cycles of indirect values, with a lock-free union-find.
//!
//! Values that point at one another form a tree whose root is its only unresolved value. Resolving
//! that root to a value of its own tree would close a cycle, so it is enough to know which values
//! share a tree. Each tree is one set. Sets are joined in an order that a hash of their addresses
//! fixes, so two threads that join the same two sets contend for one word and one of them sees that
//! they are joined. That random order also keeps paths logarithmic, on average, with no compression.

use std::ptr;

use crate::sync::{Acquire, Arc, AtomicPtr, Relaxed, Release};

/// An element, or the name of a set. It points to the set that it belongs to, if any.
#[derive(Default)]
pub(crate) struct Member(AtomicPtr<Member>);

impl Member {
    fn parent(&self) -> Option<&Self> {
        // SAFETY: the pointer is set once, and owns a reference for as long as we live.
        // ORDERING: Acquire meets the Release in `adopt`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Sets the parent, unless there is one.
    fn adopt(&self, parent: Arc<Self>) -> bool {
        let parent = Arc::into_raw(parent).cast_mut();
        // ORDERING: Release hands the parent to `Member::parent`, which the loser calls next.
        let won = self
            .0
            .compare_exchange(ptr::null_mut(), parent, Release, Relaxed)
            .is_ok();
        if !won {
            // SAFETY: it came from `into_raw` above, and was not stored.
            drop(unsafe { Arc::from_raw(parent) });
        }
        won
    }

    /// The set that this element is in now.
    fn root(&self) -> Arc<Self> {
        if self.parent().is_none() {
            self.adopt(Arc::default());
        }
        let mut child = self;
        while let Some(parent) = child.parent().filter(|parent| parent.parent().is_some()) {
            child = parent;
        }
        // ORDERING: Relaxed, as `parent` has just read this pointer, which does not change.
        let root = child.0.load(Relaxed);
        // SAFETY: it came from `Arc::into_raw`, and `child` keeps it alive.
        unsafe {
            Arc::increment_strong_count(root);
            Arc::from_raw(root)
        }
    }

    /// Joins two elements' sets. Returns false if they were in one set already.
    pub(crate) fn unite(&self, other: &Self) -> bool {
        loop {
            let (a, b) = (self.root(), other.root());
            if Arc::ptr_eq(&a, &b) {
                return false;
            }
            let (low, high) = if rank(&a) < rank(&b) { (a, b) } else { (b, a) };
            if low.adopt(high) {
                return true;
            }
        }
    }
}

/// Loom must be able to repeat a run, and addresses differ from one to the next.
#[cfg(loom)]
fn rank(set: &Arc<Member>) -> u64 {
    set.0.serial()
}

/// A shuffle of the address that gives no two sets the same rank.
#[cfg(not(loom))]
fn rank(set: &Arc<Member>) -> u64 {
    let bits = (Arc::as_ptr(set).addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

impl Drop for Member {
    fn drop(&mut self) {
        // ORDERING: Relaxed, as we have the member to ourselves.
        let parent = self.0.load(Relaxed);
        if !parent.is_null() {
            // SAFETY: `adopt` stored this reference.
            drop(unsafe { Arc::from_raw(parent) });
        }
    }
}
