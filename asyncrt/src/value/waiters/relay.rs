//! Wakers that pass the arrival of an input on to one result, as those of a race do.
//!
//! They have a table of their own, by which a closing device finds what waits behind them.

use std::alloc::Layout;
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::sync::Arc;
use crate::task::slab;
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

/// Each waker owns one, in the slab.
#[derive(Clone)]
struct Arrival(Arc<dyn Relay>, usize);

/// The waker for one input of `relay`. It must not wait in two places.
pub(crate) fn relay_waker(relay: Arc<dyn Relay>, position: usize) -> Waker {
    // SAFETY: the table's functions keep a waker's contract, and an `Arrival` is `Send` and `Sync`.
    unsafe { Waker::from_raw(Arrival(relay, position).into_waker()) }
}

/// The relay that `waker` belongs to, if it is one's.
pub(in crate::value) fn relay_of(waker: &Waker) -> Option<&Arc<dyn Relay>> {
    // SAFETY: a waker with this table points to an `Arrival`, and keeps it alive while it is borrowed.
    ptr::eq(waker.vtable(), &ARRIVAL).then(|| unsafe { &(*waker.data().cast::<Arrival>()).0 })
}

impl Arrival {
    fn into_waker(self) -> RawWaker {
        let slot = slab::allocate(Layout::new::<Self>()).cast::<Self>();
        // SAFETY: the memory is fresh, and has this layout.
        unsafe { slot.write(self) };
        RawWaker::new(slot.as_ptr().cast(), &ARRIVAL)
    }

    /// # Safety
    /// `data` is that of a waker from `into_waker`, which is consumed.
    unsafe fn take(data: *const ()) -> Self {
        // SAFETY: the waker owned this slot, which is not null, and we empty it before we free it.
        unsafe {
            let slot = NonNull::new_unchecked(data.cast_mut());
            let arrival = slot.cast::<Self>().read();
            slab::free(slot.cast(), Layout::new::<Self>());
            arrival
        }
    }

    fn wake(self) {
        self.0.arrive(self.1);
    }
}

static ARRIVAL: RawWakerVTable = RawWakerVTable::new(
    // SAFETY: only `into_waker` uses this table, and the waker is borrowed during the call.
    |data| unsafe { &*data.cast::<Arrival>() }.clone().into_waker(),
    // SAFETY: only `into_waker` uses this table, and the waker is consumed.
    |data| unsafe { Arrival::take(data) }.wake(),
    // SAFETY: only `into_waker` uses this table, and the waker is borrowed during the call.
    |data| unsafe { &*data.cast::<Arrival>() }.clone().wake(),
    // SAFETY: only `into_waker` uses this table, and the waker is consumed.
    |data| drop(unsafe { Arrival::take(data) }),
);
