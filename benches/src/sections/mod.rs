//! The tables. Each row is printed as soon as it is measured.

mod calls;
mod chart;
mod floor;
mod only;
mod oversubscribed;
mod peers;
mod sweep;
mod table;
mod tenfold;

use std::env;

use crate::options::{Options, Section};
use crate::process;
use crate::workloads::Kind;

pub fn print(sections: &[Section], options: &Options) {
    if let Some(who) = options.only {
        return only::print(options, who);
    }
    if sections != [Section::Mimalloc] || options.sections.len() == 1 {
        print_conditions(options);
    }
    let setting = options.setting;
    let chosen = || options.workloads.iter().copied();
    // A floor that ran among the peers is not measured again.
    let mut measured = Vec::new();
    for section in sections {
        match section {
            Section::Peers => measured = peers::print("Beside the peers", chosen(), setting),
            Section::Calls => calls::print(options),
            Section::Floor => floor::print(options, &measured),
            Section::RoundTrip => {
                let trips = chosen().filter(|workload| workload.name.starts_with("round-trip"));
                peers::print("Round trips", trips, setting);
            }
            Section::Sweep => sweep::print(options),
            Section::Imports => sweep::print_imports(options),
            Section::Tenfold => tenfold::print(options),
            Section::Oversubscribed => oversubscribed::print(options),
            Section::Mimalloc => {
                let in_process = chosen().filter(|workload| workload.kind != Kind::Program);
                peers::print("Every contestant on mimalloc", in_process, setting);
            }
        }
    }
}

fn print_conditions(options: &Options) {
    let setting = options.setting;
    let cpu = process::cpu_model().unwrap_or(env::consts::ARCH.into());
    print!(
        "{cpu}; cores: {}; workers: {}; ",
        process::cores(),
        setting.workers
    );
    print!("interleaved rounds: {}", setting.rounds);
    if setting.scale != 1.0 {
        print!("; scale: {}", setting.scale);
    }
    if let Ok(lto) = env::var("CARGO_PROFILE_BENCH_LTO") {
        print!("; LTO: {lto}");
    }
    println!(". Times are medians, ± half the interquartile range.");
}
