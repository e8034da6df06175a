//! asyncrt's queries beside salsa's: `cargo bench --manifest-path benches/queries/Cargo.toml`.
//!
//! The contestants take turns, each round in a new process, and every answer is checked. A figure is
//! the median of the rounds, and a ratio is salsa's figure on one thread over ours.

mod ours;
mod peer;
mod project;
mod round;

use std::process::Command;

use clap::{Parser, ValueEnum};

use project::{SHAPE, Shape};

#[derive(Parser)]
struct Options {
    /// The number of files, which is rounded down to whole modules.
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1_100..=100_000_000))]
    files: u32,
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The threads of the parallel contestants.
    #[arg(long, default_value_t = 2)]
    threads: usize,
    /// Measure only this project.
    #[arg(long)]
    project: Option<Project>,
    /// Run one round of one engine in this process, on `--threads` threads, as for a profiler.
    #[arg(long, requires = "project")]
    engine: Option<Engine>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Project {
    /// Each file imports the four after it.
    Near,
    /// Each file imports four from anywhere.
    Scattered,
    /// As `near`, and everything depends on one input.
    Shared,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Salsa,
    Asyncrt,
}

fn name(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .expect("none is hidden")
        .get_name()
        .to_owned()
}

fn round_in_child(
    options: &Options,
    project: Project,
    engine: Engine,
    threads: usize,
) -> Vec<(String, f64)> {
    let output = Command::new(std::env::current_exe().expect("the benchmark can be found"))
        .args(["--project", &name(project), "--engine", &name(engine)])
        .args([
            "--files",
            &options.files.to_string(),
            "--threads",
            &threads.to_string(),
        ])
        .output()
        .expect("the round starts");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let parse = |line: &str| {
        let (row, figure) = line.split_once('\t')?;
        Some((row.to_owned(), figure.parse().ok()?))
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse)
        .collect()
}

fn print_table(options: &Options, project: Project) {
    let threads = options.threads;
    let contestants = [
        (Engine::Salsa, 1),
        (Engine::Salsa, threads),
        (Engine::Asyncrt, 1),
        (Engine::Asyncrt, threads),
    ];
    let round =
        |_| contestants.map(|(engine, threads)| round_in_child(options, project, engine, threads));
    let rounds: Vec<_> = (0..options.rounds).map(round).collect();
    println!(
        "\n| {}, {} files | salsa | with rayon, {threads} threads | asyncrt | ratio | {threads} threads | ratio |",
        name(project),
        options.files
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (row, (label, _)) in rounds[0][0].iter().enumerate() {
        let median =
            |who: usize| round::median(rounds.iter().map(|round| round[who][row].1).collect());
        let [salsa, with_rayon, one, many] = [0, 1, 2, 3].map(median);
        println!(
            "| {label} | {salsa:.1} | {with_rayon:.1} | {one:.1} | {:.2}× | {many:.1} | {:.2}× |",
            salsa / one,
            salsa / many
        );
    }
}

fn main() {
    let options = Options::parse();
    let Some(engine) = options.engine else {
        let projects = Project::value_variants().iter().copied();
        let wanted = projects.filter(|&project| options.project.is_none_or(|only| only == project));
        return wanted.for_each(|project| print_table(&options, project));
    };
    SHAPE.get_or_init(|| Shape {
        files: options.files - options.files % project::FILES_PER_MODULE,
        scattered: options.project == Some(Project::Scattered),
        shared_setting: options.project == Some(Project::Shared),
    });
    let figures = match engine {
        Engine::Salsa => round::run::<peer::Salsa>(options.threads),
        Engine::Asyncrt => round::run::<ours::Ours>(options.threads),
    };
    for (row, figure) in figures {
        println!("{row}\t{figure}");
    }
}
