//! The nodes of one database, found by key or by id.
//!
//! Each query and each input has a *table*: a hash index, and some *pages* of slots. An id is a page's
//! number and a place in it. Pages never move, and only [`Store::sweep`] frees a slot or a page, so
//! a reference into the store lasts as long as the borrow of it.
//!
//! A thread takes a page's vacant slots all at once, as [`Spares`], and so takes a lock only once
//! for many new keys.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::ptr::NonNull;
use std::sync::OnceLock;

use hashbrown::DefaultHashBuilder;

use super::node::{AnySlot, Extra, Node, Slot, Tag};
use super::state::State;
use super::trace::{FIRST_ID, Id};
use crate::kit::{Buckets, Index};
use crate::sync::{Mutex, capacity};
use crate::task::catch;

/// The slots of a page. A `u64` has a bit for each.
const PAGE: u32 = capacity(64, 2) as u32;
const WHOLE_PAGE: u64 = u64::MAX >> (64 - PAGE);
/// Ids leave their top bit to the lists of readers.
const MOST_PAGES: u32 = (1 << 31) / PAGE;

trait Slots {
    fn slot(&mut self, place: u32) -> &mut dyn AnySlot;
}

impl<X: Extra, K, V> Slots for [Slot<X, K, V>; PAGE as usize] {
    fn slot(&mut self, place: u32) -> &mut dyn AnySlot {
        &mut self[place as usize]
    }
}

/// Owns a boxed array of slots of the types that `number` stands for.
struct Page {
    slots: NonNull<dyn Slots>,
    stride: u32,
    number: u32,
}

// SAFETY: `Page::new` takes only keys and values that are `Send`, and the page owns its slots.
unsafe impl Send for Page {}
// SAFETY: `Page::new` takes only keys and values that are `Send` and `Sync`, and a shared page gives
// out only shared slots, whose methods keep each write to a cell apart from all other accesses.
unsafe impl Sync for Page {}

impl Page {
    fn new<X: Extra, K: Stored, V: Stored>(tag: &Tag<X, K, V>) -> Self {
        // Built on the heap, since a page of large values would not fit on the stack.
        let slots: Box<[Slot<X, K, V>]> = (0..PAGE).map(|_| Slot::default()).collect();
        let slots: Box<[_; PAGE as usize]> = slots.try_into().ok().expect("it has that length");
        Self {
            stride: u32::try_from(size_of::<Slot<X, K, V>>()).expect("a value is under 4 GiB"),
            number: tag.number(),
            slots: NonNull::from(Box::leak(slots as Box<dyn Slots>)),
        }
    }

    #[inline]
    fn node(&self, id: Id) -> Node<'_> {
        let offset = (id % PAGE) as usize * self.stride as usize;
        // SAFETY: the offset is that of one of the array's slots, whose types are those of `number`
        // and are `Send` and `Sync`. Freeing it or borrowing it mutably needs `&mut self`.
        unsafe { Node::new(self.slots.cast::<u8>().add(offset).cast(), id, self.number) }
    }

    fn slot_mut(&mut self, id: Id) -> &mut dyn AnySlot {
        // SAFETY: the page owns the array, and every other reference to it borrows the page.
        unsafe { self.slots.as_mut() }.slot(id % PAGE)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the pointer is that of the box that `new` leaked, and nothing borrows the page.
        let slots = unsafe { Box::from_raw(self.slots.as_ptr()) };
        _ = catch(|| drop(slots));
    }
}

/// What keys and values must be.
pub(super) trait Stored: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Stored for T {}

#[derive(Default)]
struct Table {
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

/// One thread's vacant slots, by table.
#[derive(Default)]
pub(super) struct Spares {
    by_table: Vec<Vacant>,
    /// The [`Store::era`] in which they were taken.
    era: u64,
}

/// The numbers that no page has: those in `freed`, and all from `next` on.
struct Numbers {
    freed: Vec<u32>,
    next: u32,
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
    hasher: DefaultHashBuilder,
    tables: Buckets<OnceLock<Box<Table>>>,
    pages: Buckets<OnceLock<Page>>,
    numbers: Mutex<Numbers>,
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

impl Store {
    pub(super) fn new() -> Self {
        Self {
            hasher: DefaultHashBuilder::default(),
            tables: Buckets::default(),
            pages: Buckets::default(),
            numbers: Mutex::new(Numbers {
                freed: Vec::new(),
                next: FIRST_ID.div_ceil(PAGE),
            }),
            era: new_era(),
        }
    }

    #[inline]
    pub(super) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        // A model must repeat itself, and has most to explore when all keys collide.
        if cfg!(loom) {
            return 0;
        }
        (self.hasher.hash_one(key) >> 32) as u32
    }

    #[inline]
    pub(super) fn node(&self, id: Id) -> Node<'_> {
        let page = self.pages.get(id / PAGE).and_then(OnceLock::get);
        page.expect("an id is forgotten with its node").node(id)
    }

    #[inline]
    fn matching<X: Extra, K, V>(
        &self,
        tag: &Tag<X, K, V>,
        id: Id,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<Found<'_, X, K, V>> {
        let node = self.node(id);
        let slot = node.slot(tag);
        is_key(slot.key()).then_some((node, slot))
    }

