//! The outside threads. They work in rounds, and memory is measured between those.

use crate::server::Server;
use crate::{bursts, memory};
use asyncrt::{DeviceRef, live_values};
use asyncrt_tests::program::Program;
use asyncrt_tests::{eventually, pool, watchdog};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

const WORKERS: usize = 64;
const CLIENTS: usize = 6;
const FEWEST_ROUNDS: u32 = 8;
const LONGEST_ROUND: Duration = Duration::from_secs(10);

/// Of the programs and bursts.
static NEXT_SEED: AtomicU64 = AtomicU64::new(0);
static NEXT_REQUEST: AtomicU64 = AtomicU64::new(0);
/// The seed of what each client is running.
static RUNNING: [AtomicU64; CLIENTS] = [const { AtomicU64::new(0) }; CLIENTS];
/// The tasks of the devices that the programs opened.
static OTHER_TASKS: AtomicU64 = AtomicU64::new(0);

pub fn soak(seconds: u64, first_seed: u64) {
    exit_on_panic();
    NEXT_SEED.store(first_seed, Relaxed);
    let total = Duration::from_secs(seconds);
    let length = (total / FEWEST_ROUNDS).min(LONGEST_ROUND);
    let owner = pool(WORKERS);
    let device = owner.handle();
    let server = Arc::new(Server::start());
    let start = Instant::now();
    let mut samples = Vec::new();
    let mut tasks = 0;
    while start.elapsed() < total || samples.len() < FEWEST_ROUNDS as usize {
        let before = live_values();
        watchdog(move || round(length / 2, &NEXT_SEED, |seed| run(device, seed)));
        eventually("every value is freed", || live_values() <= before);
        let serving = server.clone();
        watchdog(move || serve(&serving, length / 2));
        let run_on = |device: DeviceRef| device.stats().total().tasks as u64;
        tasks = run_on(device) + run_on(server.device()) + OTHER_TASKS.load(Relaxed);
        let sample = memory::Sample::take();
        println!(
            "{:5} s {tasks:12} tasks  {sample}",
            start.elapsed().as_secs()
        );
        samples.push(sample);
    }
    watchdog(|| owner.shutdown()).expect("no bare task or waiter panicked");
    watchdog(|| {
        Arc::into_inner(server)
            .expect("its clients are gone")
            .stop()
    });
    eventually("every value is freed", || live_values().unwrap_or(0) == 0);
    memory::assert_level(&samples);
    println!(
        "passed: {tasks} tasks, of {} programs and bursts and {} requests, in {} s",
        NEXT_SEED.load(Relaxed).wrapping_sub(first_seed),
        NEXT_REQUEST.load(Relaxed),
        start.elapsed().as_secs(),
    );
}

/// The programs' own panics skip the hook. Any other is a failure, even one that a task catches.
fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        eprintln!("failed, with these seeds running: {RUNNING:?}");
        process::exit(1);
    }));
}

fn serve(server: &Server, length: Duration) {
    thread::scope(|scope| {
        // Two, so that one's work is queued while the other's runs out.
        for first in 0..2 {
            let end = Instant::now() + length;
            let turns = (first..).take_while(move |_| Instant::now() < end);
            scope.spawn(|| turns.for_each(|turn| server.background(turn)));
        }
        round(length, &NEXT_REQUEST, |seed| server.request(seed));
    });
}

fn round(length: Duration, seeds: &AtomicU64, run: impl Fn(u64) + Sync) {
    let end = Instant::now() + length;
    thread::scope(|scope| {
        for running in &RUNNING {
            scope.spawn(|| {
                while Instant::now() < end {
                    let seed = seeds.fetch_add(1, Relaxed);
                    running.store(seed, Relaxed);
                    run(seed);
                }
            });
        }
    });
}

fn run(device: DeviceRef, seed: u64) {
    if seed.is_multiple_of(8) {
        return bursts::run(device, seed / 8);
    }
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        ..Config::default()
    });
    let drawn = Program::strategy(1..=3).new_tree(&mut runner);
    let program = drawn.expect("no program is rejected").current();
    OTHER_TASKS.fetch_add(program.check(Some(device)), Relaxed);
}
