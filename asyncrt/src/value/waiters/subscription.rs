//! A waiter that trades a handle now for one when the value is ready, and that can be withdrawn.
//!
//! The receiver and the completer share a stub. Its state is also a spin lock over its waker, held
//! only to move that in or out:
//!
//! | State | Meaning |
//! |---|---|
//! | `WAITING` | on the list |
//! | `CLAIMED` | the completer has set a reference aside, and will fire the stub |
//! | `LOCKED` | one side is at the waker, and will put the state back or move it on |
//! | `DELIVERED` | the completer has let go; the receiver has the stub and the reference |
//! | `WITHDRAWN` | the receiver has let go, and dropped the reference if it had one; the completer has the stub |

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::task::{Poll, Waker};

use super::Handle;
use super::cell::Cell;
use super::complete::Woken;
use super::link::{DirectVTable, Link};
use crate::pool::context;
use crate::probe::probe;
use crate::sync::{Acquire, AtomicUsize, Backoff, RaceCheck, Relaxed, Release};
use crate::task::slab;

const WAITING: usize = 0;
const CLAIMED: usize = 1;
const LOCKED: usize = 2;
const DELIVERED: usize = 3;
const WITHDRAWN: usize = 4;

#[repr(C)]
struct Stub {
    link: Link,
    state: AtomicUsize,
    waker: Option<Waker>,
    race_check: RaceCheck,
}

/// A pointer to a stub, in the hands of the receiver or the completer. Each method needs the stub
/// to be alive, which it is until the caller's side lets go.
#[derive(Clone, Copy)]
struct StubPtr(NonNull<Stub>);

impl StubPtr {
    #[inline(always)]
    unsafe fn state<'a>(self) -> &'a AtomicUsize {
        // SAFETY: the caller's promise.
        unsafe { &(*self.0.as_ptr()).state }
    }

    /// Moves from `WAITING` or `CLAIMED` to `to`, unless the other side has let go. Either way it
    /// returns the state that it found.
    #[inline(always)]
    unsafe fn advance(self, to: usize) -> usize {
        // SAFETY: the caller's promise.
        let state = unsafe { self.state() };
        let backoff = Backoff::new();
        loop {
            // ORDERING: both Acquires meet the Release in `unlock`: we see the waker, and after
            // `DELIVERED` the value.
            match state.load(Acquire) {
                LOCKED => backoff.snooze(),
                found if found > LOCKED => return found,
                found if state.compare_exchange(found, to, Acquire, Relaxed).is_ok() => {
                    return found;
                }
                _ => {}
            }
        }
    }

    /// Swaps the waker and leaves `LOCKED` for `to`.
    #[inline(always)]
    unsafe fn unlock(self, waker: Option<Waker>, to: usize) -> Option<Waker> {
        // SAFETY: the caller holds the lock. The store may be its last access.
        unsafe {
            (*self.0.as_ptr()).race_check.write();
            let old = (&raw mut (*self.0.as_ptr()).waker).replace(waker);
            // ORDERING: Release, to `advance` and `Receiver::try_take`.
            #[cfg(not(loom))]
            self.state().store(to, Release);
            // Loom does not order a plain store against a racing exchange of the same word.
            #[cfg(loom)]
            self.state().swap(to, Release);
            old
        }
    }

    /// The other side has let go, and took the waker with it.
    #[inline(always)]
    unsafe fn free(self) {
        // SAFETY: the caller's promise.
        unsafe {
            (*self.0.as_ptr()).race_check.write();
            slab::free(self.0.cast(), Layout::new::<Stub>());
        }
    }
}

static DELIVER: DirectVTable = DirectVTable {
    // SAFETY: only a stub has this vtable, and the completer's side has not let go.
    claim: |link| unsafe { StubPtr(link.cast()).advance(CLAIMED) == WAITING },
    fire,
};

/// # Safety
/// As for `DirectVTable::fire`, on a stub.
unsafe fn fire(link: NonNull<Link>, _: Cell) -> Option<Woken> {
    let stub = StubPtr(link.cast());
    // SAFETY: the table in the module's docs says what is ours in each state.
    unsafe {
        match stub.advance(LOCKED) {
            WITHDRAWN => stub.free(),
            _ => _ = context::contain(|| stub.unlock(None, DELIVERED).map(Waker::wake)),
        }
    }
    None
}

