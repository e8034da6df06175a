//! `asyncrt` beside its peers. `cargo bench -- --help` lists the sections and options.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `process`, `pools`, `signal`, `work` | clocks and memory, thread pools, the end of a round, calibrated work |
//! | `measure` | interleaved rounds and their medians |
//! | `flow`, `floor` | task graphs on each contestant; the bare mechanisms |
//! | `workloads` | what is measured |
//! | `calls` | each public call beside its peer |
//! | `options`, `sections` | the command line and the tables |
#![cfg(not(loom))]

mod calls;
mod floor;
mod flow;
mod measure;
mod options;
mod pools;
mod process;
mod sections;
mod signal;
mod work;
mod workloads;

use options::{Options, Section};

/// The global allocator of the calling binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// The C library's.
    System,
    /// mimalloc.
    Mimalloc,
}

/// Runs this binary's part of what the command line asks for, and prints Markdown.
///
/// Cargo gives both binaries the same arguments, one after the other.
pub fn run(allocator: Allocator) {
    let Some(options) = Options::from_command_line() else {
        return;
    };
    let mut mine = options.sections.clone();
    mine.retain(|&section| (section == Section::Mimalloc) == (allocator == Allocator::Mimalloc));
    if mine.is_empty() {
        return;
    }
    process::fix_malloc_thresholds();
    sections::print(&mine, &options);
}
