//! One key of one query or input, and who may touch its fields.
//!
//! Between two edits the fields that are not atomic follow these rules. During an edit no other
//! thread has a reference into the store, and the editor may touch all of them through `&mut`.
//!
//! 1. The **key** is written before the slot's id is shared, and `LIVE` is set while it is there.
//! 2. The **value** may be read by anyone who has seen `READY` with Acquire. It then stays
//!    `READY` until an edit: nobody claims it, and the holder of a cycle's member releases it so.
//! 3. While the node is not `READY`, the value belongs to the holder of the [`Claim`]. There is
//!    one, as only the compare-and-swap that sets `CLAIMED` makes it. The holder may leave the
//!    value to [`Node::end_in_cycle`], and then does not touch it.
//! 4. The **trace** may be read by the claim's holder, and by anyone who has seen `FRESH` without
//!    `CLAIMED`, with Acquire. It is written only under a claim that found the node not `FRESH`,
//!    and so before any such reader.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::ptr::NonNull;

use super::state::State;
use super::trace::{Id, Trace};
use crate::sync::{Acquire, AtomicU32, RaceCheck, Relaxed, Release, capacity};
use crate::task::catch;

/// How many of a node's readers are listed in the node itself.
const INLINE_READERS: usize = capacity(5, 1);

/// A number whose meaning never depends on its own ordering.
///
/// ORDERING: Relaxed. One that is written under a claim is read after the claim's release has been
/// seen. Reads do load `asked_at` and the inline readers, but only to skip a write or to find a free
/// place, which a compare-and-swap then takes. What those hold is used by edits, which follow every read.
#[derive(Default)]
pub(super) struct Stamp(AtomicU32);

impl Stamp {
    #[inline]
    pub(super) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn set(&self, number: u32) {
        self.0.store(number, Relaxed);
    }

    /// Sets it if it is zero, and returns whether it was.
    #[inline]
    pub(super) fn fill(&self, number: u32) -> bool {
        self.get() == 0 && self.0.compare_exchange(0, number, Relaxed, Relaxed).is_ok()
    }
}

/// What every node has.
#[derive(Default)]
pub(super) struct Head {
    state: AtomicU32,
    /// The revision in which the value last changed.
    pub(super) changed_at: Stamp,
    /// The ids of some of the queries that read this node, and zeros.
    pub(super) readers: [Stamp; INLINE_READERS],
}

impl Head {
    #[inline]
    pub(super) fn state(&self) -> State {
        // ORDERING: Acquire meets the Release that ends a claim or a cycle, for rules 2 and 4.
        State(self.state.load(Acquire))
    }
}

/// What a query's node has besides.
pub(super) struct History {
    /// The last revision in which it was run or checked.
    pub(super) verified_at: Stamp,
    /// The last revision in which it was asked for.
    pub(super) asked_at: Stamp,
    /// Why it last ran, and why it ran when its value last changed: an id or a marker.
    pub(super) ran_because: Stamp,
    pub(super) changed_because: Stamp,
    trace: UnsafeCell<Trace>,
    trace_race: RaceCheck,
}

impl Default for History {
    fn default() -> Self {
        Self {
            verified_at: Stamp::default(),
            asked_at: Stamp::default(),
            ran_because: Stamp::default(),
            changed_because: Stamp::default(),
            trace: UnsafeCell::default(),
            trace_race: RaceCheck::new(),
        }
    }
}

/// What comes before the head: [`History`] for a query, and `()` for an input.
pub(super) trait Extra: Default + 'static {
    const IS_HISTORY: bool;
}

impl Extra for History {
    const IS_HISTORY: bool = true;
}

impl Extra for () {
    const IS_HISTORY: bool = false;
}

/// Gives a query or an input a number that stands for its types, in every database.
pub(super) struct Tag<X, K, V> {
    /// Zero until first use. It is odd if the slots have a history. Like the counter, it outlives a
    /// loom model, and so is never loom's.
    ///
    /// ORDERING: Relaxed, as the numbers only have to differ.
    number: std::sync::atomic::AtomicU32,
    /// Invariant, so that one number never has two types.
    #[expect(clippy::type_complexity)]
    types: PhantomData<fn(X, K, V) -> (X, K, V)>,
}

impl<X: Extra, K, V> Tag<X, K, V> {
    pub(super) const fn new() -> Self {
        Self {
            number: std::sync::atomic::AtomicU32::new(0),
            types: PhantomData,
        }
    }

    /// The number, or zero, which no table has.
    #[inline]
    pub(super) fn peek(&self) -> u32 {
        match self.number.load(Relaxed) {
            // The first run of a model must take the same steps as the later ones.
            0 if cfg!(loom) => self.assign(),
            number => number,
        }
    }

