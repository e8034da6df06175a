//! How whoever polls a future hears of its awaits, and makes it yield at one.
//!
//! A value's future is buried in the user's own, so the two meet through a thread-local, which
//! holds the [`Observer`] and the *budget* of the poll that is under way.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use crate::diagnostic::{Diagnostic, Result};
use crate::pool::context;
use crate::sync::{Arc, local};
use crate::value::{AnyAsyncValueRef, AsyncValueRef};

/// At which await of a ready value, in one poll, a future on a device yields.
const BUDGET: u32 = 128;
/// Awaits can be slow to follow one another, so at every this many it also yields if work from
/// outside is queued.
const LOOK_EVERY: u32 = 4;
const UNLIMITED: u32 = 0;

/// Hears of the values that a future waits for.
pub(crate) trait Observer: Any + Send + Sync {
    /// Whether the future should go no further than its next await of a value.
    fn is_cancelled(&self) -> bool;

    /// The future suspends on the value at `address`. The result is dropped when that is over.
    fn awaits(self: Arc<Self>, _address: usize) -> Option<Box<dyn Send + Sync>> {
        None
    }

    /// The future goes on with an available value. This must not run users' code.
    fn takes(&self, _address: usize) {}

    /// The future goes on with an error: that of the value at `address`, or of a blocking call.
    fn meets(&self, _error: &Diagnostic, _address: Option<usize>) {}
}

struct Polling {
    budget: Cell<u32>,
    /// Whether there is an observer. Most polls read nothing else.
    is_observed: Cell<bool>,
    /// It is `None` again when the outermost poll ends, so it needs no destructor.
    observer: RefCell<ManuallyDrop<Option<Arc<dyn Observer>>>>,
}

local! {
    static POLLING: Polling = Polling {
        budget: Cell::new(UNLIMITED),
        is_observed: Cell::new(false),
        observer: RefCell::new(ManuallyDrop::new(None)),
    };
}

#[inline]
fn is_observed() -> bool {
    POLLING.with(|polling| polling.is_observed.get())
}

/// The observer of the future that this thread is polling.
pub(crate) fn current() -> Option<Arc<dyn Observer>> {
    POLLING.with(|polling| Option::clone(&polling.observer.borrow()))
}

/// Runs `f` with `observer` as the current one, and puts it back afterwards.
pub(crate) fn lend<R>(observer: &mut Option<Arc<dyn Observer>>, f: impl FnOnce() -> R) -> R {
    struct Swapped<'a>(&'a mut Option<Arc<dyn Observer>>);
    impl Swapped<'_> {
        fn swap(&mut self) {
            POLLING.with(|polling| {
                polling.is_observed.set(self.0.is_some());
                mem::swap(&mut **polling.observer.borrow_mut(), self.0);
            });
        }
    }
    impl Drop for Swapped<'_> {
        fn drop(&mut self) {
            self.swap();
        }
    }
    let mut swapped = Swapped(observer);
    swapped.swap();
    f()
}

/// Runs code that may run unrelated tasks on this stack, whose awaits are not the observer's.
#[inline]
pub(crate) fn unobserved<R>(f: impl FnOnce() -> R) -> R {
    #[cold]
    fn hidden<R>(f: impl FnOnce() -> R) -> R {
        lend(&mut None, f)
    }
    if is_observed() { hidden(f) } else { f() }
}

#[inline]
fn with_budget<R>(budget: u32, f: impl FnOnce() -> R) -> R {
    struct Restore(u32);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            POLLING.with(|polling| polling.budget.set(self.0));
        }
    }
    let _restore = Restore(POLLING.with(|polling| polling.budget.replace(budget)));
    f()
}

/// Polls a future that has a thread to itself, and so has nothing to yield to.
pub(super) fn without_budget<R>(poll: impl FnOnce() -> R) -> R {
    with_budget(UNLIMITED, poll)
}

/// Counts an await of a ready value, and says whether it should yield.
#[inline]
pub(super) fn must_yield(waker: &Waker) -> bool {
    let due = POLLING.with(|polling| {
        let budget = polling.budget.get();
        polling.budget.set(match budget {
            1 => BUDGET,
            _ => budget.saturating_sub(1),
        });
        let observer = polling.observer.borrow();
        let looks = budget % LOOK_EVERY == 1;
        (looks && (budget == 1 || context::let_outside_work_start()))
            || observer.as_ref().is_some_and(|it| it.is_cancelled())
    });
    // A waker without data wakes no task. Whoever polls with one is only asking whether the value
    // is ready, as `now_or_never` does, and must get the truth.
    due && !waker.data().is_null()
}

/// Tells the observer that its future goes on with `value`, if that is ready.
#[inline]
pub(crate) fn took(value: &AnyAsyncValueRef) {
    #[inline(never)]
    fn tell(value: &AnyAsyncValueRef) {
        match value.diagnostic() {
            Some(error) => _ = current().map(|it| it.meets(error, Some(value.address()))),
            None if value.is_ready() => POLLING.with(|polling| {
                let observer = polling.observer.borrow();
                observer.iter().for_each(|it| it.takes(value.address()));
            }),
            None => {}
        }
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

/// Tells the observer of a blocking call's own failure, such as a timeout.
#[cold]
pub(crate) fn met(error: &Diagnostic) {
    if let Some(observer) = current() {
        observer.meets(error, None);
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
        let observer = current().map(|it| (Arc::as_ptr(&it).addr(), it));
        if observer.as_ref().map(|it| it.0) != self.heard.as_ref().map(|it| it.0) {
            self.heard = None;
            self.heard =
                observer.and_then(|(id, it)| Some(Box::new((id, it.awaits(self.address)?))));
        }
    }
}

pin_project! {
    /// The whole future of a task. Each poll has a new budget, and no observer from further down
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
