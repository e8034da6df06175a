//! Rayon's iterators and asyncrt's values, on one pool.
//!
//! Each file is a value, so the report starts when its inputs are ready, with no barrier between the
//! stages. Inside a file, the pass is the `par_iter` that it always was.

use asyncrt::{DeviceRef, OrDiagnostic, Result};
use rayon::prelude::*;

/// An existing pass, which knows only rayon.
fn parse(source: &str) -> Result<Vec<u64>, std::num::ParseIntError> {
    source.par_lines().map(str::parse).collect()
}

fn main() -> Result<()> {
    // The pool that rayon's iterators use.
    let device = DeviceRef::global();

    let totals: Vec<_> = (1..=4_u64)
        .map(|file| {
            let source = device.spawn(move || {
                (1..=file * 10_000)
                    .map(|n| format!("{n}\n"))
                    .collect::<String>()
            });
            let numbers = device.try_spawn_after(source, |source| parse(source).or_diagnostic());
            numbers.map(|numbers| numbers.par_iter().sum::<u64>())
        })
        .collect();
    let total = device.spawn_after(totals, |totals| totals.iter().sum::<u64>());

    let total = device.wait_owned(total)?;
    assert_eq!(total, 1_500_050_000);
    println!("{total}, on {} threads", rayon::current_num_threads());
    Ok(())
}