    #[inline]
    pub(super) fn find_by<X: Extra, K, V>(
        &self,
        tag: &Tag<X, K, V>,
        hash: u32,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<Found<'_, X, K, V>> {
        let table = self.tables.get(tag.peek())?.get()?;
        table.index.find(hash, |id| self.matching(tag, id, &is_key))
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

    /// Makes a node for `key`, unless another thread just has.
    pub(super) fn insert<X: Extra, K: Stored + Eq, V: Stored>(
        &self,
        tag: &Tag<X, K, V>,
        spares: &mut Spares,
        hash: u32,
        key: K,
    ) -> Found<'_, X, K, V> {
        let number = tag.number();
        let table = self.tables.get_or_grow(number).get_or_init(Box::default);
        let vacant = self.spares_of(spares, number);
        if vacant.places == 0 {
            let reused = table.vacant.lock().pop();
            *vacant = reused.unwrap_or_else(|| self.add_page(table, Page::new(tag)));
        }
        let place = vacant.places.trailing_zeros();
        vacant.places &= !(1 << place);
        let node = self.node(vacant.page * PAGE + place);
        let slot = node.slot(tag);
        // SAFETY: the slot was in our spares, which are of this store and this era, so it is vacant
        // and in nobody else's. Its id is shared only by the insertion below. If a comparison
        // panics there, the slot stays occupied and unused until a sweep.
        unsafe { slot.occupy(key) };
        let matching = |id| self.matching(tag, id, |stored| stored == slot.key());
        let Some(earlier) = table.index.insert(hash, node.id(), matching) else {
            return (node, slot);
        };
        vacant.places |= 1 << place;
        // SAFETY: we occupied the slot above, the index did not take its id, and the borrows of
        // its key ended with the comparisons.
        drop(unsafe { slot.vacate() });
        earlier
    }

    #[inline]
    fn spares_of<'a>(&self, spares: &'a mut Spares, number: u32) -> &'a mut Vacant {
        if spares.era != self.era {
            spares.by_table.clear();
            spares.era = self.era;
        }
        if spares.by_table.len() <= number as usize {
            spares
                .by_table
                .resize(number as usize + 1, Vacant::default());
        }
        &mut spares.by_table[number as usize]
    }

    fn add_page(&self, table: &Table, slots: Page) -> Vacant {
        let mut numbers = self.numbers.lock();
        let page = numbers.freed.pop().unwrap_or(numbers.next);
        assert!(page < MOST_PAGES, "a database holds under 2^31 keys");
        numbers.next = numbers.next.max(page + 1);
        drop(numbers);
        let set = self.pages.get_or_grow(page).set(slots);
        assert!(set.is_ok(), "no two pages have one number");
        table.index.reserve(PAGE as usize);
        let places = WHOLE_PAGE;
        Vacant { page, places }
    }

    /// Every node.
    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let numbers = 0..self.numbers.lock().next;
        let pages = numbers.filter_map(|number| Some((number, self.pages.get(number)?.get()?)));
        let nodes = pages.flat_map(|(number, page)| {
            (0..PAGE).map(move |place| page.node(number * PAGE + place))
        });
        nodes.filter(|node| node.state().has(State::LIVE))
    }

    pub(super) fn slot_mut(&mut self, id: Id) -> &mut dyn AnySlot {
        let page = self.pages.get_mut(id / PAGE).and_then(OnceLock::get_mut);
        page.expect("an id is forgotten with its node").slot_mut(id)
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

    /// Frees the indices' outgrown arrays.
    pub(super) fn trim(&mut self) {
        let tables = self
            .tables
            .numbered_mut()
            .filter_map(|(_, table)| table.get_mut());
        tables.for_each(|table| table.index.trim());
    }

    pub(super) fn no_marks(&self) -> Marks {
        Marks(vec![0; self.numbers.lock().next as usize])
    }

    /// Frees every node that is not in `kept`, and the pages that this leaves empty.
    pub(super) fn sweep(&mut self, kept: &Marks) {
        self.era = new_era();
        let doomed = self.nodes().map(Node::id).filter(|&id| !kept.contains(id));
        for id in doomed.collect::<Vec<_>>() {
            _ = catch(|| self.slot_mut(id).clear());
        }

        let mut by_table = hashbrown::HashMap::<u32, (usize, Vec<Vacant>)>::new();
        let mut numbers = self.numbers.lock();
        numbers.freed.clear();
        // From the top down, so that the lowest numbers are used again first.
        for number in (FIRST_ID.div_ceil(PAGE)..numbers.next).rev() {
            let entry = self
                .pages
                .get_mut(number)
                .expect("each number has had a page");
            let used = kept.0[number as usize];
            if let Some(page) = entry.get().filter(|_| used != 0) {
                let (slots, vacant) = by_table.entry(page.number).or_default();
                *slots += PAGE as usize;
                let (page, places) = (number, WHOLE_PAGE & !used);
                vacant.extend((places != 0).then_some(Vacant { page, places }));
            } else {
                entry.take();
                match number + 1 == numbers.next {
                    true => numbers.next = number,
                    false => numbers.freed.push(number),
                }
            }
        }
        for (number, entry) in self.tables.numbered_mut() {
            if let Some(table) = entry.get_mut() {
                let (slots, vacant) = by_table.remove(&number).unwrap_or_default();
                table.index.retain(slots, |id| kept.contains(id));
                *table.vacant.lock() = vacant;
            }
        }
    }
}
