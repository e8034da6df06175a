//! Blocking inside a task: what a waiting frame runs, and who takes its worker's place.

use crate::common::*;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind};
use asyncrt_tests::{
    Counter, DEADLINE, Gate, Log, SMALL_STACK, alone, in_task, leak_checked, pool, seeded,
    single_threaded, watchdog,
};
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

fn with_spares(threads: usize, spares: usize) -> CpuDevice {
    CpuDevice::builder()
        .threads(threads)
        .max_spare_threads(spares)
        .build()
        .unwrap()
}

/// Each way for a task to start `count` children and wait for them. They return the count.
const FAMILIES: [fn(DeviceRef, usize) -> usize; 3] = [
    |device, count| {
        let children: Vec<_> = (0..count).map(|_| device.spawn(|| 1)).collect();
        device.wait(&children).unwrap().iter().sum()
    },
    join_children,
    |device, count| {
        let ran = Counter::new();
        device.scope(|s| (0..count).for_each(|_| s.spawn(|| _ = ran.bump())));
        ran.get()
    },
];

fn join_children(device: DeviceRef, count: usize) -> usize {
    if count == 1 {
        return 1;
    }
    let half = count / 2;
    let (a, b) = device.join(
        || join_children(device, half),
        || join_children(device, count - half),
    );
    a + b
}

#[test]
fn wait_runs_its_own_unstarted_spawns_in_place() {
    watchdog(|| {
        let device = with_spares(1, 0);
        let handle = device.handle();
        in_task(handle, move || {
            let start = || handle.spawn(this_thread);
            let children = (
                start(),
                vec![start(), start()],
                handle.try_spawn(|| Ok(this_thread())),
            );
            let owned = start();
            let (first, rest, last) = handle.wait(&children).unwrap();
            assert_eq!(
                [*first, rest[0], rest[1], *last, finish(owned)],
                [this_thread(); 5]
            );
        });
    });
}

#[test]
fn wait_runs_a_spawn_in_place_whoever_queued_it() {
    watchdog(|| {
        let device = with_spares(1, 0);
        let (handle, (send, receive)) = (device.handle(), std::sync::mpsc::channel());
        let parent = device.spawn(move || finish(receive.recv().unwrap()));
        send.send(handle.spawn(|| 1)).unwrap();
        assert_eq!(finish(parent), 1);
    });
}

#[test]
fn a_spawn_that_several_tasks_wait_for_runs_once() {
    everywhere(|device| {
        for _ in 0..50 {
            let runs = Counter::new();
            let counted = runs.clone();
            let readers = in_task(device, move || {
                let child = device.spawn(move || counted.bump());
                [(); 3]
                    .map(|()| child.clone())
                    .map(|child| device.spawn(move || waited(&child)))
            });
            assert_eq!(readers.map(finish), [Ok(1); 3]);
            assert_eq!(runs.get(), 1);
        }
    });
}

#[test]
fn wait_timeout_and_waits_from_outside_run_nothing_in_place() {
    watchdog(|| {
        let device = pool(1);
        let handle = device.handle();
        assert_ne!(finish(handle.spawn(this_thread)), this_thread());
        in_task(handle, move || {
            let child = handle.spawn(this_thread);
            assert_ne!(
                *handle.wait_timeout(&child, DEADLINE).unwrap(),
                this_thread()
            );
        });
    });
}

#[test]
fn a_waiting_frame_runs_no_unrelated_task_on_its_stack() {
    thread_local!(static WAITING: Cell<bool> = const { Cell::new(false) });
    let blocking_calls: [fn(DeviceRef, AsyncValueRef<()>); 4] = [
        |device, value| *device.wait(&value).unwrap(),
        |device, value| *device.wait_timeout(&value, DEADLINE).unwrap(),
        |device, value| device.wait_owned(value).unwrap(),
        |device, value| *device.block_on(value).unwrap(),
    ];
    watchdog(move || {
        for device in [pool(1), pool(2), seeded(1)] {
            let handle = device.handle();
            for block in blocking_calls {
                let stacked = in_task(handle, move || {
                    let unrelated: Vec<_> =
                        (0..20).map(|_| handle.spawn(|| WAITING.get())).collect();
                    WAITING.set(true);
                    block(handle, handle.spawn_after(unrelated.clone(), |_| ()));
                    WAITING.set(false);
                    unrelated.iter().any(|task| *task.get())
                });
                assert!(!stacked);
            }
        }
    });
}