/// A consumer's claim to a value. It does not keep a pending value alive.
pub(crate) struct Receiver<H: Handle> {
    /// `None` once the handle has been taken. The value may be touched only once it is claimed.
    waiting: Option<(StubPtr, Cell)>,
    handle: PhantomData<H>,
}

// SAFETY: it stands for a handle and a waker, which are `Send`, and `&self` gives access to neither.
unsafe impl<H: Handle> Send for Receiver<H> {}
// SAFETY: as above.
unsafe impl<H: Handle> Sync for Receiver<H> {}

impl<H: Handle> Receiver<H> {
    /// Gives up `value`, and arranges to wake `waker`. Returns the handle if the value is ready.
    #[inline]
    pub(crate) fn new(value: H, waker: &Waker) -> Result<Self, H> {
        if value.any().is_ready() {
            return Err(value);
        }
        let content = Stub {
            link: Link::direct(&DELIVER),
            state: AtomicUsize::new(WAITING),
            waker: Some(waker.clone()),
            race_check: RaceCheck::new(),
        };
        let stub = StubPtr(slab::allocate(Layout::new::<Stub>()).cast());
        let cell = value.into_cell();
        // SAFETY: the block is fresh. If it is not attached, it and the reference are still ours.
        unsafe {
            stub.0.write(content);
            if cell.attach_giving_up(stub.0.cast()) {
                return Ok(Self {
                    waiting: Some((stub, cell)),
                    handle: PhantomData,
                });
            }
            let (value, content) = (H::adopt(cell), stub.0.read());
            stub.free();
            drop(content);
            Err(value)
        }
    }

    /// The handle, if the value is ready and it has not been taken.
    #[inline]
    pub(crate) fn try_take(&mut self) -> Option<H> {
        // SAFETY: we have not let go of the stub.
        // ORDERING: Acquire meets the Release in `unlock`.
        let delivered =
            |(stub, _): &mut (StubPtr, Cell)| unsafe { stub.state() }.load(Acquire) == DELIVERED;
        let (stub, cell) = self.waiting.take_if(delivered)?;
        // SAFETY: `DELIVERED` gives us the stub, and a reference to the value that `new` was given.
        unsafe {
            stub.free();
            Some(H::adopt(cell))
        }
    }

    /// Tells the hooks that the future being polled waits for the value.
    #[cfg(any(feature = "profile", feature = "tracing"))]
    #[inline(always)]
    pub(crate) fn note_awaited(&self) {
        if let Some((_, cell)) = self.waiting {
            crate::probe::values::awaited(cell.address());
        }
    }

    /// As `try_take`, and otherwise arranges to wake `waker` in place of the last one.
    ///
    /// # Panics
    /// If the handle has been taken.
    #[inline]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<H> {
        let (stub, _) = self
            .waiting
            .expect("a value's future was polled after it had completed");
        if let Some(value) = self.try_take() {
            return Poll::Ready(value);
        }
        probe!(self.note_awaited());
        let waker = waker.clone();
        // SAFETY: we have not let go of the stub, and we unlock only if we locked.
        match unsafe { stub.advance(LOCKED) } {
            DELIVERED => {}
            // SAFETY: as above.
            found => drop(unsafe { stub.unlock(Some(waker), found) }),
        }
        self.try_take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<H: Handle> Drop for Receiver<H> {
    #[inline]
    fn drop(&mut self) {
        let Some((stub, cell)) = self.waiting else {
            return;
        };
        // SAFETY: we have not let go of the stub, and we unlock only if we locked.
        unsafe {
            match stub.advance(LOCKED) {
                WAITING => drop(stub.unlock(None, WITHDRAWN)),
                CLAIMED => {
                    let _waker = stub.unlock(None, WITHDRAWN);
                    // Left to the completer, our reference could make the value look shared to our
                    // caller. It is ours once the value is published, which comes next with no user
                    // code between, and until then the completer keeps the value alive.
                    let backoff = Backoff::new();
                    while !cell.header().state.load().is_ready() {
                        backoff.snooze();
                    }
                    drop(H::adopt(cell));
                }
                _ => drop(self.try_take()),
            }
        }
    }
}
