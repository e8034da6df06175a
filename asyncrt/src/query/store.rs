//! The nodes of one database, found by key or by id.
//!
//! Each query and each input has a *table*: a hash index, and some *pages* of slots. An id is a page's
//! number and a place in it. Pages never move, and only [`Store::sweep`] frees a slot or a page, so
//! a reference into the store lasts as long as the borrow of it.
//!
//! A thread takes a page's vacant slots all at once, as [`Spares`], and so takes a lock only once
//! for many new keys.
//!
//! The `unsafe` blocks here rely on three invariants:
//!
//! 1. An entry of `tables` or `pages` points at a table, or a page of a chunk, in `owned`. It is cleared before
//!    that is freed, and freeing it or borrowing it mutably takes `&mut Store`.
//! 2. A page's word holds the size of its slots, and the number that stands for their types.
//! 3. A table's index holds only ids of occupied slots, in pages that have the table's number.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ptr::NonNull;

use super::directory::Directory;
use super::hash::KeyHashing;
use super::node::{AnySlot, Extra, Node, Slot, Tag};
use super::state::State;
use super::trace::{FIRST_ID, Id};
use crate::kit::Index;
use crate::sync::{Arc, Mutex, capacity};

/// The slots of a page. A `u64` has a bit for each.
const PAGE: u32 = capacity(64, 2) as u32;
const WHOLE_PAGE: u64 = u64::MAX >> (64 - PAGE);
/// Ids leave their top bit to the lists of readers.
const MOST_PAGES: u32 = (1 << 31) / PAGE;

/// The most that one allocation holds, unless a single page is larger.
const CHUNK_BYTES: usize = 256 << 10;

/// Owns the slots of some pages of one table. Taking them from the allocator a page at a time would
/// cost a system call for each, on a thread other than the main one.
struct Chunk {
    /// A leaked `Box<[Slot]>`, with its length in slots, and what frees it.
    slots: NonNull<[u8]>,
    free: unsafe fn(NonNull<[u8]>),
    stride: u32,
    number: u32,
    pages: Vec<u32>,
}

// SAFETY: `Chunk::new` takes only keys and values that are `Send`, and the chunk owns its slots.
unsafe impl Send for Chunk {}

impl Chunk {
    /// With about `pages` pages, which have no numbers yet.
    fn new<X: Extra, K: Stored, V: Stored>(tag: &Tag<X, K, V>, pages: usize) -> Self {
        let stride = size_of::<Slot<X, K, V>>();
        let pages = pages.min(CHUNK_BYTES / stride / PAGE as usize).max(1);
        let mut slots = Vec::with_capacity(pages * PAGE as usize);
        #[cfg(target_os = "linux")]
        map_in(slots.spare_capacity_mut());
        slots.resize_with(pages * PAGE as usize, Slot::<X, K, V>::default);
        let slots = NonNull::from(Box::leak(slots.into_boxed_slice()));
        Self {
            slots: NonNull::slice_from_raw_parts(slots.cast(), slots.len()),
            free: |slots| {
                let slots =
                    NonNull::slice_from_raw_parts(slots.cast::<Slot<X, K, V>>(), slots.len());
                // SAFETY: only the chunk's destructor calls this, with the address and the length
                // of the box that was leaked above, and by invariant 1 nothing borrows the slots.
                drop(unsafe { Box::from_raw(slots.as_ptr()) });
            },
            stride: u32::try_from(stride).expect("a value is under 4 GiB"),
            number: tag.number(),
            pages: Vec::with_capacity(pages),
        }
    }
}

/// Asks for the memory in one system call, which costs less than a fault for each 4 KiB of it. It is
/// only a hint.
#[cfg(target_os = "linux")]
fn map_in<T>(memory: &mut [T]) {
    const ALIGNMENT: usize = 4 << 10;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(ALIGNMENT);
    let len = size_of_val(memory).saturating_sub(skipped) / ALIGNMENT * ALIGNMENT;
    if len >= 8 * ALIGNMENT {
        // SAFETY: the range is inside `memory`, and this advice changes none of its contents.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_POPULATE_WRITE) };
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: `new` made the function for these slots, and this is its only call.
        unsafe { (self.free)(self.slots) };
    }
}

/// What keys and values must be.
pub(super) trait Stored: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Stored for T {}

struct Table {
    /// Gives the address of one of its slots the slots' type.
    typed: fn(NonNull<u8>) -> NonNull<dyn AnySlot>,
    index: Index,
    /// The vacant slots that no thread has taken.
    vacant: Mutex<Vec<Vacant>>,
}

