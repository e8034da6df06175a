use crate::{closed_device, on_a_spare, spawn_on};
use asyncrt::DeviceStats;
use asyncrt_tests::{Gate, eventually, on_each_device, pool, watchdog};

#[test]
fn every_task_is_counted_once() {
    on_each_device(|device| {
        let values: Vec<_> = (0..500).map(|n| device.spawn(move || n)).collect();
        device.wait(&values).unwrap();
        assert_eq!(device.stats().total().tasks, 500);
    });
}

#[test]
fn tasks_steals_and_sleeps_go_to_the_worker_that_made_them() {
    watchdog(|| {
        let owner = pool(2);
        let device = owner.handle();
        let victim = spawn_on(device, 0, move || {
            let stolen = Gate::new();
            let gate = stolen.clone();
            device.add_local_task(move || gate.open());
            stolen.wait();
        });
        device.wait(&victim).unwrap();
        let workers = device.stats().workers;
        assert_eq!(
            Vec::from_iter(workers.iter().map(|w| (w.tasks, w.steals))),
            [(1, 0), (1, 1)]
        );
        eventually("both have slept", || {
            device.stats().workers.iter().all(|w| w.sleeps > 0)
        });
    });
}

#[test]
fn a_spare_is_charged_to_the_worker_and_its_tasks_to_other_threads() {
    watchdog(|| {
        let device = pool(1);
        on_a_spare(&device, || ());
        let stats = device.stats();
        assert_eq!(
            (stats.workers[0].spare_threads, stats.other_threads.tasks),
            (1, 1)
        );
    });
}

#[test]
fn a_device_that_has_shut_down_gives_zeros() {
    assert_eq!(closed_device().stats(), DeviceStats::default());
}
