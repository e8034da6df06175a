//! One uneven loop under each way of assigning work, then a fork-join quicksort.
//!
//! Testing a number by trial division costs more the larger it is, so equal ranges are not equal
//! work. Each row gives the time and every worker's share of the divisions.
//!
//! ```text
//! cargo run --release --example schedules -- --threads 4
//! ```

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use asyncrt::{Balancer, CpuDevice, DeviceRef, Result, Schedule};
use clap::Parser;
use crossbeam_utils::CachePadded;

const NUMBERS: Range<usize> = 0..1_000_000;
const PRIMES: usize = 78_498;

/// Compares ways of sharing an uneven loop among workers.
#[derive(Parser)]
struct Options {
    /// Use N worker threads [default: one per CPU]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

fn main() -> Result<()> {
    let owner = match Options::parse().threads {
        Some(threads) => CpuDevice::builder().threads(threads.get()).build()?,
        None => CpuDevice::new()?,
    };
    let device = owner.handle();
    // A caller outside the pool may take part in a loop. From a task, only workers do.
    device.wait_owned(device.spawn(move || {
        compare_schedules(device);
        compare_cutoffs(device);
    }))
}

fn compare_schedules(device: DeviceRef) {
    let scheduled = |name: &str, schedule| {
        row(device, name, |test| {
            device.parallel_for_with(schedule, NUMBERS, test)
        });
    };

    println!("Static: one equal range each. No overhead, but the last range is the most work.");
    scheduled("static", Schedule::Static);

    println!("\nDynamic: take a grain at a time. Too fine costs time, too coarse costs balance.");
    for grain in [1, 100, 10_000, 800_000] {
        scheduled(&format!("grain {grain}"), Schedule::Dynamic { grain });
    }

    println!("\nAuto: the default, with no grain to choose.");
    scheduled("auto", Schedule::Auto);

    println!("\nLongest first: for a few large items whose cost you can estimate.");
    let blocks: Vec<_> = (NUMBERS.step_by(50_000).map(|start| start..start + 50_000)).collect();
    row(device, "20 blocks", |test| {
        let cost = |block: &Range<usize>| block.end as u64;
        let Ok(_) = device.try_parallel_map_by_cost(&blocks, cost, |block| {
            block.clone().for_each(test);
            Ok::<_, Infallible>(())
        });
    });

    println!(
        "\nSemi-static: for a loop that repeats. Each run's times move the next run's borders."
    );
    let mut balancer = Balancer::new(device);
    for run in 1..=4 {
        row(device, &format!("run {run}"), |test| {
            balancer.run(NUMBERS, test)
        });
    }
}

/// Gives `run` the loop's body, and prints who did the work.
fn row(device: DeviceRef, name: &str, run: impl FnOnce(&(dyn Fn(usize) + Sync))) {
    #[derive(Default)]
    struct Tally {
        divisions: AtomicUsize,
        primes: AtomicUsize,
    }
    let mut tallies = Vec::new();
    tallies.resize_with(device.parallelism(), CachePadded::<Tally>::default);

    let start = Instant::now();
    run(&|number| {
        let mut divisions = 0;
        let mut divisors = (2..=number.isqrt()).inspect(|_| divisions += 1);
        let prime = number >= 2 && divisors.all(|divisor| number % divisor != 0);
        let tally = &tallies[device.worker_index().unwrap_or(0)];
        // ORDERING: Relaxed, since the tallies are read only after the loop has returned.
        tally.divisions.fetch_add(divisions, Relaxed);
        tally.primes.fetch_add(usize::from(prime), Relaxed);
    });
    print!("  {name:<14}{:>9.1?} ", start.elapsed());

    let primes = tallies.iter().map(|tally| tally.primes.load(Relaxed));
    assert_eq!(primes.sum::<usize>(), PRIMES);
    let divisions = || (tallies.iter()).map(|tally| tally.divisions.load(Relaxed) as f64);
    let total: f64 = divisions().sum();
    divisions().for_each(|share| print!("{:>5.0}%", 100.0 * share / total));
    println!();
}

fn compare_cutoffs(device: DeviceRef) {
    println!("\nQuicksort of 2,000,000 numbers: fork above a cutoff, and sort serially below it.");
    let mut random = fastrand::Rng::with_seed(1);
    let numbers: Vec<u32> = (0..2_000_000).map(|_| random.u32(..)).collect();
    let mut expected = numbers.clone();
    expected.sort_unstable();
    for cutoff in [1, 100, 10_000, numbers.len()] {
        let mut numbers = numbers.clone();
        let start = Instant::now();
        quicksort(device, &mut numbers, cutoff);
        println!("  cutoff {cutoff:<7}{:>9.1?}", start.elapsed());
        assert!(numbers == expected);
    }
}

/// The halves are borrowed, not copied: `join` returns only when both are done.
fn quicksort<T: Ord + Send>(device: DeviceRef, items: &mut [T], cutoff: usize) {
    if items.len() <= cutoff {
        return items.sort_unstable();
    }
    // The median as pivot keeps the recursion shallow on any input.
    let (low, _, high) = items.select_nth_unstable(items.len() / 2);
    device.join(
        || quicksort(device, low, cutoff),
        || quicksort(device, high, cutoff),
    );
}
