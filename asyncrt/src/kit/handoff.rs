//! A future that is spawned before it exists.
//!
//! Other callers need a memo entry's value while the first is still making its future.

use std::pin::Pin;
use std::task::{Poll, Waker};

use pin_project_lite::pin_project;

use super::slab_arc::SlabArc;
use crate::diagnostic::{Diagnostic, Result};
use crate::sync::Mutex;

struct Slot<F> {
    future: Option<Result<F>>,
    waker: Option<Waker>,
}

/// Gives a [`Handoff`] its future. Dropping it cancels the handoff.
pub(super) struct Giver<F>(Option<SlabArc<Mutex<Slot<F>>>>);

impl<F> Drop for Giver<F> {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.fill(Err(Diagnostic::cancelled()));
        }
    }
}

impl<F> Giver<F> {
    /// An error becomes the handoff's result.
    pub(super) fn give(mut self, future: Result<F>) {
        self.fill(future);
    }

    fn fill(&mut self, future: Result<F>) {
        let Some(slot) = self.0.take() else { return };
        let mut slot = slot.lock();
        slot.future = Some(future);
        let waker = slot.waker.take();
        drop(slot);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

pin_project! {
    /// The place of a future that is yet to be given.
    #[project = Stage]
    pub(super) enum Handoff<F> {
        Waiting { slot: Taker<F> },
        Running { #[pin] future: F },
    }
}

pub(super) struct Taker<F>(SlabArc<Mutex<Slot<F>>>);

pub(super) fn handoff<F: Send>() -> (Giver<F>, Handoff<F>) {
    let slot = SlabArc::new(Mutex::new(Slot {
        future: None,
        waker: None,
    }));
    (
        Giver(Some(slot.clone())),
        Handoff::Waiting { slot: Taker(slot) },
    )
}

impl<F> Handoff<F> {
    /// The future, once it has been given. The handoff is a task's, so its waker never changes.
    pub(super) fn poll_given(mut self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<Pin<&mut F>>> {
        if let Stage::Waiting { slot } = self.as_mut().project() {
            let mut slot = slot.0.lock();
            let Some(future) = slot.future.take() else {
                slot.waker.get_or_insert_with(|| waker.clone());
                return Poll::Pending;
            };
            drop(slot);
            self.set(Self::Running { future: future? });
        }
        match self.project() {
            Stage::Running { future } => Poll::Ready(Ok(future)),
            Stage::Waiting { .. } => unreachable!("the future has just been put in its place"),
        }
    }
}
