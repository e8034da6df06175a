//! A hash table that only grows, whose entries never move and whose lookups take no lock.

use std::sync::OnceLock;

use super::buckets::Buckets;
use super::index::Index;
use crate::sync::Mutex;

pub(crate) struct Table<T> {
    index: Index,
    entries: Buckets<OnceLock<T>>,
    /// How many ids have been given out.
    ids: Mutex<u32>,
}

/// The index keeps 32 bits of a hash.
fn fold(hash: u64) -> u32 {
    (hash >> 32) as u32 ^ hash as u32
}

impl<T> Table<T> {
    pub(crate) fn new() -> Self {
        Self {
            index: Index::default(),
            entries: Buckets::default(),
            ids: Mutex::new(0),
        }
    }

    fn entry(&self, id: u32) -> Option<&T> {
        self.entries.get(id)?.get()
    }

    #[inline]
    pub(crate) fn find(&self, hash: u64, eq: impl Fn(&T) -> bool) -> Option<&T> {
        let matching = |id| self.entry(id).filter(|entry| eq(entry));
        self.index.find(fold(hash), matching)
    }

    /// Neither `eq` nor `make` runs under a lock. When threads race to add one key, all get the
    /// same entry, and what the others made stays unused until the table is dropped.
    pub(crate) fn find_or_insert(
        &self,
        hash: u64,
        eq: impl Fn(&T) -> bool,
        make: impl FnOnce() -> T,
    ) -> &T {
        if let Some(found) = self.find(hash, &eq) {
            return found;
        }
        let made = make();
        let mut ids = self.ids.lock();
        let id = *ids;
        *ids = id.checked_add(1).expect("a table holds under 2^32 entries");
        drop(ids);
        self.index.reserve(1);
        let ours = self.entries.get_or_grow(id).get_or_init(|| made);
        let matching = |id| self.entry(id).filter(|entry| eq(entry));
        self.index.insert(fold(hash), id, matching).unwrap_or(ours)
    }

    /// Everything that `make` has returned, including what lost a race.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().filter_map(OnceLock::get)
    }
}
