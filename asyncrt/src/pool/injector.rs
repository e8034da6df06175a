//! A first-in, first-out queue of tasks that any thread can add to without a lock.
//!
//! Producers push on a stack. Consumers take turns under a lock: when the backlog is empty, one
//! takes the whole stack and reverses it. A producer never reads another's node, and needs only
//! the newest one's address. The node that it saw there may have been freed and replaced before its
//! compare-and-swap, so the consumer takes each link's provenance from the node that is there now.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicUsize;

use super::fairness::{GRACE, HAS_CLOCK};
use crate::sync::{
    Acquire, AtomicBool, AtomicPtr, FIRST_COUNT, Instant, Mutex, MutexGuard, RaceCheck, Relaxed,
    Release,
};
use crate::task::{Runnable, slab};

struct Node {
    next: *mut Node,
    task: Runnable,
    race_check: RaceCheck,
}

struct Backlog {
    /// A list of nodes, oldest first.
    oldest: *mut Node,
    /// The tasks that need not wait behind those.
    ahead: VecDeque<Runnable>,
    /// While both queues have tasks: which goes first, and since when.
    turn: Option<(Queue, Option<Instant>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    First,
    Second,
}

impl Backlog {
    /// The second queue starts. A turn lasts for the [`GRACE`], or without a clock for one task.
    fn whose_turn(&mut self) -> Queue {
        let now = HAS_CLOCK.then(Instant::now);
        let queue = match self.turn {
            Some((queue, Some(since))) if now < Some(since + GRACE) => return queue,
            Some((Queue::Second, _)) => Queue::First,
            _ => Queue::Second,
        };
        self.turn = Some((queue, now));
        queue
    }
}

// SAFETY: the list owns its nodes, and tasks are `Send`.
unsafe impl Send for Backlog {}

pub(crate) struct Injector {
    newest: AtomicPtr<Node>,
    /// Written under the lock of `backlog`.
    has_backlog: AtomicBool,
    backlog: Mutex<Backlog>,
    /// How many tasks have been taken, how many times the stack has become the backlog, and how
    /// many tasks the second queue has been given.
    ///
    /// ORDERING: Relaxed, and hidden from loom. They are written under the lock, and decide only
    /// which task goes first.
    taken: AtomicUsize,
    refills: AtomicUsize,
    pushed_ahead: AtomicUsize,
}

/// A moment in an injector's life, which tells the tasks queued by then from most later ones.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    refills: usize,
    pushed_ahead: usize,
}

fn bump(count: &AtomicUsize) {
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}

