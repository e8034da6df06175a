//! Tasks that own their data, futures and timers.

use std::sync::Arc;
use std::time::Duration;

use asyncrt::{AsyncValueRef, Limiter, TaskGroup};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use super::batch::Batch;
use super::batch::Way::{self, Async, Blocking, Detached};
use super::call::Shape::{Flat, Recursive, Small};
use super::call::{Call, Place};

const PERMITS: u32 = 2;
const SOON: Duration = Duration::from_millis(1);
const NEVER: Duration = Duration::from_secs(600);

pub async fn sum_values(values: Vec<AsyncValueRef<u64>>) -> u64 {
    let mut sum = 0;
    for value in values {
        sum += *value.await.expect("a task failed");
    }
    sum
}

pub async fn sum_handles(handles: Vec<JoinHandle<u64>>) -> u64 {
    let mut sum = 0;
    for handle in handles {
        sum += handle.await.expect("a task failed");
    }
    sum
}

fn wait_for_sum(batch: Batch, values: &[AsyncValueRef<u64>]) -> u64 {
    let values = batch.device().wait(values).expect("a task failed");
    values.iter().sum()
}

fn spawn(part: Batch) -> AsyncValueRef<u64> {
    part.device().spawn(move || part.run())
}

/// The sum, as a value that no thread waits for.
fn sum_after(batch: Batch) -> AsyncValueRef<u64> {
    if batch.is_leaf() {
        return spawn(batch);
    }
    (batch.device()).spawn_after(batch.each(sum_after), |parts| parts.iter().sum())
}

const TOKIO_SPAWN: Way = Async(|b| Box::pin(sum_handles(b.each(|p| tokio::spawn(p.run_async())))));

pub const CALLS: &[Call] = &[
    Call::new(
        "add_task",
        Detached(|b| (b.parts()).for_each(|p| b.device().add_task(move || p.count()))),
        "rayon::spawn",
        Detached(|b| b.parts().for_each(|p| rayon::spawn(move || p.count()))),
    )
    .only(&[Flat, Recursive]),
    Call::new(
        "add_fifo_task",
        Detached(|b| (b.parts()).for_each(|p| b.device().add_fifo_task(move || p.count()))),
        "rayon::spawn_fifo",
        Detached(|b| b.parts().for_each(|p| rayon::spawn_fifo(move || p.count()))),
    )
    .only(&[Flat, Recursive]),
    Call::new(
        "spawn, wait",
        Blocking(|b| wait_for_sum(b, &b.each(spawn))),
        "tokio::spawn",
        TOKIO_SPAWN,
    ),
    Call::new(
        "spawn_after",
        Async(|b| Box::pin(async move { *sum_after(b).await.expect("a task failed") })),
        "tokio::spawn",
        TOKIO_SPAWN,
    ),
    Call::new(
        "spawn_future",
        Async(|b| {
            let spawn =
                |p: Batch| (b.device()).spawn_future(async move { Ok(p.run_async().await) });
            Box::pin(sum_values(b.each(spawn)))
        }),
        "tokio::spawn",
        TOKIO_SPAWN,
    ),
    Call {
        places: &[Place::Outside],
        ..Call::new(
            "block_on",
            Blocking(|b| b.parts().map(|p| b.device().block_on(p.run_async())).sum()),
            "Handle::block_on",
            Blocking(|b| {
                let runtime = Handle::current();
                b.parts().map(|p| runtime.block_on(p.run_async())).sum()
            }),
        )
        .only(&[Flat])
    },
    Call::new(
        "promise",
        Async(|b| {
            Box::pin(sum_values(b.each(|p| {
                let (promise, value) = AsyncValueRef::promise(b.device());
                b.device().add_task(move || promise.emplace(p.leaf()));
                value
            })))
        }),
        "tokio's oneshot",
        Async(|b| {
            let receivers = b.each(|p| {
                let (sender, receiver) = oneshot::channel();
                tokio::spawn(async move { sender.send(p.leaf()) });
                receiver
            });
            Box::pin(async {
                let mut sum = 0;
                for receiver in receivers {
                    sum += receiver.await.expect("a task failed");
                }
                sum
            })
        }),
    )
    .only(&[Flat, Small]),
    Call::new(
        "TaskGroup",
        Async(|b| {
            Box::pin(async move {
                let group = TaskGroup::new(b.device());
                let spawn = |p: Batch| group.spawn_future(async move { Ok(p.run_async().await) });
                sum_values(b.each(spawn)).await
            })
        }),
        "JoinSet",
        Async(|b| {
            let set: JoinSet<_> = b.parts().map(Batch::run_async).collect();
            Box::pin(async { set.join_all().await.iter().sum() })
        }),
    ),
    Call::new(
        "Limiter",
        Async(|b| {
            let limiter = Limiter::new(b.device(), PERMITS.into());
            Box::pin(sum_values(b.each(|p| limiter.spawn(1, move || p.leaf()))))
        }),
        "Semaphore",
        Async(|b| {
            let semaphore = Arc::new(Semaphore::new(PERMITS as usize));
            Box::pin(sum_handles(b.each(|p| {
                let semaphore = Arc::clone(&semaphore);
                tokio::spawn(async move {
                    let _permit = semaphore.acquire().await;
                    p.leaf()
                })
            })))
        }),
    )
    .only(&[Flat, Small]),
    Call::new(
        "timer",
        Async(|b| {
            let after = |p: Batch| b.device().timer(SOON).value().map(move |()| p.leaf());
            Box::pin(sum_values(b.each(after)))
        }),
        "tokio's sleep",
        Async(|b| {
            Box::pin(sum_handles(b.each(|p| {
                tokio::spawn(async move {
                    tokio::time::sleep(SOON).await;
                    p.leaf()
                })
            })))
        }),
    )
    .only(&[Flat]),
    Call::new(
        "with_timeout",
        Async(|b| {
            Box::pin(sum_values(
                b.each(|p| b.device().with_timeout(spawn(p), NEVER)),
            ))
        }),
        "tokio's timeout",
        Async(|b| {
            let limited = b.each(|p| tokio::time::timeout(NEVER, tokio::spawn(p.run_async())));
            Box::pin(async {
                let mut sum = 0;
                for task in limited {
                    sum += task.await.expect("it was late").expect("a task failed");
                }
                sum
            })
        }),
    )
    .only(&[Flat, Small]),
    Call::new(
        "spawn_blocking",
        Async(|b| {
            Box::pin(sum_values(
                b.each(|p| b.device().spawn_blocking(move || p.leaf())),
            ))
        }),
        "tokio's",
        Async(|b| {
            Box::pin(sum_handles(
                b.each(|p| tokio::task::spawn_blocking(move || p.leaf())),
            ))
        }),
    )
    .only(&[Flat, Small])
    .slow(),
];
