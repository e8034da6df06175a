//! The await graph: which memo computation is suspended on which.
//!
//! A computation's value is tagged with its [`Query`], and a thread-local names the query that is
//! being polled. So a value's future can tell when one query awaits another, and then holds an
//! [`Edge`] for as long as it waits. Each new edge starts a search for a [ring](super::ring).

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Debug;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::ring;
use crate::diagnostic::{Diagnostic, Result};
use crate::sync::{Arc, Mutex, local};
use crate::task::catch;
use crate::value::AnyAsyncValueRef;
use crate::waits::{Roster, Ticket};

/// A memo's key, of any type.
pub(crate) trait Key: Any + Debug + Send + Sync {}

impl<K: Any + Debug + Send + Sync> Key for K {}

/// One computation of one key.
pub(crate) struct Query {
    name: &'static str,
    pub(super) key: Arc<dyn Key>,
    /// Only the thread that is breaking a ring holds two of these locks at once.
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) awaits: Roster<Arc<Query>>,
    pub(super) awaited_by: Roster<Arc<Query>>,
    /// Kept only while the query is suspended on another. Otherwise it would save a future that
    /// nothing else can wake from being abandoned.
    pub(super) waker: Option<Waker>,
    /// Whether the outcome is settled. The query is then in no ring, whatever edges it has left.
    pub(super) ended: bool,
    /// The error of the ring that ended it.
    pub(super) cycle: Option<Diagnostic>,
}

impl Query {
    pub(crate) fn new(name: &'static str, key: impl Key) -> Arc<Self> {
        Arc::new(Self {
            name,
            key: Arc::new(key),
            state: Mutex::default(),
        })
    }

    /// The query that computes `value`, if one does.
    pub(crate) fn of(value: &AnyAsyncValueRef) -> Option<&Arc<Self>> {
        value.tag()
    }

    /// If the device is observed, gives a query's value its label there.
    #[cfg(any(feature = "profile", feature = "tracing"))]
    #[inline(always)]
    pub(crate) fn name(value: &AnyAsyncValueRef) {
        let label = || {
            Self::of(value)
                .map(|query| query.label())
                .unwrap_or_default()
        };
        crate::probe::values::named(value.device(), value.address(), label);
    }

    /// `name(key)`.
    pub(crate) fn label(&self) -> String {
        catch(|| format!("{}({:?})", self.name, self.key))
            .unwrap_or_else(|_| format!("{}(a key whose `Debug` panicked)", self.name))
    }
}

local! {
    /// The query whose own future is being polled. It is `None` again when that poll ends.
    static CURRENT: RefCell<ManuallyDrop<Option<Arc<Query>>>> = RefCell::new(ManuallyDrop::new(None));
}

#[inline(always)]
fn inside_query() -> bool {
    CURRENT.with(|current| current.borrow().is_some())
}

fn current() -> Option<Arc<Query>> {
    CURRENT.with(|current| Option::clone(&current.borrow()))
}

/// Runs `f` with `query` as the current one.
fn polling<R>(query: &mut Option<Arc<Query>>, f: impl FnOnce() -> R) -> R {
    struct Swapped<'a>(&'a mut Option<Arc<Query>>);
    impl Swapped<'_> {
        fn swap(&mut self) {
            CURRENT.with(|current| mem::swap(&mut **current.borrow_mut(), self.0));
        }
    }
    impl Drop for Swapped<'_> {
        fn drop(&mut self) {
            self.swap();
        }
    }
    let mut swapped = Swapped(query);
    swapped.swap();
    f()
}

/// An await of a query's value that began inside a query.
pub(super) struct Edge {
    to: Arc<Query>,
    /// The query that polled last, with the edge's tickets in its roster and in that of `to`.
    from: Option<(Arc<Query>, Ticket, Ticket)>,
}

impl Edge {
    /// The edge for awaiting `value` here, if it needs one. It is not in the graph yet.
    #[inline(always)]
    pub(super) fn to(value: &AnyAsyncValueRef) -> Option<Box<Self>> {
        if value.is_ready() || !inside_query() {
            return None;
        }
        let to = Query::of(value)?.clone();
        Some(Box::new(Self { to, from: None }))
    }

    /// Records that the current query waits. A future can move between polls, so that may be
    /// another query than last time, or none.
    pub(super) fn suspend(&mut self) {
        let current = current();
        if current.as_ref().map(Arc::as_ptr) == self.from.as_ref().map(|from| Arc::as_ptr(&from.0))
        {
            return;
        }
        self.unlink();
        let Some(from) = current else { return };
        let outgoing = from.state.lock().awaits.insert(self.to.clone());
        let mut to = self.to.state.lock();
        let incoming = to.awaited_by.insert(from.clone());
        let leads_on = !to.awaits.is_empty();
        drop(to);
        if leads_on {
            ring::break_through(&from, &self.to);
        }
        self.from = Some((from, outgoing, incoming));
    }

    fn unlink(&mut self) {
        let Some((from, outgoing, incoming)) = self.from.take() else {
            return;
        };
        // Neither entry is the last reference to its query, so no key is dropped under a lock.
        self.to.state.lock().awaited_by.remove(incoming);
        let mut state = from.state.lock();
        state.awaits.remove(outgoing);
        let idle = state.awaits.is_empty();
        let waker = state.waker.take_if(|_| idle);
        drop(state);
        drop(waker);
    }
}

impl Drop for Edge {
    fn drop(&mut self) {
        self.unlink();
    }
}

pin_project! {
    /// The future of a query. It ends early if that is found in a ring.
    pub(crate) struct Computation<F> {
        #[pin]
        future: F,
        // Lent to `CURRENT` during a poll.
        query: Option<Arc<Query>>,
    }
}

impl<F> Computation<F> {
    pub(crate) fn new(query: Arc<Query>, future: F) -> Self {
        let query = Some(query);
        Self { future, query }
    }
}

impl<V, F: Future<Output = Result<V>>> Future for Computation<F> {
    type Output = Result<V>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<V>> {
        const LENT: &str = "the query is lent only during a poll";
        let this = self.project();
        if let Some(cycle) = this.query.as_ref().expect(LENT).state.lock().cycle.take() {
            return Poll::Ready(Err(cycle));
        }
        let poll = polling(this.query, || catch(|| this.future.poll(cx)))
            .unwrap_or_else(|panic| Poll::Ready(Err(panic)));

        // A ring that closed meanwhile overrules even a result, so that all its members agree.
        let mut state = this.query.as_ref().expect(LENT).state.lock();
        if let Some(cycle) = state.cycle.take() {
            drop(state);
            _ = catch(|| drop(poll));
            return Poll::Ready(Err(cycle));
        }
        if poll.is_ready() {
            state.ended = true;
        } else if state.waker.is_none() && !state.awaits.is_empty() {
            state.waker = Some(cx.waker().clone());
        }
        poll
    }
}

pin_project! {
    /// A future whose awaits are no query's, even if it is polled on top of one: a single-threaded
    /// or closed device runs unrelated futures on the stack of a query that calls `wait`.
    pub(super) struct Apart<F> {
        #[pin]
        pub(super) future: F,
    }
}

impl<F: Future> Future for Apart<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        #[cold]
        fn poll_hidden<F: Future>(future: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<F::Output> {
            polling(&mut None, || future.poll(cx))
        }
        let future = self.project().future;
        if inside_query() {
            poll_hidden(future, cx)
        } else {
            future.poll(cx)
        }
    }
}