/// Some vacant slots of one page. Each vacant slot is in at most one of these.
#[derive(Clone, Copy, Default)]
struct Vacant {
    page: u32,
    places: u64,
}

/// One thread's vacant slots in one table.
#[derive(Clone, Default)]
struct Stock {
    current: Vacant,
    /// The next one last.
    later: Vec<Vacant>,
    /// How many pages the thread has added, which decides how many it adds next.
    added: usize,
}

/// One thread's vacant slots, by table.
#[derive(Default)]
pub(super) struct Spares {
    by_table: Vec<Stock>,
    /// The [`Store::era`] in which they were taken.
    era: u64,
}

/// What the directories point at.
struct Owned {
    /// With their numbers.
    tables: Vec<(u32, Arc<Table>)>,
    chunks: Vec<Chunk>,
    /// The numbers that no page has: these, the lowest last, and all from `next_page` on.
    freed: Vec<u32>,
    next_page: u32,
}

/// A set of ids.
pub(super) struct Marks(Vec<u64>);

impl Marks {
    /// Returns whether `id` is new to the set.
    pub(super) fn insert(&mut self, id: Id) -> bool {
        let new = !self.contains(id);
        self.0[(id / PAGE) as usize] |= 1 << (id % PAGE);
        new
    }

    pub(super) fn contains(&self, id: Id) -> bool {
        self.0[(id / PAGE) as usize] >> (id % PAGE) & 1 == 1
    }
}

pub(super) struct Store {
    hashing: KeyHashing,
    tables: Directory,
    pages: Directory,
    owned: Mutex<Owned>,
    /// Differs between any two stores, and across a sweep.
    era: u64,
}

fn new_era() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    // ORDERING: Relaxed, as the numbers only have to differ.
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// A node, and the same node with its types.
pub(super) type Found<'s, X, K, V> = (Node<'s>, &'s Slot<X, K, V>);

const FIRST_PAGE: u32 = FIRST_ID.div_ceil(PAGE);

impl Store {
    pub(super) fn new() -> Self {
        Self {
            hashing: KeyHashing::default(),
            tables: Directory::default(),
            pages: Directory::default(),
            owned: Mutex::new(Owned {
                tables: Vec::new(),
                chunks: Vec::new(),
                next_page: FIRST_PAGE,
                freed: Vec::new(),
            }),
            era: new_era(),
        }
    }

