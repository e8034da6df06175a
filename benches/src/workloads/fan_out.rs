//! 200,000 waiters on one value, each of which reads it.

use std::sync::Arc;

use asyncrt::AsyncValueRef;
use tokio::sync::SetOnce;

use super::{Kind, Workload};
use crate::flow::rayon_nodes;
use crate::measure::{Contestant, Field, timed};
use crate::pools;
use crate::signal::Tally;

pub const FAN_OUT: Workload = Workload {
    name: "fan-out",
    unit: "waiter",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let waiters = field.size(200_000);
    let tally = Tally::new(waiters);
    let round = move |start: &dyn Fn()| timed(waiters as u64, || tally.until_counted(start));

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        let root = move || {
            let value = AsyncValueRef::<u64>::allocate(device);
            for waiter in 0..waiters {
                value
                    .and_then_sync(move |one| tally.count(waiter, *one.expect("the value failed")));
            }
            value.emplace(1);
        };
        round(&|| device.add_task(root))
    });

    field.enter(Contestant::RayonNodes, pools::rayon, move |pool| {
        let root = move || {
            let value = rayon_nodes::pending();
            for waiter in 0..waiters {
                rayon_nodes::after([Arc::clone(&value)], move |one| {
                    tally.count(waiter, one);
                    one
                });
            }
            rayon_nodes::complete(&value, 1);
        };
        round(&|| pool.spawn(root))
    });

    // With one input and a known list of consumers, nothing is left of a node but its closure.
    field.enter(Contestant::FixedRayon, pools::rayon, move |pool| {
        let root = move || {
            let consumers: Vec<_> = (0..waiters)
                .map(|waiter| move |one| tally.count(waiter, one))
                .collect();
            for consumer in consumers {
                rayon::spawn(move || consumer(1));
            }
        };
        round(&|| pool.spawn(root))
    });

    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        let root = move || async move {
            let value = Arc::new(SetOnce::new());
            for waiter in 0..waiters {
                let value = Arc::clone(&value);
                tokio::spawn(async move { tally.count(waiter, *value.wait().await) });
            }
            value.set(1).expect("the value was set twice");
        };
        round(&|| drop(runtime.spawn(root())))
    });
    Ok(())
}
