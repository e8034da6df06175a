//! A map from the addresses of values, which many threads can use at once.

use hashbrown::HashMap;

use crate::sync::{CachePadded, Mutex, MutexGuard, capacity};

const SHARDS: usize = capacity(256, 1);

type Shard<T> = HashMap<usize, T>;

pub(super) struct ByAddress<T>(Box<[CachePadded<Mutex<Shard<T>>>]>);

impl<T: Clone> ByAddress<T> {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| CachePadded::default()).collect())
    }

    fn shard(&self, address: usize) -> MutexGuard<'_, Shard<T>> {
        let mixed = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.0[(mixed >> 40) as usize % SHARDS].lock()
    }

    pub(super) fn get(&self, address: usize) -> Option<T> {
        self.shard(address).get(&address).cloned()
    }

    /// The caller keeps the value allocated until it has removed the entry.
    pub(super) fn insert(&self, address: usize, entry: T) {
        self.shard(address).insert(address, entry);
    }

    pub(super) fn remove(&self, address: usize) -> Option<T> {
        let mut shard = self.shard(address);
        let entry = shard.remove(&address);
        if shard.capacity() > 4 * shard.len() + 4 {
            shard.shrink_to_fit();
        }
        entry
    }
}
