//! One contestant alone, with no other pool in the process.

use super::table;
use crate::measure::Contestant;
use crate::options::Options;
use crate::process;

pub fn print(options: &Options, who: Contestant) {
    for workload in &options.workloads {
        let name = workload.name;
        let field = match workload.field(options.setting, Some(&[who])) {
            Ok(field) => field,
            Err(reason) => {
                println!("{name}: not run: {reason}");
                continue;
            }
        };
        let units = field.units;
        process::settle();
        let before = process::peak_memory();
        let times = field.measure();
        if options.peak_memory {
            if let (Some(before), Some(after)) = (before, process::peak_memory()) {
                println!("{}", after.saturating_sub(before) as f64 / units as f64);
            }
        } else if let [(_, samples)] = &times.entries[..] {
            let rounds: Vec<_> = samples.0.iter().map(|&time| table::time(time)).collect();
            let median = table::time_and_spread(samples);
            println!(
                "{name}: {who} {median} per {}, {units} a round: {}",
                workload.unit,
                rounds.join(", ")
            );
        } else {
            println!("{name}: {who} does not take part");
        }
    }
}
