//! The distance from the bare mechanisms.

use super::table::{self, NAME_COLUMN, Table};
use crate::measure::Contestant::{Asyncrt, Floor};
use crate::measure::{Field, Times};
use crate::options::Options;

const FLOORS: [(&str, &str); 3] = [
    (
        "life",
        "a free-list pop and push, 4 read-modify-writes, an indirect call",
    ),
    (
        "chain",
        "5 read-modify-writes, a fence, an indirect call, 64 fresh bytes in ordinary pages",
    ),
    (
        "join",
        "a push, a fence and a pop, on one thread, ÷ the number of workers",
    ),
];

pub fn print(options: &Options, measured: &[(&str, Times)]) {
    let mut table = None;
    for (name, mechanism) in FLOORS {
        let Some(workload) = options
            .workloads
            .iter()
            .find(|workload| workload.name == name)
        else {
            continue;
        };
        let table = table.get_or_insert_with(|| {
            table::heading("The floor");
            Table::new(&[
                NAME_COLUMN,
                ("asyncrt", 12),
                ("Floor", 12),
                ("asyncrt ÷ floor", 0),
                ("The floor is", 0),
            ])
        });
        let row = |times: &Times| {
            table.row([
                table::name(workload),
                table::time_and_spread(times.of(Asyncrt)),
                table::time_and_spread(times.of(Floor)),
                table::ratio(times.ratio(Floor).recip()),
                mechanism.into(),
            ]);
        };
        match measured.iter().find(|entry| entry.0 == name) {
            Some((_, times)) => row(times),
            None => match workload
                .field(options.setting, Some(&[Asyncrt, Floor]))
                .map(Field::measure)
            {
                Ok(times) => row(&times),
                Err(reason) => table.not_run(workload, &reason),
            },
        }
    }
}
