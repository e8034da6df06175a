//! A scoped value's state, and how its consumers wait for it.
//!
//! A *node* is one allocation in its scope's arena: a pointer to each input, a [`Head`], the payload,
//! and the closure that computes it. Nothing is freed before the scope ends, so nothing is counted.
//!
//! A node *watches* one pending input at a time: it is on that input's list, and the input's
//! completer moves it on to the next that is pending. It starts with the deepest, which is likely to
//! be ready last, and then goes through them all from the last to the first. So an input that is
//! ready by its turn costs one load, and no edge has a link or touches a counter.
//!
//! | State word | Meaning | Next |
//! |---|---|---|
//! | null, or a node | pending, with these watchers | a watcher adds itself; the completer swaps |
//! | 1 | the payload is written | |
//! | an error's address + 1 | failed | |
//!
//! Rules:
//!
//! 1. A node belongs to its maker until it watches an input, and next to that input's completer.
//!    The thread that finds no input left to watch runs it, or [offers](Node::offer) it.
//! 2. An offered node, or a promise, belongs to the one thread that [claims](Node::claim) it.
//! 3. Only the thread that a node belongs to touches its closure, writes its payload and completes
//!    it, in that order. From then on the payload is only read, until the scope ends.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use crate::diagnostic::Diagnostic;
use crate::sync::prefetch::{self, prefetch};
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicPtr, AtomicU32, RaceCheck, Relaxed, Release};

const READY: usize = 1;
const _: () = assert!(align_of::<Head>() > READY && align_of::<Diagnostic>() > READY);

