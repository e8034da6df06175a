//! A device with no threads of its own, for an application that already has a rayon pool.

// rayon is not built under `--cfg loom`.
#[cfg(loom)]
fn main() {}

#[cfg(not(loom))]
fn main() -> asyncrt::Result<()> {
    use std::sync::Arc;

    use asyncrt::{CpuDevice, Diagnostic, Memo, Task, WorkQueue};
    use rayon::prelude::*;
    use rayon::{ThreadPool, ThreadPoolBuilder};

    struct RayonQueue(Arc<ThreadPool>);

    impl WorkQueue for RayonQueue {
        fn add_task(&self, task: Task) {
            self.0.spawn(move || task.run());
        }

        fn parallelism(&self) -> usize {
            self.0.current_num_threads()
        }
    }

    let pool = Arc::new(
        ThreadPoolBuilder::new()
            .build()
            .map_err(Diagnostic::from_error)?,
    );
    let device = CpuDevice::builder()
        .work_queue(RayonQueue(pool.clone()))
        .build()?;

    // Tasks run on the host's threads, so they can use its parallel iterators.
    let sum = device.spawn(move || {
        assert!(pool.current_thread_index().is_some());
        (1..=100_u64).into_par_iter().sum::<u64>()
    });
    let doubled = sum.map(|sum| sum * 2);
    let total = device.spawn_after((sum, doubled), |(sum, doubled)| sum + doubled);

    // Queries, futures and loops need nothing more from the host.
    let labels = Memo::<u32, String>::new(&device, "label");
    let label = labels.get_or_spawn(&1, || async move { Ok(format!("total {}", *total.await?)) });
    let squares = device.parallel_map(&[1, 2, 3, 4], |n| n * n);

    let label = device.wait(&label)?;
    println!("on rayon's threads: {label}, squares {squares:?}");
    assert_eq!(label, "total 15150");
    assert_eq!(squares, [1, 4, 9, 16]);
    Ok(())
}
