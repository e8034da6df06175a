//! 5,000 maps in a row, each over 200 items of 100 ns.

use rayon::prelude::*;

use super::Workload;
use crate::measure::{Contestant, Field, timed};
use crate::pools;
use crate::work::Work;

const ITEMS: u64 = 200;

/// One task of the pool makes the calls.
pub const INSIDE: Workload = Workload {
    name: "small-loops",
    unit: "loop",
    peer: Contestant::Rayon,
    enter: |field| enter(field, true),
    ..Workload::USUAL
};

/// A thread outside the pool makes them.
pub const OUTSIDE: Workload = Workload {
    name: "small-loops-outside",
    enter: |field| enter(field, false),
    ..INSIDE
};

/// Each map takes the results of the one before.
fn repeat(loops: usize, map: impl Fn(&[u64]) -> Vec<u64>) -> Vec<u64> {
    (0..loops).fold((0..ITEMS).collect(), |items, _| map(&items))
}

fn enter(field: &mut Field, inside: bool) -> Result<(), String> {
    let (loops, work) = (field.size(5_000), Work::lasting(100.0));
    let shortcut = work.shortcut();
    let results = repeat(loops, |items| {
        items.iter().map(|&n| shortcut.on(n)).collect()
    });

    let expected = results.clone();
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let run = || repeat(loops, |items| device.parallel_map(items, |&n| work.on(n)));
        timed(expected.clone(), || {
            if inside { device.install(run) } else { run() }
        })
    });
    let expected = results.clone();
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        let map = |items: &[u64]| items.par_iter().map(|&n| work.on(n)).collect();
        timed(expected.clone(), || match inside {
            true => pool.install(|| repeat(loops, map)),
            false => repeat(loops, |items| pool.install(|| map(items))),
        })
    });
    field.enter_alone(Contestant::Serial, move || {
        timed(results.clone(), || {
            repeat(loops, |items| items.iter().map(|&n| work.on(n)).collect())
        })
    });
    Ok(())
}
