//! Forks, scopes and graphs on borrowed data.

use std::ops::Range;
use std::sync::LazyLock;

use asyncrt::{Plan, SpawnOrder};
use smallvec::{SmallVec, smallvec};

use super::batch::Way::{self, Blocking};
use super::batch::{Batch, FEW};
use super::call::Call;
use super::call::Shape::{Recursive, Small};

type Slots = SmallVec<[u64; FEW as usize]>;

/// Adds up what `fill` writes, which gets a place for each part.
pub fn summing(batch: Batch, fill: impl FnOnce(&mut [u64])) -> u64 {
    let mut slots: Slots = smallvec![0; batch.indices().len()];
    fill(&mut slots);
    slots.iter().sum()
}

/// Gives `spawn` each part and its place.
fn deal<'a>(batch: Batch, slots: &'a mut [u64], mut spawn: impl FnMut(Batch, &'a mut u64)) {
    (batch.parts().zip(slots)).for_each(|(part, slot)| spawn(part, slot));
}

fn halves(range: Range<usize>) -> (Range<usize>, Range<usize>) {
    let middle = range.start.midpoint(range.end);
    (range.start..middle, middle..range.end)
}

fn join_ours(batch: Batch, range: Range<usize>) -> u64 {
    if range.len() == 1 {
        return batch.part(range.start).run();
    }
    let (low, high) = halves(range);
    let (low, high) = (batch.device()).join(|| join_ours(batch, low), || join_ours(batch, high));
    low + high
}

fn join_rayon(batch: Batch, range: Range<usize>) -> u64 {
    if range.len() == 1 {
        return batch.part(range.start).run();
    }
    let (low, high) = halves(range);
    let (low, high) = rayon::join(|| join_rayon(batch, low), || join_rayon(batch, high));
    low + high
}

fn in_place(batch: Batch, order: SpawnOrder) -> u64 {
    summing(batch, |slots| {
        batch.device().scope_in_place(order, |s| {
            deal(batch, slots, |p, slot| s.spawn(move |_| *slot = p.run()));
        });
    })
}

/// The parts that fall to one worker.
fn share(batch: Batch, worker: usize, workers: usize) -> u64 {
    let parts = batch.parts().skip(worker).step_by(workers);
    parts.map(Batch::run).sum()
}

/// The parts, and one node after them all.
fn fan_in(parts: usize) -> Vec<Vec<usize>> {
    let mut inputs = vec![Vec::new(); parts];
    inputs.push((0..parts).collect());
    inputs
}

/// It also stands for a graph in which one node follows all the others, as it needs no more.
const RAYON_SCOPE: Way = Blocking(|b| {
    summing(b, |slots| {
        rayon::scope(|s| deal(b, slots, |p, slot| s.spawn(move |_| *slot = p.run())));
    })
});

pub const CALLS: &[Call] = &[
    Call::new(
        "join",
        Blocking(|b| join_ours(b, b.indices())),
        "rayon::join",
        Blocking(|b| join_rayon(b, b.indices())),
    )
    .only(&[Recursive, Small]),
    Call::new(
        "install",
        Blocking(|b| b.device().install(|| share(b, 0, 1))),
        "rayon::scope",
        Blocking(|b| rayon::scope(|_| share(b, 0, 1))),
    )
    .only(&[Small]),
    Call::new(
        "broadcast",
        Blocking(|b| {
            let workers = b.device().parallelism();
            let shares = b.device().broadcast(|worker| share(b, worker, workers));
            shares.iter().sum()
        }),
        "rayon::broadcast",
        Blocking(|b| {
            let shares = rayon::broadcast(|at| share(b, at.index(), at.num_threads()));
            shares.iter().sum()
        }),
    )
    .only(&[Small]),
    Call::new(
        "scope",
        Blocking(|b| {
            summing(b, |slots| {
                (b.device()).scope(|s| deal(b, slots, |p, slot| s.spawn(move || *slot = p.run())));
            })
        }),
        "rayon::scope",
        RAYON_SCOPE,
    ),
    Call::new(
        "scope_in_place",
        Blocking(|b| in_place(b, SpawnOrder::Lifo)),
        "in_place_scope",
        Blocking(|b| {
            summing(b, |slots| {
                rayon::in_place_scope(|s| {
                    deal(b, slots, |p, slot| s.spawn(move |_| *slot = p.run()));
                });
            })
        }),
    ),
    Call::new(
        "scope_in_place, Fifo",
        Blocking(|b| in_place(b, SpawnOrder::Fifo)),
        "in_place_scope_fifo",
        Blocking(|b| {
            summing(b, |slots| {
                rayon::in_place_scope_fifo(|s| {
                    deal(b, slots, |p, slot| s.spawn_fifo(move |_| *slot = p.run()));
                });
            })
        }),
    ),
    Call::new(
        "compute, wait",
        Blocking(|b| {
            b.device().scope(|s| {
                let parts = s.wait(b.each(|p| s.compute(move || p.run())));
                parts.expect("a task failed").into_iter().sum()
            })
        }),
        "rayon::scope",
        RAYON_SCOPE,
    ),
    Call::new(
        "parallel_dag",
        Blocking(|b| {
            let parts = b.indices().len();
            let results =
                (b.device()).parallel_dag(&fan_in(parts), |node, done| match node < parts {
                    true => b.part(node).run(),
                    false => done.sum(),
                });
            results.expect("it has no cycle")[parts]
        }),
        "rayon::scope",
        RAYON_SCOPE,
    ),
    Call::new(
        "Plan::run",
        Blocking(|b| {
            const PARTS: usize = FEW as usize;
            static PLAN: LazyLock<Plan> =
                LazyLock::new(|| Plan::new(&fan_in(PARTS)).expect("it has no cycle"));
            PLAN.run(b.device(), |node, done| match node < PARTS {
                true => b.part(node).run(),
                false => done.sum(),
            })[PARTS]
        }),
        "rayon::scope",
        RAYON_SCOPE,
    )
    .only(&[Recursive, Small]),
];
