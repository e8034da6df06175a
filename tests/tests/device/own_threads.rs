//! Workers on the application's threads, and the order of FIFO tasks.

use asyncrt::{CpuDevice, DeviceError, DeviceRef};
use asyncrt_tests::{Log, in_task, pool, seeded, single_threaded, watchdog};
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
