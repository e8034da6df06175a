//! A first-in, first-out queue of tasks that any thread can add to without a lock.
//!
//! Producers push on a stack. Consumers take turns under a lock: when the backlog is empty, one
//! takes the whole stack and reverses it. A producer never reads another's node, and needs only
//! the newest one's address. The node that it saw there may have been freed and replaced before its
//! exchange, so the consumer takes each link's provenance from the node that is there now.

use std::alloc::Layout;
use std::ptr::{self, NonNull};

use crate::sync::{Acquire, AtomicBool, AtomicPtr, Mutex, RaceCheck, Relaxed, Release};
use crate::task::{Runnable, slab};

struct Node {
    next: *mut Node,
    task: Runnable,
    race_check: RaceCheck,
}

/// A list of nodes, oldest first.
struct Backlog(*mut Node);

// SAFETY: the list owns its nodes, and tasks are `Send`.
unsafe impl Send for Backlog {}

pub(crate) struct Injector {
    newest: AtomicPtr<Node>,
    /// Written under the lock of `backlog`.
    has_backlog: AtomicBool,
    backlog: Mutex<Backlog>,
}

impl Injector {
    pub(crate) fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            has_backlog: AtomicBool::new(false),
            backlog: Mutex::new(Backlog(ptr::null_mut())),
        }
    }

    pub(crate) fn push(&self, task: Runnable) {
        let node = slab::allocate(Layout::new::<Node>())
            .cast::<Node>()
            .as_ptr();
        node.expose_provenance();
        let mut next = ptr::null_mut();
        // SAFETY: the block is fresh, and is ours until the exchange succeeds.
        unsafe {
            node.write(Node {
                next,
                task,
                race_check: RaceCheck::new(),
            })
        };
        // ORDERING: Release hands the node and its task to the Acquire swap in `pop`. Later pushes
        // continue the release sequence.
        while let Err(now) = self.newest.compare_exchange(next, node, Release, Relaxed) {
            next = now;
            // SAFETY: as above.
            unsafe { (*node).next = next };
        }
    }

    /// A hint. It misses a push that happened before it only while another thread is in `pop`.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        // ORDERING: Relaxed. The sleep protocol's fences order it where that matters.
        !self.newest.load(Relaxed).is_null() || self.has_backlog.load(Relaxed)
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Runnable> {
        if self.has_work() {
            self.pop_locked()
        } else {
            None
        }
    }

    fn pop_locked(&self) -> Option<Runnable> {
        let mut backlog = self.backlog.lock();
        if backlog.0.is_null() {
            // ORDERING: Acquire meets the Release exchange in `push`.
            let mut stack = self.newest.swap(ptr::null_mut(), Acquire);
            while !stack.is_null() {
                // SAFETY: the swap made every node of the stack ours.
                let older = unsafe {
                    (*stack).race_check.write();
                    ptr::replace(&raw mut (*stack).next, backlog.0)
                };
                (backlog.0, stack) = (stack, ptr::with_exposed_provenance_mut(older.addr()));
            }
        }
        let oldest = NonNull::new(backlog.0)?;
        // SAFETY: the backlog owns the node, which leaves it here.
        let node = unsafe { oldest.read() };
        backlog.0 = node.next;
        // ORDERING: Relaxed, as for `has_work`.
        self.has_backlog.store(!node.next.is_null(), Relaxed);
        drop(backlog);
        // SAFETY: `push` allocated it, and its contents have moved out.
        unsafe { slab::free(oldest.cast(), Layout::new::<Node>()) };
        Some(node.task)
    }
}
