use crate::{SOON, on_a_spare, spawn_on};
use asyncrt::{CpuDevice, DeviceError, numa_nodes};
use asyncrt_tests::{Log, alone, in_task, pool, watchdog};
use std::{fs, mem, thread};

/// The CPUs that a thread may use. 0 means the calling one.
fn mask_of(thread: libc::pid_t) -> Vec<usize> {
    // SAFETY: a set is plain bits, and the calls get its true size and indices within it.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(
            libc::sched_getaffinity(thread, size_of::<libc::cpu_set_t>(), &mut set),
            0
        );
        (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &set))
            .collect()
    }
}

fn mask() -> Vec<usize> {
    mask_of(0)
}

fn worker_masks(device: &CpuDevice) -> Vec<Vec<usize>> {
    let masks = (0..device.parallelism()).map(|worker| spawn_on(device, worker, mask));
    masks.map(|mask| device.wait_owned(mask).unwrap()).collect()
}

#[test]
fn threads_are_not_placed_unless_asked() {
    watchdog(|| {
        let undone = CpuDevice::builder()
            .threads(2)
            .pin_threads(true)
            .pin_threads(false);
        for device in [pool(2), undone.build().unwrap()] {
            assert_eq!(worker_masks(&device), [mask(), mask()]);
            assert_eq!((device.numa_node(), device.cpus()), (None, None));
        }
    });
}

#[test]
fn pinned_workers_take_the_allowed_cpus_in_turn_before_their_hooks_run() {
    watchdog(|| {
        let (cpus, in_hooks) = (mask(), Log::new());
        let log = in_hooks.clone();
        let builder = CpuDevice::builder()
            .threads(cpus.len() + 1)
            .pin_threads(true);
        let device = builder
            .on_thread_start(move || log.push(mask().len()))
            .build()
            .unwrap();
        let expected: Vec<_> = cpus
            .iter()
            .chain(&cpus[..1])
            .map(|&cpu| vec![cpu])
            .collect();
        assert_eq!(worker_masks(&device), expected);
        assert_eq!(in_hooks.take(), vec![1; cpus.len() + 1]);
        assert_eq!(device.cpus(), Some(&*cpus));
        assert_eq!(mask(), cpus, "the caller stays where it was");
    });
}

#[test]
fn threads_that_a_pinned_worker_starts_do_not_inherit_its_cpu() {
    alone(|| {
        let owner = CpuDevice::builder()
            .threads(1)
            .pin_threads(true)
            .build()
            .unwrap();
        let device = owner.handle();
        assert_eq!(on_a_spare(&owner, mask), mask());
        let (blocking, timers) = in_task(device, move || {
            (
                device.spawn_blocking(mask),
                [SOON, crate::HOUR].map(|delay| device.timer(delay)),
            )
        });
        assert_eq!(device.wait_owned(blocking).unwrap(), mask());

        device.wait(&timers[0].value()).unwrap();
        let mut threads = fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap);
        let name = |thread: &fs::DirEntry| fs::read_to_string(thread.path().join("comm"));
        let timer = threads.find(|thread| name(thread).is_ok_and(|name| name.contains("timer")));
        let id = timer
            .unwrap()
            .file_name()
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(mask_of(id), mask());
    });
}

#[test]
fn a_narrowed_mask_is_respected() {
    watchdog(|| {
        let last = *mask().last().unwrap();
        // SAFETY: as in `mask_of`.
        unsafe {
            let mut set = mem::zeroed();
            libc::CPU_SET(last, &mut set);
            assert_eq!(
                libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set),
                0
            );
        }
        let device = CpuDevice::builder().pin_threads(true).build().unwrap();
        assert_eq!(worker_masks(&device), [[last]]);
        let nodes = numa_nodes().unwrap();
        assert_eq!(
            Vec::from_iter(nodes.iter().map(|node| node.cpus())),
            [[last]]
        );
    });
}

#[test]
fn the_nodes_divide_the_cpus_and_each_can_have_a_device() {
    watchdog(|| {
        let quota = thread::available_parallelism().unwrap().get();
        let mut all = Vec::new();
        for node in numa_nodes().unwrap() {
            let device = CpuDevice::builder().numa_node(node.id()).build().unwrap();
            assert_eq!(
                (device.numa_node(), device.cpus()),
                (Some(node.id()), Some(node.cpus()))
            );
            assert_eq!(
                worker_masks(&device),
                vec![node.cpus(); node.cpus().len().min(quota)]
            );
            all.extend_from_slice(node.cpus());
        }
        all.sort();
        assert_eq!(all, mask());
    });
}

#[test]
fn an_unknown_node_is_an_error_on_every_kind_of_device() {
    for builder in [CpuDevice::builder(), CpuDevice::builder().single_threaded()] {
        let error = builder.numa_node(i32::MAX as usize).build().unwrap_err();
        assert!(matches!(error, DeviceError::UnknownNumaNode { .. }));
        assert!(
            error.to_string().contains("2147483647 has no CPUs"),
            "{error}"
        );
    }
}

#[test]
fn devices_without_a_pool_can_be_pinned() {
    watchdog(|| {
        let pinned = || CpuDevice::builder().pin_threads(true);
        assert_eq!(
            in_task(&pinned().seeded(1).build().unwrap(), mask),
            mask()[..1]
        );
        assert_eq!(
            in_task(&pinned().single_threaded().build().unwrap(), mask),
            mask()
        );
    });
}
