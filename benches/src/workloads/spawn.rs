//! One task adds a million others, which do nothing but count themselves.

use super::{Kind, Workload};
use crate::measure::{Contestant, Field, timed};
use crate::pools;
use crate::signal::Tally;

pub const SPAWN: Workload = Workload {
    name: "spawn",
    unit: "task",
    kind: Kind::Graph,
    peer: Contestant::Rayon,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let tasks = field.size(1_000_000);
    let tally = Tally::new(tasks);
    let round = move |start: &dyn Fn()| timed(tasks as u64, || tally.until_counted(start));

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        let root = move || {
            for task in 0..tasks {
                device.add_task(move || tally.count(task, 1));
            }
        };
        round(&|| device.add_task(root))
    });

    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        let root = move || {
            for task in 0..tasks {
                rayon::spawn(move || tally.count(task, 1));
            }
        };
        round(&|| pool.spawn(root))
    });

    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        let root = move || async move {
            for task in 0..tasks {
                tokio::spawn(async move { tally.count(task, 1) });
            }
        };
        round(&|| drop(runtime.spawn(root())))
    });
    Ok(())
}
