//! A device with no threads of its own, for an application that already has a tokio runtime.

// tokio is not built under `--cfg loom`.
#[cfg(loom)]
fn main() {}

#[cfg(not(loom))]
fn main() -> asyncrt::Result<()> {
    use asyncrt::{CpuDevice, Memo, Task, WorkQueue};
    use tokio::runtime::{Handle, Runtime};

    struct TokioQueue(Handle);

    impl WorkQueue for TokioQueue {
        fn add_task(&self, task: Task) {
            // A long task delays the I/O that shares its thread. If tasks are long, or call `wait`,
            // use `spawn_blocking` here.
            self.0.spawn(async move { task.run() });
        }

        fn parallelism(&self) -> usize {
            self.0.metrics().num_workers()
        }
    }

    // The runtime comes first, so that it outlives the device.
    let runtime = Runtime::new()?;
    let device = CpuDevice::builder()
        .work_queue(TokioQueue(runtime.handle().clone()))
        .build()?;

    let sum = device.spawn(|| {
        assert!(tokio::task::try_id().is_some());
        (1..=100_u64).sum::<u64>()
    });
    let doubled = sum.map(|sum| sum * 2);
    let total = device.spawn_after((sum, doubled), |(sum, doubled)| sum + doubled);

    // Queries, futures and loops need nothing more from the host.
    let labels = Memo::<u32, String>::new(&device, "label");
    let label = labels.get_or_spawn(&1, || async move { Ok(format!("total {}", *total.await?)) });
    let squares = device.parallel_map(&[1, 2, 3, 4], |n| n * n);

    // Async code awaits a value. `wait` would block one of the runtime's threads.
    let label = runtime.block_on(async { label.await })?;
    println!("on tokio's threads: {}, squares {squares:?}", *label);
    assert_eq!(*label, "total 15150");
    assert_eq!(squares, [1, 4, 9, 16]);
    Ok(())
}
