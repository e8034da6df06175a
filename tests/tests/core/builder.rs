//! Building a device, and the threads that it gets.

use crate::common::*;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef};
use asyncrt_tests::{Counter, DEADLINE, Log, alone, in_task, pool, single_threaded, watchdog};
use std::collections::HashSet;
use std::hint::black_box;
use std::thread;

#[test]
fn the_default_is_one_worker_for_each_usable_cpu() {
    let cpus = thread::available_parallelism().unwrap().get();
    assert_eq!(CpuDevice::new().unwrap().parallelism(), cpus);
}

#[test]
fn a_pool_runs_as_many_tasks_at_once_as_it_has_threads() {
    watchdog(|| {
        for threads in [1, 3, 64] {
            let (device, barrier) = (pool(threads), Counter::new());
            assert_eq!(device.parallelism(), threads);
            let start = |i| {
                let barrier = barrier.clone();
                device.spawn(move || {
                    if i < threads {
                        barrier.meet(threads);
                    }
                    this_thread()
                })
            };
            let tasks: Vec<_> = (0..4 * threads).map(start).collect();
            let used: HashSet<_> = tasks.into_iter().map(finish).collect();
            assert_eq!(used.len(), threads);
            assert!(!used.contains(&this_thread()));
        }
    });
}

#[test]
fn zero_threads_is_an_error_that_says_so() {
    let message = CpuDevice::builder()
        .threads(0)
        .build()
        .unwrap_err()
        .to_string();
    assert!(message.contains("thread"), "{message}");
}

#[test]
fn workers_carry_the_name_that_was_asked_for() {
    watchdog(|| {
        let device = CpuDevice::builder()
            .threads(2)
            .thread_name("linker")
            .build()
            .unwrap();
        let name = in_task(&device, || thread::current().name().unwrap().to_owned());
        assert!(name.starts_with("linker"), "{name}");
    });
}

/// Recurses until `bytes` of stack below `top` are in use, and returns the depth.
fn use_stack(top: usize, bytes: usize) -> usize {
    let frame = black_box([0_u8; 1024]);
    if top.abs_diff(frame.as_ptr().addr()) >= bytes {
        return 0;
    }
    use_stack(top, bytes) + 1 + usize::from(black_box(&frame)[0])
}

fn use_stack_from_here(bytes: usize) -> usize {
    let top = 0_u8;
    use_stack((&raw const top).addr(), bytes)
}

#[test]
fn workers_and_spare_threads_get_eight_mebibytes_of_stack_unless_told_otherwise() {
    alone(|| {
        let large = CpuDevice::builder()
            .threads(1)
            .stack_size(24 << 20)
            .build()
            .unwrap();
        for (device, bytes) in [(pool(1), 7 << 20), (large, 22 << 20)] {
            let handle = device.handle();
            let depths = in_task(handle, move || {
                let on_spare = ready(handle, ()).map(move |()| use_stack_from_here(bytes));
                [use_stack_from_here(bytes), finish(on_spare)]
            });
            assert!(depths.iter().all(|depth| *depth > 0));
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_has_an_alternate_signal_stack() {
    watchdog(|| {
        let flags = in_task(&pool(2), || {
            // SAFETY: `stack_t` is a pointer and two integers, for which zero is valid.
            let mut stack: libc::stack_t = unsafe { std::mem::zeroed() };
            // SAFETY: with no new stack given, this only writes to the live `stack`.
            let status = unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
            assert_eq!(status, 0);
            stack.ss_flags
        });
        assert_eq!(flags & libc::SS_DISABLE, 0);
    });
}

// A sanitizer reports the overflow in its own way.
#[cfg(all(target_os = "linux", not(asyncrt_no_cache)))]
#[test]
fn endless_recursion_in_a_task_ends_the_process_with_a_report() {
    let output = asyncrt_tests::alone_output(|| {
        let no_core_file = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointer is to a live `rlimit`.
        let status = unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core_file) };
        assert_eq!(status, 0);
        let device = CpuDevice::builder()
            .threads(2)
            .thread_name("linker")
            .build()
            .unwrap();
        in_task(&device, || use_stack_from_here(usize::MAX));
    });
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(
        report.contains("linker") && report.contains("overflowed its stack"),
        "{report}"
    );
}

#[test]
fn a_single_threaded_device_works_only_inside_its_blocking_calls_and_at_shutdown() {
    watchdog(|| {
        let (device, log) = (single_threaded(), Log::new());
        assert_eq!(device.parallelism(), 1);
        let start = || {
            let log = log.clone();
            device.spawn(move || log.push(this_thread()))
        };
        let blocking_calls: [fn(DeviceRef, AsyncValueRef<()>); 4] = [
            |device, task| *device.wait(&task).unwrap(),
            |device, task| *device.wait_timeout(&task, DEADLINE).unwrap(),
            |device, task| device.wait_owned(task).unwrap(),
            |device, task| *device.block_on(task).unwrap(),
        ];
        for block in blocking_calls {
            let task = start();
            assert_eq!(log.take(), []);
            block(device.handle(), task);
            assert_eq!(log.take(), [this_thread()]);
        }
        let _at_shutdown = start();
        assert_eq!(log.take(), []);
        drop(device);
        assert_eq!(log.take(), [this_thread()]);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn only_a_pool_starts_threads() {
    use asyncrt_tests::usage::thread_count;
    alone(|| {
        let before = thread_count();
        let device = single_threaded();
        let handle = device.handle();
        in_task(handle, move || finish(handle.spawn(|| 1).map(|n| *n)));
        assert_eq!(thread_count(), before);
        let _pool = pool(3);
        assert_eq!(thread_count(), before + 3);
    });
}
