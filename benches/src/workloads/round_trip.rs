//! A thread outside the pool spawns one task and waits for it.

use std::thread;
use std::time::Duration;

use super::Workload;
use crate::measure::{Contestant, Field, timed};
use crate::pools;

pub const BACK_TO_BACK: Workload = Workload {
    name: "round-trip",
    unit: "trip",
    peer: Contestant::Rayon,
    enter: |field| enter(field, 2_000, None),
    ..Workload::USUAL
};

pub const AFTER_IDLE: Workload = Workload {
    name: "round-trip-idle",
    unit: "trip",
    peer: Contestant::Rayon,
    enter: |field| enter(field, 20, Some(Duration::from_millis(5))),
    ..Workload::USUAL
};

fn enter(field: &mut Field, trips: usize, idle: Option<Duration>) -> Result<(), String> {
    let trips = field.size(trips) as u64;
    let round = move |trip: &dyn Fn(u64) -> u64| match idle {
        None => timed(trips, || (0..trips).fold(0, |n, _| trip(n))),
        Some(idle) => (0..trips)
            .map(|n| {
                thread::sleep(idle);
                timed(n + 1, || trip(n))
            })
            .sum(),
    };

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        round(&|n| {
            *device
                .wait(&device.spawn(move || n + 1))
                .expect("the task failed")
        })
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        round(&|n| pool.install(|| n + 1))
    });
    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        round(&|n| {
            runtime
                .block_on(runtime.spawn(async move { n + 1 }))
                .expect("the task failed")
        })
    });
    Ok(())
}
