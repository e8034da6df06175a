//! The claims that are in the graph of waits, and the threads that are blocked on them.

use hashbrown::HashMap;

use super::scope::Link;
use super::trace::Id;
use crate::pool::Signal;
use crate::sync::Arc;
use crate::waits;

/// A database keeps it under one lock, which only a thread that blocks or is waited for takes.
#[derive(Default)]
pub(super) struct Watched {
    /// One for each node that is `WATCHED`.
    pub(super) claims: HashMap<Id, WatchedClaim>,
    /// At most one for each thread.
    pub(super) blocked: Vec<(Id, Arc<Signal>)>,
}

pub(super) struct WatchedClaim {
    /// Stands for the result, which a cycle can settle.
    pub(super) result: Arc<waits::Node>,
    /// Stands for the stack frame. It is `result` until a cycle has ended that.
    pub(super) frame: Link,
}

impl Watched {
    /// Wakes the threads that are blocked on a node that `which` accepts.
    pub(super) fn wake(&mut self, which: impl Fn(Id) -> bool) {
        let woken = self.blocked.extract_if(.., |(id, _)| which(*id));
        woken.for_each(|(_, signal)| signal.set());
    }

    /// For a claim that has been released.
    pub(super) fn remove(&mut self, id: Id) -> Option<WatchedClaim> {
        self.wake(|awaited| awaited == id);
        let claim = self.claims.remove(&id);
        if self.claims.is_empty() && self.claims.capacity() > 256 {
            self.claims.shrink_to_fit();
        }
        claim
    }
}