/// Takes the node's closure. If told to it calls that and writes the payload, and else drops it.
pub(super) type Compute = unsafe fn(Node<'_>, bool) -> Result<(), Diagnostic>;

#[repr(C)]
pub(super) struct Head {
    state: AtomicPtr<Head>,
    /// The next watcher of the same input. Only the thread that the node belongs to uses it.
    next: Cell<*mut Head>,
    /// How many of its first inputs have not had their turn. Only that thread uses this, too.
    unseen: Cell<u32>,
    race_check: RaceCheck,
    inputs: u32,
    /// A promise has none, and nor has the node that stands for a blocking call.
    compute: Option<Compute>,
    /// The newest blocking call that needs the node. ORDERING: Relaxed, as it only guides who tries
    /// to claim it.
    wanted_by: AtomicU32,
    /// The longest chain of inputs before it, up to a limit. It only guides which input is watched first.
    depth: u16,
    claimable: AtomicBool,
}

/// The start of a node whose payload is a `T`.
#[repr(C)]
pub(super) struct Value<T> {
    head: Head,
    pub(super) payload: MaybeUninit<T>,
}

/// A node whose head and inputs are written, and stay so during `'a`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Node<'a>(NonNull<Head>, PhantomData<&'a ()>);

// SAFETY: its safe methods use only atomics, and fields that never change.
unsafe impl Send for Node<'_> {}
// SAFETY: its safe methods use only atomics, and fields that never change.
unsafe impl Sync for Node<'_> {}

/// The bytes before the head of a node with that many inputs, whose head has that alignment.
#[inline]
pub(super) fn inputs_size(inputs: u32, align: usize) -> usize {
    let size = (inputs as usize).checked_mul(size_of::<Node<'_>>());
    (size.and_then(|size| size.checked_next_multiple_of(align))).expect("the inputs fit in memory")
}

/// Starts fetching a head, if there is one, and the inputs and closure on either side of it.
#[inline]
fn prefetch_around(head: *mut Head) {
    if !head.is_null() {
        for offset in [0, -64, 64] {
            prefetch(head.wrapping_byte_offset(offset));
        }
    }
}

impl<'a> Node<'a> {
    /// Writes a pending node's head, and each node that `inputs` gives. Returns it and its deepest input.
    ///
    /// # Safety
    /// `place` is unused memory for a head, with room for `count` nodes right before it, all in one
    /// allocation that lasts for `'a`. `inputs` gives exactly `count` nodes.
    #[inline]
    pub(super) unsafe fn new(
        place: NonNull<u8>,
        compute: Option<Compute>,
        count: u32,
        inputs: impl FnOnce(&mut dyn FnMut(Self)),
    ) -> (Self, Option<Self>) {
        let this = place.cast::<Head>();
        let (mut deepest, mut depth) = (None, 0);
        // SAFETY: the caller gives us the place of the inputs.
        let mut slot = unsafe { place.cast::<Self>().sub(count as usize) };
        inputs(&mut |input| {
            // SAFETY: there is a slot for each input, and the head's place follows the last.
            unsafe {
                slot.write(input);
                slot = slot.add(1);
            }
            let through = input.head().depth.saturating_add(1);
            if through >= depth {
                (deepest, depth) = (Some(input), through);
            }
        });
        let head = Head {
            state: AtomicPtr::new(ptr::null_mut()),
            next: Cell::new(ptr::null_mut()),
            unseen: Cell::new(count),
            race_check: RaceCheck::new(),
            inputs: count,
            compute,
            wanted_by: AtomicU32::new(0),
            depth,
            claimable: AtomicBool::new(false),
        };
        // SAFETY: the caller gives us the head's place.
        unsafe { this.write(head) };
        (Self(this, PhantomData), deepest)
    }

    /// # Safety
    /// It came from [`place`](Self::place), and that node lasts for `'a`.
    pub(super) unsafe fn at(place: NonNull<u8>) -> Self {
        Self(place.cast(), PhantomData)
    }

    #[inline]
    pub(super) fn place(self) -> NonNull<u8> {
        self.0.cast()
    }

    /// What observers know the node by.
    #[inline]
    pub(in crate::fork) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Where the payload is, if the node was made for a `T`.
    #[inline]
    pub(super) fn payload<T>(self) -> *mut T {
        let offset = std::mem::offset_of!(Value<T>, payload);
        self.0.as_ptr().wrapping_byte_add(offset).cast()
    }

    #[inline]
    fn head(self) -> &'a Head {
        // SAFETY: `new` wrote it, it lasts for `'a`, and only its atomics and cells ever change.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn inputs(self) -> &'a [Self] {
        let count = self.head().inputs as usize;
        // SAFETY: `new` wrote this many right before the head, and they never change.
        unsafe { slice::from_raw_parts(self.0.cast::<Self>().sub(count).as_ptr(), count) }
    }

    #[inline]
    pub(super) fn compute(self) -> Option<Compute> {
        self.head().compute
    }

    /// Whether it has its payload. Unlike `outcome`, this never touches the error.
    pub(super) fn has_succeeded(self) -> bool {
        // ORDERING: Relaxed, as the scope's end has already ordered every completion before it.
        self.head().state.load(Relaxed).addr() == READY
    }

    /// `None` while it is pending.
    #[inline]
    pub(super) fn outcome(self) -> Option<Result<(), &'a Diagnostic>> {
        // ORDERING: Acquire meets the Release in `complete`, which hands over the payload or error.
        let state = self.head().state.load(Acquire);
        let error = state.map_addr(|address| address & !READY);
        // SAFETY: a ready state is null or an error that `complete` was lent for `'a`, and the bit.
        (state.addr() & READY != 0)
            .then(|| unsafe { error.cast::<Diagnostic>().as_ref() }.map_or(Ok(()), Err))
    }

    /// Watches `first`, or else the next input that is pending. Returns true if there is none, and
    /// the node is still the caller's.
    ///
    /// # Safety
    /// All of the node is written, and it belongs to the caller by rule 1.
    #[inline]
    pub(super) unsafe fn watch_next(self, first: Option<Self>) -> bool {
        self.head().race_check.write();
        let unseen = self.head().unseen.get();
        // SAFETY: the node is the caller's, and we stop as soon as it watches an input.
        let watch = |input, unseen| unsafe { self.watch(input, unseen) };
        let mut rest = self.inputs()[..unseen as usize].iter().enumerate().rev();
        !(first.is_some_and(|first| watch(first, unseen))
            || rest.any(|(position, &input)| watch(input, position as u32)))
    }

    /// Gives the node to the completer of `input`, unless that is ready. Returns whether it did.
    ///
    /// # Safety
    /// All of the node is written, and it belongs to the caller. The caller has seen all inputs but
    /// `input` and the first `unseen` ready.
    #[inline]
    unsafe fn watch(self, input: Self, unseen: u32) -> bool {
        let (head, state) = (self.head(), &input.head().state);
        // ORDERING: both Acquires meet the Release in `complete`, for when we find it ready. Release
        // hands the node, and the inputs that were found ready, to the Acquire there.
        let mut newest = state.load(Acquire);
        while newest.addr() & READY == 0 {
            head.race_check.write();
            head.next.set(newest);
            head.unseen.set(unseen);
            match state.compare_exchange(newest, self.0.as_ptr(), Release, Acquire) {
                Ok(_) => return true,
                Err(state) => newest = state,
            }
        }
        false
    }

    /// Starts fetching the node, which in a large graph has left the cache since it was made.
    #[inline]
    pub(super) fn prefetch(self) {
        prefetch_around(self.0.as_ptr());
    }

    /// Starts fetching the newest watcher, so that it arrives while the node computes.
    #[inline]
    pub(super) fn prefetch_watcher(self) {
        if prefetch::WORKS {
            // ORDERING: Relaxed, as nothing is read through it.
            prefetch_around(self.head().state.load(Relaxed));
        }
    }

    /// Makes the node ready, and moves its watchers on. It gives `ready` each that has no input left
    /// to watch, the newest first, and those are then the caller's.
    ///
    /// # Safety
    /// The node belongs to the caller, which calls this once. On success its payload is written.
    #[inline]
    pub(super) unsafe fn complete(
        self,
        outcome: Result<(), &'a Diagnostic>,
        mut ready: impl FnMut(Self),
    ) {
        let error = outcome.err().map_or(ptr::null(), ptr::from_ref);
        let state = error
            .cast_mut()
            .cast::<Head>()
            .map_addr(|address| address | READY);
        // ORDERING: Release hands the payload or error to `outcome` and `watch`. Acquire meets
        // the Release in `watch`, which hands us the watchers.
        let mut next = self.head().state.swap(state, AcqRel);
        // The node was pending, so its state was a list of nodes, which last for `'a`.
        while let Some(watcher) = NonNull::new(next).map(|head| Self(head, PhantomData)) {
            watcher.head().race_check.read();
            next = watcher.head().next.get();
            prefetch_around(next);
            // SAFETY: a node is written before it watches, and the swap made this one ours.
            if unsafe { watcher.watch_next(None) } {
                ready(watcher);
            }
        }
    }

    /// Gives the node up to whoever claims it first.
    ///
    /// # Safety
    /// It belongs to the caller, and has been neither run nor completed.
    #[inline]
    pub(super) unsafe fn offer(self) {
        // ORDERING: Release hands the node and its inputs to the Acquire in `claim`.
        self.head().claimable.store(true, Release);
    }

    /// Returns true to the one thread that an offered node then belongs to.
    #[inline]
    pub(super) fn claim(self) -> bool {
        // ORDERING: Acquire meets the Release in `offer`. A failure leads to no data.
        let claimable = &self.head().claimable;
        // Whoever queued or found the node has seen it offered, so a load that says no is final. It
        // spares a task that comes too late the write.
        claimable.load(Relaxed)
            && (claimable.compare_exchange(true, false, Acquire, Relaxed)).is_ok()
    }

    /// Whether a claim seems likely to succeed.
    pub(super) fn is_offered(self) -> bool {
        // ORDERING: Relaxed, as `claim` decides.
        self.head().claimable.load(Relaxed)
    }

    /// Notes that blocking call number `call` needs the node. Returns false if that is known, or if a
    /// later call does too.
    pub(super) fn want(self, call: u32) -> bool {
        let is_new = self.head().wanted_by.load(Relaxed) < call;
        if is_new {
            self.head().wanted_by.store(call, Relaxed);
        }
        is_new
    }

    pub(super) fn is_wanted_by(self, call: u32) -> bool {
        self.head().wanted_by.load(Relaxed) == call
    }
}