#[test]
fn tasks_may_wait_for_their_children_under_a_contended_lock() {
    watchdog(|| {
        for family in FAMILIES {
            let (device, total) = (pool(2), Arc::new(Mutex::new(0)));
            let handle = device.handle();
            let start = |total: Arc<Mutex<usize>>| {
                handle.spawn(move || {
                    let mut total = total.lock().unwrap();
                    *total += family(handle, 8);
                })
            };
            let tasks: Vec<_> = vec![total.clone(); 64].into_iter().map(start).collect();
            device.wait(&tasks).unwrap();
            assert_eq!(*total.lock().unwrap(), 64 * 8);
        }
    });
}

#[test]
fn tasks_may_wait_for_their_children_under_a_refcell_borrow_or_in_a_once_lock() {
    thread_local!(static SCRATCH: RefCell<usize> = const { RefCell::new(0) });
    on_pools(|device| {
        for family in FAMILIES {
            let table = Arc::new(OnceLock::new());
            let start = |table: Arc<OnceLock<usize>>| {
                device.spawn(move || {
                    let shared = *table.get_or_init(|| family(device, 8));
                    shared + SCRATCH.with_borrow_mut(|_| family(device, 8))
                })
            };
            let tasks: Vec<_> = vec![table; 64].into_iter().map(start).collect();
            assert!(tasks.into_iter().all(|task| finish(task) == 16));
        }
    });
}

#[test]
fn a_wait_is_not_held_up_by_the_long_job_that_took_its_place() {
    watchdog(|| {
        let device = pool(2);
        let handle = device.handle();
        in_task(handle, move || {
            let [child_started, job_started, resumed] = [(); 3].map(|()| Gate::new());
            let (started, job) = (child_started.clone(), job_started.clone());
            let child = handle.spawn(move || {
                started.open();
                job.wait();
            });
            child_started.wait();
            let long = resumed.clone();
            handle.add_task(move || {
                job_started.open();
                long.wait();
            });
            finish(child);
            resumed.open();
        });
        device.shutdown().unwrap();
    });
}

#[test]
fn a_consumer_is_not_stacked_on_top_of_its_own_producer() {
    watchdog(|| {
        for device in [pool(1), pool(2)].into_iter().chain((0..20).map(seeded)) {
            let handle = device.handle();
            let consumer = in_task(handle, move || {
                let ((producer, query), (child, child_done)) = (promise(handle), promise(handle));
                let consumer = handle.spawn(move || {
                    handle.add_task(|| child.emplace(1));
                    finish::<u32>(query)
                });
                producer.emplace(finish(child_done) + 1);
                consumer
            });
            assert_eq!(finish(consumer), 2);
        }
    });
}

#[test]
fn ten_thousand_waiting_parents_fit_on_small_stacks() {
    leak_checked(|| {
        let device = CpuDevice::builder()
            .threads(4)
            .stack_size(SMALL_STACK)
            .build()
            .unwrap();
        let handle = device.handle();
        for family in FAMILIES {
            let parents: Vec<_> = (0..10_000)
                .map(|_| handle.spawn(move || family(handle, 16)))
                .collect();
            assert!(
                device
                    .wait(&parents)
                    .unwrap()
                    .iter()
                    .all(|children| *children == 16)
            );
        }
    });
}

#[test]
fn nested_waits_move_to_a_new_stack_when_half_is_used() {
    fn descend(device: DeviceRef, depth: u32) -> u32 {
        if depth == 0 {
            return 0;
        }
        let frame = [0_u8; 2048];
        let below = finish(device.spawn(move || descend(device, depth - 1)));
        black_box(&frame);
        below + 1
    }
    alone(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .stack_size(SMALL_STACK)
            .build()
            .unwrap();
        let handle = device.handle();
        assert_eq!(in_task(handle, move || descend(handle, 1000)), 1000);
    });
}

#[test]
fn every_worker_may_block_on_new_work_at_once() {
    watchdog(|| {
        let (device, barrier) = (pool(4), Counter::new());
        let handle = device.handle();
        let tasks = [(); 4].map(|()| barrier.clone()).map(|barrier| {
            handle.spawn(move || {
                barrier.meet(4);
                let direct = finish(handle.spawn(|| 1));
                barrier.meet(8);
                direct + finish(handle.spawn(|| 1).map(|n| n + 1))
            })
        });
        assert_eq!(tasks.map(finish), [3; 4]);
    });
}

