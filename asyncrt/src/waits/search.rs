//! A depth-first search for cycles that goes one edge at a time, without recursion.
//!
//! It visits each vertex once, however many roots lead there, and the graph may change between
//! steps. A *finished* vertex has had all of its edges followed, and those that still exist lead
//! only to finished vertices. So a cycle that a root reaches, and whose edges last throughout, is
//! reported, unless one of its vertices is removed as part of another.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::roster::Ticket;

/// A handle to a vertex of some graph.
pub(super) trait Vertex: Clone {
    /// Unique among the vertices to which a handle exists.
    fn id(&self) -> usize;

    /// The next slot of the list of edges, which may be empty. `cursor` starts at `Ticket::MAX`.
    fn next_edge(&self, cursor: &mut Ticket) -> Option<Option<Self>>;
}

#[must_use]
pub(super) enum Step {
    Going,
    /// The path's last vertex has an edge to the one at this depth.
    Cycle(usize),
    Done,
}

pub(super) struct Search<V> {
    /// Those that are still to be tried, the next one last.
    roots: Vec<V>,
    path: Vec<(V, Ticket)>,
    visits: HashMap<usize, Visit<V>>,
}

enum Visit<V> {
    AtDepth(usize),
    /// The handle keeps the id from being used again.
    Finished(#[allow(dead_code)] V),
}

impl<V: Vertex> Search<V> {
    /// A search that starts from the last of `roots`.
    pub(super) fn new(roots: Vec<V>) -> Self {
        Self {
            roots,
            path: Vec::new(),
            visits: HashMap::new(),
        }
    }

    pub(super) fn step(&mut self) -> Step {
        let next = match self.path.last_mut() {
            Some((vertex, cursor)) => vertex.next_edge(cursor),
            None if self.roots.is_empty() => return Step::Done,
            None => Some(self.roots.pop()),
        };
        match next {
            Some(Some(next)) => match self.visits.entry(next.id()) {
                Entry::Vacant(unseen) => {
                    unseen.insert(Visit::AtDepth(self.path.len()));
                    self.path.push((next, Ticket::MAX));
                }
                Entry::Occupied(seen) => {
                    if let Visit::AtDepth(depth) = *seen.get() {
                        return Step::Cycle(depth);
                    }
                }
            },
            Some(None) => {}
            None => self.finish_from(self.path.len() - 1),
        }
        Step::Going
    }

    pub(super) fn path_from(&self, depth: usize) -> impl Iterator<Item = &V> {
        self.path[depth..].iter().map(|(vertex, _)| vertex)
    }

    /// Takes the path's vertices from `depth` on out of the search for good.
    fn finish_from(&mut self, depth: usize) {
        for (vertex, _) in self.path.drain(depth..) {
            self.visits.insert(vertex.id(), Visit::Finished(vertex));
        }
    }

    /// For when the edge into `depth` is gone: the vertices from there on count as never seen.
    pub(super) fn forget_from(&mut self, depth: usize) {
        for (vertex, _) in self.path.drain(depth..) {
            self.visits.remove(&vertex.id());
        }
    }
}

/// Cycles that share no vertex, in a graph that lists the edges of each. Every other cycle
/// overlaps one of them. Each starts at its least vertex.
#[cfg(feature = "profile")]
pub(crate) fn disjoint_cycles(edges: &[&[usize]]) -> Vec<Vec<usize>> {
    #[derive(Clone)]
    struct Listed<'a>(&'a [&'a [usize]], usize);

    impl Vertex for Listed<'_> {
        fn id(&self) -> usize {
            self.1
        }

        fn next_edge(&self, cursor: &mut Ticket) -> Option<Option<Self>> {
            *cursor = cursor.wrapping_add(1);
            let next = self.0[self.1].get(*cursor as usize)?;
            Some(Some(Self(self.0, *next)))
        }
    }

    let roots = (0..edges.len()).rev().map(|index| Listed(edges, index));
    let (mut search, mut cycles) = (Search::new(roots.collect()), Vec::new());
    loop {
        match search.step() {
            Step::Going => {}
            Step::Cycle(depth) => {
                let mut cycle: Vec<_> = search.path_from(depth).map(Vertex::id).collect();
                let least = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
                cycle.rotate_left(least);
                cycles.push(cycle);
                search.finish_from(depth);
            }
            Step::Done => return cycles,
        }
    }
}
