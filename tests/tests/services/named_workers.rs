use crate::{closed_device, on_a_spare, spawn_on, this_thread};
use asyncrt::AsyncValueRef;
use asyncrt_tests::{
    Gate, Log, eventually, in_task, on_each_device, panic_message, pool, watchdog,
};
use std::collections::HashSet;

#[test]
fn each_workers_tasks_run_on_its_one_thread_in_order() {
    watchdog(|| {
        let owner = pool(4);
        let device = owner.handle();
        let logs = [(); 4].map(|()| Log::new());
        for n in 0..400 {
            let log = logs[n % 4].clone();
            device.add_task_on(n % 4, move || {
                log.push((n / 4, device.worker_index(), this_thread()))
            });
        }
        let threads = logs.iter().enumerate().map(|(worker, log)| {
            let seen = log.wait_for(100);
            let thread = seen[0].2;
            assert_eq!(
                seen,
                Vec::from_iter((0..100).map(|n| (n, Some(worker), thread)))
            );
            thread
        });
        assert_eq!(threads.collect::<HashSet<_>>().len(), 4);
    });
}

#[test]
fn a_task_can_name_every_worker_and_no_other() {
    on_each_device(|device| {
        let check = move || {
            for worker in 0..device.parallelism() {
                let seen = spawn_on(device, worker, move || device.worker_index());
                seen.and_then_sync(move |seen| assert_eq!(*seen.unwrap(), Some(worker)));
            }
            let message = panic_message(|| device.add_task_on(device.parallelism(), || ()));
            assert!(
                message.contains(&format!("worker {}", device.parallelism())),
                "{message}"
            );
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn only_the_devices_own_workers_have_an_index() {
    watchdog(|| {
        let (owner, other) = (pool(1), pool(1));
        let device = owner.handle();
        assert_eq!(device.worker_index(), None);
        assert_eq!(in_task(&other, move || device.worker_index()), None);
        assert_eq!(on_a_spare(&owner, move || device.worker_index()), None);
    });
}

#[test]
fn a_pinned_task_waits_for_its_blocked_worker_while_others_run() {
    watchdog(|| {
        let (owner, started) = (pool(2), Gate::new());
        let (device, gate) = (owner.handle(), started.clone());
        let (resume, resumed) = AsyncValueRef::promise(device);
        let blocked = spawn_on(device, 0, move || {
            gate.open();
            device.wait(&resumed).unwrap();
            this_thread()
        });
        started.wait();
        let pinned = spawn_on(device, 0, this_thread);
        eventually("a spare stands in", || {
            device.stats().workers[0].spare_threads == 1
        });
        (0..200).for_each(|_| in_task(device, || ()));
        assert!(!pinned.is_ready());
        resume.emplace(());
        assert_eq!(
            device.wait(&pinned).unwrap(),
            device.wait(&blocked).unwrap()
        );
    });
}

#[test]
fn pinned_tasks_keep_their_workers_during_the_drop() {
    watchdog(|| {
        let owner = pool(3);
        let device = owner.handle();
        let relayed = spawn_on(device, 0, move || {
            eventually("the drop has begun", || !device.is_open());
            spawn_on(device, 2, move || device.worker_index())
        });
        drop(owner);
        assert_eq!(*relayed.get().get(), Some(2));
    });
}

#[test]
fn a_closed_device_runs_a_pinned_task_on_the_caller() {
    assert_eq!(
        *spawn_on(closed_device(), 5, this_thread).get(),
        this_thread()
    );
}
