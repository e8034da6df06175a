//! Every task has the stack that its device promises. Sanitizers change the size of frames.
#![cfg(not(asyncrt_no_cache))]

use crate::hosted;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceBuilder, DeviceRef, Task, WorkQueue};
use asyncrt_tests::{Gate, Log, alone, in_task, on_small_stack, pool, watchdog};
use std::hint::black_box;

const PROMISED: usize = 1 << 20;

/// Runs `test` from a small stack, on every kind of device, closed ones too.
fn everywhere(promised: usize, test: fn(DeviceRef)) {
    let kinds: [fn() -> DeviceBuilder; 4] = [
        || CpuDevice::builder().threads(1),
        || CpuDevice::builder().single_threaded(),
        || CpuDevice::builder().seeded(1),
        hosted,
    ];
    on_small_stack(move || {
        for kind in kinds {
            let owner = kind().stack_size(promised).build().unwrap();
            let device = owner.handle();
            test(device);
            owner.shutdown().unwrap();
            test(device);
        }
    });
}

fn left() -> usize {
    stacker::remaining_stack().unwrap()
}

fn has_promised_stack() -> bool {
    left() > PROMISED / 16 * 15
}

/// Calls `f` with `bytes` more of the stack in use.
fn deeper<R>(bytes: usize, f: &mut dyn FnMut() -> R) -> R {
    let frame = [0_u8; 4096];
    let result = if bytes < 4096 {
        f()
    } else {
        deeper(bytes - 4096, f)
    };
    black_box(&frame);
    result
}

fn descend(device: DeviceRef, depth: u32) -> u32 {
    match depth {
        0 => 0,
        _ => in_task(device, move || descend(device, depth - 1)) + 1,
    }
}

#[test]
fn tasks_have_the_promised_stack_however_they_start() {
    everywhere(PROMISED, |device| {
        assert!(in_task(device, has_promised_stack));
        assert!(
            device
                .wait_owned(device.spawn_blocking(has_promised_stack))
                .unwrap()
        );
        let (source, waiter) = AsyncValueRef::promise(device);
        let waiter = waiter.map(|()| has_promised_stack());
        source.emplace(());
        assert!(*device.donate_until(&waiter).unwrap());
    });
}

#[test]
fn a_task_that_a_deep_wait_runs_has_the_promised_stack() {
    fn nest(device: DeviceRef, levels: u32) -> bool {
        let below = &mut || levels == 0 || in_task(device, move || nest(device, levels - 1));
        has_promised_stack() && deeper(PROMISED * 2 / 5, below)
    }
    everywhere(PROMISED, |device| {
        assert!(in_task(device, move || nest(device, 8)))
    });
}

#[test]
fn a_donor_s_tasks_and_those_of_a_shutdown_have_the_promised_stack() {
    on_small_stack(|| {
        let builder = || CpuDevice::builder().stack_size(PROMISED);
        let device = builder().threads(1).build().unwrap();
        let (started, release) = (Gate::new(), Gate::new());
        let gates = (started.clone(), release.clone());
        device.add_task(move || {
            gates.0.open();
            gates.1.wait();
        });
        started.wait();
        assert!(
            *device
                .donate_until(&device.spawn(has_promised_stack))
                .unwrap()
        );
        release.open();

        let device = builder().single_threaded().build().unwrap();
        let last = device.spawn(has_promised_stack);
        drop(device);
        assert!(*last.get());
    });
}

#[test]
fn spawn_and_wait_nests_deeply_on_every_kind_of_device() {
    everywhere(PROMISED, |device| {
        assert_eq!(descend(device, 20_000), 20_000)
    });
}

#[test]
fn waits_for_continuations_nest_deeply_without_threads() {
    fn descend(device: DeviceRef, depth: u32) -> u32 {
        let next = AsyncValueRef::create_ready(device, depth);
        let next = next.map(move |&n| {
            if n == 0 {
                0
            } else {
                descend(device, n - 1) + 1
            }
        });
        device.wait_owned(next).unwrap()
    }
    on_small_stack(|| {
        let owner = asyncrt_tests::single_threaded();
        let device = owner.handle();
        assert_eq!(descend(device, 10_000), 10_000);
        drop(owner);
        assert_eq!(descend(device, 10_000), 10_000);
    });
}

#[test]
fn waits_run_in_place_and_nest_on_a_stack_that_the_user_grew() {
    everywhere(PROMISED, |device| {
        for segment in [PROMISED / 8, PROMISED, 8 * PROMISED] {
            let grown = move || {
                let (here, there) = (std::thread::current().id(), || std::thread::current().id());
                in_task(device, there) == here && descend(device, 3000) == 3000
            };
            assert!(in_task(device, move || stacker::grow(segment, grown)));
        }
    });
}

