//! One round for one engine. It has a process to itself, so its memory is new and can be measured.

use std::time::Instant;

use crate::project::{Engine, shape};

const HOT_KEYS: u32 = 1024;
const HOT_PASSES: usize = 500;
const EDITS: u32 = 5;

/// A row of the table, and the figure for it.
pub type Figure = (&'static str, f64);

fn resident() -> f64 {
    memory_stats::memory_stats()
        .expect("the system reports memory")
        .physical_mem as f64
}

/// The seconds that `work` takes to give `expected`.
fn timed(expected: u64, work: impl FnOnce() -> u64) -> f64 {
    let start = Instant::now();
    let answer = work();
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(answer, expected);
    seconds
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn run<E: Engine>(threads: usize) -> Vec<Figure> {
    let shape = shape();
    let mut texts: Vec<u64> = (0..shape.files).map(u64::from).collect();
    let (queries, before) = (f64::from(shape.queries()), resident());
    let start = Instant::now();
    let mut engine = E::load(threads, &texts);
    let load = start.elapsed().as_secs_f64();
    let cold = timed(shape.project(&texts, 0), || engine.project());
    let memory = resident() - before;

    if shape.shared_setting {
        let mut set = |config| {
            timed(shape.project(&texts, config / 2), || {
                engine.set_config(config);
                engine.project()
            })
        };
        return vec![
            ("an edit that changes everything, ms", set(2) * 1e3),
            ("the same, cut off at once, ms", set(3) * 1e3),
        ];
    }

    let hot: Vec<u32> = (0..HOT_KEYS).collect();
    let sum: u64 = hot.iter().map(|&file| shape.check(&texts, 0, file)).sum();
    let hits = timed(sum * HOT_PASSES as u64, || engine.checks(&hot, HOT_PASSES));

    let edits = (1..=EDITS).map(|edit| {
        let file = shape.any_file(edit);
        texts[file as usize] += 1;
        timed(shape.project(&texts, 0), || {
            engine.set_text(file, texts[file as usize]);
            engine.project()
        })
    });
    let edits: Vec<_> = edits.collect();
    vec![
        (
            "setting the inputs, ns each",
            load * 1e9 / f64::from(shape.files),
        ),
        ("cold build, ns a query", cold * 1e9 / queries),
        (
            "a hit, ns",
            hits * 1e9 / f64::from(HOT_KEYS) / HOT_PASSES as f64,
        ),
        ("the first edit of one file, µs", edits[0] * 1e6),
        ("an edit of one file, µs", median(edits) * 1e6),
        ("resident bytes a query", memory / queries),
    ]
}
