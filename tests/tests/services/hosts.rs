//! Devices whose tasks run on somebody else's pool.

use crate::{HOUR, SOON, this_thread};
use asyncrt::{
    AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Limiter, Memo, Task, TaskGroup, WorkQueue,
};
use asyncrt_tests::{Log, error_kind, in_task, leak_checked, panic_message, watchdog};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Hands each task to a closure.
struct Host<F>(usize, F);

impl<F: Fn(Task) + Send + Sync + 'static> WorkQueue for Host<F> {
    fn add_task(&self, task: Task) {
        (self.1)(task);
    }

    fn parallelism(&self) -> usize {
        self.0
    }
}

fn hosted(threads: usize, add_task: impl Fn(Task) + Send + Sync + 'static) -> CpuDevice {
    CpuDevice::builder()
        .work_queue(Host(threads, add_task))
        .build()
        .unwrap()
}

/// A host that runs nothing by itself.
fn by_hand() -> (CpuDevice, Log<Task>) {
    let queue = Log::new();
    let tasks = queue.clone();
    (hosted(0, move |task| tasks.push(task)), queue)
}

fn tokio_runtime(threads: usize) -> tokio::runtime::Runtime {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime
        .worker_threads(threads)
        .thread_name("host")
        .build()
        .unwrap()
}

fn on_tokio(runtime: &tokio::runtime::Runtime) -> CpuDevice {
    let handle = runtime.handle().clone();
    let threads = runtime.metrics().num_workers();
    hosted(threads, move |task| {
        drop(handle.spawn(async { task.run() }))
    })
}

fn on_each_host(test: fn(DeviceRef)) {
    for threads in [1, 3] {
        watchdog(move || {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
            let pool = pool.thread_name(|_| "host".to_owned()).build().unwrap();
            let runtime = tokio_runtime(threads);
            let on_rayon = hosted(threads, move |task| pool.spawn(|| task.run()));
            for device in [on_rayon, on_tokio(&runtime)] {
                assert_eq!(device.parallelism(), threads);
                test(device.handle());
                device.shutdown().unwrap();
            }
        });
    }
}

/// Runs `test` from outside the host, and then as one of its tasks.
fn outside_and_inside(device: DeviceRef, test: fn(DeviceRef)) {
    test(device);
    in_task(device, move || test(device));
}

#[test]
fn tasks_run_on_the_hosts_threads_which_have_no_index() {
    on_each_host(|device| {
        let name = || thread::current().name().map(str::to_owned);
        let seen = in_task(device, move || {
            (name(), DeviceRef::current(), device.worker_index())
        });
        assert_eq!(seen, (Some("host".to_owned()), Some(device), None));
        assert!(panic_message(|| device.add_task_on(0, || ())).contains("0 workers"));
        let stats = device.stats();
        assert_eq!((stats.workers.len(), stats.other_threads.tasks), (0, 1));
    });
}

#[test]
fn values_joins_and_futures_work() {
    on_each_host(|device| {
        let first = AsyncValueRef::<u32>::allocate(device);
        let chain = (0..20_000).fold(first.clone(), |value, _| value.map(|n| n + 1));
        let parts: Vec<_> = (1..=100).map(|n| device.spawn(move || n)).collect();
        let sum = device.spawn_after(parts, |parts| parts.iter().sum::<u32>());
        let both = device.spawn_future(async move { Ok(chain.take().await? + *sum.await?) });
        first.emplace(0);
        assert_eq!(device.block_on(both.take()).unwrap(), 25_050);
    });
}

#[test]
fn a_task_may_wait_for_its_own_spawn_even_on_one_thread() {
    on_each_host(|device| {
        assert_eq!(in_task(device, move || in_task(device, || 3)), 3);
    });
}

#[test]
fn joins_and_scopes_work() {
    fn fib(device: DeviceRef, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let (a, b) = device.join(|| fib(device, n - 1), || fib(device, n - 2));
        a + b
    }
    on_each_host(|device| {
        outside_and_inside(device, |device| {
            assert_eq!(fib(device, 16), 987);
            let mut squares = [0; 50];
            device.scope(|s| {
                for (n, square) in squares.iter_mut().enumerate() {
                    s.spawn(move || *square = n * n);
                }
            });
            assert_eq!(squares, std::array::from_fn(|n| n * n));
        });
    });
}

#[test]
fn loops_and_graphs_work() {
    on_each_host(|device| {
        outside_and_inside(device, |device| {
            let count = AtomicUsize::new(0);
            device.parallel_for(0..30, |_| {
                device.parallel_for(0..30, |_| _ = count.fetch_add(1, Relaxed));
            });
            assert_eq!(count.into_inner(), 900);
            assert_eq!(device.parallel_map(&[1, 2, 3], |n| n * 2), [2, 4, 6]);
            assert_eq!(
                device.parallel_reduce(0..1001, || 0, |n| n, |a, b| a + b),
                500_500
            );
            let diamond = [vec![], vec![0], vec![0], vec![1, 2]];
            let sizes = device.parallel_dag(&diamond, |_, done| 1 + done.sum::<u32>());
            assert_eq!(sizes.unwrap(), [1, 2, 2, 5]);
        });
    });
}

