//! A scoped value's state, and the links by which its consumers wait for it.
//!
//! A *node* is one block of its scope's arena: a [`Link`] for each input, a [`Head`], the payload,
//! and the closure that computes it. Nothing is freed before the scope ends, so nothing is counted.
//!
//! | State word | Meaning | Next |
//! |---|---|---|
//! | null, or a link | pending, with these consumers | a consumer adds its link; the completer swaps |
//! | 1 | the payload is written | |
//! | an error's address + 1 | failed | |
//!
//! Rules:
//!
//! 1. `missing` counts the inputs that are not yet known to be ready. Exactly one thread sees the
//!    last go, and the node is then that thread's to run or to [offer](Node::offer).
//! 2. An offered node, or a promise, belongs to the one thread that [claims](Node::claim) it.
//! 3. Only the thread that a node belongs to touches its closure, writes its payload and completes
//!    it, in that order. From then on the payload is only read, until the scope ends.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use crate::diagnostic::Diagnostic;
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicPtr, AtomicU32, RaceCheck, Relaxed, Release};

const READY: usize = 1;
const _: () = assert!(align_of::<Link>() > READY && align_of::<Diagnostic>() > READY);

/// Takes the node's closure. If told to it calls that and writes the payload, and else drops it.
pub(super) type Compute = unsafe fn(Node<'_>, bool) -> Result<(), Diagnostic>;

#[repr(C)]
pub(super) struct Head {
    state: AtomicPtr<Link>,
    /// A promise has none, and nor has the node that stands for a blocking call.
    compute: Option<Compute>,
    missing: AtomicU32,
    inputs: u32,
    /// The newest blocking call that needs the node. ORDERING: Relaxed, as it only guides who tries
    /// to claim it.
    wanted_by: AtomicU32,
    claimable: AtomicBool,
}

/// The start of a node whose payload is a `T`.
#[repr(C)]
pub(super) struct Value<T> {
    head: Head,
    pub(super) payload: MaybeUninit<T>,
}

pub(super) struct Link {
    /// Written by the consumer's maker until the link is listed, and then only read.
    next: Cell<*mut Link>,
    race_check: RaceCheck,
    consumer: NonNull<Head>,
    input: NonNull<Head>,
}

/// A node whose head and links are written, and stay so during `'a`.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(NonNull<Head>, PhantomData<&'a ()>);

// SAFETY: its safe methods use only atomics, and fields that never change.
unsafe impl Send for Node<'_> {}
// SAFETY: its safe methods use only atomics, and fields that never change.
unsafe impl Sync for Node<'_> {}

/// The bytes before the head of a node with that many inputs, whose head has that alignment.
#[inline]
pub(super) fn links_size(inputs: u32, align: usize) -> usize {
    let size = (inputs as usize).checked_mul(size_of::<Link>());
    (size.and_then(|size| size.checked_next_multiple_of(align))).expect("the links fit in memory")
}

impl<'a> Node<'a> {
    /// Writes a pending node's head, and a link for each node that `inputs` gives.
    ///
    /// # Safety
    /// `place` is unused memory for a head, with room for `count` links right before it, all in one
    /// block that lasts for `'a`. `inputs` gives exactly `count` nodes.
    #[inline]
    pub(super) unsafe fn new(
        place: NonNull<u8>,
        compute: Option<Compute>,
        count: u32,
        inputs: impl FnOnce(&mut dyn FnMut(Self)),
    ) -> Self {
        let consumer = place.cast::<Head>();
        let head = Head {
            state: AtomicPtr::new(ptr::null_mut()),
            compute,
            missing: AtomicU32::new(count),
            inputs: count,
            wanted_by: AtomicU32::new(0),
            claimable: AtomicBool::new(false),
        };
        // SAFETY: the caller gives us the head's place and that of the links, and we write each once.
        unsafe {
            consumer.write(head);
            let mut link = place.cast::<Link>().sub(count as usize);
            inputs(&mut |input| {
                link.write(Link {
                    next: Cell::new(ptr::null_mut()),
                    race_check: RaceCheck::new(),
                    consumer,
                    input: input.0,
                });
                link = link.add(1);
            });
        }
        Self(consumer, PhantomData)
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
        // SAFETY: `new` wrote it, it lasts for `'a`, and only its atomics ever change.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn links(self) -> &'a [Link] {
        let count = self.head().inputs as usize;
        // SAFETY: `new` wrote this many right before the head, and only their cells ever change.
        unsafe { slice::from_raw_parts(self.0.cast::<Link>().sub(count).as_ptr(), count) }
    }

    #[inline]
    pub(super) fn inputs(self) -> impl DoubleEndedIterator<Item = Self> {
        (self.links().iter()).map(|link| Self(link.input, PhantomData))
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

    /// Lists the node with each of its inputs. Returns true if they are all ready, and the node is
    /// the caller's by rule 1.
    ///
    /// # Safety
    /// The caller made the node, has written all of it, and calls this once.
    #[inline]
    pub(super) unsafe fn subscribe(self) -> bool {
        let is_ready = |link: &&Link| !Self(link.input, PhantomData).list(link);
        let ready = self.links().iter().filter(is_ready).count() as u32;
        // ORDERING: Release hands what we have seen of ready inputs to whoever counts last, and
        // Acquire meets the other inputs' decrements.
        ready == self.head().inputs
            || (ready > 0 && self.head().missing.fetch_sub(ready, AcqRel) == ready)
    }

    /// Adds `link` to the consumers, unless this node is ready. Returns whether it did.
    #[inline]
    fn list(self, link: &Link) -> bool {
        let state = &self.head().state;
        // ORDERING: both Acquires meet the Release in `complete`, for when we find it ready. Release
        // hands the link and its node to the Acquire there.
        let mut newest = state.load(Acquire);
        while newest.addr() & READY == 0 {
            link.race_check.write();
            link.next.set(newest);
            match state.compare_exchange(newest, ptr::from_ref(link).cast_mut(), Release, Acquire) {
                Ok(_) => return true,
                Err(state) => newest = state,
            }
        }
        false
    }

    /// Makes the node ready, and gives `ready` each consumer that is the caller's by rule 1, the
    /// newest first.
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
            .cast::<Link>()
            .map_addr(|address| address | READY);
        // ORDERING: Release hands the payload or error to `outcome` and `list`. Acquire meets the
        // Release in `list`, so that we may read the links.
        let mut next = self.head().state.swap(state, AcqRel);
        // SAFETY: the node was pending, so its state was a list of links, which last for `'a`. Their
        // makers wrote them before listing them, and never after.
        while let Some(link) = unsafe { next.as_ref() } {
            link.race_check.read();
            next = link.next.get();
            let consumer = Self(link.consumer, PhantomData);
            let missing = &consumer.head().missing;
            // ORDERING: each decrement releases an input, and the last thread acquires them all, by
            // either step. If the count is 1 it is ours, and nobody needs to see it fall.
            if missing.load(Acquire) == 1 || missing.fetch_sub(1, AcqRel) == 1 {
                ready(consumer);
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
        claimable
            .compare_exchange(true, false, Acquire, Relaxed)
            .is_ok()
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
