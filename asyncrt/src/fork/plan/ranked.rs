//! The ready nodes of a run, to be taken highest rank first.
//!
//! One heap would be a lock that every node takes. So each thread adds to a heap of its own, and
//! takes from the best of a few.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::sync::{AtomicU64, CachePadded, Mutex, Relaxed};

/// How many heaps a thread compares.
const COMPARED: usize = 8;
const MOST_HEAPS: usize = 256;

pub(super) struct Ranked<'a> {
    ranks: &'a [u64],
    heaps: Vec<CachePadded<Heap>>,
}

struct Heap {
    nodes: Mutex<BinaryHeap<(u64, Reverse<u32>)>>,
    /// The highest rank and 1, or 0 if it is empty. ORDERING: Relaxed, as it only guides a choice.
    best: AtomicU64,
}

impl Heap {
    fn change<R>(&self, change: impl FnOnce(&mut BinaryHeap<(u64, Reverse<u32>)>) -> R) -> R {
        let mut nodes = self.nodes.lock();
        let result = change(&mut nodes);
        let best = nodes.peek().map_or(0, |(rank, _)| rank.saturating_add(1));
        self.best.store(best, Relaxed);
        result
    }
}

impl<'a> Ranked<'a> {
    pub(super) fn new(ranks: &'a [u64], workers: usize) -> Self {
        let heap = |_| Heap {
            nodes: Mutex::default(),
            best: AtomicU64::new(0),
        };
        let heaps = (0..workers.clamp(1, MOST_HEAPS)).map(heap);
        Self {
            ranks,
            heaps: heaps.map(CachePadded::new).collect(),
        }
    }

    /// `thread` is any number that differs between threads more often than not.
    pub(super) fn add(&self, thread: usize, node: u32) {
        let entry = (self.ranks[node as usize], Reverse(node));
        self.heaps[thread % self.heaps.len()].change(|nodes| nodes.push(entry));
    }

    /// Takes a node. There must have been more calls of `add` than of this.
    pub(super) fn take(&self, thread: usize) -> u32 {
        let heaps = self.heaps.iter().cycle().skip(thread % self.heaps.len());
        let compared = heaps.clone().take(COMPARED.min(self.heaps.len()));
        let best = compared.min_by_key(|heap| Reverse(heap.best.load(Relaxed)));
        let taken = (best.into_iter().chain(heaps)).find_map(|heap| heap.change(BinaryHeap::pop));
        taken.expect("the search does not end without one").1.0
    }
}
