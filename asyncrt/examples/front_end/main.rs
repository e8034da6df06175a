//! A front end whose tree lives in arenas and borrows its source text, with no `Arc` and no `async`.
//!
//! ```text
//! cargo run --example front_end -- a.calc b.calc
//! ```
//!
//! `compile` below is all the concurrency there is. `language.rs` is the language.

mod language;

use std::process::ExitCode;
use std::{env, fs};

use asyncrt::{CpuDevice, DeviceRef, Plan, Result};
use bumpalo_herd::Herd;

use crate::language::{Program, parse};

const SAMPLE: [&str; 2] = [
    "area = width * height; margin = 2 * (width + height);",
    "width = 6; height = width + 1;",
];

fn compile(device: DeviceRef, sources: &[String]) -> Result<String> {
    // A herd lends each task a `bumpalo` arena, and what is put there lasts as long as the herd.
    let arenas = Herd::new();

    // The files are parsed side by side, and linked once all are. The first bad file's error wins.
    let program = device.scope(|s| {
        let files = sources
            .iter()
            .map(|source| s.try_compute(|| parse(&arenas.get(), source)));
        let linked = s.try_compute_after(Vec::from_iter(files), |files| {
            Program::link(&arenas.get(), files.into_iter().copied())
        });
        s.wait(linked).copied()
    })?;

    // Both passes go over one graph, in which a definition comes after those that it uses.
    let plan = Plan::new(program.uses).map_err(|error| program.explain(error))?;
    let values = plan.try_run(device, |at, used| {
        program.definitions[at].evaluate(used.copied())
    });
    let depths = plan.run(device, |_, used| used.max().map_or(0, |depth| depth + 1));

    let lines = program.definitions.iter().zip(values).zip(depths);
    lines
        .map(|((definition, value), depth)| {
            Ok(format!(
                "{} = {} (depth {depth})\n",
                definition.name, value?
            ))
        })
        .collect()
}

fn run() -> Result<String> {
    let read = |path: String| fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"));
    let mut sources = env::args()
        .skip(1)
        .map(read)
        .collect::<Result<Vec<_>, _>>()?;
    if sources.is_empty() {
        sources = SAMPLE.map(String::from).into();
    }
    compile(CpuDevice::new()?.handle(), &sources)
}

fn main() -> ExitCode {
    match run() {
        Ok(text) => print!("{text}"),
        Err(error) => {
            eprintln!("{}", error.message());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn output(sources: &[&str]) -> String {
        let sources = Vec::from_iter(sources.iter().map(|&source| source.to_owned()));
        let [one, four] = [1, 4].map(|threads| {
            let device = CpuDevice::builder().threads(threads).build().unwrap();
            compile(device.handle(), &sources).unwrap_or_else(|error| error.message().to_owned())
        });
        assert_eq!(one, four);
        one
    }

    #[test]
    fn the_sample_compiles() {
        let expected = "area = 42 (depth 2)\nmargin = 26 (depth 2)\n\
                        width = 6 (depth 0)\nheight = 7 (depth 1)\n";
        assert_eq!(output(&SAMPLE), expected);
    }

    #[test]
    fn each_mistake_is_named() {
        assert_eq!(output(&["a = 1", "b = ;"]), "expected `;`, found the end");
        assert_eq!(output(&["a = b;"]), "`b` is not defined");
        assert_eq!(output(&["a = 1;", "a = 2;"]), "`a` is defined twice");
        assert_eq!(
            output(&["a = b;", "b = a;"]),
            "a cycle of definitions: a, b"
        );
        assert_eq!(
            output(&["b = a; a = 4294967296 * 4294967296;"]),
            "`a` overflows"
        );
        assert_eq!(
            output(&[&format!("a = {}", "(".repeat(9999))]),
            "parentheses nest too deeply"
        );
    }
}
