//! A Chase-Lev work-stealing deque of tasks, from which a thief may take a batch.
//!
//! Entries have consecutive indexes, `head..tail`. They have 64 bits on every target, so that
//! `head` cannot come round again while a thief is suspended. The owner pushes and pops at the
//! tail. Anyone takes from the head, by reading the slots and then moving `head` past them with a
//! compare-and-swap (CAS): a slot is one atomic pointer, so a stale read is harmless, and only the
//! winner of the CAS uses what it read.
//!
//! # Pop against steal
//!
//! A thief that saw `n` entries takes `reach(n)` of them. The owner stores the lowered tail,
//! fences, and loads `head`; a thief loads `head`, fences, and loads the tail. So either the thief
//! sees the lowered tail, or its `head` is no newer than the owner's. If older, its CAS fails.
//! If the same, the tail that it saw was at most `peak`, so it takes at most `reach(peak - head)`
//! entries, and the owner keeps its entry only if that lies beyond them. Otherwise the owner takes
//! from the head as a thief does, which defeats all thieves in flight and so resets `peak`.
//!
//! # Growth against steal
//!
//! An outgrown buffer is retired, and freed only when no thief is `reading`. A thief announces
//! itself, fences, and loads the buffer; the owner stores the new buffer, fences, and looks for
//! thieves. So the owner sees the thief, or the thief sees the new buffer.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use crate::sync::{
    Acquire, Arc, AtomicPtr, AtomicU64, AtomicUsize, CachePadded, Mutex, Relaxed, Release, SeqCst,
    capacity, fence,
};
use crate::task::{Runnable, TaskHeader};

/// Indices have 64 bits on every target. From here they outgrow 32 at once, so the tests see it.
const FIRST_INDEX: u64 = (1 << 32) - 1024;
const FIRST_CAPACITY: usize = capacity(256, 2);
/// How many entries a thief takes from a long deque.
const BATCH: usize = capacity(32, 2);
/// The length from which a deque counts as long.
pub(super) const LONG: usize = 2 * BATCH;

/// How many entries a thief takes when it sees `len`, from a deque whose batch is `batch`.
#[inline(always)]
fn reach(len: i64, batch: i64) -> i64 {
    if len >= LONG as i64 { batch } else { 1 }
}

#[inline(always)]
pub(super) fn distance(from: u64, to: u64) -> i64 {
    to.wrapping_sub(from) as i64
}

type Slot = AtomicPtr<TaskHeader>;

/// Its length is a power of two.
struct Buffer(Vec<Slot>);

impl Buffer {
    fn new(len: usize) -> NonNull<Self> {
        let slots = (0..len).map(|_| Slot::new(ptr::null_mut())).collect();
        NonNull::from(Box::leak(Box::new(Self(slots))))
    }
}

#[inline(always)]
fn slot(slots: &[Slot], index: u64) -> &Slot {
    // SAFETY: the length is a power of two, so the mask keeps the index below it.
    unsafe { slots.get_unchecked(index as usize & (slots.len() - 1)) }
}

/// Frees a buffer that has been replaced.
struct Retired(NonNull<Buffer>);

// SAFETY: a buffer holds only atomics.
unsafe impl Send for Retired {}

impl Drop for Retired {
    fn drop(&mut self) {
        // SAFETY: `Buffer::new` leaked this box, and one `Retired` is made for each buffer. That is
        // dropped either with the `Stealer`, which every thief borrows, or by `free_retired`, which has
        // replaced the buffer, fenced and seen no thief `reading`: a later one loads the replacement.
        let mut buffer = unsafe { Box::from_raw(self.0.as_ptr()) };
        // Lets loom see the free as a write.
        #[cfg(loom)]
        buffer.0.iter_mut().for_each(|slot| slot.with_mut(|_| ()));
        buffer.0.clear();
    }
}

struct ThiefEnd {
    head: AtomicU64,
    /// How many thieves may be holding a pointer to a buffer.
    reading: AtomicUsize,
}

