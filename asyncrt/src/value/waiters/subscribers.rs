//! Wakers that wait for a value, and may leave before it is ready.
//!
//! A link cannot be taken off a value's list, so such consumers share one: a [`List`], which has
//! its own lock and its own life. A newcomer joins the value's newest link if that is a `List`, and
//! otherwise adds one. So however many come and go, a value keeps at most one `List` more than it
//! has waiters that stay.
//!
//! | Phase | Meaning |
//! |---|---|
//! | `Waiting` | The list is a link of a pending value. |
//! | `Claimed` | The completer has counted the members that take a reference, and is publishing. |
//! | `Delivered` | The value is ready, and the completer has taken the wakers and let go. |
//!
//! Whoever leaves the list `Delivered` and without members frees it. Nothing of the user's runs
//! under its lock: wakers are cloned before, and woken or dropped after.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::task::Waker;
use std::{mem, process};

use crate::pool::context;
use crate::sync::spin_lock::{Guard, SpinLock};
use crate::task::slab;
use crate::value::kernel::{CallbackVTable, Cell, Last, Link, Target, Waiter, Woken};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    Claimed,
    Delivered,
}

/// The members' wakers. Most values have one, whose key is 0.
#[derive(Default)]
struct Wakers {
    first: Option<Waker>,
    #[expect(clippy::box_collection, reason = "it keeps a list in one cache line")]
    others: Option<Box<BTreeMap<u64, Waker>>>,
}

impl Wakers {
    fn insert(&mut self, waker: Waker) -> u64 {
        if self.first.is_none() {
            self.first = Some(waker);
            return 0;
        }
        let others = self.others.get_or_insert_default();
        let key = others.last_key_value().map_or(1, |(last, _)| last + 1);
        others.insert(key, waker);
        key
    }

    fn get_mut(&mut self, key: u64) -> Option<&mut Waker> {
        match key {
            0 => self.first.as_mut(),
            _ => self.others.as_mut()?.get_mut(&key),
        }
    }

    #[inline]
    fn remove(&mut self, key: u64) -> Option<Waker> {
        if key == 0 {
            return self.first.take();
        }
        let waker = self.others.as_mut()?.remove(&key);
        self.others.take_if(|others| others.is_empty());
        waker
    }
}

struct State {
    wakers: Wakers,
    members: u32,
    /// How many of the members take a reference.
    takers: u32,
    phase: Phase,
}

type Shared = Waiter<SpinLock<State>>;

/// A pointer to a list of subscribers. It owns nothing.
#[derive(Clone, Copy)]
pub(in crate::value) struct List(NonNull<Shared>);

static LIST: CallbackVTable = CallbackVTable {
    wanted: |link| {
        // SAFETY: only a list has this table, and none is freed before it has fired.
        let mut state = unsafe { List(link.cast()).lock() };
        state.phase = Phase::Claimed;
        state.takers as usize
    },
    fire,
};

/// It does not touch the value, which may be gone if the takers have left since they were counted.
///
/// # Safety
/// `link` is a list's, and this is the one time that it fires.
unsafe fn fire(link: NonNull<Link>, _: Cell) -> Option<Woken> {
    let list = List(link.cast());
    // SAFETY: a list is not freed before it is `Delivered`, which only we make it.
    let mut state = unsafe { list.lock() };
    state.phase = Phase::Delivered;
    let Wakers { first, others } = mem::take(&mut state.wakers);
    // SAFETY: the guard is this list's, and we do not use the list again.
    unsafe { list.unlock_and_let_go(state) };
    let wake = |waker: Waker| _ = context::contain(|| waker.wake());
    first.into_iter().for_each(wake);
    if let Some(others) = others {
        others.into_values().for_each(wake);
    }
    None
}

impl List {
    /// The list that `link` is the start of, if it is one.
    ///
    /// # Safety
    /// `link` is allocated, and has not fired.
    #[inline]
    pub(in crate::value) unsafe fn at(link: NonNull<Link>) -> Option<Self> {
        // SAFETY: the caller says that the link is allocated and has not fired.
        let target = unsafe { Link::target(link) };
        matches!(target, Target::Callback(vtable) if ptr::eq(vtable, &LIST))
            .then(|| Self(link.cast()))
    }

    /// Calls `f` with each member's waker, under the lock, so `f` must not run users' code.
    ///
    /// # Safety
    /// The list's value stays pending during the call.
    pub(in crate::value) unsafe fn visit_wakers(self, f: impl FnMut(&Waker)) {
        // SAFETY: a list is not freed before its value has completed.
        let state = unsafe { self.lock() };
        let Wakers { first, others } = &state.wakers;
        let others = others.iter().flat_map(|others| others.values());
        first.iter().chain(others).for_each(f);
    }

    /// # Safety
    /// The list stays allocated until the guard is dropped.
    #[inline]
    unsafe fn lock<'a>(self) -> Guard<'a, State> {
        // SAFETY: the caller keeps the list allocated, and we borrow only the lock, not the link.
        unsafe { &(*self.0.as_ptr()).data }.lock()
    }