#[test]
fn a_memo_shares_results_and_reports_a_ring() {
    /// Each key needs the one below it, and 100 needs 102.
    fn depth(memo: &Memo<u32, u32>, key: u32) -> AsyncValueRef<u32> {
        memo.get_or_spawn(&key, || {
            let memo = memo.clone();
            async move {
                match key {
                    0 => Ok(0),
                    100 => Ok(*depth(&memo, 102).await?),
                    _ => Ok(*depth(&memo, key - 1).await? + 1),
                }
            }
        })
    }
    on_each_host(|device| {
        let memo = Memo::new(device, "depth");
        let depths = [depth(&memo, 50), depth(&memo, 30)];
        assert_eq!(device.wait(&depths).unwrap(), [&50, &30]);
        assert_eq!(memo.len(), 51);
        assert_eq!(
            error_kind(device.wait(&depth(&memo, 101))),
            ErrorKind::Cycle
        );
    });
}

#[test]
fn groups_and_limiters_work() {
    on_each_host(|device| {
        let (group, never) = (
            TaskGroup::new(device),
            AsyncValueRef::<()>::allocate(device),
        );
        let held = group.spawn_after(never.clone(), |()| 1);
        assert_eq!(*device.wait(&group.spawn(|| 2)).unwrap(), 2);
        group.cancel();
        device.wait(&group.drained()).unwrap();
        assert_eq!(error_kind(device.wait(&held)), ErrorKind::Cancelled);

        let (limiter, order) = (Limiter::new(device, 1), Log::new());
        for (n, order) in std::iter::repeat_n(order.clone(), 20).enumerate() {
            drop(limiter.spawn(1, move || order.push(n)));
        }
        assert_eq!(order.wait_for(20), Vec::from_iter(0..20));
    });
}

#[test]
fn timers_and_blocking_tasks_work() {
    on_each_host(|device| {
        let read = device.with_timeout(device.spawn_blocking(|| 8), HOUR);
        let later = device.spawn_after((read, device.timer(SOON).value()), |(n, ())| n + 1);
        assert_eq!(*device.donate_until(&later).unwrap(), 9);
    });
}

#[test]
fn a_panic_never_reaches_the_host() {
    on_each_host(|device| {
        let panicked = device.spawn::<()>(|| panic!("in a value"));
        assert_eq!(error_kind(device.wait(&panicked)), ErrorKind::Panicked);
        device.add_task(|| panic!("kept"));
        let never = AsyncValueRef::<()>::allocate(device);
        assert_eq!(error_kind(device.wait(&never)), ErrorKind::Panicked);
    });
}

#[test]
fn the_drop_cancels_timers_and_does_not_wait_for_the_hosts_tasks() {
    watchdog(|| {
        let (device, queue) = by_hand();
        assert_eq!(device.parallelism(), 1);
        let (result, timer) = (device.spawn(|| 1).map(|n| n + 1), device.timer(HOUR));
        drop(device);
        assert!(timer.value().is_error() && !result.is_ready());
        queue.take().into_iter().for_each(Task::run);
        assert_eq!(*result.get(), 2);
    });
}

#[test]
fn a_task_dropped_unrun_closes_the_device_and_runs_there_and_then() {
    leak_checked(|| {
        let (device, queue) = by_hand();
        let (ran_on, timer) = (
            device.spawn(|| ()).map(|()| this_thread()),
            device.timer(HOUR),
        );
        drop(queue.take());
        assert!(!device.is_open() && timer.value().is_error());
        assert_eq!(*ran_on.get(), this_thread());
        assert_eq!(*device.spawn(|| 2).get(), 2);
        device.shutdown().unwrap();
    });
}

#[test]
fn nothing_is_lost_when_tokio_shuts_down_first() {
    leak_checked(|| {
        let (runtime, runs) = (tokio_runtime(2), Arc::new(AtomicUsize::new(0)));
        let device = on_tokio(&runtime);
        let count = |runs: Arc<AtomicUsize>| device.spawn(move || runs.fetch_add(1, Relaxed));
        let mut values: Vec<_> = (0..2000).map(|_| count(runs.clone())).collect();
        drop(runtime);
        values.push(count(runs.clone()));
        device.wait(&values).unwrap();
        assert_eq!((runs.load(Relaxed), device.is_open()), (2001, false));
    });
}

#[test]
fn a_task_that_the_host_runs_inside_another_has_run_on_return() {
    watchdog(|| {
        let (device, queued) = by_hand();
        let inner = device.spawn(|| 1);
        let task = queued.take().pop().unwrap();
        let outer = device.spawn(move || {
            task.run();
            inner.is_ready()
        });
        queued.take().pop().unwrap().run();
        assert_eq!(outer.try_get(), Some(&true));
    });
}
