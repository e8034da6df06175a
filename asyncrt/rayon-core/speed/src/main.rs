//! Times one workload, or lists them: `rayon-speed [NAME [SCALE]]`. It prints the seconds, and a
//! checksum that is the same on any correct core.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Instant;

use rayon::prelude::*;

/// It takes a factor for its size.
type Workload = fn(u64) -> u64;

const WORKLOADS: [(&str, Workload); 8] = [
    ("join", |scale| fib(black_box(33 + scale.ilog2() * 5 / 3))),
    ("scope", scope_tree),
    ("small-loops", small_loops),
    ("nested", nested),
    ("uneven", uneven),
    ("par_sort", sort),
    ("collect-map", collect_map),
    ("par_bridge", bridge),
];

/// About a nanosecond and a half for each step.
fn work(seed: u64, steps: u64) -> u64 {
    (0..black_box(steps)).fold(seed, |x, _| {
        (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1
    }) >> 32
}

fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// Each task spawns two more, 2²⁰ in all. The leaves fill in a slice.
fn scope_tree(scale: u64) -> u64 {
    fn node<'s>(scope: &rayon::Scope<'s>, leaves: &'s mut [u8]) {
        if let [leaf] = leaves {
            return *leaf = 1;
        }
        let (left, right) = leaves.split_at_mut(leaves.len() / 2);
        scope.spawn(|scope| node(scope, left));
        scope.spawn(|scope| node(scope, right));
    }
    let mut leaves = vec![0; (scale as usize) << 19];
    rayon::scope(|scope| node(scope, &mut leaves));
    leaves.into_iter().map(u64::from).sum()
}

/// From outside the pool: 5,000 loops over 200 items of about 100 ns.
fn small_loops(scale: u64) -> u64 {
    let items = Vec::from_iter(0..200);
    let one = |_| items.par_iter().map(|&n| work(n, 64)).collect::<Vec<_>>()[199];
    (0..5000 * scale).map(one).sum()
}

fn nested(scale: u64) -> u64 {
    let inner = |n| {
        (0..200)
            .into_par_iter()
            .map(|m| work(n + m, 100))
            .sum::<u64>()
    };
    (0..2000 * scale).into_par_iter().map(inner).sum()
}

/// Nested loops whose lengths and costs both fall off steeply, as functions' sizes do.
fn uneven(scale: u64) -> u64 {
    let inner = |n: u64| {
        let item = |m: u64| work(n + m, 20 + 200_000 / (1 + m * 31 % 4001).pow(2));
        (0..1 + 200_000 * scale / (1 + n * 37 % 500))
            .into_par_iter()
            .map(item)
            .sum::<u64>()
    };
    (0..500).into_par_iter().map(inner).sum()
}

fn sort(scale: u64) -> u64 {
    let mut numbers: Vec<_> = (0..2_000_000 * scale)
        .into_par_iter()
        .map(|n| work(n, 2))
        .collect();
    numbers.par_sort();
    assert!(numbers.is_sorted());
    numbers[numbers.len() / 2]
}

fn collect_map(scale: u64) -> u64 {
    let pairs = (0..500_000 * scale)
        .into_par_iter()
        .map(|n| (n, work(n, 50)));
    pairs.collect::<HashMap<_, _>>().values().sum()
}

fn bridge(scale: u64) -> u64 {
    (0..100_000 * scale)
        .par_bridge()
        .map(|n| work(n, 500))
        .sum()
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let Some(name) = arguments.next() else {
        return WORKLOADS.iter().for_each(|(name, _)| println!("{name}"));
    };
    let scale = arguments
        .next()
        .map_or(1, |scale| scale.parse().expect("a scale is a number"));
    let (_, workload) = WORKLOADS
        .iter()
        .find(|(known, _)| *known == name)
        .expect("no such workload");
    // The first run starts the pool and warms the caches.
    black_box(workload(1));
    let start = Instant::now();
    let checksum = workload(scale);
    println!("{} {checksum}", start.elapsed().as_secs_f64());
}
