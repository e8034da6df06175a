//! Workers on the application's threads, and the options that rayon's core needs.

use asyncrt::{AsyncValueRef, CpuDevice, DeviceError, DeviceRef};
use asyncrt_tests::{Log, in_task, pool, seeded, single_threaded, watchdog};
use std::time::Duration;
use std::{io, thread};

#[test]
fn workers_may_start_late_and_end_with_the_device() {
    watchdog(|| {
        let mut workers = Vec::new();
        let builder = CpuDevice::builder().threads(2).thread_name("ours");
        let device = builder
            .build_with(|worker| {
                workers.push(worker);
                Ok(())
            })
            .unwrap();
        assert_eq!((workers[1].name(), workers[1].pool_size()), ("ours-1", 2));
        let (handle, early) = (device.handle(), device.spawn(|| 7));
        assert_eq!(workers[1].enter(|| handle.worker_index()), Some(1));
        let threads = Vec::from_iter(
            workers
                .into_iter()
                .map(|worker| thread::spawn(|| worker.run())),
        );
        assert_eq!(device.wait_owned(early).unwrap(), 7);
        device.shutdown_in_background();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_refusal_ends_the_workers_that_did_start() {
    watchdog(|| {
        let built = thread::scope(|threads| {
            CpuDevice::builder()
                .threads(3)
                .build_with(|worker| match worker.index() {
                    0 => thread::Builder::new()
                        .spawn_scoped(threads, || worker.run())
                        .map(drop),
                    _ => Err(io::Error::other("no more")),
                })
        });
        assert!(matches!(
            built,
            Err(DeviceError::ThreadStart { worker: 1, .. })
        ));
    });
}

#[test]
fn fifo_tasks_start_in_order_from_inside_and_outside() {
    fn give(device: DeviceRef, log: &Log<usize>) {
        for (n, log) in vec![log.clone(); 200].into_iter().enumerate() {
            device.add_fifo_task(move || log.push(n));
        }
    }
    watchdog(|| {
        for inside in [false, true] {
            for device in [pool(1), single_threaded(), seeded(3)] {
                let (handle, log) = (device.handle(), Log::new());
                let ours = log.clone();
                match inside {
                    true => in_task(handle, move || give(handle, &ours)),
                    false => give(handle, &ours),
                }
                drop(device);
                assert!(log.take().into_iter().eq(0..200));
            }
        }
    });
}

#[test]
fn strict_lifo_holds_however_long_the_tasks_take() {
    watchdog(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .strict_lifo(true)
            .build()
            .unwrap();
        let (handle, log) = (device.handle(), Log::new());
        let logs = vec![log.clone(); 150];
        device.add_task(move || {
            for (n, log) in logs.into_iter().enumerate() {
                handle.add_task(move || {
                    thread::sleep(Duration::from_micros(300));
                    log.push(n);
                });
            }
        });
        assert_eq!(log.wait_for(150), Vec::from_iter((0..150).rev()));
    });
}

#[test]
fn workers_only_starts_a_spare_for_a_wait_for_values_alone() {
    watchdog(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .workers_only(true)
            .build()
            .unwrap();
        let (handle, other) = (device.handle(), pool(1));
        let queued_meanwhile = device.install(|| {
            other.install(|| {
                let queued = handle.spawn(move || handle.worker_index());
                thread::sleep(Duration::from_millis(50));
                queued
            })
        });
        assert_eq!(device.wait_owned(queued_meanwhile).unwrap(), Some(0));

        let on_a_spare = device.install(|| {
            let (promise, index) = AsyncValueRef::promise(handle);
            handle.add_task(move || promise.emplace(handle.worker_index()));
            handle.wait_owned(index).unwrap()
        });
        assert_eq!(on_a_spare, None);
    });
}

#[test]
fn a_task_for_a_worker_that_starts_after_the_close_is_not_lost() {
    watchdog(|| {
        let mut workers = Vec::new();
        let spawn = |worker| {
            workers.push(worker);
            Ok(())
        };
        let device = CpuDevice::builder().threads(3).build_with(spawn).unwrap();
        let (handle, log) = (device.handle(), Log::new());
        let [first, second, third] = workers.try_into().unwrap();
        let first = thread::spawn(|| first.run());
        let note = move |log: Log<_>| move || log.push(handle.worker_index());
        device.add_task_on(1, note(log.clone()));
        device.shutdown_in_background();
        thread::sleep(Duration::from_millis(20));
        second.run();
        first.join().unwrap();
        third.enter(|| handle.add_task_on(0, note(log.clone())));
        assert_eq!(log.take(), [Some(1), None]);
    });
}
