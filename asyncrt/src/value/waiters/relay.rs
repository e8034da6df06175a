//! Wakers that pass the arrival of an input on to one result, as those of a race do.
//!
//! They have a table of their own, by which a closing device finds what waits behind them.

use std::ptr;
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::sync::Arc;
use crate::value::handle::AnyAsyncValueRef;

/// A producer that waits for several inputs, any of which may decide its result.
///
/// # Safety
/// A value that `result_behind(count)` returns has a producer. While the handle lasts, that does not
/// complete it, provided that `count` is not 0, and that so many of this relay's wakers have been
/// waiting since before the call and stay so.
pub(crate) unsafe trait Relay: Send + Sync + 'static {
    /// The input at `position` is ready.
    fn arrive(self: Arc<Self>, position: usize);

    /// Its result, if only `count` inputs are missing, and nothing else can decide it.
    fn result_behind(&self, count: usize) -> Option<AnyAsyncValueRef>;
}

struct Arrival(Arc<dyn Relay>, usize);

/// The waker for one input of `relay`. It must not wait in two places.
pub(crate) fn relay_waker(relay: Arc<dyn Relay>, position: usize) -> Waker {
    let data = Arc::into_raw(Arc::new(Arrival(relay, position)));
    // SAFETY: the table is for an `Arrival` of which each waker owns one count. That is `Send` and `Sync`.
    unsafe { Waker::new(data.cast(), &ARRIVAL) }
}

/// The relay that `waker` belongs to, if it is one's.
pub(in crate::value) fn relay_of(waker: &Waker) -> Option<&Arc<dyn Relay>> {
    // SAFETY: a waker with this table points to an `Arrival`, and keeps it alive while it is borrowed.
    ptr::eq(waker.vtable(), &ARRIVAL).then(|| unsafe { &(*waker.data().cast::<Arrival>()).0 })
}

impl Arrival {
    fn wake(&self) {
        self.0.clone().arrive(self.1);
    }
}

// Only `relay_waker` and the first function make wakers with this table.
static ARRIVAL: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: the waker that is cloned owns a count of the `Arc`, and the new one gets another.
        unsafe { Arc::increment_strong_count(data.cast::<Arrival>()) };
        RawWaker::new(data, &ARRIVAL)
    },
    // SAFETY: the waker owns a count of the `Arc`, and is consumed.
    |data| unsafe { Arc::from_raw(data.cast::<Arrival>()) }.wake(),
    // SAFETY: the waker owns a count of the `Arc`, and is borrowed during the call.
    |data| unsafe { &*data.cast::<Arrival>() }.wake(),
    // SAFETY: the waker owns a count of the `Arc`, and is consumed.
    |data| drop(unsafe { Arc::from_raw(data.cast::<Arrival>()) }),
);
