//! Lists of tickets. A *ticket* invites one thread to come and run a scope's tasks.

use std::collections::VecDeque;

use crate::sync::{Arc, AtomicBool, Mutex, Relaxed};

pub(crate) trait Ticket: Send + Sync {
    /// Runs some of the scope's tasks, if any are left. It does not unwind. `may_leave` says that
    /// the thread has other duties, and should return to them when work from outside is queued.
    fn redeem(self: Arc<Self>, may_leave: bool);

    /// The address of the scope.
    fn scope(&self) -> usize;
}

/// Tickets by rising level, and in the order of posting within a level.
pub(crate) struct Tickets {
    list: Mutex<VecDeque<(usize, Arc<dyn Ticket>)>>,
    /// ORDERING: Relaxed. It is written under the lock, and only saves others from taking that.
    any: AtomicBool,
}

impl Tickets {
    pub(crate) fn new() -> Self {
        Self {
            list: Mutex::new(VecDeque::new()),
            any: AtomicBool::new(false),
        }
    }

    pub(crate) fn post(&self, level: usize, ticket: Arc<dyn Ticket>) {
        let mut list = self.list.lock();
        let place = list.partition_point(|entry| entry.0 <= level);
        list.insert(place, (level, ticket));
        self.any.store(true, Relaxed);
    }

    /// Whether there seems to be a ticket from `level` up.
    #[inline]
    pub(crate) fn offers_from(&self, level: usize) -> bool {
        self.any.load(Relaxed) && (level == 0 || self.reaches(level))
    }

    fn reaches(&self, level: usize) -> bool {
        let list = self.list.lock();
        list.back().is_some_and(|entry| entry.0 >= level)
    }

    /// Takes the first ticket from `level` up.
    #[inline]
    pub(crate) fn take_from(&self, level: usize) -> Option<Arc<dyn Ticket>> {
        self.any
            .load(Relaxed)
            .then(|| self.remove(|list| Some(list.partition_point(|entry| entry.0 < level))))?
    }

    /// Takes `ticket` off the list, and returns whether it was there.
    pub(crate) fn withdraw(&self, ticket: &Arc<dyn Ticket>) -> bool {
        self.remove(|list| list.iter().position(|entry| Arc::ptr_eq(&entry.1, ticket)))
            .is_some()
    }

    /// Takes the first ticket of the scope at that address.
    pub(crate) fn take_of(&self, scope: usize) -> Option<Arc<dyn Ticket>> {
        self.remove(|list| list.iter().position(|entry| entry.1.scope() == scope))
    }

    fn remove(
        &self,
        find: impl FnOnce(&VecDeque<(usize, Arc<dyn Ticket>)>) -> Option<usize>,
    ) -> Option<Arc<dyn Ticket>> {
        /// A list that deep recursion has grown past this gives its memory back.
        const KEPT: usize = 64;
        let mut list = self.list.lock();
        let place = find(&list)?;
        let (_, ticket) = list.remove(place)?;
        if list.is_empty() {
            self.any.store(false, Relaxed);
            list.shrink_to(KEPT);
        }
        Some(ticket)
    }
}
