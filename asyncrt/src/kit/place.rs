//! Whose cancellation stops a member of a group.
//!
//! That is the group's, unless a memo's computation starts the member in the group that it was
//! itself started in. Others may be waiting for that computation, so the member is *shared*: it has
//! a [`Demand`] of its own, and lives for as long as the computation is wanted.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::demand::Demand;
use super::member::Membership;
use crate::diagnostic::{Diagnostic, Result, unless_failed};
use crate::pool::observer::{Listeners, Observer};
use crate::sync::Arc;

/// Dropping it counts the member as done. That must come after all else that the member owns, and
/// before its value is ready.
pub(super) enum Place {
    Own(Membership),
    Shared(Shared),
}

pub(super) struct Shared(pub(super) Arc<Demand>);

impl Drop for Shared {
    fn drop(&mut self) {
        self.0.end();
    }
}

fn hear<R>(observer: &Arc<dyn Observer>, f: impl FnOnce() -> R) -> R {
    let (observer, reader) = (Some(observer), None);
    Listeners { observer, reader }.hear(f)
}

impl Place {
    /// Fails if the member is cancelled.
    fn check(&self) -> Result<()> {
        match self {
            Self::Own(membership) => membership.check(),
            Self::Shared(shared) if shared.0.is_cancelled() => Err(Diagnostic::cancelled()),
            Self::Shared(_) => Ok(()),
        }
    }

    /// Whether its group could not tell if it ended now.
    pub(super) fn is_unobserved(&self) -> bool {
        matches!(self, Self::Own(membership) if membership.members().is_unobserved())
    }

    /// Calls the member's closure, unless it is cancelled.
    #[inline]
    pub(super) fn run<R>(&self, f: impl FnOnce() -> Result<R>) -> Result<R> {
        unless_failed(self.check(), |()| match self {
            Self::Own(_) => f(),
            Self::Shared(shared) => hear(&(shared.0.clone() as _), f),
        })
    }

    /// Makes `future` the member, which cancelling drops.
    pub(super) fn guard<F>(self, future: F) -> Member<F> {
        let observer: Arc<dyn Observer> = match &self {
            Self::Own(membership) => membership.members().clone(),
            Self::Shared(shared) => shared.0.clone(),
        };
        Member {
            future,
            observer,
            place: self,
        }
    }

    /// Has cancelling wake the member, whose waker never changes. Fails if it is too late.
    pub(super) fn suspend(&mut self, waker: &Waker) -> Result<()> {
        match self {
            Self::Own(membership) => membership.suspend(waker),
            Self::Shared(shared) => shared.0.suspend(waker),
        }
    }
}

pin_project! {
    /// A future that ends as `Cancelled`, at its next await of a value, once it is cancelled.
    pub(super) struct Member<F> {
        #[pin]
        future: F,
        observer: Arc<dyn Observer>,
        // Last, so that it is dropped last.
        place: Place,
    }
}

impl<R, F: Future<Output = Result<R>>> Future for Member<F> {
    type Output = Result<R>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<R>> {
        let this = self.project();
        this.place.check()?;
        let poll = hear(this.observer, || this.future.poll(cx));
        if poll.is_pending() {
            this.place.suspend(cx.waker())?;
        }
        poll
    }
}
