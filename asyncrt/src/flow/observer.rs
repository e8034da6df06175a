//! How the [listeners](crate::pool::observer) of a future hear of its awaits, and how it is made to
//! yield at one.
//!
//! A value's future is buried in the user's own, so the *budget* of the poll that is under way is
//! in a thread-local.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use crate::diagnostic::Result;
use crate::pool::context;
use crate::pool::observer::{is_cancelled, with_listeners};
pub(super) use crate::pool::observer::{is_observed, met, unobserved};
use crate::sync::{Arc, local};
use crate::value::{AnyAsyncValueRef, AsyncValueRef};

/// At which await of a ready value, in one poll, a future on a device yields.
const BUDGET: u32 = 128;
/// Awaits can be slow to follow one another, so at every this many it also yields if work from
/// outside is queued.
const LOOK_EVERY: u32 = 4;
const UNLIMITED: u32 = 0;

local! {
    static LEFT: Cell<u32> = Cell::new(UNLIMITED);
}

#[inline]
fn with_budget<R>(budget: u32, f: impl FnOnce() -> R) -> R {
    struct Restore(u32);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            LEFT.with(|left| left.set(self.0));
        }
    }
    let _restore = Restore(LEFT.with(|left| left.replace(budget)));
    f()
}

/// Polls a future that has a thread to itself, and so has nothing to yield to.
pub(super) fn without_budget<R>(poll: impl FnOnce() -> R) -> R {
    with_budget(UNLIMITED, poll)
}

/// Whether the caller is in a poll of a spawned future.
pub(crate) fn is_in_future() -> bool {
    LEFT.with(Cell::get) != UNLIMITED
}

/// Counts an await of a ready value, and says whether it should yield.
#[inline]
pub(super) fn must_yield(waker: &Waker) -> bool {
    let budget = LEFT.with(|left| {
        left.replace(match left.get() {
            1 => BUDGET,
            budget => budget.saturating_sub(1),
        })
    });
    let looks = budget % LOOK_EVERY == 1;
    let due = (looks && (budget == 1 || context::let_outside_work_start())) || is_cancelled();
    // A waker without data wakes no task. Whoever polls with one is only asking whether the value
    // is ready, as `now_or_never` does, and must get the truth.
    due && !waker.data().is_null()
}

/// Notes that the calling code goes on with `value`, which is ready.
#[inline]
pub(crate) fn took(value: &AnyAsyncValueRef) {
    #[inline(never)]
    fn tell(value: &AnyAsyncValueRef) {
        // Reading an error is what tells the listeners of it.
        _ = value.diagnostic();
        with_listeners(|all| all.reader.map(|it| it.takes(value.address())));
    }
    if is_observed() {
        tell(value);
    }
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// The payload or the error, or `None` while the value is pending.
    #[inline]
    #[must_use]
    pub fn result(&self) -> Option<Result<&T>> {
        self.is_ready().then(|| {
            took(self.as_any());
            self.outcome()
        })
    }
}

/// An await of a pending value.
pub(super) struct Await {
    address: usize,
    /// The address of the observer that heard of it last, and what that gave to be dropped. That
    /// keeps the observer alive.
    heard: Option<Box<(usize, Box<dyn Send + Sync>)>>,
}

impl Await {
    #[inline]
    pub(super) fn new(value: &AnyAsyncValueRef) -> Self {
        let address = value.address();
        Self {
            address,
            heard: None,
        }
    }

    /// Tells the observer, and is `Pending`. The caller's receiver keeps the address in use.
    #[inline]
    pub(super) fn suspend<R>(&mut self) -> Poll<R> {
        if self.heard.is_some() || is_observed() {
            self.tell();
        }
        Poll::Pending
    }

    /// A future can move between polls, so the observer may be another than last time, or none.
    fn tell(&mut self) {
        let observer = with_listeners(|all| all.observer.cloned());
        let observer = observer.map(|it| (Arc::as_ptr(&it).addr(), it));
        if observer.as_ref().map(|it| it.0) != self.heard.as_ref().map(|it| it.0) {
            self.heard = None;
            self.heard =
                observer.and_then(|(id, it)| Some(Box::new((id, it.awaits(self.address)?))));
        }
    }
}

pin_project! {
    /// The whole future of a task. Each poll has a new budget, and no listener from further down
    /// the stack, where a device without threads may have left a future that is in `wait`.
    pub(crate) struct Outermost<F> {
        #[pin]
        pub(crate) future: F,
    }
}

impl<F: Future> Future for Outermost<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        with_budget(BUDGET, || unobserved(|| self.project().future.poll(cx)))
    }
}