struct OwnerEnd {
    tail: AtomicU64,
    buffer: AtomicPtr<Buffer>,
}

/// The side of a deque that any thread may use.
pub(crate) struct Stealer {
    thieves: CachePadded<ThiefEnd>,
    owner: CachePadded<OwnerEnd>,
    retired: Mutex<Vec<Retired>>,
    /// [`BATCH`] or 1. It never changes, so the owner and the thieves agree on their reach.
    batch: i64,
}

/// The side of a deque that one thread at a time uses.
pub(crate) struct Deque {
    shared: Arc<Stealer>,
    /// The current buffer's slots.
    slots: Cell<NonNull<[Slot]>>,
    /// A past value of `head`, which saves `push` from reading the thieves' cache line.
    known_head: Cell<u64>,
    /// With the present tail: the highest one that a thief whose CAS can still succeed saw.
    peak: Cell<u64>,
}

// SAFETY: `slots` points into a buffer that `shared` keeps alive, and tasks are `Send`.
unsafe impl Send for Deque {}

impl Deque {
    pub(crate) fn new() -> Self {
        Self::with_batch(BATCH)
    }

    /// A deque from which thieves take one entry at a time, so that `pop` always takes the newest.
    pub(crate) fn strictly_lifo() -> Self {
        Self::with_batch(1)
    }

    fn with_batch(batch: usize) -> Self {
        let buffer = Buffer::new(FIRST_CAPACITY);
        let shared = Arc::new(Stealer {
            thieves: CachePadded::new(ThiefEnd {
                head: AtomicU64::new(FIRST_INDEX),
                reading: AtomicUsize::new(0),
            }),
            owner: CachePadded::new(OwnerEnd {
                tail: AtomicU64::new(FIRST_INDEX),
                buffer: AtomicPtr::new(buffer.as_ptr()),
            }),
            retired: Mutex::new(Vec::new()),
            batch: batch as i64,
        });
        // SAFETY: `Buffer::new` has just leaked it, and only a `Retired` frees a buffer.
        let slots = Cell::new(NonNull::from(unsafe { buffer.as_ref() }.0.as_slice()));
        Self {
            shared,
            slots,
            known_head: Cell::new(FIRST_INDEX),
            peak: Cell::new(FIRST_INDEX),
        }
    }

    pub(crate) fn stealer(&self) -> Arc<Stealer> {
        self.shared.clone()
    }

    /// The result must not be kept across `resize`.
    #[inline(always)]
    fn slots(&self) -> &[Slot] {
        // SAFETY: only `resize` retires the current buffer, and it updates `slots` first.
        unsafe { self.slots.get().as_ref() }
    }

    #[inline(always)]
    fn tail(&self) -> u64 {
        // ORDERING: Relaxed, as only the owner writes it.
        self.shared.owner.tail.load(Relaxed)
    }

    #[inline(always)]
    fn set_tail(&self, tail: u64) {
        // ORDERING: Release hands the slots below it, their tasks and their buffer to the Acquire
        // load in `steal`, whichever of our stores that load reads.
        self.shared.owner.tail.store(tail, Release);
    }

