//! The command line.

use std::path::PathBuf;
use std::{env, mem};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::calls::{self, Call};
use crate::measure::{Contestant, Setting};
use crate::process;
use crate::workloads::{self, Workload};

const SECTIONS: &str = "\
Sections (the default is `peers floor`):
  peers           every workload beside its peers
  floor           life, chain and join beside their bare mechanisms
  calls           each public call beside its peer; other words then choose among the calls
  round-trip      a spawn and a wait from outside, back to back and after 5 ms idle
  sweep           efficiency by task size, on three graphs
  imports         the same on the import graph, by `Plan` and by `compute_after`
  tenfold         every workload at ten times its size
  oversubscribed  64 workers against one a core
  mimalloc        `peers` with mimalloc as the global allocator
  all             all of these, with the chart in docs/sweep.svg

The profile has thin LTO. For Cargo's default, set CARGO_PROFILE_BENCH_LTO=false.
At the root, Cargo turns on every feature of asyncrt that the tests use. For the default
features alone, run `cargo bench -p asyncrt-benches`.";

/// Measures asyncrt beside its peers, and prints Markdown.
#[derive(Parser)]
#[command(bin_name = "cargo bench --", after_help = SECTIONS)]
struct Arguments {
    /// Sections, and workloads to limit them to: a whole name, or else part of one
    #[arg(value_name = "SECTION or WORKLOAD")]
    words: Vec<String>,
    /// Rounds for each contestant
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Multiplies each workload's size
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// Workers in each pool [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// Runs one contestant and lists its rounds, for a profiler
    #[arg(long, value_name = "CONTESTANT")]
    only: Option<Contestant>,
    /// Where the sweep's chart goes, from the workspace root [default: target/sweep.svg]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// With `--only`, prints just the peak bytes per unit.
    #[arg(long, hide = true, requires = "only")]
    peak_memory: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && *x > 0.0)
        .ok_or("expected a number above 0")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Peers,
    Floor,
    Calls,
    RoundTrip,
    Sweep,
    Imports,
    Tenfold,
    Oversubscribed,
    Mimalloc,
}

impl Section {
    fn named(word: &str) -> Option<&'static [Self]> {
        use Section::*;
        Some(match word {
            "peers" => &[Peers],
            "floor" => &[Floor],
            "calls" => &[Calls],
            "round-trip" => &[RoundTrip],
            "sweep" => &[Sweep],
            "imports" => &[Imports],
            "tenfold" => &[Tenfold],
            "oversubscribed" => &[Oversubscribed],
            "mimalloc" => &[Mimalloc],
            "all" => &[
                Peers,
                Floor,
                Calls,
                Sweep,
                Imports,
                Tenfold,
                Oversubscribed,
                Mimalloc,
            ],
            _ => return None,
        })
    }
}

pub struct Options {
    pub sections: Vec<Section>,
    pub workloads: Vec<&'static Workload>,
    pub calls: Vec<&'static Call>,
    /// Whether `all` was asked for, with no workload named.
    pub everything: bool,
    pub setting: Setting,
    pub only: Option<Contestant>,
    pub peak_memory: bool,
    pub chart: PathBuf,
}

impl Options {
    /// `None` under `cargo test --all-targets`, which runs benchmark binaries without `--bench`.
    pub fn from_command_line() -> Option<Self> {
        if !env::args().any(|word| matches!(word.split('=').next(), Some("--bench" | "--only"))) {
            eprintln!(
                "Benchmarks run only with `--bench`, which `cargo bench` passes, or `--only`."
            );
            return None;
        }
        let fail = |message| {
            Arguments::command()
                .error(ErrorKind::InvalidValue, message)
                .exit()
        };
        Some(Self::new(Arguments::parse()).unwrap_or_else(fail))
    }

    fn new(arguments: Arguments) -> Result<Self, String> {
        let words = &arguments.words;
        // `round-trip` is a section only when it stands alone. Otherwise it is the workload.
        let alone = words.len() == 1 && arguments.only.is_none();
        let mut sections = Vec::new();
        let mut names = Vec::new();
        let mut call_words = Vec::new();
        for word in words {
            match Section::named(word) {
                Some(named) if word != "round-trip" || alone => sections.extend(named),
                _ if words.iter().any(|word| word == "calls") => call_words.push(word.as_str()),
                _ => names.extend(matching(word)?),
            }
        }
        if arguments.only.is_some() && sections.iter().any(|&section| section != Section::Mimalloc)
        {
            return Err("`--only` takes workloads, and no section but `mimalloc`".into());
        }
        if sections.is_empty() {
            sections = vec![Section::Peers, Section::Floor];
        }
        // Rayon's global pool can be started only once.
        let mut has_calls = false;
        sections
            .retain(|&section| section != Section::Calls || !mem::replace(&mut has_calls, true));
        let everything = names.is_empty() && words.iter().any(|word| word == "all");
        let chart = if everything {
            "docs/sweep.svg"
        } else {
            "target/sweep.svg"
        };
        let chosen = |workload: &&Workload| names.is_empty() || names.contains(&workload.name);
        Ok(Self {
            sections,
            workloads: workloads::ALL.iter().filter(chosen).collect(),
            calls: chosen_calls(&call_words)?,
            everything,
            setting: Setting {
                workers: arguments.workers.map_or_else(process::cores, usize::from),
                scale: arguments.scale,
                rounds: arguments.rounds as usize,
            },
            only: arguments.only,
            peak_memory: arguments.peak_memory,
            chart: arguments.chart.unwrap_or(chart.into()),
        })
    }
}

/// The calls whose names contain one of `words`, or all if there is none.
fn chosen_calls(words: &[&str]) -> Result<Vec<&'static Call>, String> {
    let is_known = |word: &str| calls::all().any(|call| call.name.contains(word));
    if let Some(word) = words.iter().find(|word| !is_known(word)) {
        let names = Vec::from_iter(calls::all().map(|call| call.name));
        return Err(format!(
            "`{word}` is in no call's name. The calls are: {}",
            names.join("; ")
        ));
    }
    let is_chosen = |call: &&Call| words.iter().any(|word| call.name.contains(word));
    Ok(calls::all()
        .filter(|call| words.is_empty() || is_chosen(call))
        .collect())
}

/// The workload called `word`, or else those whose names contain it.
fn matching(word: &str) -> Result<Vec<&'static str>, String> {
    let all: Vec<_> = workloads::ALL
        .iter()
        .map(|workload| workload.name)
        .collect();
    let whole = all.contains(&word);
    let mut names = all.clone();
    names.retain(|name| {
        if whole {
            *name == word
        } else {
            name.contains(word)
        }
    });
    if names.is_empty() {
        return Err(format!(
            "`{word}` is no section or workload. The workloads are: {}",
            all.join(", ")
        ));
    }
    Ok(names)
}