impl Injector {
    pub(crate) fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            has_backlog: AtomicBool::new(false),
            backlog: Mutex::new(Backlog {
                oldest: ptr::null_mut(),
                ahead: VecDeque::new(),
                turn: None,
            }),
            taken: AtomicUsize::new(FIRST_COUNT),
            refills: AtomicUsize::new(FIRST_COUNT),
            pushed_ahead: AtomicUsize::new(FIRST_COUNT),
        }
    }

    pub(crate) fn push(&self, task: Runnable) {
        let node = slab::allocate(Layout::new::<Node>())
            .cast::<Node>()
            .as_ptr();
        node.expose_provenance();
        let mut next = ptr::null_mut();
        // SAFETY: the memory is fresh, and has the layout of a node, and is not yet shared.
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
            // SAFETY: we wrote the node, and no other thread knows of it until the compare-and-swap
            // succeeds.
            unsafe { (*node).next = next };
        }
    }

    /// Adds a task to a second queue, which takes turns with the first however long that is.
    pub(crate) fn push_ahead(&self, task: Runnable) {
        let mut backlog = self.backlog.lock();
        backlog.ahead.push_back(task);
        bump(&self.pushed_ahead);
        // ORDERING: Relaxed, as for `has_work`.
        self.has_backlog.store(true, Relaxed);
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
            self.lock_and_pop()
        } else {
            None
        }
    }

    fn lock_and_pop(&self) -> Option<Runnable> {
        self.pop_locked(self.backlog.lock())
    }

    pub(super) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            refills: self.refills.load(Relaxed),
            pushed_ahead: self.pushed_ahead.load(Relaxed),
        }
    }

    /// As `pop`, until all that was queued at `mark` has been taken: the second queue of that moment,
    /// its backlog, and the backlog that follows that one.
    pub(super) fn pop_up_to(&self, mark: Mark) -> Option<Runnable> {
        let backlog = self.has_work().then(|| self.backlog.lock())?;
        let now = self.mark();
        let in_first = match now.refills.wrapping_sub(mark.refills) {
            0 => self.first_has_work(&backlog),
            1 => !backlog.oldest.is_null(),
            _ => false,
        };
        let in_second = now.pushed_ahead.wrapping_sub(mark.pushed_ahead) < backlog.ahead.len();
        (in_first || in_second).then(|| self.pop_locked(backlog))?
    }

    fn first_has_work(&self, backlog: &Backlog) -> bool {
        // ORDERING: Relaxed. Only a holder of the lock empties the stack.
        !backlog.oldest.is_null() || !self.newest.load(Relaxed).is_null()
    }

    fn pop_locked(&self, mut backlog: MutexGuard<'_, Backlog>) -> Option<Runnable> {
        if backlog.ahead.is_empty() {
            backlog.turn = None;
        } else if !self.first_has_work(&backlog) || backlog.whose_turn() == Queue::Second {
            let task = backlog.ahead.pop_front();
            if backlog.ahead.is_empty() {
                backlog.ahead = VecDeque::new();
                self.has_backlog.store(!backlog.oldest.is_null(), Relaxed);
            }
            bump(&self.taken);
            return task;
        }
        let oldest = self.oldest(&mut backlog)?;
        // SAFETY: the backlog owns its nodes and we hold its lock. This one is unlinked on the next
        // line, so it is read only once.
        let node = unsafe { oldest.read() };
        backlog.oldest = node.next;
        // ORDERING: Relaxed, as for `has_work`.
        let has_more = !node.next.is_null() || !backlog.ahead.is_empty();
        self.has_backlog.store(has_more, Relaxed);
        bump(&self.taken);
        drop(backlog);
        // SAFETY: `push` allocated it with this layout, no list leads to it, and its contents have moved out.
        unsafe { slab::free(oldest.cast(), Layout::new::<Node>()) };
        Some(node.task)
    }

    /// As `pop`, if the oldest task is spent. The second queue must not be in use.
    pub(crate) fn pop_spent(&self) -> Option<Runnable> {
        let mut backlog = self.has_work().then(|| self.backlog.lock())?;
        let oldest = self.oldest(&mut backlog)?;
        // ORDERING: Relaxed, as for `has_work`.
        self.has_backlog.store(true, Relaxed);
        // SAFETY: the backlog owns its nodes, and we hold its lock while we borrow this one.
        let is_spent = unsafe { oldest.as_ref() }.task.is_spent();
        is_spent.then(|| self.pop_locked(backlog))?
    }

    /// The first node of the backlog, which it refills if need be. The caller then sets `has_backlog`.
    fn oldest(&self, backlog: &mut Backlog) -> Option<NonNull<Node>> {
        if backlog.oldest.is_null() {
            bump(&self.refills);
            // ORDERING: Acquire meets the Release compare-and-swap in `push`.
            let mut stack = self.newest.swap(ptr::null_mut(), Acquire);
            while !stack.is_null() {
                // SAFETY: `push` wrote each node before publishing it and does not touch it after,
                // and the swap took the whole stack out of every other consumer's reach.
                let older = unsafe {
                    (*stack).race_check.write();
                    ptr::replace(&raw mut (*stack).next, backlog.oldest)
                };
                (backlog.oldest, stack) = (stack, ptr::with_exposed_provenance_mut(older.addr()));
            }
        }
        NonNull::new(backlog.oldest)
    }
}