    /// The number of entries, which thieves may already have lowered.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        // ORDERING: Relaxed, as an old head only gives a length that is too great.
        self.tail()
            .wrapping_sub(self.shared.thieves.head.load(Relaxed)) as usize
    }

    #[inline(always)]
    pub(crate) fn push(&self, task: Runnable) {
        let tail = self.tail();
        if tail.wrapping_sub(self.known_head.get()) >= self.slots().len() as u64 {
            self.make_room(tail);
        }
        // ORDERING: Relaxed, as `set_tail` publishes it.
        slot(self.slots(), tail).store(task.into_raw().as_ptr(), Relaxed);
        self.set_tail(tail.wrapping_add(1));
    }

    #[cold]
    fn make_room(&self, tail: u64) {
        // ORDERING: Acquire meets the Release CAS in `steal`: the thief has read the slots
        // that we are about to reuse.
        let head = self.shared.thieves.head.load(Acquire);
        self.known_head.set(head);
        if tail.wrapping_sub(head) >= self.slots().len() as u64 {
            self.resize(head, 2 * self.slots().len());
        }
    }

    /// Gives back the memory that a burst took, if the deque is empty.
    pub(crate) fn shrink(&self) {
        if self.slots().len() > FIRST_CAPACITY && self.len() == 0 {
            self.known_head.set(self.tail());
            self.resize(self.tail(), FIRST_CAPACITY);
        } else {
            self.free_retired();
        }
    }

    fn resize(&self, head: u64, len: usize) {
        let buffer = Buffer::new(len);
        // SAFETY: `Buffer::new` has just leaked it, and it cannot be retired before the next resize.
        let slots = unsafe { buffer.as_ref() }.0.as_slice();
        for index in (0..self.tail().wrapping_sub(head)).map(|i| head.wrapping_add(i)) {
            // ORDERING: Relaxed, as we wrote the old slots and the swap publishes the new.
            slot(slots, index).store(slot(self.slots(), index).load(Relaxed), Relaxed);
        }
        self.slots.set(NonNull::from(slots));
        // ORDERING: Release hands the buffer and its slots to the Acquire load in `steal`.
        let old = self.shared.owner.buffer.swap(buffer.as_ptr(), Release);
        self.shared
            .retired
            .lock()
            .extend(NonNull::new(old).map(Retired));
        self.free_retired();
    }

    fn free_retired(&self) {
        let mut retired = self.shared.retired.lock();
        if retired.is_empty() {
            return;
        }
        // ORDERING: the fence pairs with the one in `steal` (growth against steal). Acquire meets
        // the Release with which a thief leaves, so its reads come before the free.
        fence(SeqCst);
        if self.shared.thieves.reading.load(Acquire) == 0 {
            retired.clear();
        }
    }

    /// Takes the newest entry; or the oldest, when thieves might have a claim to the newest.
    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Runnable> {
        let tail = self.tail();
        let last = tail.wrapping_sub(1);
        // ORDERING: Relaxed. The first look only picks a path, and the fence orders the second.
        let load_head = || self.shared.thieves.head.load(Relaxed);
        let head = load_head();
        if head == tail {
            return None;
        }
        // A peak that thieves have passed is stale; measuring from `head` keeps wrapping out of it.
        let peak_len = distance(head, self.peak.get()).max(distance(head, tail));
        let peak = head.wrapping_add(peak_len as u64);
        let out_of_reach =
            |head| distance(head, last) >= reach(distance(head, peak), self.shared.batch);
        if out_of_reach(head) {
            self.peak.set(peak);
            self.set_tail(last);
            // ORDERING: pairs with the fence in `steal` (pop against steal).
            fence(SeqCst);
            if out_of_reach(load_head()) {
                // SAFETY: `push` filled the slot, and no thief can win it. One that fenced after us
                // sees the lowered tail. One that fenced before us either has an older `head`, and
                // fails its CAS, or has the same and saw no tail above `peak`, so that this entry
                // is out of its reach.
                // ORDERING: Relaxed, as we wrote the slot.
                return Some(unsafe { adopt(slot(self.slots(), last).load(Relaxed)) });
            }
            self.set_tail(tail);
        }
        self.pop_oldest()
    }

    #[inline(always)]
    pub(crate) fn pop_oldest(&self) -> Option<Runnable> {
        let tail = self.tail();
        // ORDERING: Relaxed, as the CAS checks it.
        let mut head = self.shared.thieves.head.load(Relaxed);
        while head != tail {
            let next = head.wrapping_add(1);
            // ORDERING: Release meets the fence in `steal`: a thief that sees this head sees
            // no tail older than the present one, which is what lets us reset `peak`.
            match self
                .shared
                .thieves
                .head
                .compare_exchange(head, next, Release, Relaxed)
            {
                Ok(_) => {
                    self.peak.set(tail);
                    // SAFETY: the entry lay below the tail, our CAS moved `head` past it so that
                    // nobody else wins it, and only we overwrite slots.
                    // ORDERING: Relaxed, as we wrote the slot.
                    return Some(unsafe { adopt(slot(self.slots(), head).load(Relaxed)) });
                }
                Err(now) => head = now,
            }
        }
        None
    }
}