    #[inline]
    pub(super) fn number(&self) -> u32 {
        match self.peek() {
            0 => self.assign(),
            number => number,
        }
    }

    #[cold]
    fn assign(&self) -> u32 {
        static LAST: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        let last = LAST.fetch_update(Relaxed, Relaxed, |last| last.checked_add(2));
        let new = last.expect("a program has under 2^31 queries") + 2 + u32::from(X::IS_HISTORY);
        let raced = self.number.compare_exchange(0, new, Relaxed, Relaxed);
        raced.err().unwrap_or(new)
    }
}

/// In this order a small key fills the gap after the head, and a hit reads one stretch of memory.
#[repr(C)]
pub(super) struct Slot<X, K, V> {
    pub(super) extra: X,
    pub(super) head: Head,
    key: UnsafeCell<MaybeUninit<K>>,
    value: UnsafeCell<Option<V>>,
    key_race: RaceCheck,
    value_race: RaceCheck,
}

impl<X: Extra, K, V> Default for Slot<X, K, V> {
    fn default() -> Self {
        Self {
            head: Head::default(),
            extra: X::default(),
            key: UnsafeCell::new(MaybeUninit::uninit()),
            value: UnsafeCell::new(None),
            key_race: RaceCheck::new(),
            value_race: RaceCheck::new(),
        }
    }
}

impl<X, K, V> Drop for Slot<X, K, V> {
    /// Catches each destructor's panic on its own, since a second one during an unwind would abort.
    fn drop(&mut self) {
        if mem::needs_drop::<K>() && self.head.state().has(State::LIVE) {
            // SAFETY: by rule 1 the key is there, and nothing uses it after this, even on a panic.
            _ = catch(|| unsafe { self.key.get_mut().assume_init_drop() });
        }
        if mem::needs_drop::<V>() {
            _ = catch(|| *self.value.get_mut() = None);
        }
    }
}

impl<X: Extra, K, V> Slot<X, K, V> {
    /// Gives the slot its key.
    ///
    /// # Safety
    /// The slot must not be `LIVE`, and no other thread may use it until its id is shared.
    #[inline]
    pub(super) unsafe fn occupy(&self, key: K) {
        self.key_race.write();
        // SAFETY: the caller has the slot to itself, and no key is there to be borrowed.
        unsafe { (*self.key.get()).write(key) };
        let phase = if X::IS_HISTORY {
            State::DIRTY
        } else {
            State::FRESH
        };
        // ORDERING: Relaxed. Whatever shares the id publishes this with it.
        self.head.state.store((State::LIVE | phase).0, Relaxed);
    }

    /// Undoes [`occupy`](Self::occupy).
    ///
    /// # Safety
    /// The caller must have occupied the slot, shared its id with nobody, and kept no borrow of the key.
    pub(super) unsafe fn vacate(&self) -> K {
        // ORDERING: Relaxed, as no other thread uses the slot.
        self.head.state.store(0, Relaxed);
        // SAFETY: the caller put the key there and is its only user. With `LIVE` cleared, nothing
        // reads or drops it again.
        unsafe { (*self.key.get()).assume_init_read() }
    }

    #[inline]
    pub(super) fn key(&self) -> &K {
        // ORDERING: Relaxed. Whatever gave us the id has published the key.
        assert!(State(self.head.state.load(Relaxed)).has(State::LIVE));
        // SAFETY: it is `LIVE`, and a node is reached only by an id that has been shared.
        unsafe { self.key_unchecked() }
    }

    /// # Safety
    /// The slot must be occupied, and that must have been published to the caller.
    #[inline]
    pub(super) unsafe fn key_unchecked(&self) -> &K {
        self.key_race.read();
        // SAFETY: by rule 1 the key is there, and is not written again while the store is borrowed.
        unsafe { (*self.key.get()).assume_init_ref() }
    }

    /// The state, and the value if that is `READY`.
    #[inline]
    pub(super) fn current(&self) -> (State, Option<&V>) {
        let state = self.head.state();
        if !state.has(State::READY) {
            return (state, None);
        }
        self.value_race.read();
        // SAFETY: rule 2. We saw `READY` with Acquire, so the value's last write came before, and
        // the next needs an edit, which ends this borrow of the store first.
        (state, unsafe { (*self.value.get()).as_ref() })
    }

    pub(super) fn value_mut(&mut self) -> &mut Option<V> {
        self.value_race.write();
        self.value.get_mut()
    }
}

