//! Completing a value, and waking its waiters.
//!
//! The completer takes `BUSY`, moves the inline waiter out and the payload in, asks each waiter
//! whether it takes a reference, settles the count, and stores the ready word. That store is its
//! last access, and only then does any waiter hear of it.

use std::alloc::Layout;
use std::ptr::{self, NonNull};

use smallvec::SmallVec;

use super::cell::{Cell, InlineSpace, InlineWaiter};
use super::destroy::destroy;
use super::link::{Action, Countdown, Link, Waiter};
use super::state::Word;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::{DeviceId, Urgency, closed, context};
use crate::probe::probe;
use crate::task::{Runnable, slab};

/// The right to complete a value: its body, its waiters, and one reference, which is given up.
#[must_use = "other threads spin until the value is published"]
pub(super) struct Claim {
    cell: Cell,
    links: *mut Link,
}

/// The waiters of a value that has just become ready.
#[must_use = "the waiters must be dispatched"]
pub(super) struct Woken {
    /// Alive only through the references of waiters that have not fired yet, or if `unobserved`.
    value: Cell,
    device: DeviceId,
    links: *mut Link,
    /// Whether the producer's reference was the last, so that we must destroy the value.
    unobserved: bool,
}

impl Claim {
    /// Fails if the value is ready, and then the reference stays with the caller.
    ///
    /// # Safety
    /// The caller owns a reference, and the value's kind lets it complete the value.
    #[inline(always)]
    pub(super) unsafe fn new(cell: Cell) -> Option<Self> {
        // SAFETY: rule 1.
        let header = unsafe { cell.header() };
        let word = match header.count.get() {
            1 => Some(header.state.settled()).filter(|word| !word.is_ready())?,
            _ => header.state.lock()?,
        };
        header.race_check.write();
        let mut links = word.pointer::<Link>();
        if word.has_inline() {
            // SAFETY: rule 3 gives us the body, and the word says what is in it.
            let InlineWaiter { vtable, closure } = unsafe { cell.body::<InlineWaiter>().read() };
            let mut link = Link::task(vtable);
            link.next = links;
            let waiter = slab::allocate(Layout::new::<Waiter<InlineSpace>>()).cast();
            // SAFETY: the block is fresh, and has the layout that an inline vtable expects.
            unsafe { waiter.write(Waiter { link, closure }) };
            links = waiter.as_ptr().cast();
        }
        Some(Self { cell, links })
    }

    /// As `new`, for the one producer of a value that no handle can complete.
    ///
    /// # Safety
    /// The caller is that producer, and owns a reference.
    #[inline(always)]
    pub(super) unsafe fn of_producer(cell: Cell) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(cell) }.expect("a value has one producer")
    }

    /// Writes the result and wakes the waiters. Returns one of them if this thread's worker should
    /// run it next.
    ///
    /// # Safety
    /// `T` is the type that the value was allocated for.
    #[inline(always)]
    pub(super) unsafe fn complete<T>(self, result: Result<T>) -> Option<Runnable> {
        let word = match result {
            Ok(payload) => {
                // SAFETY: rule 3, and the caller's promise.
                unsafe { self.cell.body::<T>().write(payload) };
                Word::AVAILABLE
            }
            Err(error) => self.write_error(error),
        };
        self.publish_and_dispatch(word)
    }

    pub(super) fn fail(self, error: Diagnostic) {
        let word = self.write_error(error);
        queue(self.publish_and_dispatch(word));
    }

    #[inline(always)]
    pub(super) fn write_error(&self, error: Diagnostic) -> Word {
        // SAFETY: rule 3, and every body has room for a diagnostic.
        unsafe { self.cell.body::<Diagnostic>().write(error) };
        Word::ERROR
    }

    #[inline]
    fn publish_and_dispatch(self, word: Word) -> Option<Runnable> {
        self.publish(word).dispatch()
    }

    /// Makes the value ready. `word` must describe what is in the body.
    #[inline(always)]
    pub(super) fn publish(self, word: Word) -> Woken {
        let Self { cell, links } = self;
        // SAFETY: rules 1 and 2, up to the final store.
        let header = unsafe { cell.header() };
        let device = header.device;
        probe!(crate::probe::values::completed(device, cell.address()));
        let mut takers = 0;
        let mut rest = links;
        while let Some(link) = NonNull::new(rest) {
            // SAFETY: rule 5.
            unsafe {
                takers += usize::from(Link::claim(link));
                rest = (*rest).next;
            }
        }
        // Rule 6. Our own reference goes to one of the takers.
        let unobserved = takers == 0 && header.count.release();
        if takers > 1 {
            header.count.add(takers - 1);
        }
        header.state.store(word);
        Woken {
            value: cell,
            device,
            links,
            unobserved,
        }
    }
}

