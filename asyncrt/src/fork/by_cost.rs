//! A map that starts its costliest items first.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cutoff::Cutoff;
use super::pieces;
use crate::DeviceRef;
use crate::pool::context;
use crate::sync::CachePadded;

/// `step(state, index)` for each index of `costs`, in order, or the error with the lowest index.
/// Workers take `grain` items at a time from a shared list, and each gets its state from `init`.
pub(super) fn try_map<S, R: Send, E: Send>(
    device: DeviceRef,
    costs: impl Iterator<Item = u64>,
    grain: usize,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, usize) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut order: Vec<(_, usize)> = costs.map(Reverse).zip(0..).collect();
    order.sort_by_key(|&(cost, _)| cost);

    let (next, cutoff) = (CachePadded::new(AtomicUsize::new(0)), Cutoff::new());
    // ORDERING: Relaxed, since the counter only deals out distinct places in `order`.
    let take = || order.chunks(grain).nth(next.fetch_add(1, Relaxed));
    let count = device.lanes(order.len().div_ceil(grain));
    let lanes = pieces::map(device, 0..count, |_| {
        let (mut state, mut outcomes) = (None, Vec::with_capacity(order.len().div_ceil(count)));
        for &(_, index) in std::iter::from_fn(take).flatten() {
            if cutoff.allows(index) {
                let outcome = cutoff.guard(|| step(state.get_or_insert_with(&init), index));
                outcomes.push((index, outcome.inspect_err(|_| cutoff.fail_at(index))));
                context::let_outside_work_start();
            }
        }
        outcomes
    });

    // Only indices above an error are missing, and collecting stops at the first error.
    let mut outcomes: Vec<_> = order.iter().map(|_| None).collect();
    for (index, outcome) in lanes.into_iter().flatten() {
        outcomes[index] = Some(outcome);
    }
    let mut results = Vec::with_capacity(outcomes.len());
    for outcome in outcomes.into_iter().flatten() {
        results.push(outcome?);
    }
    Ok(results)
}
