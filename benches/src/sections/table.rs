//! Markdown tables, and the figures in them.

use crate::measure::Samples;
use crate::workloads::{Score, Workload};

pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Prints the head. Each column has a width, so that the text lines up in a terminal too.
    pub fn new(columns: &[(&str, usize)]) -> Self {
        let widths = columns
            .iter()
            .map(|&(name, width)| width.max(name.chars().count()));
        let table = Self {
            widths: widths.collect(),
        };
        println!();
        table.row(columns.iter().map(|&(name, _)| name.to_owned()));
        table.row(table.widths.iter().map(|&width| "-".repeat(width)));
        table
    }

    /// Prints a row. Cells that it lacks are empty.
    pub fn row(&self, cells: impl IntoIterator<Item = String>) {
        let mut cells = cells.into_iter();
        let mut line = String::from("|");
        for width in &self.widths {
            line += &format!(" {:width$} |", cells.next().unwrap_or_default());
        }
        println!("{line}");
    }

    pub fn not_run(&self, workload: &Workload, reason: &str) {
        self.row([name(workload), format!("not run: {reason}")]);
    }
}

pub fn heading(title: &str) {
    println!("\n## {title}");
}

pub const NAME_COLUMN: (&str, usize) = ("Workload", 17);

pub fn name(workload: &Workload) -> String {
    format!("`{}`", workload.name)
}

/// Three significant digits, with a unit.
pub fn time(nanoseconds: f64) -> String {
    let (size, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|(size, _)| nanoseconds >= 0.9995 * size)
        .unwrap_or((1.0, "ns"));
    let value = nanoseconds / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

pub fn time_and_spread(samples: &Samples) -> String {
    format!(
        "{} ±{:.0}%",
        time(samples.median()),
        100.0 * samples.spread()
    )
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}×")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn score(workload: &Workload, value: f64) -> String {
    match workload.score {
        Score::Ratio => ratio(value),
        Score::Efficiency => percent(value),
    }
}
