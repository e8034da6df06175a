//! Loops, beside rayon's parallel iterators.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::batch::Batch;
use super::batch::Way::Blocking;
use super::call::Call;
use super::call::Shape::Flat;
use super::forks::summing;

const GRAIN: usize = 64;

fn total(results: Vec<u64>) -> u64 {
    results.iter().sum()
}

/// Adds up what the body that `run` is given stores for each index.
fn storing(batch: Batch, run: impl FnOnce(&(dyn Fn(usize) + Sync))) -> u64 {
    let slots = batch.each(|_| AtomicU64::new(0));
    // ORDERING: Relaxed; the loop's end orders the stores before the sum.
    run(&|index| slots[index].store(batch.part(index).run(), Relaxed));
    slots.into_iter().map(AtomicU64::into_inner).sum()
}

fn with_scratch(scratch: &mut Vec<u64>, part: &Batch) -> u64 {
    scratch.clear();
    scratch.push(part.run());
    scratch[0]
}

fn fallible(part: &Batch) -> Result<u64, String> {
    Ok(part.run())
}

fn cost(part: &Batch) -> u64 {
    u64::from(part.key().0.wrapping_mul(0x9e37_79b9) >> 24)
}

/// The peer's `Vec` of results is in the items' order, as ours is.
fn costliest_first(parts: &[Batch]) -> Vec<u64> {
    let mut results = vec![0; parts.len()];
    let mut order = Vec::from_iter(parts.iter().zip(&mut results));
    order.sort_unstable_by_key(|(part, _)| Reverse(cost(part)));
    (order.into_iter().par_bridge()).for_each(|(part, result)| *result = part.run());
    results
}

pub const CALLS: &[Call] = &[
    Call::new(
        "parallel_for",
        Blocking(|b| storing(b, |body| b.device().parallel_for(b.indices(), body))),
        "for_each",
        Blocking(|b| storing(b, |body| b.indices().into_par_iter().for_each(body))),
    ),
    Call::new(
        "parallel_for_each_mut",
        Blocking(|b| {
            summing(b, |slots| {
                (b.device()).parallel_for_each_mut(slots, |at, slot| *slot = b.part(at).run());
            })
        }),
        "par_iter_mut",
        Blocking(|b| {
            summing(b, |slots| {
                (slots.par_iter_mut().enumerate()).for_each(|(at, slot)| *slot = b.part(at).run());
            })
        }),
    ),
    Call::new(
        "parallel_map",
        Blocking(|b| total(b.device().parallel_map(&b.each(|p| p), |p| p.run()))),
        "map, collect",
        Blocking(|b| total(b.each(|p| p).par_iter().map(|p| p.run()).collect())),
    ),
    Call::new(
        "try_parallel_map",
        Blocking(|b| (b.device().try_parallel_map(&b.each(|p| p), fallible)).map_or(0, total)),
        "collect to a Result",
        Blocking(|b| {
            Result::from_par_iter(b.each(|p| p).par_iter().map(fallible)).map_or(0, total)
        }),
    ),
    Call::new(
        "parallel_reduce",
        Blocking(|b| {
            (b.device()).parallel_reduce(b.indices(), || 0, |at| b.part(at).run(), |a, b| a + b)
        }),
        "map, reduce",
        Blocking(|b| {
            let results = b.indices().into_par_iter().map(|at| b.part(at).run());
            results.reduce(|| 0, |a, b| a + b)
        }),
    ),
    Call::new(
        "parallel, owned items",
        Blocking(|b| total(b.device().parallel(b.each(|p| p)).map(Batch::run))),
        "into_par_iter",
        Blocking(|b| total(b.each(|p| p).into_par_iter().map(Batch::run).collect())),
    ),
    Call::new(
        "parallel, grain",
        Blocking(|b| {
            let indices = b.device().parallel(b.indices()).grain(GRAIN);
            total(indices.map(|at| b.part(at).run()))
        }),
        "with_min_len",
        Blocking(|b| {
            let indices = b.indices().into_par_iter().with_min_len(GRAIN);
            total(indices.map(|at| b.part(at).run()).collect())
        }),
    ),
    Call::new(
        "parallel, scratch",
        Blocking(|b| {
            let parts = b.each(|p| p);
            total(
                b.device()
                    .parallel(&parts)
                    .scratch(Vec::new)
                    .map(with_scratch),
            )
        }),
        "map_init",
        Blocking(|b| total((b.each(|p| p).par_iter().map_init(Vec::new, with_scratch)).collect())),
    ),
    Call::new(
        "parallel, costs",
        Blocking(|b| total((b.device().parallel(&b.each(|p| p)).costs(cost)).map(|p| p.run()))),
        "sort, par_bridge",
        Blocking(|b| total(costliest_first(&b.each(|p| p)))),
    ),
    Call::new(
        "Balancer",
        Blocking(|b| {
            storing(b, |body| {
                asyncrt::Balancer::new(b.device()).run(b.indices(), body)
            })
        }),
        "for_each",
        Blocking(|b| storing(b, |body| b.indices().into_par_iter().for_each(body))),
    )
    .only(&[Flat]),
];
