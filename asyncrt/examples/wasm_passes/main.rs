//! Two passes of a WebAssembly compiler, on data borrowed from the caller's stack: a loop that
//! validates and measures every function, then a graph that summarises callees before callers.
//!
//! ```text
//! cargo run --release --example wasm_passes -- module.wasm
//! ```
//!
//! `passes` below is all the concurrency there is. `module.rs` and `calls.rs` are the language.

mod calls;
mod module;
#[cfg(all(test, not(loom)))]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use asyncrt::{CpuDevice, DeviceRef, Diagnostic, Result};
use clap::Parser;

use crate::calls::{CallGraph, Summary};
use crate::module::{Facts, Function, Module};

/// Validates and analyses the functions of a WebAssembly module in parallel.
#[derive(Parser)]
#[command(name = "wasm_passes")]
struct Options {
    /// Use N worker threads [default: one per CPU]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Do the same work on the main thread, with no device
    #[arg(long, conflicts_with = "threads")]
    serial: bool,
    /// The module [default: a built-in sample]
    #[arg(value_name = "FILE.wasm")]
    file: Option<PathBuf>,
}

fn passes(device: DeviceRef, bytes: &[u8]) -> Result<String> {
    let (module, rest) = Module::read(bytes);

    // Function sizes are very uneven. Starting the longest first keeps a giant from running alone
    // at the end, and the error is still that of the first bad function in the file.
    let (facts, rest) = device.join(
        || device.try_parallel_map_by_cost(&module.functions, Function::size, Function::analyse),
        || rest.validate(),
    );
    let facts = facts?;
    rest?;

    // A group is summarised as soon as all that it calls are, with no barrier between levels.
    let graph = CallGraph::new(module.imported, &facts);
    let summaries = device.parallel_dag(&graph.callees, |group, callees| {
        graph.summarise(group, callees)
    })?;
    Ok(report(&module, &facts, &graph, &summaries))
}

fn serial_passes(bytes: &[u8]) -> Result<String> {
    let (module, rest) = Module::read(bytes);
    let facts = module.functions.iter().map(Function::analyse);
    let facts = facts.collect::<Result<Vec<_>>>()?;
    rest.validate()?;

    let graph = CallGraph::new(module.imported, &facts);
    let mut summaries = Vec::new();
    for (group, callees) in graph.callees.iter().enumerate() {
        summaries.push(graph.summarise(group, callees.iter().map(|&callee| &summaries[callee])));
    }
    Ok(report(&module, &facts, &graph, &summaries))
}

fn report(module: &Module<'_>, facts: &[Facts], graph: &CallGraph, groups: &[Summary]) -> String {
    let total = |of: fn(&Facts) -> usize| facts.iter().map(of).sum::<usize>();
    let most = |of: fn(&Facts) -> usize| facts.iter().map(of).max().unwrap_or(0);
    let count = |keep: fn(&Summary) -> bool| -> usize {
        let kept = groups.iter().filter(|group| keep(group));
        kept.map(|group| group.functions).sum()
    };
    let chain = graph.deepest_chain(groups);
    let figures = [
        ("functions defined", facts.len()),
        ("functions imported", module.imported),
        ("instructions", total(|facts| facts.instructions)),
        ("longest function", most(|facts| facts.instructions)),
        ("tallest operand stack", most(|facts| facts.tallest_stack)),
        ("direct calls", total(|facts| facts.direct_calls)),
        ("recursive functions", count(|group| group.recursive)),
        (
            "functions that reach recursion",
            count(|group| group.reaches_recursion),
        ),
        ("deepest call chain", chain.len()),
    ];
    let mut text = figures
        .map(|(name, figure)| format!("{name}: {figure}\n"))
        .concat();
    if !chain.is_empty() {
        text += &format!("  {}\n", chain.join(" -> "));
    }
    text
}

fn run(options: &Options) -> Result<String> {
    let device = match options.threads {
        _ if options.serial => None,
        Some(threads) => Some(CpuDevice::builder().threads(threads.get()).build()?),
        None => Some(CpuDevice::new()?),
    };
    let analyse = |bytes: Vec<u8>| match &device {
        Some(device) => passes(device.handle(), &bytes),
        None => serial_passes(&bytes),
    };
    match &options.file {
        Some(path) => (fs::read(path).map_err(Diagnostic::from).and_then(analyse))
            .map_err(|error| format!("{}: {error}", path.display()).into()),
        None => {
            analyse(wat::parse_str(include_str!("sample.wat")).map_err(Diagnostic::from_error)?)
        }
    }
}

fn main() -> ExitCode {
    let text = run(&Options::parse());
    match text.and_then(|text| Ok(io::stdout().write_all(text.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