#[test]
fn no_loop_of_waits_on_the_way_down_moves_to_a_new_segment_every_time() {
    /// The most waits, of 50 at one depth, whose task had more stack than its parent.
    fn worst(device: DeviceRef, depth: u32) -> usize {
        let moved = (0..50).filter(|_| in_task(device, left) > left()).count();
        match depth {
            0 => moved,
            _ => moved.max(in_task(device, move || worst(device, depth - 1))),
        }
    }
    watchdog(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .stack_size(2 * PROMISED)
            .build()
            .unwrap();
        let handle = device.handle();
        let worst = in_task(handle, move || worst(handle, 6000));
        assert!((1..25).contains(&worst), "{worst}");
    });
}

#[test]
fn a_loop_of_waits_on_a_segment_of_the_promised_size_seldom_moves() {
    watchdog(|| {
        let owner = pool(1);
        let device = owner.handle();
        let count = move || (0..1000).filter(|_| in_task(device, left) > left()).count();
        let moved = in_task(device, move || stacker::grow(8 << 20, count));
        // Windows keeps 16 KiB of each segment for its guard pages.
        assert!(moved < if cfg!(windows) { 60 } else { 30 }, "{moved}");
    });
}

#[test]
fn many_tasks_on_a_host_with_small_stacks_all_run_once_with_the_promised_stack() {
    fn chain(device: DeviceRef, left: u32, log: Log<bool>) {
        log.push(has_promised_stack());
        if left > 1 {
            device.add_task(move || chain(device, left - 1, log));
        }
    }
    watchdog(|| {
        let owner = hosted().stack_size(PROMISED).build().unwrap();
        let (device, log) = (owner.handle(), Log::new());
        for log in vec![log.clone(); 100] {
            device.add_task(move || chain(device, 100, log));
        }
        assert_eq!(log.wait_for(10_000), [true; 10_000]);
        assert_eq!(device.stats().total().tasks, 10_000);
    });
}

#[test]
fn a_large_closure_is_not_copied_many_times() {
    const SIZE: usize = 16 << 10;
    /// Starts a task that captures `N` bytes, and returns the stack that the task has left.
    fn left_with<const N: usize>(device: DeviceRef, blocking: bool) -> usize {
        let (bytes, (promise, result)) = ([1_u8; N], AsyncValueRef::promise(device));
        let task = move || promise.emplace(left() * usize::from(black_box(&bytes)[0]));
        match blocking {
            true => drop(device.spawn_blocking(task)),
            false => device.add_task(task),
        }
        device.wait_owned(result).unwrap()
    }
    on_small_stack(|| {
        let device = pool(1);
        for blocking in [false, true] {
            let small = left_with::<1>(*device, blocking);
            let copies = small.saturating_sub(left_with::<SIZE>(*device, blocking)) / SIZE;
            assert!(copies <= 2, "{copies}");
        }
    });
}

#[test]
fn tasks_still_run_when_the_promised_stack_cannot_be_had() {
    // Alone, since the promise outlives the device.
    alone(|| {
        let builder = CpuDevice::builder()
            .single_threaded()
            .stack_size(usize::MAX);
        assert_eq!(descend(builder.build().unwrap().handle(), 2), 2);
    });
}

#[test]
fn a_host_with_small_stacks_is_given_hardly_more_than_is_queued() {
    fn chain(device: DeviceRef, left: u32) {
        if left > 0 {
            device.add_task(move || chain(device, left - 1));
        }
    }
    struct ByHand(Log<Task>);
    impl WorkQueue for ByHand {
        fn add_task(&self, task: Task) {
            self.0.push(task);
        }

        fn parallelism(&self) -> usize {
            1
        }
    }
    on_small_stack(|| {
        let given = Log::new();
        let builder = CpuDevice::builder().work_queue(ByHand(given.clone()));
        let device = builder.stack_size(PROMISED).build().unwrap();
        chain(*device, 20_000);
        while device.stats().total().tasks < 20_000 {
            let tasks = given.take();
            assert!((1..=2).contains(&tasks.len()), "{}", tasks.len());
            tasks.into_iter().for_each(Task::run);
        }
    });
}

#[test]
fn an_absurd_size_does_not_cost_later_devices_their_stack() {
    alone(|| {
        let absurd = CpuDevice::builder().threads(1).stack_size(usize::MAX);
        assert!(absurd.build().is_err());
        on_small_stack(|| {
            for _ in 0..300 {
                let owner = hosted().stack_size(PROMISED).build().unwrap();
                let device = owner.handle();
                assert!(in_task(device, has_promised_stack));
                drop(owner);
                assert!(in_task(device, has_promised_stack));
            }
        });
    });
}
