//! Tables that threads share. Each outermost call makes a new one.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use asyncrt::{AsyncValueRef, Memo, OnceMap, PerThread};
use dashmap::DashMap;
use rayon::prelude::*;
use thread_local::ThreadLocal;
use tokio::sync::OnceCell;

use super::batch::Way::{Async, Blocking};
use super::batch::{Batch, Boxed};
use super::call::Call;
use super::call::Shape::{Flat, Small};
use super::tasks::{sum_handles, sum_values};

type Key = (u32, u32);
/// A computation holds no lock of the map, so that it can ask for other keys.
type Cells<C> = DashMap<Key, Arc<C>, foldhash::fast::RandomState>;

/// How many keys a table for hits has.
const HOT: u32 = 64;

fn once_ours(table: &OnceMap<Key, u64>, batch: Batch) -> u64 {
    let compute = || match batch.is_leaf() {
        true => Ok(batch.leaf()),
        false => Ok(batch.parts().map(|part| once_ours(table, part)).sum()),
    };
    *(table.get_or_compute(&batch.key(), compute)).expect("it has no cycle")
}

fn once_theirs(table: &Cells<OnceLock<u64>>, batch: Batch) -> u64 {
    let cell = Arc::clone(&table.entry(batch.key()).or_default());
    *cell.get_or_init(|| match batch.is_leaf() {
        true => batch.leaf(),
        false => batch.parts().map(|part| once_theirs(table, part)).sum(),
    })
}

fn memo_ours(table: &Arc<Memo<Key, u64>>, batch: Batch) -> AsyncValueRef<u64> {
    table.get_or_spawn(&batch.key(), || {
        let table = Arc::clone(table);
        async move {
            Ok(match batch.is_leaf() {
                true => batch.leaf(),
                false => sum_values(batch.each(|part| memo_ours(&table, part))).await,
            })
        }
    })
}

fn memo_theirs(table: Arc<Cells<OnceCell<u64>>>, batch: Batch) -> Boxed {
    Box::pin(async move {
        let cell = Arc::clone(&table.entry(batch.key()).or_default());
        let spawn = |part| tokio::spawn(memo_theirs(Arc::clone(&table), part));
        let compute = async || match batch.is_leaf() {
            true => batch.leaf(),
            false => sum_handles(batch.each(spawn)).await,
        };
        *cell.get_or_init(compute).await
    })
}

/// A part's result, by way of a hot key whose entry is the key itself.
fn hit(batch: Batch, index: usize, look_up: impl Fn(u32) -> u32) -> u64 {
    let key = index as u32 % HOT;
    batch.part(index).leaf() + u64::from(look_up(key) ^ key)
}

fn hits_ours(batch: Batch, look_up: impl Fn(u32) -> u32 + Sync) -> u64 {
    let item = |index| hit(batch, index, &look_up);
    (batch.device()).parallel_reduce(batch.indices(), || 0, item, |a, b| a + b)
}

fn hits_theirs(batch: Batch) -> u64 {
    let table = DashMap::with_hasher(foldhash::fast::RandomState::default());
    let look_up = |key| match table.get(&key).map(|entry| *entry) {
        Some(found) => found,
        None => *table.entry(key).or_insert(key),
    };
    let indices = batch.indices().into_par_iter();
    indices.map(|index| hit(batch, index, look_up)).sum()
}

pub const CALLS: &[Call] = &[
    Call::new(
        "OnceMap, misses",
        Blocking(|b| once_ours(&OnceMap::new("sums"), b)),
        "DashMap of OnceLocks",
        Blocking(|b| once_theirs(&Cells::default(), b)),
    ),
    Call::new(
        "OnceMap, hits",
        Blocking(|b| {
            let table = OnceMap::new("keys");
            hits_ours(b, |key| {
                *(table.get_or_compute(&key, || Ok(key))).expect("it cannot fail")
            })
        }),
        "DashMap",
        Blocking(hits_theirs),
    )
    .only(&[Flat]),
    Call::new(
        "Memo, misses",
        Async(|b| {
            Box::pin(async move {
                let table = Arc::new(Memo::new(b.device(), "sums"));
                *memo_ours(&table, b).await.expect("it has no cycle")
            })
        }),
        "DashMap of OnceCells",
        Async(|b| memo_theirs(Arc::default(), b)),
    ),
    Call::new(
        "Memo, hits",
        Blocking(|b| {
            let table = Memo::<u32, u32>::new(b.device(), "keys");
            let entry = |key| table.get_or_spawn(&key, || async move { Ok(key) });
            (b.device().wait(&Vec::from_iter((0..HOT).map(entry)))).expect("it cannot fail");
            hits_ours(b, |key| *entry(key).get())
        }),
        "DashMap",
        Blocking(hits_theirs),
    )
    .only(&[Flat]),
    Call::new(
        "PerThread",
        Blocking(|b| {
            let sums = PerThread::new(|| 0);
            (b.device()).parallel_for(b.indices(), |at| sums.with(|sum| *sum += b.part(at).leaf()));
            sums.into_iter().sum()
        }),
        "thread_local",
        Blocking(|b| {
            let sums = ThreadLocal::<crossbeam_utils::CachePadded<Cell<u64>>>::new();
            b.indices().into_par_iter().for_each(|at| {
                let sum = sums.get_or_default();
                sum.set(sum.get() + b.part(at).leaf());
            });
            sums.into_iter().map(|sum| sum.get()).sum()
        }),
    )
    .only(&[Flat, Small]),
];
