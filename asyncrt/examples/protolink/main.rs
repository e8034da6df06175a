//! A parallel front end for Protocol Buffers schemas: it follows imports, parses each file once and
//! resolves every type name.
//!
//! ```text
//! cargo run --release --example protolink -- -I protos protos/shop
//! cargo run --release --example protolink --features query -- --watch -I protos protos/shop
//! ```
//!
//! The build is written three ways: `queries.rs` on incremental queries, `parallel.rs` on memos and
//! futures, and `serial.rs` with no device. Read the first two: they are all the concurrency there is.
//! `watch.rs` and `changes.rs` feed edits to the queries, and the other files are the language.
//!
//! # Watching
//!
//! `--watch` prints what a new run would, each time that a `*.proto` file under an include directory
//! is changed, added, removed or renamed, and then a line that starts with `protolink:`. It does not
//! see changes to files with other endings, or to the target of a symbolic link to a file.
//!
//! # Against `protoc`
//!
//! It accepts and refuses what `protoc` does on imports, on names that are defined twice, and on the
//! names of types, extendees, custom options and default enum values. It does not check the numbers
//! of fields, the values of options, or the part of an option's name after its first `(...)`.
//! Nor does it know editions, or the rules of `message_set_wire_format`. It takes a bare
//! `FileOptions`, or its like, in a package under `google.protobuf` for the real one. Its built-in
//! files may be newer than those of your `protoc`.
//!
//! The parser is the `protox` crate's. It refuses a backslash in an import's path, which `protoc`
//! allows outside Windows, and accepts an empty statement in an `extend`. It also refuses a field whose type is named `map`, so `schema.rs` rewords
//! that for it.

#[cfg(feature = "query")]
mod changes;
mod clashes;
mod link;
mod parallel;
#[cfg(feature = "query")]
mod queries;
mod reader;
mod schema;
mod serial;
mod sources;
#[cfg(all(test, not(loom)))]
mod tests;
#[cfg(feature = "query")]
mod watch;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process;
use std::time::Duration;

use asyncrt::{CpuDevice, Diagnostic, Result};
use clap::Parser;
use indicatif::ProgressBar;

use crate::link::Linked;
use crate::sources::Sources;

/// Parses and links Protocol Buffers schemas in parallel.
#[derive(Parser)]
#[command(name = "protolink")]
struct Options {
    /// Look for imports under DIR; may be repeated [default: the current directory]
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Use N worker threads [default: one per CPU]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Do the same work on the main thread, with no device
    #[arg(long, conflicts_with_all = ["threads", "trace"])]
    serial: bool,
    /// Print `field type` for each field whose type is a message or an enum
    #[arg(long)]
    list: bool,
    /// Cancel the build at the first error; which errors appear then depends on timing
    #[arg(long)]
    fail_fast: bool,
    /// Write a Chrome trace of the run, for Perfetto (needs `--features profile`)
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Build again whenever a schema changes, until interrupted (needs `--features query`)
    #[arg(long, conflicts_with_all = ["serial", "fail_fast", "trace"])]
    watch: bool,
    /// Schemas, or directories to search for *.proto [default: a built-in sample]
    #[arg(value_name = "FILE or DIR")]
    inputs: Vec<PathBuf>,
}

impl Options {
    fn device(&self) -> Result<CpuDevice> {
        Ok(match self.threads {
            Some(threads) => CpuDevice::builder().threads(threads.get()).build()?,
            None => CpuDevice::new()?,
        })
    }
}

/// What a build found. It borrows from the build's tables.
struct Outcome<'a> {
    inputs: Vec<&'a Linked>,
    files_parsed: usize,
    errors: Vec<Diagnostic>,
}

fn main() {
    let options = Options::parse();
    let finish = |outcome: Outcome<'_>| {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        match print(&outcome, options.list, &mut out, &mut io::stderr()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                fail(&format!("cannot write the output: {error}").into())
            }
            Ok(()) if options.watch => {}
            // Exiting here leaves the tables to the operating system, which frees them faster.
            _ => process::exit(i32::from(!outcome.errors.is_empty())),
        }
    };
    #[cfg(feature = "query")]
    if options.watch {
        let Err(error) = watch::run(&options, finish, |line| eprintln!("protolink: {line}"));
        fail(&error);
    }
    build(&options, finish).unwrap_or_else(|error| fail(&error));
}

fn fail(error: &Diagnostic) -> ! {
    eprintln!("protolink: {error}");
    process::exit(1)
}

/// Runs the build that `options` asks for, and shows its outcome to `finish`.
fn build<T>(options: &Options, finish: impl FnOnce(Outcome<'_>) -> T) -> Result<T> {
    if options.trace.is_some() && !cfg!(feature = "profile") {
        return Err("--trace needs the `profile` feature: build with `--features profile`".into());
    }
    if options.watch && !cfg!(feature = "query") {
        return Err("--watch needs the `query` feature: build with `--features query`".into());
    }
    let sources = Sources::new(&options.include, &options.inputs)?;

    // The bar draws only on a terminal.
    let bar = ProgressBar::no_length();
    let progress = |done: usize, total: usize| {
        if bar.elapsed() > Duration::from_millis(200) {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    };
    let finish = |outcome: Outcome<'_>| {
        bar.finish_and_clear();
        finish(outcome)
    };
    if options.serial {
        Ok(serial::build(&sources, options, progress, finish))
    } else {
        parallel::build(sources, options, progress, finish)
    }
}

fn print(
    outcome: &Outcome<'_>,
    list: bool,
    out: &mut impl Write,
    err: &mut impl Write,
) -> io::Result<()> {
    if !outcome.errors.is_empty() {
        return (outcome.errors.iter()).try_for_each(|error| writeln!(err, "{error}"));
    }
    let inputs = || outcome.inputs.iter();
    let summary = format!(
        "input files: {}, with imports: {}, types: {}, names resolved: {}, longest import chain: {}",
        inputs().len(),
        outcome.files_parsed,
        inputs().map(|file| file.types).sum::<usize>(),
        inputs().map(|file| file.resolved).sum::<usize>(),
        inputs().map(|file| file.depth).max().unwrap_or(0),
    );
    if list {
        // Each file's lines are sorted already, so this sort only merges.
        let mut lines: Vec<&String> = inputs().flat_map(|file| &file.fields).collect();
        lines.sort();
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        out.flush()?;
        writeln!(err, "{summary}")
    } else {
        writeln!(out, "{summary}")?;
        out.flush()
    }
}
