//! Completing a value, in three steps, and disposing of its last reference.
//!
//! 1. [`Claim::new`] takes `BUSY`, and with it the list and the body. It moves the inline waiter
//!    out of the body and to the front of the list.
//! 2. A method of [`Claim`] writes the outcome.
//! 3. [`Filled::publish`] asks each waiter how many references it takes, sets the count to match,
//!    and stores the ready word. That store is its last access to the value, and only after it does
//!    any waiter fire.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::cell::Cell;
use super::destroy::{Last, destroy};
use super::link::{Link, Target, Waiter, Woken};
use super::list::{INLINE_WORDS, InlineSpace, InlineWaiter};
use super::state::Word;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::DeviceId;
use crate::probe::probe;
use crate::task::{Runnable, slab};

/// The right to complete a value: its body, its waiters, and one reference, which is given up.
#[must_use = "other threads spin until the value is published"]
pub(in crate::value) struct Claim {
    cell: Cell,
    links: *mut Link,
}

/// A claim whose outcome has been written, and the ready word that describes it.
#[must_use = "other threads spin until the value is published"]
pub(in crate::value) struct Filled(Claim, Word);

impl Claim {
    /// Fails if the value is ready, and then the reference stays with the caller.
    ///
    /// # Safety
    /// The caller owns a reference, which it does not use again on success. If the value has a
    /// producer, the caller is that producer, and has left nothing in the body that is still in use.
    #[inline]
    pub(in crate::value) unsafe fn new(cell: Cell) -> Option<Self> {
        // SAFETY: the caller's reference keeps the value allocated.
        let header = unsafe { cell.header() };
        let word = match header.count.get() {
            // Nobody can take the lock or add a link without a reference. So once a former owner
            // has unlocked, the value is ours as surely as if we held `BUSY`.
            1 => Some(header.state.load_unlocked()).filter(|word| !word.is_ready())?,
            _ => header.state.lock()?,
        };
        header.race_check.write();
        let mut links = word.pointer::<Link>();
        if word.has_inline() {
            let inline = cell.body::<InlineWaiter>();
            let waiter = slab::allocate(Layout::new::<Waiter<InlineSpace>>());
            let waiter = waiter.cast::<Waiter<InlineSpace>>().as_ptr();
            // SAFETY: the body is ours (rule 3), and the word says that the waiter is in it. The new
            // memory is fresh, and has the layout that an inline waiter's table expects. Each word is
            // a `MaybeUninit`, and must stay one: that keeps the closure's padding and provenance.
            unsafe {
                let mut link = Link::task((*inline).vtable);
                link.next = links;
                (&raw mut (*waiter).link).write(link);
                for index in 0..INLINE_WORDS {
                    // Volatile keeps the loads one word wide. A wider one would stall on the stores
                    // that may have just written the closure's fields.
                    let word = (&raw const (*inline).closure[index]).read_volatile();
                    (&raw mut (*waiter).data[index]).write(word);
                }
            }
            links = waiter.cast();
        }
        Some(Self { cell, links })
    }

    /// # Safety
    /// The caller is the value's producer, gives up its reference, and has left nothing in the
    /// body that is still in use.
    #[inline]
    pub(in crate::value) unsafe fn of_producer(cell: Cell) -> Self {
        // SAFETY: the producer owns a reference, and may complete the value.
        unsafe { Self::new(cell) }.expect("a value has one producer")
    }

    /// # Safety
    /// The value was allocated for a `T`, which is `Send + Sync`.
    #[inline]
    pub(in crate::value) unsafe fn complete<T>(self, result: Result<T>) -> Filled {
        match result {
            Ok(payload) => {
                // SAFETY: a claim owns the body (rule 3), which is empty and has room for a `T`.
                unsafe { self.cell.body::<T>().write(payload) };
                Filled(self, Word::AVAILABLE)
            }
            Err(error) => self.fail(error),
        }
    }

