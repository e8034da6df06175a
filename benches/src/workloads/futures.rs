//! fib(25) as futures. A fork spawns one half, and awaits the other in place.
#![expect(
    clippy::manual_async_fn,
    reason = "`Send` cannot be inferred through recursion"
)]

use asyncrt::DeviceRef;

use super::{Kind, Workload, fib};
use crate::measure::{Contestant, Field, timed};
use crate::pools;

pub const FUTURES: Workload = Workload {
    name: "futures",
    unit: "fork",
    kind: Kind::Graph,
    peer: Contestant::Tokio,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let (n, expected) = fib::size(field, 25);
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        timed(expected, || {
            *device
                .wait(&device.spawn_future(on_asyncrt(device, n)))
                .expect("a future failed")
        })
    });
    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        timed(expected, || {
            runtime
                .block_on(runtime.spawn(on_tokio(n)))
                .expect("a task panicked")
        })
    });
    Ok(())
}

fn on_asyncrt(device: DeviceRef, n: u32) -> impl Future<Output = asyncrt::Result<u64>> + Send {
    async move {
        if n < 2 {
            return Ok(n.into());
        }
        let spawned = device.spawn_future(on_asyncrt(device, n - 1));
        let here = Box::pin(on_asyncrt(device, n - 2)).await?;
        Ok(*spawned.await? + here)
    }
}

fn on_tokio(n: u32) -> impl Future<Output = u64> + Send {
    async move {
        if n < 2 {
            return n.into();
        }
        let spawned = tokio::spawn(on_tokio(n - 1));
        let here = Box::pin(on_tokio(n - 2)).await;
        spawned.await.expect("a task panicked") + here
    }
}
