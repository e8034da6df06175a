//! The command line, the measurement and its table.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use asyncrt::CpuDevice;
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;

use crate::loads::{Load, Pool, Work};

const FUTURES_PER_WORKER: usize = 4;

/// The delay before an outside task starts on a busy pool.
#[derive(Parser)]
struct Options {
    /// Threads in each pool [default: one per CPU]
    #[arg(long, value_parser = positive())]
    workers: Option<usize>,
    /// The length of one task or item of the load, in microseconds
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    task_us: usize,
    /// How many of those a load has for each worker
    #[arg(long, default_value_t = 300, value_parser = positive())]
    tasks: usize,
    /// How often each pool meets each load
    #[arg(long, default_value_t = 7, value_parser = positive())]
    rounds: usize,
    #[arg(long, hide = true)]
    bench: bool,
}

fn positive() -> RangedU64ValueParser<usize> {
    (1..).into()
}

/// The delays of the tasks that are submitted between the load's first item and its last.
fn measure(pool: &dyn Pool, load: Load, work: Work) -> Vec<Duration> {
    let work = Arc::new(work);
    if !pool.start(load, work.clone()) {
        return Vec::new();
    }
    let (report, delays) = mpsc::channel();
    for turn in 0.. {
        // Uneven, so that it falls in step with no scheduler's period.
        thread::sleep(Duration::from_micros(1000 + turn * 617 % 2000));
        match work.done.load(Relaxed) {
            0 => continue,
            done if done == work.items => break,
            _ => {}
        }
        let (report, submitted) = (report.clone(), Instant::now());
        pool.submit(Box::new(move || {
            report.send(submitted.elapsed()).expect("the list is read");
        }));
    }
    drop(report);
    delays.iter().collect()
}

pub fn print() {
    let options = match Options::try_parse() {
        Ok(options) if options.bench => options,
        // `cargo bench` gives every benchmark the same arguments.
        Err(error) if error.kind() != ErrorKind::UnknownArgument => error.exit(),
        _ => return eprintln!("latency: not run without `--bench`, or with others' arguments"),
    };
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let workers = options.workers.unwrap_or(cpus);
    let length = Duration::from_micros(options.task_us as u64);
    let work = || Work {
        items: options.tasks * workers,
        length,
        futures: FUTURES_PER_WORKER * workers,
        done: AtomicUsize::new(0),
    };

    let device = CpuDevice::builder().threads(workers).build();
    let device = device.expect("cannot start a device");
    let rayon = rayon::ThreadPoolBuilder::new().num_threads(workers).build();
    let tokio = (tokio::runtime::Builder::new_multi_thread().worker_threads(workers)).build();
    let pools: [(_, &dyn Pool); 3] = [
        ("asyncrt", &device.handle()),
        ("rayon", &rayon.expect("cannot start a rayon pool")),
        ("tokio", &tokio.expect("cannot start a tokio runtime")),
    ];

    println!("\n## The delay before an outside task starts, in ms\n");
    println!(
        "{workers} workers, each with {} tasks of {length:?}.\n",
        options.tasks
    );
    println!("| Load    | Pool    | Samples |  Median |    99th | Longest |");
    println!("| ------- | ------- | ------: | ------: | ------: | ------: |");
    for (name, load) in [
        ("tasks", Load::Tasks),
        ("fan-out", Load::FanOut),
        ("scope", Load::Scope),
        ("loop", Load::Loop),
        ("futures", Load::Futures),
    ] {
        let mut delays = pools.map(|_| Vec::new());
        for _ in 0..options.rounds {
            for ((_, pool), delays) in pools.iter().zip(&mut delays) {
                delays.extend(measure(*pool, load, work()));
            }
        }
        for ((pool, _), mut delays) in pools.into_iter().zip(delays) {
            delays.sort();
            let count = delays.len();
            if count > 0 {
                let [median, high, longest] = [50, 99, 100]
                    .map(|percent| delays[(count * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
                println!(
                    "| {name:7} | {pool:7} | {count:7} | {median:7.2} | {high:7.2} | {longest:7.2} |"
                );
            }
        }
    }
}
