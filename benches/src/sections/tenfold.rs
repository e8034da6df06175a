//! Each workload at its usual size and at ten times that.

use std::env;
use std::process::{Command, Stdio};

use super::table::{self, NAME_COLUMN, Table};
use crate::measure::{Contestant, Setting};
use crate::options::Options;
use crate::workloads::{Kind, Workload};

/// At ten times their size these take minutes, nearly all of it asleep or in their own arithmetic.
const LEFT_OUT_OF_ALL: [&str; 4] = ["wavefront-10us", "round-trip-idle", "primes", "quicksort"];

pub fn print(options: &Options) {
    table::heading("At ten times the size");
    println!(
        "\nEach pair is the usual size, then ten times that. Times and bytes are asyncrt's, per unit. \
         Bytes are the rise in peak resident memory, in a fresh process."
    );
    let table = Table::new(&[
        NAME_COLUMN,
        ("Score", 14),
        ("Time", 18),
        ("Growth", 0),
        ("Bytes", 14),
        ("Growth", 0),
    ]);
    for workload in &options.workloads {
        if workload.kind == Kind::Program
            || options.everything && LEFT_OUT_OF_ALL.contains(&workload.name)
        {
            continue;
        }
        match row(workload, options.setting) {
            Ok(cells) => table.row(cells),
            Err(reason) => table.not_run(workload, &reason),
        }
    }
    if options.everything {
        println!(
            "\nThe slowest are left to `cargo bench -- tenfold {}`.",
            LEFT_OUT_OF_ALL.join(" ")
        );
    }
}

fn row(workload: &Workload, usual: Setting) -> Result<Vec<String>, String> {
    let tenfold = Setting {
        scale: 10.0 * usual.scale,
        ..usual
    };
    let measure = |setting| -> Result<_, String> {
        let times = workload.field(setting, Some(&workload.scored()))?.measure();
        Ok((
            workload.score(&times),
            times.of(Contestant::Asyncrt).median(),
        ))
    };
    let (small_score, small_time) = measure(usual)?;
    let (large_score, large_time) = measure(tenfold)?;
    let mut cells = vec![
        table::name(workload),
        format!(
            "{}, {}",
            table::score(workload, small_score),
            table::score(workload, large_score)
        ),
        format!("{}, {}", table::time(small_time), table::time(large_time)),
        table::ratio(large_time / small_time),
    ];
    if workload.kind == Kind::Graph
        && let (Some(small), Some(large)) = (bytes(workload, usual), bytes(workload, tenfold))
    {
        // Below a byte a unit, the figure is a few stray pages.
        cells.extend([
            format!("{small:.1}, {large:.1}"),
            table::ratio(large.max(1.0) / small.max(1.0)),
        ]);
    }
    Ok(cells)
}

/// Peak bytes per unit, where the system tells. This process's peak is long past, so a new one is asked.
fn bytes(workload: &Workload, setting: Setting) -> Option<f64> {
    let output = Command::new(env::current_exe().expect("cannot find this binary"))
        .args([
            workload.name,
            "--only",
            "asyncrt",
            "--peak-memory",
            "--rounds",
            "1",
        ])
        .args([
            "--scale",
            &setting.scale.to_string(),
            "--workers",
            &setting.workers.to_string(),
        ])
        .stderr(Stdio::inherit())
        .output()
        .expect("cannot run this binary again");
    assert!(
        output.status.success(),
        "`{}` failed while its memory was measured",
        workload.name
    );
    String::from_utf8_lossy(&output.stdout).trim().parse().ok()
}
