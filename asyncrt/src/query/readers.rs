//! The reverse edges: which queries read each node.
//!
//! A reader is listed once for each time that the node is in its trace. The first few are in the node
//! itself. The rest are noted in a thread's own [`Changes`] and moved to shared lists in batches, so
//! that a node which every query reads is not a line that every thread writes.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::node::Node;
use super::store::{Marks, Store};
use super::trace::{Id, Span};
use crate::sync::{CachePadded, Mutex, capacity};

const SHARDS: usize = capacity(32, 2);
/// The most changes that a thread keeps to itself, and so the most that it leaves to an edit.
const BATCH: usize = 256;
/// Marks an entry that cancels another.
const REMOVED: u32 = 1 << 31;

/// Pairs of a node and an entry for its list.
#[derive(Default)]
pub(super) struct Changes(Vec<(Id, u32)>);

/// A removal is appended like an addition, since finding the entry would take a pass over the list.
#[derive(Default)]
struct List {
    entries: SmallVec<[u32; 4]>,
    removals: u32,
}

impl List {
    fn push(&mut self, entry: u32) {
        self.entries.push(entry);
        self.removals += u32::from(entry & REMOVED != 0);
        if self.removals as usize * 4 > self.entries.len() {
            self.cancel_pairs();
        }
    }

    /// Every removal has its addition here: a query is run once between edits, and each edit
    /// starts by taking in all changes.
    fn cancel_pairs(&mut self) {
        if self.removals == 0 {
            return;
        }
        // Each reader's removals come just before its additions.
        (self.entries).sort_unstable_by_key(|&entry| (entry ^ REMOVED).rotate_left(1));
        let mut owed = 0;
        self.entries.retain(|entry| {
            let (is_removal, is_owed) = (*entry & REMOVED != 0, owed > 0);
            owed = if is_removal {
                owed + 1
            } else {
                owed - usize::from(is_owed)
            };
            !is_removal && !is_owed
        });
        self.removals = 0;
        if self.entries.len() * 4 < self.entries.capacity() {
            self.entries.shrink_to_fit();
        }
    }
}

type Shard = Mutex<HashMap<Id, List>>;

pub(super) struct Readers(Box<[CachePadded<Shard>]>);

impl Readers {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| CachePadded::default()).collect())
    }

    fn shard(&self, id: Id) -> &Shard {
        &self.0[id as usize % SHARDS]
    }

    /// Notes that `reader` reads what is in `new`, and no longer what is in `old`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn update<'a>(
        &self,
        store: &Store,
        changes: &mut Changes,
        reader: Id,
        old: Span<'a>,
        mut new: Span<'a>,
    ) {
        if !old.is_empty() {
            new = self.remove_old(store, changes, reader, old, new);
        }
        for read in new.reads() {
            let inline = &store.node(read).head().readers;
            if !inline.iter().any(|place| place.fill(reader)) {
                self.note(changes, read, reader);
            }
        }
    }

    /// Returns the part of `new` that has to be added.
    #[inline(never)]
    fn remove_old<'a>(
        &self,
        store: &Store,
        changes: &mut Changes,
        reader: Id,
        old: Span<'a>,
        new: Span<'a>,
    ) -> Span<'a> {
        let (gone, added) = old.without_common_ends(new);
        for read in gone.reads() {
            self.remove(changes, store.node(read), reader);
        }
        added
    }

    pub(super) fn remove(&self, changes: &mut Changes, read: Node<'_>, reader: Id) {
        // Only the reader's own claim writes over its id.
        match read
            .head()
            .readers
            .iter()
            .find(|place| place.get() == reader)
        {
            Some(place) => place.set(0),
            None => self.note(changes, read.id(), reader | REMOVED),
        }
    }

    #[inline(never)]
    fn note(&self, changes: &mut Changes, read: Id, entry: u32) {
        changes.0.push((read, entry));
        if changes.0.len() >= BATCH {
            self.take_in(changes);
        }
    }

    pub(super) fn take_in(&self, changes: &mut Changes) {
        changes.0.sort_unstable_by_key(|&(read, _)| read);
        for group in changes.0.chunk_by(|a, b| a.0 == b.0) {
            let read = group[0].0;
            let mut lists = self.shard(read).lock();
            let list = lists.entry(read).or_default();
            group.iter().for_each(|&(_, entry)| list.push(entry));
            if list.entries.is_empty() {
                lists.remove(&read);
            }
        }
        changes.0.clear();
    }

    /// Appends the readers of `read` to `out`. All changes must have been taken in.
    pub(super) fn list(&self, read: Node<'_>, out: &mut Vec<Id>) {
        let inline = read.head().readers.iter().map(|place| place.get());
        out.extend(inline.filter(|&id| id != 0));
        if let Some(list) = self.shard(read.id()).lock().get_mut(&read.id()) {
            list.cancel_pairs();
            out.extend_from_slice(&list.entries);
        }
    }

    /// Forgets the lists of the nodes that are not in `kept`.
    pub(super) fn retain(&self, kept: &Marks) {
        for shard in &self.0 {
            let mut lists = shard.lock();
            lists.retain(|&read, _| kept.contains(read));
            if lists.len() * 4 < lists.capacity() {
                lists.shrink_to_fit();
            }
        }
    }
}