/// A slot whose types are known only by their number.
#[derive(Clone, Copy)]
pub(super) struct Node<'s> {
    slot: NonNull<u8>,
    /// The number above the id. As one word they let a node be passed in two registers.
    name: u64,
    store: PhantomData<&'s Head>,
}

// SAFETY: a store holds only keys and values that are `Send` and `Sync`, and the rules above keep
// every write to a slot's cells apart from all other accesses, whichever threads make them.
unsafe impl Send for Node<'_> {}
// SAFETY: a node is `Copy`, so sharing one allows no more than sending one.
unsafe impl Sync for Node<'_> {}

impl<'s> Node<'s> {
    /// # Safety
    /// `slot` must lead to a whole `Slot` of the types that `number` stands for, with a key and a
    /// value that are `Send` and `Sync`. For `'s` it must be neither freed nor borrowed mutably.
    #[inline]
    pub(super) unsafe fn new(slot: NonNull<u8>, id: Id, number: u32) -> Self {
        let (name, store) = (u64::from(number) << 32 | u64::from(id), PhantomData);
        Self { slot, name, store }
    }

    #[inline]
    pub(super) fn id(self) -> Id {
        self.name as Id
    }

    #[inline]
    pub(super) fn address(self) -> NonNull<u8> {
        self.slot
    }

    /// The number of its query or input.
    #[inline]
    pub(super) fn number(self) -> u32 {
        (self.name >> 32) as u32
    }

    #[inline]
    pub(super) fn is_query(self) -> bool {
        self.number() % 2 == 1
    }

    #[inline]
    pub(super) fn head(self) -> &'s Head {
        let offset = usize::from(self.is_query()) * mem::offset_of!(Slot<History, (), ()>, head);
        // SAFETY: a slot is `repr(C)`, so its head's offset depends only on whether it has a history,
        // which an odd number stands for. `new` vouched for the slot for `'s`.
        unsafe { self.slot.add(offset).cast().as_ref() }
    }

    #[inline]
    pub(super) fn state(self) -> State {
        self.head().state()
    }

    #[inline]
    pub(super) fn history(self) -> &'s History {
        assert!(self.is_query());
        // SAFETY: an odd number stands for a slot with a history, and a slot is `repr(C)` and starts
        // with that. `new` vouched for the slot for `'s`.
        unsafe { self.slot.cast().as_ref() }
    }

    #[inline]
    pub(super) fn slot<X: Extra, K, V>(self, tag: &Tag<X, K, V>) -> &'s Slot<X, K, V> {
        assert!(self.number() == tag.peek());
        // SAFETY: each number is given to one tag, so these are the types that `new` vouched for.
        unsafe { self.slot.cast().as_ref() }
    }

    /// The trace, if the node is fresh and nobody has a claim on it.
    pub(super) fn settled_trace(self) -> Option<&'s Trace> {
        let history = self.history();
        (self.state().only(State::FRESH | State::CLAIMED) == State::FRESH).then(|| {
            history.trace_race.read();
            // SAFETY: rule 4. The node stays `FRESH` until the next edit, so no later claim may
            // write the trace, and we have seen the release of the last one that could.
            unsafe { &*history.trace.get() }
        })
    }

    /// Claims the node, if its state is still `seen` and that has no claim.
    #[inline]
    pub(super) fn claim(self, seen: State) -> Option<Claim<'s>> {
        let (free, claimed) = (seen.without(State::CLAIMED), seen | State::CLAIMED);
        // ORDERING: Acquire meets the Release of the last claim. That may have come and gone since
        // `seen` was loaded, and left the state as it was.
        let swapped = (self.head().state).compare_exchange(free.0, claimed.0, Acquire, Relaxed);
        swapped.ok().map(|_| Claim {
            node: self,
            before: free,
        })
    }

    /// Sets `WATCHED`, if the node is claimed and `wanted` agrees. Returns whether it did.
    pub(super) fn watch(self, wanted: impl Fn(State) -> bool) -> bool {
        let watch = |word| {
            let state = State(word);
            (state.has(State::CLAIMED) && wanted(state)).then_some((state | State::WATCHED).0)
        };
        // ORDERING: Relaxed. The holder finds the bit when it releases, and then takes the lock
        // under which it was set.
        self.head()
            .state
            .fetch_update(Relaxed, Relaxed, watch)
            .is_ok()
    }

    /// Lets `write` replace the value of a claimed node, and then makes it ready. The claim's
    /// holder still has to write the trace and release.
    ///
    /// # Safety
    /// The node must be claimed and not fresh. The call must come after the claim was made and
    /// before its release, there must be no other, and the holder must not touch the value.
    pub(super) unsafe fn end_in_cycle(self, write: impl FnOnce(Vacancy<'_>)) {
        write(Vacancy(self));
        // ORDERING: Release hands the value to `Head::state`.
        self.head()
            .state
            .fetch_or((State::READY | State::REPORTS).0, Release);
    }
}

