use crate::{SOON, on_a_spare, this_thread};
use asyncrt::{CpuDevice, DeviceBuilder, DeviceRef, ErrorKind};
use asyncrt_tests::{Log, error_kind, in_task, watchdog};
use std::collections::HashSet;

#[test]
fn each_worker_starts_with_its_device_and_index() {
    watchdog(|| {
        let seen = Log::new();
        let log = seen.clone();
        let hook = move || log.push(DeviceRef::current().and_then(DeviceRef::worker_index));
        drop(
            CpuDevice::builder()
                .threads(3)
                .on_thread_start(hook)
                .build()
                .unwrap(),
        );
        let mut seen = seen.take();
        seen.sort();
        assert_eq!(seen, [Some(0), Some(1), Some(2)]);
    });
}

#[test]
fn hooks_surround_the_tasks_of_workers_spares_and_blocking_threads() {
    watchdog(|| {
        let events = Log::new();
        let note = |what| {
            let events = events.clone();
            move || events.push((this_thread(), what))
        };
        let builder = CpuDevice::builder()
            .threads(1)
            .on_thread_start(note("start"));
        let device = builder.on_thread_stop(note("stop")).build().unwrap();
        in_task(&device, note("task"));
        on_a_spare(&device, note("task"));
        device.wait(&device.spawn_blocking(note("task"))).unwrap();
        device.wait(&device.timer(SOON).value()).unwrap();
        drop(device);

        let events = events.take();
        let threads: HashSet<_> = events.iter().map(|(thread, _)| thread).collect();
        assert_eq!(threads.len(), 3);
        for thread in threads {
            let own = events.iter().filter(|event| event.0 == *thread);
            assert_eq!(
                Vec::from_iter(own.map(|event| event.1)),
                ["start", "task", "stop"]
            );
        }
    });
}

#[test]
fn a_panic_in_a_hook_is_kept_and_the_worker_goes_on() {
    watchdog(|| {
        for add_hook in [
            DeviceBuilder::on_thread_start,
            DeviceBuilder::on_thread_stop,
        ] {
            let hook: fn() = || panic!("in a hook");
            let device = add_hook(CpuDevice::builder().threads(1), hook)
                .build()
                .unwrap();
            assert_eq!(in_task(&device, || 1), 1);
            assert_eq!(error_kind(device.shutdown()), ErrorKind::Panicked);
        }
    });
}