    /// Unlocks, and frees the list if neither the completer nor a member has it any more.
    ///
    /// # Safety
    /// `state` is this list's guard, and the caller does not use the list again.
    #[inline]
    unsafe fn unlock_and_let_go(self, state: Guard<'_, State>) {
        let is_last = state.phase == Phase::Delivered && state.members == 0;
        drop(state);
        if is_last {
            // SAFETY: everyone else let go under the lock, and unlocked before we locked. The
            // wakers were taken on delivery, so nothing in the list needs dropping.
            unsafe { slab::free(self.0.cast(), Layout::new::<Shared>()) };
        }
    }
}

/// One consumer's place in a list, which it keeps allocated.
#[must_use = "a member that does not leave is leaked"]
pub(super) struct Member {
    list: List,
    key: u64,
    taker: bool,
}

// SAFETY: all that a member reaches is wakers, which are `Send`, under the list's lock.
unsafe impl Send for Member {}
// SAFETY: a shared member gives access to nothing.
unsafe impl Sync for Member {}

impl Member {
    /// Joins the subscribers of `cell`, or gives the waker back if the value is ready.
    ///
    /// A `taker` gives up its reference on success, and gets one back when the value is claimed.
    /// The second result is that reference, if it was the last.
    ///
    /// # Safety
    /// The caller has a reference to `cell`, and if it is a `taker` owns that as a handle does.
    #[inline]
    pub(super) unsafe fn join(
        cell: Cell,
        waker: Waker,
        taker: bool,
    ) -> Result<(Self, Option<Last>), Waker> {
        // SAFETY: the caller's reference lasts until we unlock.
        let Some(mut locked) = (unsafe { cell.lock() }) else {
            return Err(waker);
        };
        // SAFETY: while we hold the value's lock no completer can claim, fire or free its links.
        let member = match locked.newest().and_then(|link| unsafe { List::at(link) }) {
            Some(list) => {
                // SAFETY: the list has not fired, as we hold the value's lock, so it is allocated.
                let mut state = unsafe { list.lock() };
                // We cannot unwind from under the value's lock.
                state.members = (state.members.checked_add(1)).unwrap_or_else(|| process::abort());
                state.takers += u32::from(taker);
                let key = state.wakers.insert(waker);
                Self { list, key, taker }
            }
            None => {
                let list = slab::allocate(Layout::new::<Shared>()).cast();
                let data = SpinLock::new(State {
                    wakers: Wakers {
                        first: Some(waker),
                        others: None,
                    },
                    members: 1,
                    takers: u32::from(taker),
                    phase: Phase::Waiting,
                });
                let link = Link::callback(&LIST);
                // SAFETY: the memory is fresh, starts with the link, and outlasts its firing.
                unsafe {
                    list.write(Shared { link, data });
                    locked.push(list.cast());
                }
                let list = List(list);
                Self {
                    list,
                    key: 0,
                    taker,
                }
            }
        };
        if taker {
            // SAFETY: a taker owns its reference, and gives it up.
            return Ok((member, unsafe { locked.unlock_giving_up() }));
        }
        locked.unlock();
        Ok((member, None))
    }

    /// Leaves if the value has been delivered. Otherwise the member stays, and will wake `waker`, if
    /// one is given, in place of its last.
    #[inline]
    pub(super) fn leave_if_delivered(this: &mut Option<Self>, waker: Option<&Waker>) -> bool {
        let Some(&Self { list, key, .. }) = this.as_ref() else {
            return false;
        };
        // Declared first, so that it is dropped after the guard.
        let mut spare = None;
        loop {
            // SAFETY: a list is not freed while it has a member.
            let mut state = unsafe { list.lock() };
            let Some(current) = state.wakers.get_mut(key) else {
                // Only delivery takes a member's waker.
                *this = None;
                state.members -= 1;
                // SAFETY: the guard is this list's, and the member is gone.
                unsafe { list.unlock_and_let_go(state) };
                // A waker's destructor may panic, and our caller has yet to take its reference.
                if spare.is_some() {
                    context::contain(|| drop(spare));
                }
                return true;
            };
            match (waker, &mut spare) {
                (_, Some(spare)) => mem::swap(current, spare),
                (Some(waker), None) if !current.will_wake(waker) => {
                    drop(state);
                    spare = Some(waker.clone());
                    continue;
                }
                _ => {}
            }
            return false;
        }
    }

    /// Leaves, and returns the phase at that moment, and the member's waker if it was not woken.
    #[inline]
    pub(super) fn leave(self) -> (Phase, Option<Waker>) {
        // SAFETY: a list is not freed while it has a member.
        let mut state = unsafe { self.list.lock() };
        state.members -= 1;
        state.takers -= u32::from(self.taker);
        let left = (state.phase, state.wakers.remove(self.key));
        // SAFETY: the guard is this list's, and the member is consumed.
        unsafe { self.list.unlock_and_let_go(state) };
        left
    }
}
