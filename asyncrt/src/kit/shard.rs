//! A part of a memo's table.
//!
//! A key's `Eq`, `Hash`, `Clone` and `Drop` are the user's code, and may use the memo. So under the
//! lock entries are told apart only by their hashes and addresses. Those that may match are copied
//! out to be compared, and those that are removed are dropped afterwards.

use std::collections::VecDeque;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::run::Run;
use super::slab_arc::SlabArc;
use super::taint::TaintedResult;
use crate::diagnostic::Diagnostic;
use crate::sync::{Arc, Mutex};
use crate::value::AsyncValueRef;
use crate::waits::Node;

pub(super) struct Entry<K, V> {
    pub(super) hash: u64,
    /// Each entry has an allocation of its own, whose address names it.
    pub(super) key: SlabArc<K>,
    pub(super) value: AsyncValueRef<V>,
    /// Until the run ends.
    pub(super) run: Option<Arc<Node<Run>>>,
}

impl<K, V> Clone for Entry<K, V> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            hash: self.hash,
            key: self.key.clone(),
            value: self.value.clone(),
            run: self.run.clone(),
        }
    }
}

impl<K, V> Entry<K, V> {
    /// Whether it is worth handing out. Other entries count as absent.
    #[inline]
    pub(super) fn is_live(&self) -> bool {
        let is_cancelled = self.run.as_ref().is_some_and(|it| it.member.is_cancelled());
        !is_cancelled && !self.value.diagnostic().is_some_and(Diagnostic::is_passing)
    }

    fn is(&self, other: &Self) -> bool {
        self.key.is_same(&other.key)
    }
}

/// Copies of the entries that have one hash.
pub(super) type Candidates<K, V> = SmallVec<[Entry<K, V>; 1]>;

/// The least that a caller needs to know of the entries that have one hash.
pub(super) enum Look<K, V> {
    Absent,
    /// One of them, whose run has ended.
    Remembered(SlabArc<K>, AsyncValueRef<V>),
    Other,
}

pub(super) struct Shard<K, V>(Mutex<Content<K, V>>);

struct Content<K, V> {
    entries: HashTable<Entry<K, V>>,
    tainted: VecDeque<TaintedResult>,
}

impl<K, V> Default for Shard<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Content {
            entries: HashTable::new(),
            tainted: VecDeque::new(),
        }))
    }
}

impl<K, V> Content<K, V> {
    fn with_hash(&self, hash: u64) -> impl Iterator<Item = &Entry<K, V>> {
        self.entries
            .iter_hash(hash)
            .filter(move |it| it.hash == hash)
    }

    fn take(&mut self, hash: u64, is: impl FnMut(&Entry<K, V>) -> bool) -> Option<Entry<K, V>> {
        let (entry, _) = self.entries.find_entry(hash, is).ok()?.remove();
        if self.entries.capacity() > 8 * self.entries.len() + 8 {
            let room = 2 * self.entries.len();
            self.entries.shrink_to(room, |entry| entry.hash);
        }
        Some(entry)
    }

    /// Looks at the next `count` tainted results, and takes out those that nobody can read.
    fn unread(&mut self, count: usize) -> Vec<TaintedResult> {
        let mut unread = Vec::new();
        for _ in 0..count.min(self.tainted.len()) {
            match self.tainted.pop_front() {
                Some(result) if result.can_be_read() => self.tainted.push_back(result),
                result => unread.extend(result),
            }
        }
        if self.tainted.capacity() > 4 * self.tainted.len() + 4 {
            self.tainted.shrink_to_fit();
        }
        unread
    }
}

impl<K, V> Shard<K, V> {
    /// A copy of one entry that has `hash`. There is nearly always no other.
    #[inline]
    pub(super) fn first(&self, hash: u64) -> Option<Entry<K, V>> {
        let content = self.0.lock();
        content.entries.find(hash, |it| it.hash == hash).cloned()
    }

    /// Left as a call, it adds ten instructions to a hit.
    #[inline(always)]
    pub(super) fn look(&self, hash: u64) -> Look<K, V> {
        match self.0.lock().entries.find(hash, |it| it.hash == hash) {
            None => Look::Absent,
            Some(it) if it.run.is_none() && it.is_live() => {
                Look::Remembered(it.key.clone(), it.value.clone())
            }
            Some(_) => Look::Other,
        }
    }

    pub(super) fn candidates(&self, hash: u64) -> Candidates<K, V> {
        self.0.lock().with_hash(hash).cloned().collect()
    }

    pub(super) fn copies(&self) -> Vec<Entry<K, V>> {
        self.0.lock().entries.iter().cloned().collect()
    }

    pub(super) fn count_live(&self, at_most: usize) -> usize {
        let content = self.0.lock();
        let live = content.entries.iter().filter(|entry| entry.is_live());
        live.take(at_most).count()
    }

    /// Adds `entry`, unless one with its hash has come that is not among those `compared`.
    #[inline]
    pub(super) fn insert(&self, entry: &Entry<K, V>, compared: &[Entry<K, V>]) -> bool {
        let mut content = self.0.lock();
        // Unless the table has changed they come in the same order, so this is linear.
        let mut compared = compared.iter();
        let is_new = (content.with_hash(entry.hash)).all(|it| compared.any(|old| old.is(it)));
        if is_new {
            (content.entries).insert_unique(entry.hash, entry.clone(), |entry| entry.hash);
        }
        is_new
    }

    /// Removes the entry of which the caller has a copy, if it is still there.
    pub(super) fn remove(&self, copy: &Entry<K, V>) -> bool {
        let entry = self.0.lock().take(copy.hash, |entry| entry.is(copy));
        entry.is_some()
    }

    /// Notes that `run` has ended, and removes its entry unless that is to be kept.
    pub(super) fn settle(
        &self,
        hash: u64,
        run: &Arc<Node<Run>>,
        keep: bool,
        tainted: Option<TaintedResult>,
    ) {
        let is_runs = |it: &Entry<K, V>| it.run.as_ref().is_some_and(|it| Arc::ptr_eq(it, run));
        let mut content = self.0.lock();
        // More go than come, so a burst's results do not stay.
        let unread = (!content.tainted.is_empty()).then(|| content.unread(8));
        content.tainted.extend(tainted);
        let mut forgotten = None;
        if !keep {
            forgotten = content.take(hash, is_runs);
        } else if let Some(entry) = content.entries.find_mut(hash, is_runs) {
            entry.run = None;
        }
        drop(content);
        drop((forgotten, unread));
    }

    /// Gives back all the memory that the entries do not need.
    pub(super) fn trim(&self) {
        let mut content = self.0.lock();
        content.entries.shrink_to_fit(|entry| entry.hash);
        let unread = content.unread(usize::MAX);
        drop(content);
        drop(unread);
    }
}
