//! The limiter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, Limiter};
use asyncrt_tests::{
    Counter, Gate, Log, SMALL_STACK, error_kind, on_each_device, on_each_pool, on_small_stack,
    pool, seeded, single_threaded, watchdog,
};

#[test]
fn the_running_weight_stays_within_the_budget_unless_one_task_runs_alone() {
    on_each_pool(|device| {
        let (limiter, running) = (Limiter::new(device, 10), Arc::new(AtomicU64::new(0)));
        let start = |weight| {
            let running = running.clone();
            limiter.clone().spawn(weight, move || {
                let sum = running.fetch_add(weight, SeqCst) + weight;
                std::thread::yield_now();
                sum.max(running.fetch_sub(weight, SeqCst)) <= weight.max(10)
            })
        };
        let tasks: Vec<_> = (0..2000).map(|i| start(i * 7 % 13)).collect();
        assert!(device.wait(&tasks).unwrap().iter().all(|within| *within));
    });
}

#[test]
fn tasks_that_fit_run_together() {
    watchdog(|| {
        let device = pool(3);
        let (limiter, all) = (Limiter::new(&device, 6), Counter::new());
        // These three are held back at first, and then admitted by one release.
        let gate = Gate::new();
        let held = gate.clone();
        limiter.spawn(6, move || held.wait());
        let tasks = [1, 2, 3].map(|weight| {
            let all = all.clone();
            limiter.spawn(weight, move || all.meet(3))
        });
        gate.open();
        device.wait(&tasks).unwrap();
    });
}

#[test]
fn a_held_task_blocks_no_worker_and_is_not_overtaken() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(2).max_spare_threads(0);
        let device = builder.build().unwrap();
        let (limiter, gate) = (Limiter::new(&device, 10), Gate::new());
        let held = gate.clone();
        limiter.spawn(5, move || held.wait());
        let behind = [u64::MAX, 0, 1].map(|weight| limiter.spawn(weight, || ()));
        for _ in 0..100 {
            device.wait(&device.spawn(|| ())).unwrap();
        }
        assert!(!behind.iter().any(AsyncValueRef::is_ready));
        assert!(format!("{limiter:?}").contains("in_use: 5, held_back: 3"));
        gate.open();
        device.wait(&behind).unwrap();
    });
}

#[test]
fn tasks_start_in_order() {
    watchdog(|| {
        for device in [pool(1), single_threaded(), seeded(1)] {
            let (limiter, log) = (Limiter::new(&device, 10), Log::new());
            let start = |i: u64| {
                let log = log.clone();
                limiter.spawn(i * 7 % 13, move || log.push(i))
            };
            device
                .wait(&(0..500).map(start).collect::<Vec<_>>())
                .unwrap();
            assert!(log.take().into_iter().eq(0..500));
        }
    });
}

#[test]
fn errors_and_panics_release_the_weight() {
    on_each_device(|device| {
        let limiter = Limiter::new(device, 0);
        let panicked = limiter.spawn::<()>(1, || panic!("in a limited task"));
        let failed = limiter.try_spawn::<()>(1, || Err("no good".into()));
        let last = limiter.spawn(1, || 3);
        drop(limiter);
        assert_eq!(device.wait_owned(last).unwrap(), 3);
        assert_eq!(error_kind(device.wait(&panicked)), ErrorKind::Panicked);
        assert_eq!(error_kind(device.wait(&failed)), ErrorKind::Failed);
    });
}

#[test]
fn a_long_queue_runs_on_a_small_stack() {
    on_small_stack(|| {
        let builder = CpuDevice::builder().threads(2).stack_size(SMALL_STACK);
        let open = builder.build().unwrap();
        for device in [*open, pool(1).handle()] {
            let limiter = Limiter::new(device, 1);
            let inner = limiter.clone();
            let queue = move || (0..100_000).map(|i| inner.spawn(1, move || i)).collect();
            let tasks: Vec<_> = device.wait_owned(limiter.spawn(1, queue)).unwrap();
            assert!(device.wait(&tasks).unwrap().iter().copied().eq(0..100_000));
        }
    });
}

#[test]
fn shutdown_runs_the_tasks_that_are_held_back() {
    watchdog(|| {
        let device = single_threaded();
        let limiter = Limiter::new(&device, 1);
        let tasks = [(); 10].map(|()| limiter.spawn(1, || ()));
        drop(device);
        assert!(tasks.iter().all(AsyncValueRef::is_available));
    });
}
