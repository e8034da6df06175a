//! A list that entries leave in any order.

use std::mem;

use smallvec::SmallVec;

/// Names an entry of one [`Roster`]. Later entries have larger tickets, and none is used twice.
pub(crate) type Ticket = u64;

/// Entries in their order of arrival. It holds one without allocating, its memory follows the
/// number of entries, and a walk over it can be resumed after it has changed.
pub(crate) struct Roster<T> {
    /// Sorted by ticket. At most half are holes, and never the last.
    slots: SmallVec<[(Ticket, Option<T>); 1]>,
    len: usize,
    next: Ticket,
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self {
            slots: SmallVec::new(),
            len: 0,
            next: 0,
        }
    }
}

impl<T> Roster<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn insert(&mut self, entry: T) -> Ticket {
        let ticket = self.next;
        self.next += 1;
        self.len += 1;
        self.slots.push((ticket, Some(entry)));
        ticket
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let index = self.slots.binary_search_by_key(&ticket, |slot| slot.0);
        let entry = self.slots[index.ok()?].1.take()?;
        self.len -= 1;
        while self.slots.last().is_some_and(|slot| slot.1.is_none()) {
            self.slots.pop();
        }
        if self.len * 2 < self.slots.len() {
            self.slots.retain(|slot| slot.1.is_some());
        }
        if self.slots.len() * 4 < self.slots.capacity() && self.slots.spilled() {
            self.slots.shrink_to_fit();
        }
        Some(entry)
    }

    /// One step of a walk from the newest slot to the oldest: the slot before `ticket`, which may
    /// be a hole.
    pub(crate) fn before(&self, ticket: Ticket) -> Option<(Ticket, Option<&T>)> {
        let index = self.slots.partition_point(|slot| slot.0 < ticket);
        let (ticket, entry) = &self.slots[index.checked_sub(1)?];
        Some((*ticket, entry.as_ref()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.1.as_ref())
    }

    /// Removes every entry.
    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.len = 0;
        let slots = mem::take(&mut self.slots);
        slots.into_iter().filter_map(|slot| slot.1)
    }
}