/// The right to replace a node's value.
pub(super) struct Vacancy<'a>(Node<'a>);

impl<'a> Vacancy<'a> {
    pub(super) fn node(&self) -> Node<'a> {
        self.0
    }

    #[inline]
    pub(super) fn value<K, V>(&mut self, tag: &Tag<History, K, V>) -> &mut Option<V> {
        let slot = self.0.slot(tag);
        slot.value_race.write();
        // SAFETY: rule 3. A vacancy is made only for a node that is not `READY`, from a claim that
        // it borrows mutably or in place of that claim, and the node is not made ready before the
        // vacancy is gone.
        unsafe { &mut *slot.value.get() }
    }
}

/// The right to check and run a query for one key.
#[must_use = "other threads wait until a claim is released"]
pub(super) struct Claim<'s> {
    node: Node<'s>,
    before: State,
}

impl<'s> Claim<'s> {
    #[inline]
    pub(super) fn node(&self) -> Node<'s> {
        self.node
    }

    /// The state in which the node was found.
    #[inline]
    pub(super) fn before(&self) -> State {
        self.before
    }

    #[inline]
    pub(super) fn vacancy(&mut self) -> Vacancy<'_> {
        assert!(!self.before.has(State::READY));
        Vacancy(self.node)
    }

    #[inline]
    pub(super) fn trace(&self) -> &Trace {
        let history = self.node.history();
        history.trace_race.read();
        // SAFETY: rule 4. Only this claim could write the trace, and we borrow it.
        unsafe { &*history.trace.get() }
    }

    #[inline]
    pub(super) fn replace_trace(&mut self, trace: Trace) -> Trace {
        assert!(!self.before.has(State::FRESH));
        let history = self.node.history();
        history.trace_race.write();
        // SAFETY: rule 4. Since the last edit the node has never been `FRESH` without a claim, so
        // only a holder has read the trace, and we borrow the only claim mutably.
        mem::replace(unsafe { &mut *history.trace.get() }, trace)
    }

    /// What a release stores. It keeps `LIVE` and `FRESH`. `VALUE` is the caller's to keep, but a node
    /// that is `READY` is never claimed, and a member of a cycle is released as `READY`.
    #[inline]
    fn after(&self, state: State) -> u32 {
        (state | self.before.only(State::LIVE | State::FRESH)).0
    }

    /// Ends the claim and leaves `state`, unless the node is watched.
    #[inline]
    pub(super) fn try_release(self, state: State) -> Result<(), Self> {
        let (held, word) = (self.before | State::CLAIMED, &self.node.head().state);
        // ORDERING: Release hands the value, the trace and the stamps to `Head::state` and `claim`.
        match word.compare_exchange(held.0, self.after(state), Release, Relaxed) {
            Ok(_) => Ok(()),
            Err(_) => Err(self),
        }
    }

    /// Ends the claim and leaves `state`. The caller wakes whoever watches the node.
    pub(super) fn release(self, state: State) {
        // ORDERING: Release hands the value, the trace and the stamps to `Head::state` and `claim`.
        self.node.head().state.swap(self.after(state), Release);
    }
}

/// What an edit may do to a slot whose types it does not know.
pub(super) trait AnySlot {
    fn set_state(&mut self, state: State);

    /// `None` for an input.
    fn trace(&mut self) -> Option<&Trace>;

    /// Users' destructors run here, after the slot has been put in order.
    fn drop_value(&mut self);

    /// Makes the slot vacant. Users' destructors run here, after the slot has been put in order.
    fn clear(&mut self);
}

impl<X: Extra, K, V> AnySlot for Slot<X, K, V> {
    fn set_state(&mut self, state: State) {
        let live = self.head.state().only(State::LIVE);
        // ORDERING: Relaxed, as no other thread has the slot.
        self.head
            .state
            .store((state.without(State::LIVE) | live).0, Relaxed);
    }

    fn trace(&mut self) -> Option<&Trace> {
        let history = (&mut self.extra as &mut dyn std::any::Any).downcast_mut::<History>()?;
        Some(history.trace.get_mut())
    }

    fn drop_value(&mut self) {
        self.set_state(self.head.state().without(State::VALUE));
        drop(self.value_mut().take());
    }

    fn clear(&mut self) {
        drop(mem::take(self));
    }
}