    #[inline]
    pub(super) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        self.hashing.hash(key)
    }

    #[inline]
    fn table(&self, number: u32) -> Option<&Table> {
        let (table, _) = self.tables.get(number)?;
        // SAFETY: by invariant 1 it is a table, which stays shared and alive while we are borrowed.
        Some(unsafe { table.cast().as_ref() })
    }

    #[inline]
    fn try_node(&self, id: Id) -> Option<Node<'_>> {
        let (slots, word) = self.pages.get(id / PAGE)?;
        let (number, stride) = (word as u32, (word >> 32) as usize);
        // SAFETY: by invariants 1 and 2 this is one of a page's slots, whose types are those of
        // `number`, and which stays shared and alive while we are borrowed. `Chunk::new` takes only
        // types that are `Send` and `Sync`.
        Some(unsafe { Node::new(slots.add((id % PAGE) as usize * stride), id, number) })
    }

    #[inline]
    pub(super) fn node(&self, id: Id) -> Node<'_> {
        self.try_node(id).expect("an id is forgotten with its node")
    }

    /// The node, if it has the key.
    ///
    /// # Safety
    /// `id` must come from the index of the table whose number stands for these types.
    #[inline]
    unsafe fn matching<X: Extra, K, V>(
        &self,
        id: Id,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<Found<'_, X, K, V>> {
        let (slots, word) = self.pages.get(id / PAGE)?;
        // SAFETY: by invariant 3 the page's slots have these types and this one is occupied, and
        // the index has published its key to us. By invariant 1 it stays shared and alive while we
        // are borrowed.
        unsafe {
            let slot = slots.cast::<Slot<X, K, V>>().add((id % PAGE) as usize);
            let found = (Node::new(slot.cast(), id, word as u32), slot.as_ref());
            is_key(found.1.key_unchecked()).then_some(found)
        }
    }

    #[inline]
    pub(super) fn find_by<X: Extra, K, V>(
        &self,
        tag: &Tag<X, K, V>,
        hash: u32,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<Found<'_, X, K, V>> {
        let index = &self.table(tag.peek())?.index;
        // SAFETY: the ids are from the index that was found by the tag's number.
        index.find(hash, |id| unsafe { self.matching(id, &is_key) })
    }

    #[inline]
    pub(super) fn find<X: Extra, K: Borrow<Q>, V, Q: Eq + ?Sized>(
        &self,
        tag: &Tag<X, K, V>,
        hash: u32,
        key: &Q,
    ) -> Option<Found<'_, X, K, V>> {
        self.find_by(tag, hash, |stored| stored.borrow() == key)
    }

    /// Makes a node for `key`, unless another thread just has. `prepare` has been called before the
    /// table's first node is made.
    #[inline]
    pub(super) fn insert<X: Extra, K: Stored + Eq, V: Stored>(
        &self,
        tag: &Tag<X, K, V>,
        spares: &mut Spares,
        (hash, key): (u32, K),
        prepare: impl FnOnce(),
    ) -> Found<'_, X, K, V> {
        let number = tag.number();
        let has_spare = |stock: &Stock| stock.current.places != 0 && spares.era == self.era;
        if !spares.by_table.get(number as usize).is_some_and(has_spare) {
            prepare();
            self.restock(tag, spares);
        }
        let (table, vacant) = (
            self.table(number).expect("it has a page"),
            &mut spares.by_table[number as usize].current,
        );
        let place = vacant.places.trailing_zeros();
        vacant.places &= !(1 << place);
        let node = self.node(vacant.page * PAGE + place);
        let slot = node.slot(tag);
        // SAFETY: the slot was in our spares, which are of this store and this era, so it is vacant
        // and in nobody else's. Its id is shared only by the insertion below. If a comparison
        // panics there, the slot stays occupied and unused until a sweep.
        unsafe { slot.occupy(key) };
        // SAFETY: the ids are from the index that was found by the tag's number.
        let matching = |id| unsafe { self.matching(id, |stored| stored == slot.key()) };
        let Some(earlier) = table.index.insert(hash, node.id(), matching) else {
            return (node, slot);
        };
        vacant.places |= 1 << place;
        // SAFETY: we occupied the slot above, the index did not take its id, and the borrows of
        // its key ended with the comparisons.
        drop(unsafe { slot.vacate() });
        earlier
    }

    /// Gives `spares` some vacant slots of the tag's table.
    #[cold]
    fn restock<X: Extra, K: Stored, V: Stored>(&self, tag: &Tag<X, K, V>, spares: &mut Spares) {
        let number = tag.number();
        if spares.era != self.era {
            spares.by_table.clear();
            spares.era = self.era;
        }
        if spares.by_table.len() <= number as usize {
            (spares.by_table).resize(number as usize + 1, Stock::default());
        }
        let stock = &mut spares.by_table[number as usize];
        let typed = |slot: NonNull<u8>| slot.cast::<Slot<X, K, V>>() as NonNull<dyn AnySlot>;
        let table = self
            .table(number)
            .unwrap_or_else(|| self.add_table(number, typed));
        if stock.later.is_empty() {
            stock.later.extend(table.vacant.lock().pop());
        }
        if stock.later.is_empty() {
            self.add_chunk(Chunk::new(tag, stock.added / 4), &mut stock.later);
            table.index.reserve(stock.later.len() * PAGE as usize);
            stock.added += stock.later.len();
        }
        stock.current = stock.later.pop().expect("a chunk has a page");
    }

    fn add_table(&self, number: u32, typed: fn(NonNull<u8>) -> NonNull<dyn AnySlot>) -> &Table {
        let mut owned = self.owned.lock();
        if self.table(number).is_none() {
            // An `Arc` may move while pointers into it are in use, which a `Box` may not.
            let (index, vacant) = Default::default();
            let table = Arc::new(Table {
                typed,
                index,
                vacant,
            });
            self.tables.set(number, NonNull::from(&*table).cast(), 0);
            owned.tables.push((number, table));
        }
        self.table(number).expect("it has been added")
    }

    /// Numbers the chunk's pages, and lists them in `vacant`, the first one last.
    fn add_chunk(&self, mut chunk: Chunk, vacant: &mut Vec<Vacant>) {
        let mut owned = self.owned.lock();
        assert!(
            owned.next_page as usize + chunk.slots.len() < MOST_PAGES as usize,
            "a database holds under 2^31 keys"
        );
        let word = u64::from(chunk.stride) << 32 | u64::from(chunk.number);
        for first in (0..chunk.slots.len()).step_by(PAGE as usize) {
            let page = owned.freed.pop().unwrap_or(owned.next_page);
            owned.next_page = owned.next_page.max(page + 1);
            // SAFETY: `first` is below the number of slots, so the address is inside the allocation.
            let slots = unsafe { chunk.slots.cast::<u8>().add(first * chunk.stride as usize) };
            self.pages.set(page, slots, word);
            chunk.pages.push(page);
        }
        let places = WHOLE_PAGE;
        vacant.extend(
            chunk
                .pages
                .iter()
                .rev()
                .map(|&page| Vacant { page, places }),
        );
        owned.chunks.push(chunk);
    }

    /// Every node.
    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let pages = 0..self.owned.lock().next_page;
        let nodes = pages.flat_map(move |page| {
            (0..PAGE).map_while(move |place| self.try_node(page * PAGE + place))
        });
        nodes.filter(|node| node.state().has(State::LIVE))
    }

    #[inline]
    pub(super) fn slot_mut(&mut self, id: Id) -> &mut dyn AnySlot {
        let node = self.node(id);
        let table = self.table(node.number()).expect("it has a page");
        // SAFETY: the table was made for the types that its number stands for, which by invariant 2
        // are the slot's. Every other reference to the slot would borrow the store.
        unsafe { (table.typed)(node.address()).as_mut() }
    }

    pub(super) fn value_mut<X: Extra, K: 'static, V>(
        &mut self,
        tag: &Tag<X, K, V>,
        id: Id,
    ) -> &mut Option<V> {
        assert_eq!(self.node(id).number(), tag.number());
        let slot = NonNull::from(self.slot_mut(id));
        // SAFETY: each number is given to one tag, so the slot has these types, and the pointer
        // comes from a mutable borrow of it that lasts as long as that of the store.
        unsafe { slot.cast::<Slot<X, K, V>>().as_mut() }.value_mut()
    }

    /// Calls `change` with each table and its number.
    fn change_tables(&mut self, mut change: impl FnMut(u32, &mut Table)) {
        for (number, table) in &mut self.owned.get_mut().tables {
            self.tables.clear(*number);
            change(*number, Arc::get_mut(table).expect("it is never cloned"));
            self.tables.set(*number, NonNull::from(&**table).cast(), 0);
        }
    }

    /// Frees the indices' outgrown arrays.
    pub(super) fn trim(&mut self) {
        let tables = &self.owned.get_mut().tables;
        if tables.iter().any(|(_, table)| table.index.has_grown()) {
            self.change_tables(|_, table| table.index.trim());
        }
    }

    pub(super) fn no_marks(&mut self) -> Marks {
        Marks(vec![0; self.owned.get_mut().next_page as usize])
    }

    /// Frees every node that is not in `kept`, and the chunks that this leaves empty.
    pub(super) fn sweep(&mut self, kept: &Marks) {
        self.era = new_era();
        let doomed = self.nodes().map(Node::id).filter(|&id| !kept.contains(id));
        for id in doomed.collect::<Vec<_>>() {
            self.slot_mut(id).clear();
        }

        let mut by_table = hashbrown::HashMap::<u32, (usize, Vec<Vacant>)>::new();
        let owned = self.owned.get_mut();
        owned.chunks.retain(|chunk| {
            let used = |page: u32| kept.0[page as usize];
            if chunk.pages.iter().all(|&page| used(page) == 0) {
                chunk.pages.iter().for_each(|&page| self.pages.clear(page));
                return false;
            }
            let (slots, vacant) = by_table.entry(chunk.number).or_default();
            *slots += chunk.slots.len();
            let pages = chunk.pages.iter().map(|&page| Vacant {
                page,
                places: WHOLE_PAGE & !used(page),
            });
            vacant.extend(pages.filter(|vacant| vacant.places != 0));
            true
        });
        let is_free = |&page: &u32| self.pages.get(page).is_none();
        let free = (FIRST_PAGE..owned.next_page).rev();
        owned.next_page -= free.take_while(is_free).count() as u32;
        owned.freed = (FIRST_PAGE..owned.next_page)
            .rev()
            .filter(is_free)
            .collect();
        self.change_tables(|number, table| {
            let (slots, vacant) = by_table.remove(&number).unwrap_or_default();
            table.index.retain(slots, |id| kept.contains(id));
            // The oldest are filled first, so that the newest chunks have a chance to empty.
            *table.vacant.get_mut() = vacant.into_iter().rev().collect();
        });
    }
}