impl Woken {
    /// Queues the waiters that are tasks of this thread's worker, holding one back as the result,
    /// and leaves the rest to `dispatch_elsewhere`.
    #[inline(always)]
    pub(super) fn dispatch(mut self) -> Option<Runnable> {
        let here = context::worker_device();
        let mut held = None;
        let mut rest = std::mem::replace(&mut self.links, ptr::null_mut());
        while let Some(link) = NonNull::new(rest) {
            // SAFETY: rule 5: the link is ours until it fires, and we read `next` before that. It
            // has its reference by rule 6, and keeps its join alive.
            let task = unsafe {
                rest = (*rest).next;
                match Link::action(link) {
                    Action::Task if self.device == here => Some(Link::into_task(link, self.value)),
                    Action::Edge(join) if (*join.as_ptr()).device == here => {
                        Countdown::arrive(join, 1)
                    }
                    _ => {
                        (*link.as_ptr()).next = self.links;
                        self.links = link.as_ptr();
                        None
                    }
                }
            };
            if let Some(earlier) = task.and_then(|task| held.replace(task)) {
                context::push_here(earlier, Urgency::Parallel);
            }
        }
        if self.links.is_null() && !self.unobserved {
            return held;
        }
        // What follows may run users' code, during which a held task would be out of all reach.
        queue(held);
        self.dispatch_elsewhere();
        None
    }

    #[inline(never)]
    fn dispatch_elsewhere(self) {
        let unobserved = self.unobserved.then_some(self.value);
        if !self.links.is_null() {
            // On a closed device one waiter may wait for another, so none runs until all are queued.
            closed::defer(|| {
                Self {
                    unobserved: false,
                    ..self
                }
                .fire_all()
            });
        }
        if let Some(value) = unobserved {
            // SAFETY: the value is ready and we kept its last reference.
            unsafe { destroy(value) };
        }
    }

    /// Fires every link, and those of each value that this completes in turn.
    fn fire_all(self) {
        let mut later = SmallVec::<[Self; 2]>::new();
        let mut current = Some(self);
        while let Some(Self {
            value,
            device,
            links: mut rest,
            unobserved,
        }) = current
        {
            while let Some(link) = NonNull::new(rest) {
                // SAFETY: as in `dispatch`.
                unsafe {
                    rest = (*rest).next;
                    match Link::action(link) {
                        Action::Task => submit(device, Link::into_task(link, value)),
                        Action::Edge(join) => {
                            let device = (*join.as_ptr()).device;
                            if let Some(task) = Countdown::arrive(join, 1) {
                                submit(device, task);
                            }
                        }
                        Action::Direct(vtable) => {
                            if let Some(woken) = (vtable.fire)(link, value) {
                                later.push(woken);
                            }
                        }
                    }
                }
            }
            if unobserved {
                // SAFETY: the value is ready and its completer kept the last reference for us.
                context::contain(|| unsafe { destroy(value) });
            }
            current = later.pop();
        }
    }
}

fn submit(device: DeviceId, task: Runnable) {
    DeviceRef::from_id(device).submit(task, Urgency::Next);
}

/// Queues the task that a completion held back, for a caller that cannot hand it on.
#[inline(always)]
pub(super) fn queue(held: Option<Runnable>) {
    if let Some(task) = held {
        context::push_here(task, Urgency::Next);
    }
}

/// Disposes of the last reference: destroys a ready value, and abandons a pending one.
///
/// # Safety
/// `Count::release` has just told the caller that its reference is the last.
#[inline(never)]
pub(super) unsafe fn drop_last(cell: Cell) {
    // SAFETY: no producer is left, so nobody else will complete the value.
    match unsafe { Claim::new(cell) } {
        Some(claim) if !claim.links.is_null() => {
            claim.fail(abandoned(
                "every handle to the value was dropped while it was pending",
            ));
        }
        // SAFETY: the value has no waiter, and we still have the last reference.
        _ => unsafe { destroy(cell) },
    }
}

pub(super) fn abandoned(why: &str) -> Diagnostic {
    Diagnostic::of_kind(ErrorKind::Abandoned, why)
}
