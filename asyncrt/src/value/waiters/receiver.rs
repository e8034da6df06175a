//! The two consumers that can give up: one that wants the value, and one that only wants to know.
//! Dropping either takes it off the value.

use std::marker::PhantomData;
use std::task::{Poll, Waker};

use super::subscribers::{List, Member, Phase};
use crate::probe::probe;
use crate::sync::Backoff;
use crate::value::dispatch;
use crate::value::handle::{AnyAsyncValueRef, Handle, Promise};
use crate::value::kernel::Cell;

/// A handle that has been traded for one when the value is ready. It does not keep a pending value
/// alive.
pub(crate) struct Receiver<H> {
    /// `None` once the handle has been taken.
    member: Option<Member>,
    /// It may be touched only once the member's list has been claimed.
    cell: Cell,
    handle: PhantomData<H>,
}

// SAFETY: it stands for a handle and a waker, and the waker is `Send`.
unsafe impl<H: Send> Send for Receiver<H> {}
// SAFETY: a shared receiver gives only the value's address.
unsafe impl<H: Sync> Sync for Receiver<H> {}

impl<H: Handle> Receiver<H> {
    /// Gives up `value`, and arranges to wake `waker`. Returns the handle if the value is ready.
    #[inline]
    pub(crate) fn new(value: H, waker: &Waker) -> Result<Self, H> {
        if value.any().is_ready() {
            return Err(value);
        }
        let waker = waker.clone();
        let cell = value.into_cell();
        // SAFETY: we own the handle's reference.
        match unsafe { Member::join(cell, waker, true) } {
            Ok((member, last)) => {
                let receiver = Self {
                    member: Some(member),
                    cell,
                    handle: PhantomData,
                };
                if let Some(last) = last {
                    dispatch::dispose(last);
                }
                Ok(receiver)
            }
            Err(waker) => {
                // SAFETY: the reference is still ours, and came from an `H`.
                let value = unsafe { H::adopt(cell) };
                drop(waker);
                Err(value)
            }
        }
    }

    /// The value's address, which may since have been used again.
    pub(crate) fn address(&self) -> usize {
        self.cell.address()
    }

    /// The handle, if the value is ready and it has not been taken.
    #[inline]
    pub(crate) fn try_take(&mut self) -> Option<H> {
        self.take_or_wake(None)
    }

    /// As `try_take`, and otherwise arranges to wake `waker` in place of the last one.
    ///
    /// # Panics
    /// If the handle has been taken.
    #[inline]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<H> {
        assert!(
            self.member.is_some(),
            "a value's future was polled after it had completed"
        );
        match self.take_or_wake(Some(waker)) {
            Some(value) => Poll::Ready(value),
            None => {
                probe!(self.note_awaited());
                Poll::Pending
            }
        }
    }

    #[inline]
    fn take_or_wake(&mut self, waker: Option<&Waker>) -> Option<H> {
        // SAFETY: we were a taker when the list was claimed, so the completer set a reference aside
        // for us, to the value that `new` had an `H` for. A member leaves once.
        Member::leave_if_delivered(&mut self.member, waker).then(|| unsafe { H::adopt(self.cell) })
    }

    probe!([
        /// Tells the hooks that the future being polled waits for the value.
        #[inline]
        pub(crate) fn note_awaited(&self) {
            crate::probe::values::awaited(self.cell.address());
        }
    ]);
}

impl<H> Drop for Receiver<H> {
    #[inline]
    fn drop(&mut self) {
        let Some(member) = self.member.take() else {
            return;
        };
        let (phase, _waker) = member.leave();
        if phase == Phase::Waiting {
            return;
        }
        // A reference was set aside for us. Left to the completer, it could make the value look
        // shared to our caller, so we drop it ourselves.
        // SAFETY: the completer keeps the value allocated until it is ready, and from then on our
        // reference is counted and does. No user code runs between the claim and that.
        unsafe {
            let backoff = Backoff::new();
            while !self.cell.header().is_ready() {
                backoff.snooze();
            }
            drop(AnyAsyncValueRef::adopt(self.cell));
        }
    }
}

/// A waker that is woken once, when a value is ready, unless this is dropped first.
pub(crate) struct Subscription(Option<Member>);

impl AnyAsyncValueRef {
    /// Arranges to wake `waker` once the value is ready: at once, if it is. It takes no reference.
    pub(crate) fn subscribe(&self, waker: Waker) -> Subscription {
        // SAFETY: we have a reference, and keep it.
        match unsafe { Member::join(self.cell(), waker, false) } {
            Ok((member, _)) => Subscription(Some(member)),
            Err(waker) => {
                waker.wake();
                Subscription(None)
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(member) = self.0.take() {
            member.leave();
        }
    }
}

impl AnyAsyncValueRef {
    /// Whether nobody can ever learn of the outcome: the value has no other reference, and no
    /// waiter. It runs no code of the user's.
    ///
    /// # Safety
    /// This is the producer's reference.
    pub(in crate::value) unsafe fn is_unobserved(&self) -> bool {
        // SAFETY: only the producer can complete the value, and it is borrowed, so the value stays
        // pending and its links allocated.
        self.header().is_exclusive()
            && unsafe {
                let (has_inline, mut links) = self.cell().waiters();
                let is_empty = |list: List| {
                    let mut is_empty = true;
                    list.visit_wakers(|_| is_empty = false);
                    is_empty
                };
                !has_inline && links.all(|link| List::at(link).is_some_and(is_empty))
            }
    }
}

impl<T> Promise<T> {
    /// Whether the value has no handle and no waiter. It runs no code of the user's.
    pub(crate) fn is_unobserved(&self) -> bool {
        // SAFETY: a promise's handle is the producer's reference.
        unsafe { self.value().as_any().is_unobserved() }
    }
}
