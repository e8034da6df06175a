//! Interleaved rounds and their medians.
//!
//! Each contestant has a pool of its own for all the rounds of one workload. glibc gives each of
//! those threads its own arena, so a contestant meets only the free lists that it left itself.
//! Before a round, every pool has gone to sleep. The order changes from round to round.

use std::fmt::{self, Debug, Display};
use std::time::{Duration, Instant};

use crate::process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Contestant {
    Asyncrt,
    Plan,
    Scoped,
    Rayon,
    RayonNodes,
    FixedRayon,
    Tokio,
    Chili,
    MutexCell,
    Serial,
    Floor,
}

impl Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Asyncrt => "asyncrt",
            Self::Plan => "asyncrt plan",
            Self::Scoped => "asyncrt scoped",
            Self::Rayon => "rayon",
            Self::RayonNodes => "rayon nodes",
            Self::FixedRayon => "fixed rayon",
            Self::Tokio => "tokio",
            Self::Chili => "chili",
            Self::MutexCell => "mutex cell",
            Self::Serial => "serial",
            Self::Floor => "floor",
        })
    }
}

/// Times `round`, and checks its result.
#[track_caller]
pub fn timed<R: PartialEq + Debug>(expected: R, round: impl FnOnce() -> R) -> Duration {
    let start = Instant::now();
    let result = round();
    let elapsed = start.elapsed();
    assert_eq!(result, expected, "a contestant gave a wrong result");
    elapsed
}

/// The conditions of a measurement.
#[derive(Clone, Copy)]
pub struct Setting {
    pub workers: usize,
    /// The size, as a multiple of the usual one.
    pub scale: f64,
    pub rounds: usize,
}

type Round = Box<dyn FnMut() -> Duration>;

/// The contestants of one workload, ready to run.
pub struct Field {
    /// The number of workers in each pool.
    pub workers: usize,
    pub scale: f64,
    /// How many links, tasks or forks one round has. Times are divided by it.
    pub units: usize,
    rounds: usize,
    wanted: Option<Vec<Contestant>>,
    entries: Vec<(Contestant, Round)>,
}

impl Field {
    /// A field that admits only the `wanted` contestants, or all of them.
    pub fn new(setting: Setting, wanted: Option<&[Contestant]>) -> Self {
        process::trim_heap();
        Self {
            workers: setting.workers,
            scale: setting.scale,
            units: 1,
            rounds: setting.rounds,
            wanted: wanted.map(<[_]>::to_vec),
            entries: Vec::new(),
        }
    }

    /// Scales the usual number of units, and returns it.
    pub fn size(&mut self, usual: usize) -> usize {
        self.units = ((usual as f64 * self.scale).round() as usize).max(1);
        self.units
    }

    /// Adds a contestant, if it is wanted. `pool` is given the number of workers, and is not timed.
    pub fn enter<P: 'static>(
        &mut self,
        who: Contestant,
        pool: impl FnOnce(usize) -> P,
        mut round: impl FnMut(&P) -> Duration + 'static,
    ) {
        if self
            .wanted
            .as_ref()
            .is_none_or(|wanted| wanted.contains(&who))
        {
            let pool = pool(self.workers);
            self.entries.push((who, Box::new(move || round(&pool))));
        }
    }

    /// Adds a contestant that runs on the measuring thread.
    pub fn enter_alone(&mut self, who: Contestant, mut round: impl FnMut() -> Duration + 'static) {
        self.enter(who, |_| (), move |()| round());
    }

    /// Runs the rounds, and then stops the pools.
    pub fn measure(mut self) -> Times {
        let mut times: Vec<_> = self
            .entries
            .iter()
            .map(|&(who, _)| (who, Samples(Vec::new())))
            .collect();
        for round in 0..self.rounds {
            let count = self.entries.len();
            for turn in 0..count {
                let turn = if round % 2 == 0 {
                    turn
                } else {
                    count - 1 - turn
                };
                let entry = (turn + round / 2) % count;
                process::settle();
                let elapsed = (self.entries[entry].1)();
                times[entry]
                    .1
                    .0
                    .push(elapsed.as_nanos() as f64 / self.units as f64);
            }
        }
        Times {
            workers: self.workers,
            entries: times,
        }
    }
}

/// Nanoseconds per unit, round by round.
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Half the interquartile range, as a share of the median.
    pub fn spread(&self) -> f64 {
        (self.quantile(0.75) - self.quantile(0.25)) / 2.0 / self.median()
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = share * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }
}

/// Every contestant's samples, in the order of entry.
pub struct Times {
    pub workers: usize,
    pub entries: Vec<(Contestant, Samples)>,
}

impl Times {
    pub fn of(&self, who: Contestant) -> &Samples {
        let entry = self.entries.iter().find(|entry| entry.0 == who);
        &entry.unwrap_or_else(|| panic!("{who} did not run")).1
    }

    /// How many times as long as asyncrt `who` took.
    pub fn ratio(&self, who: Contestant) -> f64 {
        self.of(who).median() / self.of(Contestant::Asyncrt).median()
    }

    /// Serial time ÷ (workers × the time of `who`).
    pub fn efficiency(&self, who: Contestant) -> f64 {
        self.of(Contestant::Serial).median() / (self.workers as f64 * self.of(who).median())
    }
}

#[test]
fn medians_ignore_order_and_outliers() {
    assert_eq!(Samples(vec![900.0, 1.0, 3.0]).median(), 3.0);
    assert_eq!(Samples(vec![4.0, 900.0, 1.0, 2.0]).median(), 3.0);
    assert_eq!(Samples(vec![9.0, 1.0, 10.0, 11.0, 900.0]).spread(), 0.1);
}
