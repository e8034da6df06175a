//! The order in which one query's values were last used.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;

use super::trace::Id;

#[derive(Default)]
pub(super) struct Recency {
    clock: u64,
    used_at: HashMap<Id, u64>,
    /// Each id once, under some time at which it was used. A use does not reorder it.
    oldest: BinaryHeap<Reverse<(u64, Id)>>,
}

impl Recency {
    pub(super) fn touch(&mut self, id: Id) {
        self.clock += 1;
        if self.used_at.insert(id, self.clock).is_none() {
            self.oldest.push(Reverse((self.clock, id)));
        }
    }

    /// Removes the least recently used id, if there are more than `keep`.
    pub(super) fn pop_beyond(&mut self, keep: usize) -> Option<Id> {
        while self.used_at.len() > keep {
            let Reverse((listed_at, id)) = self.oldest.pop()?;
            let used_at = self.used_at[&id];
            if used_at == listed_at {
                self.used_at.remove(&id);
                return Some(id);
            }
            self.oldest.push(Reverse((used_at, id)));
        }
        None
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Id) -> bool) {
        self.used_at.retain(|&id, _| keep(id));
        self.oldest.retain(|&Reverse((_, id))| keep(id));
        if self.oldest.len() * 4 < self.oldest.capacity() {
            self.used_at.shrink_to_fit();
            self.oldest.shrink_to_fit();
        }
    }
}