/// # Safety
/// `entry` was pushed, and the caller is the only one to have won it.
#[inline(always)]
unsafe fn adopt(entry: *mut TaskHeader) -> Runnable {
    // SAFETY: `push` gave up a task to store this pointer.
    unsafe { Runnable::from_raw(NonNull::new_unchecked(entry)) }
}

impl Stealer {
    /// A glimpse of the head and tail, which may not belong to one moment.
    pub(crate) fn ends(&self) -> (u64, u64) {
        // ORDERING: Relaxed, as it is only a hint.
        (
            self.thieves.head.load(Relaxed),
            self.owner.tail.load(Relaxed),
        )
    }

    pub(crate) fn has_work(&self) -> bool {
        let (head, tail) = self.ends();
        distance(head, tail) > 0
    }

    /// Takes the oldest entry. From a long deque it also moves a batch into `own`. It may fail when
    /// it races with another taker.
    pub(crate) fn steal(&self, own: &Deque) -> Option<Runnable> {
        let mut taken = [ptr::null_mut(); BATCH];
        // ORDERING: Relaxed, as the fence orders it.
        self.thieves.reading.fetch_add(1, Relaxed);
        // ORDERING: Relaxed, as the fence makes it an acquire.
        let head = self.thieves.head.load(Relaxed);
        // ORDERING: pairs with the fences in `pop` and `free_retired`, and with the Release CAS
        // in `pop_oldest`.
        fence(SeqCst);
        // ORDERING: Acquire meets the Release in `set_tail`.
        let len = distance(head, self.owner.tail.load(Acquire));
        let count = reach(len, self.batch).min(len.max(0)) as usize;
        // SAFETY: the owner frees a buffer only after replacing it, fencing, and seeing nobody
        // `reading`. We counted ourselves and fenced, so it sees us or we load the replacement.
        // ORDERING: Acquire meets the Release swap in `resize`.
        let slots = unsafe { &(*self.owner.buffer.load(Acquire)).0 };
        for (offset, entry) in taken[..count].iter_mut().enumerate() {
            // ORDERING: Relaxed, as the loads above ordered it.
            *entry = slot(slots, head.wrapping_add(offset as u64)).load(Relaxed);
        }
        // ORDERING: Release puts our reads before the free in `free_retired`.
        self.thieves.reading.fetch_sub(1, Release);
        if count == 0 {
            return None;
        }
        // ORDERING: Release puts our reads before the slots' reuse (see `make_room`).
        let won = self.thieves.head.compare_exchange(
            head,
            head.wrapping_add(count as u64),
            Release,
            Relaxed,
        );
        won.ok()?;
        // SAFETY: the entries lay below the tail that we loaded, so `push` stored them. `head` has not
        // moved since before that load, so the owner has not reused their slots and no thief has won
        // them; and the owner's `pop` keeps only an entry beyond our reach. Our CAS made them ours.
        let mut tasks = taken[..count].iter().map(|&entry| unsafe { adopt(entry) });
        let oldest = tasks.next();
        tasks.rev().for_each(|task| own.push(task));
        oldest
    }
}

impl Drop for Stealer {
    fn drop(&mut self) {
        // ORDERING: Relaxed, as we have the deque to ourselves.
        drop(NonNull::new(self.owner.buffer.load(Relaxed)).map(Retired));
    }
}
