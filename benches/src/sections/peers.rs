//! Each workload beside its peers.

use super::table::{self, NAME_COLUMN, Table};
use crate::measure::{Contestant, Field, Setting, Times};
use crate::workloads::{Score, Workload};

/// Returns the times, by workload name.
pub fn print(
    title: &str,
    workloads: impl Iterator<Item = &'static Workload>,
    setting: Setting,
) -> Vec<(&'static str, Times)> {
    table::heading(title);
    println!(
        "\nA ratio is that contestant's time ÷ asyncrt's, so below 1× asyncrt loses. \
         A percentage is an efficiency: serial time ÷ (workers × time)."
    );
    let table = Table::new(&[
        NAME_COLUMN,
        ("Time per", 14),
        ("asyncrt", 12),
        ("Peer", 32),
        ("Score", 6),
        ("Others", 0),
    ]);
    let mut measured = Vec::new();
    for workload in workloads {
        match workload.field(setting, None).map(Field::measure) {
            Ok(times) => {
                table.row(row(workload, &times));
                measured.push((workload.name, times));
            }
            Err(reason) => table.not_run(workload, &reason),
        }
    }
    measured
}

fn row(workload: &Workload, times: &Times) -> [String; 6] {
    let standing = |who| match workload.score {
        Score::Ratio => format!(" ({})", table::ratio(times.ratio(who))),
        Score::Efficiency if who == Contestant::Serial => String::new(),
        Score::Efficiency => format!(" ({})", table::percent(times.efficiency(who))),
    };
    let mut peer = format!(
        "{} {}",
        workload.peer,
        table::time_and_spread(times.of(workload.peer))
    );
    if workload.score == Score::Efficiency {
        peer += &standing(workload.peer);
    }
    let others: Vec<_> = times
        .entries
        .iter()
        .filter(|(who, _)| ![Contestant::Asyncrt, Contestant::Floor, workload.peer].contains(who))
        .map(|(who, samples)| format!("{who} {}{}", table::time(samples.median()), standing(*who)))
        .collect();
    let score = workload.score(times);
    [
        table::name(workload),
        workload.unit.into(),
        table::time_and_spread(times.of(Contestant::Asyncrt)),
        peer,
        table::score(workload, score),
        others.join(", "),
    ]
}
