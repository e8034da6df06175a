//! Finding and breaking rings in the await graph.
//!
//! **No ring is missed.** An edge is entered at both of its ends, each under that query's lock,
//! before its search starts. Locks put all those steps in one order, so the search of whichever
//! edge of a ring is entered last sees all the others.
//!
//! **No ring is imagined.** A search locks one query at a time, so the edges of the path that it
//! finds may never have existed together. The path is checked again with all its queries locked,
//! and they are ended under those same locks, so none of them can see another's error first.
//!
//! **It is cheap.** A new edge is searched from both ends by turns, and either side running out
//! proves that there is no ring. So the cost is that of the smaller side: nothing when a chain grows
//! at an end, and `O(n log n)` in all when its pieces are joined in the worst order.

use std::any::Any;
use std::cmp::Ordering;

use hashbrown::HashSet;
use smallvec::{SmallVec, smallvec};

use super::awaits::{Query, State};
use crate::diagnostic::Diagnostic;
use crate::pool::closed;
use crate::sync::{Arc, Mutex, global};
use crate::waits::{Roster, Ticket};

global! {
    /// Held by whoever locks several queries, which only happens once a ring has been found.
    static BREAKING: Mutex<()> = Mutex::new(());
}

/// Ends the queries of a ring, if the new edge from `from` to `to` closes one. Since `from` is
/// among them, that breaks every other ring through the edge too.
pub(super) fn break_through(from: &Arc<Query>, to: &Arc<Query>) {
    while let Some(ring) = find(from, to) {
        if end(&ring) {
            return;
        }
    }
}

/// A ring through the edge, in the order of the awaits.
fn find(from: &Arc<Query>, to: &Arc<Query>) -> Option<Vec<Arc<Query>>> {
    let mut backward = Walk::new(from, to, |state| &state.awaited_by);
    let mut forward = Walk::new(to, from, |state| &state.awaits);
    loop {
        if backward.step()? {
            return Some(backward.into_path().rev().collect());
        }
        if forward.step()? {
            return Some(forward.into_path().collect());
        }
    }
}

/// A depth-first search that goes one edge at a time.
struct Walk<'a> {
    goal: &'a Arc<Query>,
    edges: fn(&State) -> &Roster<Arc<Query>>,
    /// Each query on the way here, and how far its edges have been tried.
    path: SmallVec<[(Arc<Query>, Ticket); 4]>,
    /// The queries that lead nowhere, kept alive so that their addresses are not used again.
    finished: SmallVec<[Arc<Query>; 4]>,
    seen: HashSet<*const Query>,
}

impl<'a> Walk<'a> {
    fn new(
        start: &Arc<Query>,
        goal: &'a Arc<Query>,
        edges: fn(&State) -> &Roster<Arc<Query>>,
    ) -> Self {
        Self {
            goal,
            edges,
            path: smallvec![(start.clone(), Ticket::MAX)],
            finished: SmallVec::new(),
            seen: HashSet::new(),
        }
    }

    /// Says whether the path has reached the goal, or `None` if it never will.
    fn step(&mut self) -> Option<bool> {
        let (query, tried) = self.path.last_mut()?;
        let state = query.state.lock();
        if Arc::ptr_eq(query, self.goal) {
            return (!state.ended).then_some(true);
        }
        let edge = (self.edges)(&state).before(*tried).filter(|_| !state.ended);
        let edge = edge.map(|(ticket, next)| (ticket, next.cloned()));
        drop(state);
        match edge {
            Some((ticket, next)) => {
                *tried = ticket;
                let start = &self.path[0].0;
                let is_new = |next: &Arc<_>| {
                    !Arc::ptr_eq(next, start) && self.seen.insert(Arc::as_ptr(next))
                };
                if let Some(next) = next.filter(is_new) {
                    self.path.push((next, Ticket::MAX));
                }
            }
            None => self.finished.push(self.path.pop()?.0),
        }
        (!self.path.is_empty()).then_some(false)
    }

    fn into_path(self) -> impl DoubleEndedIterator<Item = Arc<Query>> {
        self.path.into_iter().map(|(query, _)| query)
    }
}

/// Gives the queries of `ring` one error and wakes them, unless the ring is not whole.
#[cold]
fn end(ring: &[Arc<Query>]) -> bool {
    let error = describe(ring);
    let breaking = BREAKING.lock();
    let mut states: Vec<_> = ring.iter().map(|query| query.state.lock()).collect();
    let awaited = ring.iter().cycle().skip(1);
    let is_whole = states.iter().zip(awaited).all(|(state, next)| {
        !state.ended && state.awaits.iter().any(|query| Arc::ptr_eq(query, next))
    });
    if !is_whole {
        return false;
    }
    // A query that has left no waker is being polled, and looks for the error after that.
    let mut wakers = Vec::new();
    for state in &mut states {
        state.ended = true;
        state.cycle = Some(error.clone());
        wakers.extend(state.waker.take());
    }
    drop((states, breaking));
    closed::defer(|| wakers.into_iter().for_each(|waker| waker.wake()));
    true
}

/// The error for `ring`, which is the same wherever the ring was entered.
fn describe(ring: &[Arc<Query>]) -> Diagnostic {
    let mut labels: Vec<_> = ring.iter().map(|query| query.label()).collect();
    let key = |query: &Arc<Query>| query.key.clone() as Arc<dyn Any + Send + Sync>;
    let mut keys: Vec<_> = ring.iter().map(key).collect();
    let first = least_rotation(&labels);
    labels.rotate_left(first);
    keys.rotate_left(first);
    let message = format!("dependency cycle: {} -> {}", labels.join(" -> "), labels[0]);
    Diagnostic::cycle(message, keys)
}

/// Where to start so that `labels` sort first. Labels can repeat, so the least alone is not enough.
fn least_rotation(labels: &[String]) -> usize {
    let len = labels.len();
    // Two candidates, which agree for `equal` labels. A mismatch rules out the larger candidate,
    // and every start within the part of it that was compared.
    let (mut a, mut b, mut equal) = (0, 1, 0);
    while a < len && b < len && equal < len {
        match labels[(a + equal) % len].cmp(&labels[(b + equal) % len]) {
            Ordering::Equal => {
                equal += 1;
                continue;
            }
            Ordering::Greater => a += equal + 1,
            Ordering::Less => b += equal + 1,
        }
        b += usize::from(a == b);
        equal = 0;
    }
    a.min(b)
}
