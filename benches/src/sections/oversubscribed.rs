//! Far more workers than cores.

use super::table::{self, NAME_COLUMN, Table};
use crate::measure::{Contestant, Setting, Times};
use crate::options::Options;
use crate::workloads::{Kind, Workload};

const CROWD: usize = 64;

pub fn print(options: &Options) {
    table::heading(&format!("With {CROWD} workers"));
    let table = Table::new(&[
        NAME_COLUMN,
        (&format!("{} workers", options.setting.workers), 12),
        (&format!("{CROWD} workers"), 12),
        ("Slowdown", 0),
    ]);
    for workload in options
        .workloads
        .iter()
        .filter(|workload| workload.kind != Kind::OneWorker)
    {
        match measure(workload, options.setting) {
            Ok(times) => {
                let (few, many) = (&times.entries[0].1, &times.entries[1].1);
                let slowdown = many.median() / few.median();
                table.row([
                    table::name(workload),
                    table::time_and_spread(few),
                    table::time_and_spread(many),
                    table::ratio(slowdown),
                ]);
            }
            Err(reason) => table.not_run(workload, &reason),
        }
    }
}

/// Enters asyncrt twice, so that the rounds of the two pools are interleaved.
fn measure(workload: &Workload, setting: Setting) -> Result<Times, String> {
    let mut field = workload.field(setting, Some(&[Contestant::Asyncrt]))?;
    field.workers = CROWD;
    (workload.enter)(&mut field)?;
    Ok(field.measure())
}
