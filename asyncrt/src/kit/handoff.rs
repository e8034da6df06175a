//! A future that is spawned before it exists.
//!
//! Other callers need a memo entry's value while the first is still making its future.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use crate::diagnostic::Result;
use crate::sync::{Arc, Mutex};

struct Slot<F> {
    future: Option<Result<F>>,
    waker: Option<Waker>,
}

/// Gives a [`Handoff`] its future.
pub(super) struct Giver<F>(Arc<Mutex<Slot<F>>>);

impl<F> Giver<F> {
    /// An error becomes the handoff's result.
    pub(super) fn give(self, future: Result<F>) {
        let mut slot = self.0.lock();
        slot.future = Some(future);
        let waker = slot.waker.take();
        drop(slot);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

pin_project! {
    /// Waits to be given a future, and then is that future.
    #[project = Stage]
    pub(super) enum Handoff<F> {
        Waiting { slot: Taker<F> },
        Running { #[pin] future: F },
    }
}

pub(super) struct Taker<F>(Arc<Mutex<Slot<F>>>);

pub(super) fn handoff<F>() -> (Giver<F>, Handoff<F>) {
    let slot = Arc::new(Mutex::new(Slot {
        future: None,
        waker: None,
    }));
    (Giver(slot.clone()), Handoff::Waiting { slot: Taker(slot) })
}

impl<R, F: Future<Output = Result<R>>> Future for Handoff<F> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<R>> {
        loop {
            let mut slot = match self.as_mut().project() {
                Stage::Running { future } => return future.poll(cx),
                Stage::Waiting { slot } => slot.0.lock(),
            };
            let Some(future) = slot.future.take() else {
                slot.waker = Some(cx.waker().clone());
                return Poll::Pending;
            };
            drop(slot);
            self.set(Self::Running { future: future? });
        }
    }
}