    #[inline]
    pub(in crate::value) fn fail(self, error: Diagnostic) -> Filled {
        // SAFETY: a claim owns the body (rule 3), and every body has room for a diagnostic.
        unsafe { self.cell.body::<Diagnostic>().write(error) };
        Filled(self, Word::ERROR)
    }

    /// Makes the value stand for `holder`, the value whose body holds the payload.
    ///
    /// # Safety
    /// The caller gives up a reference to `holder`, which it has seen hold a payload in its own
    /// body. If this value has a type, or a handle may have been given one, the payload is of it.
    pub(in crate::value) unsafe fn forward(self, holder: Cell) -> Filled {
        Filled(self, Word::forwarded(holder.0))
    }
}

impl Filled {
    /// Makes the value ready if its one waiter is a task of `device`, and returns that task. This is
    /// [`publish`](Self::publish) for the usual case, which needs no walk and no change to the count.
    #[inline]
    pub(in crate::value) fn publish_to_one(self, device: DeviceId) -> Result<Runnable, Self> {
        let Self(Claim { cell, links }, word) = self;
        // SAFETY: the claim's reference keeps the value allocated.
        let header = unsafe { cell.header() };
        // SAFETY: the claim owns the links (rule 5).
        let is_one_task = |link: &NonNull<Link>| unsafe {
            (*link.as_ptr()).next.is_null() && matches!(Link::target(*link), Target::Task)
        };
        let link = NonNull::new(links).filter(|link| header.device == device && is_one_task(link));
        let Some(link) = link else {
            return Err(self);
        };
        probe!(crate::probe::values::completed(device, cell.address()));
        // SAFETY: the claim owns the link, and nothing has asked it before.
        let wanted = unsafe { Link::wanted(link) };
        debug_assert_eq!(wanted, 1);
        header.state.store(word);
        // SAFETY: the link is a task's and has not fired, and the value is ready. A task wants one
        // reference, and gets the claim's (rule 6).
        Ok(unsafe { Link::into_task(link, cell) })
    }

    /// Makes the value ready.
    #[inline]
    pub(in crate::value) fn publish(self) -> Woken {
        let Self(Claim { cell, links }, word) = self;
        // SAFETY: the claim's reference keeps the value allocated. If we give that up below while
        // another exists, then we took `BUSY`, which does the same up to the final store (rule 2).
        let header = unsafe { cell.header() };
        let device = header.device;
        probe!(crate::probe::values::completed(device, cell.address()));
        let mut wanted = 0;
        let mut rest = links;
        while let Some(link) = NonNull::new(rest) {
            // SAFETY: the claim owns the links (rule 5), and this is the only walk that asks them.
            unsafe {
                wanted += Link::wanted(link);
                rest = (*rest).next;
            }
        }
        // Rule 6. Our own reference goes to one of the waiters, if any wants one. So we either
        // release or add, and never add without a reference.
        let is_last = wanted == 0 && header.count.release();
        if wanted > 1 {
            header.count.add(wanted - 1);
        }
        header.state.store(word);
        Woken {
            value: cell,
            device,
            links,
            is_last,
        }
    }
}

impl Last {
    /// Destroys the value. But if it is pending and has waiters, it becomes an `Abandoned` error for
    /// them, which the caller must publish; the last of them to let go then destroys it.
    #[inline]
    #[must_use = "an abandoned value must be published"]
    pub(in crate::value) fn dispose(self) -> Option<Filled> {
        // SAFETY: we own a reference. A producer has one until it has completed the value, so none
        // is left. `Claim::new` waits out a former owner that still holds `BUSY` (rule 2).
        match unsafe { Claim::new(self.0) } {
            Some(claim) if !claim.links.is_null() => {
                let why = "every handle to the value was dropped while it was pending";
                Some(claim.fail(Diagnostic::of_kind(ErrorKind::Abandoned, why)))
            }
            _ => {
                // SAFETY: the value is ready, or unlocked and without waiters. With one reference
                // `Claim::new` took no lock and changed nothing, so the reference is still ours.
                unsafe { destroy(self.0) };
                None
            }
        }
    }
}