#[test]
fn one_worker_serves_many_tasks_that_all_block() {
    watchdog(|| {
        let (device, blocked) = (pool(1), Counter::new());
        let (producer, value) = promise::<u32>(&device);
        let start = |_| {
            let (value, blocked) = (value.clone(), blocked.clone());
            device.spawn(move || {
                blocked.bump();
                waited(&value)
            })
        };
        let tasks: Vec<_> = (0..100).map(start).collect();
        blocked.wait_for(100);
        device.add_task(|| producer.emplace(1));
        assert!(tasks.into_iter().all(|task| finish(task) == Ok(1)));
    });
}

#[test]
fn waits_nest_through_tasks_that_waiters_start() {
    fn after_a_waiter(
        device: DeviceRef,
        task: impl FnOnce() -> u32 + Send + 'static,
    ) -> AsyncValueRef<u32> {
        let (trigger, (producer, result)) = (pending(device), promise(device));
        trigger.and_then_sync(move |_| device.add_task(|| producer.emplace(task())));
        trigger.emplace(1);
        result
    }
    fn check(device: DeviceRef) {
        let outer = after_a_waiter(device, move || finish(after_a_waiter(device, || 3)) - 1);
        assert_eq!(finish(outer), 2);
    }
    leak_checked(|| {
        let device = single_threaded();
        check(device.handle());
        let device = pool(2);
        let release = occupy(&device, 1);
        check(device.handle());
        release.open();
    });
}

#[test]
fn past_the_limit_on_spare_threads_wait_fails_and_the_device_carries_on() {
    watchdog(|| {
        for spares in [0, 1, 3] {
            let (device, log) = (with_spares(1, spares), Log::new());
            // The second round needs the first one's spare threads to have been given back.
            for round in 0..2 {
                let (producer, value) = promise::<u32>(&device);
                for _ in 0..=spares {
                    let (value, log) = (value.clone(), log.clone());
                    device.add_task(move || log.push(waited(&value)));
                }
                let before = round * (spares + 1);
                assert_eq!(log.wait_for(before + 1), [Err(ErrorKind::Limit)]);
                assert!(!value.is_ready());
                producer.emplace(1);
                assert_eq!(log.wait_for(before + spares + 1), vec![Ok(1); spares]);
            }
        }
    });
}

#[test]
fn past_the_limit_on_spare_threads_block_on_blocks_without_one() {
    watchdog(|| {
        let (device, polled) = (with_spares(1, 0), Gate::new());
        let (handle, (producer, value)) = (device.handle(), promise::<u32>(&device));
        let future = signal_when_suspended(value.take(), polled.clone());
        let task = device.try_spawn(move || handle.block_on(future));
        polled.wait();
        producer.emplace(1);
        assert_eq!(finish(task), 1);
    });
}

#[test]
fn many_outside_threads_wait_at_once() {
    everywhere(|device| {
        let (gates, about_to_wait) = ([(); 20].map(|()| pending(device)), Counter::new());
        let tasks = gates.each_ref().map(|gate| gate.map(|n| n * 2));
        thread::scope(|s| {
            let waiters = tasks.map(|task| {
                s.spawn(|| {
                    about_to_wait.bump();
                    finish(task)
                })
            });
            about_to_wait.wait_for(20);
            gates
                .into_iter()
                .zip(0..)
                .for_each(|(gate, i)| gate.emplace(i));
            let results = waiters.map(|waiter| waiter.join().unwrap());
            assert!(results.into_iter().eq((0..20).map(|i| i * 2)));
        });
    });
}

#[test]
fn a_wait_is_woken_without_a_free_worker() {
    watchdog(|| {
        let device = pool(1);
        let (release, (producer, value)) = (occupy(&device, 1), promise(&device));
        thread::scope(|s| {
            let waiters = [
                s.spawn(|| waited(&value)),
                s.spawn(|| Ok(*device.block_on(value.clone()).unwrap())),
            ];
            thread::yield_now();
            producer.emplace(1);
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(1); 2]);
        });
        release.open();
        device.shutdown().unwrap();
    });
}
