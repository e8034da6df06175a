//! A node's own code: one sum, by each of the forks and loops.

use super::serial::term;
use super::{Body, Ending, Work};
use asyncrt::{Balancer, DeviceRef, Diagnostic, Result};
use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

impl Body {
    pub(super) fn run(self, device: DeviceRef, node: usize, input: u64) -> Result<u64> {
        let item = move |i| {
            if self.ending == Ending::Panic && i == self.items / 2 {
                // This skips the panic hook, which is left to report panics that nobody planned.
                resume_unwind(Box::new(format!("node {node}")));
            }
            term(node, input, i)
        };
        let sum = sum(self.work, device, self.items, item)?;
        match self.ending {
            Ending::Fail => Err(Diagnostic::new(format!("node {node}"))),
            _ => Ok(sum),
        }
    }
}

fn sum(
    work: Work,
    device: DeviceRef,
    len: usize,
    item: impl Fn(usize) -> u64 + Copy + Send + Sync + 'static,
) -> Result<u64> {
    let total = AtomicU64::new(0);
    let add = |i| _ = total.fetch_add(item(i), Relaxed);
    let indexes: Vec<_> = (0..len).collect();
    let try_item = |i| Result::<u64>::Ok(item(i));
    let mut terms = Vec::new();
    match work {
        Work::Serial => (0..len).for_each(add),
        Work::Spawns => {
            // A wait for another device's task would be cancelled if this task's device closed.
            let device = DeviceRef::current().unwrap_or(device);
            let spawns: Vec<_> = (0..len).map(|i| device.spawn(move || item(i))).collect();
            terms.extend(device.wait(&spawns)?);
        }
        Work::Join => halve(device, 0..len, &add),
        Work::Scope => device.scope(|scope| (0..len).for_each(|i| scope.spawn(move || add(i)))),
        Work::For(schedule) => device.parallel_for_with(schedule, 0..len, add),
        Work::ForEachMut => {
            terms.resize(len, 0);
            device.parallel_for_each_mut(&mut terms, |i, term| *term += item(i));
        }
        Work::Map => terms = device.parallel_map(&indexes, |&i| item(i)),
        Work::MapByCost => {
            terms =
                device.try_parallel_map_by_cost(&indexes, |&i| i as u64 % 5, |&i| try_item(i))?;
        }
        Work::MapOwned => terms = device.try_parallel_map_owned(indexes, try_item)?,
        Work::Reduce => terms.push(device.parallel_reduce(0..len, || 0, item, |a, b| a + b)),
        Work::Dag => {
            let children = |i| (2 * i + 1..len).take(2).collect::<Vec<usize>>();
            let tree: Vec<_> = (0..len).map(children).collect();
            let sums = device.parallel_dag(&tree, |i, below| item(i) + below.sum::<u64>())?;
            terms.push(sums[0]);
        }
        Work::Balancer => {
            let mut balancer = Balancer::new(device);
            balancer.run(0..len / 2, add);
            balancer.run(len / 2..len, add);
        }
    }
    Ok(total.into_inner() + terms.iter().sum::<u64>())
}

fn halve(device: DeviceRef, range: Range<usize>, leaf: &(impl Fn(usize) + Sync)) {
    if range.len() == 1 {
        return leaf(range.start);
    }
    let middle = range.start + range.len() / 2;
    device.join(
        || halve(device, range.start..middle, leaf),
        || halve(device, middle..range.end, leaf),
    );
}
