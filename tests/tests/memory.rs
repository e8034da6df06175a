//! What the library asks of the global allocator. Small blocks come from caches that are filled a
//! chunk at a time, so sizes are measured over many values.
#![cfg(not(loom))]

use asyncrt::{AsyncValueRef, DeviceRef, Diagnostic};
use asyncrt_tests::{CountingAllocator, alone, eventually, in_task, pool, single_threaded};
use std::hint::black_box;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// The most that a cache takes from the allocator at once.
const CHUNK: usize = 2 << 20;
const CACHED: bool = cfg!(not(asyncrt_no_cache));

/// What `count` calls of `make` cost while their results are alive.
struct Cost {
    count: usize,
    bytes: usize,
    allocations: usize,
}

impl Cost {
    fn of<T>(count: usize, mut make: impl FnMut() -> T) -> Self {
        let mut kept = Vec::with_capacity(count + 1);
        kept.push(make());
        let before = ALLOCATOR.read();
        kept.extend((0..count).map(|_| make()));
        let after = ALLOCATOR.read();
        let bytes = after.live_bytes.saturating_sub(before.live_bytes);
        Self {
            count,
            bytes,
            allocations: after.allocations - before.allocations,
        }
    }

    /// Allows for one partly used chunk, and 2% for the chunks' own records.
    #[track_caller]
    fn assert_bytes_each_at_most(&self, bytes: usize) {
        let each = self.bytes as f64 / self.count as f64;
        assert!(
            self.bytes <= self.count * bytes + self.count * bytes / 50 + CHUNK,
            "{each:.1} bytes each"
        );
    }

    /// Allows 1% for queues that grow. Only a build without caches shows each block.
    #[track_caller]
    fn assert_blocks_each_at_most(&self, blocks: usize) {
        let limit = self.count * blocks + self.count / 100;
        assert!(
            self.allocations <= limit,
            "{} allocations for {}",
            self.allocations,
            self.count
        );
    }
}

/// The calls to the allocator that `work` makes once warm. The counts are the whole process's, and
/// a thread that starts late also allocates, so this is the least of a few runs.
fn calls_when_warm(mut work: impl FnMut()) -> usize {
    let calls = || {
        let counts = ALLOCATOR.read();
        counts.allocations + counts.frees
    };
    let run = |_| {
        let before = calls();
        work();
        calls() - before
    };
    (0..4).map(run).min().unwrap()
}

fn live_bytes() -> usize {
    ALLOCATOR.read().live_bytes
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_pending_value_with_one_small_waiter_is_48_bytes_in_one_block() {
    alone(|| {
        let device = single_threaded();
        let cost = Cost::of(500_000, || {
            let (value, captures) = (AsyncValueRef::<u64>::allocate(&device), [1_usize; 3]);
            value.and_then_sync(move |_| _ = black_box(captures));
            value
        });
        cost.assert_bytes_each_at_most(48);
        cost.assert_blocks_each_at_most(1);
    });
}

#[test]
fn a_small_future_and_its_result_share_one_block() {
    fn cost_of_futures<const SIZE: usize>(count: usize) -> Cost {
        let device = pool(1);
        let handle = device.handle();
        let spawn = move || {
            let state = [1_u8; SIZE];
            handle.spawn_future(async move { Ok(black_box(&state).len()) })
        };
        // On the worker, because a task from outside also has an entry in the device's queue.
        in_task(handle, move || Cost::of(count, spawn))
    }
    alone(|| {
        let small = cost_of_futures::<8>(200_000);
        small.assert_blocks_each_at_most(1);
        small.assert_bytes_each_at_most(160);
        // A large one has memory of its own, so that its result does not keep that. The allocator
        // sees that memory in any build, and the value's only without caches.
        let large = cost_of_futures::<{ 64 << 10 }>(2000);
        large.assert_blocks_each_at_most(if CACHED { 1 } else { 2 });
        large.assert_bytes_each_at_most((64 << 10) + 160);
    });
}

#[test]
fn each_further_waiter_or_input_costs_a_bounded_amount() {
    alone(|| {
        let device = single_threaded();
        let value = AsyncValueRef::<u64>::allocate(&device);
        Cost::of(300_000, || value.and_then_sync(|_| ())).assert_bytes_each_at_most(64);
        let join = || device.spawn_after(vec![value.clone(); 1000], |all| all.len());
        Cost::of(300, join).assert_bytes_each_at_most(1000 * 96);
    });
}

#[test]
fn an_unstolen_join_allocates_nothing() {
    fn fib(device: DeviceRef, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let (a, b) = device.join(|| fib(device, n - 1), || fib(device, n - 2));
        a + b
    }
    alone(|| {
        let device = pool(1);
        let handle = device.handle();
        let work = move || assert_eq!(fib(handle, 20), 6765);
        assert_eq!(in_task(handle, move || calls_when_warm(work)), 0);
    });
}

#[test]
#[cfg(not(asyncrt_no_cache))]
fn a_warm_life_cycle_makes_no_call_to_the_allocator() {
    use asyncrt_tests::Gate;

    /// Allocates, clones, adds a waiter and emplaces. The waiter starts the next cycle.
    fn cycle(device: DeviceRef, left: u32, done: Gate) {
        if left == 0 {
            return done.open();
        }
        let value = AsyncValueRef::allocate(device);
        let producer = value.clone();
        value.and_then_sync(move |left| cycle(device, left.unwrap() - 1, done));
        producer.emplace(left);
    }
    alone(|| {
        let device = pool(1);
        let handle = device.handle();
        let calls_for = |cycles| {
            calls_when_warm(|| {
                let done = Gate::new();
                let opener = done.clone();
                device.add_task(move || cycle(handle, cycles, opener));
                done.wait();
            })
        };
        // Starting a run costs the same few calls, whatever its length. The gate's block may be
        // freed just after the run.
        let (none, many) = (calls_for(0), calls_for(100_000));
        assert!(
            many <= none + 1,
            "{many} calls for 100,000 cycles and {none} for none"
        );
    });
}

#[test]
fn reading_ready_values_and_cloning_allocate_nothing() {
    alone(|| {
        let device = single_threaded();
        let values: Vec<_> = (0..1000)
            .map(|n| AsyncValueRef::create_ready(&device, n))
            .collect();
        let error = Diagnostic::new("bad");
        let calls = calls_when_warm(|| {
            assert_eq!(device.wait(&values).unwrap().iter().sum::<u32>(), 499_500);
            values[0].and_then_sync(|n| assert_eq!(*n.unwrap(), 0));
            black_box((values[0].clone(), error.clone()));
        });
        assert_eq!(calls, 0);
    });
}

#[test]
fn a_wait_that_timed_out_or_a_dropped_future_leaves_a_small_stub_until_completion() {
    alone(|| {
        let device = pool(1);
        let (producer, value) = AsyncValueRef::<u64>::promise(&device);
        let live_blocks = || {
            let counts = ALLOCATOR.read();
            counts.allocations.saturating_sub(counts.frees)
        };
        let before = live_blocks();
        let time_out = || {
            assert!(
                device
                    .wait_timeout(&value, Duration::from_nanos(1))
                    .is_err()
            )
        };
        Cost::of(10_000, time_out).assert_bytes_each_at_most(256);

        let poll_and_drop = || {
            let (value, state) = (value.clone(), [1_u8; 4096]);
            let mut future = Box::pin(async move { (value.await, state) });
            let mut context = Context::from_waker(Waker::noop());
            assert!((0..10).all(|_| future.as_mut().poll(&mut context).is_pending()));
        };
        Cost::of(50_000, poll_and_drop).assert_bytes_each_at_most(256);
        producer.emplace(1);
        eventually("the stubs are freed", || live_blocks() < before + 100);
    });
}

/// Checks that `burst` uses much more memory than the caches of a few threads may keep, and that
/// the rest is given back.
#[track_caller]
fn assert_memory_returns_after(burst: impl FnOnce()) {
    let kept = if CACHED { 10 * CHUNK } else { CHUNK };
    ALLOCATOR.reset_peak();
    burst();
    assert!(
        ALLOCATOR.read().peak_bytes > 3 * kept,
        "the burst is too small to tell"
    );
    eventually("the memory has come back", || live_bytes() <= kept);
}

#[test]
fn memory_returns_after_a_burst_of_values_whichever_thread_frees_them() {
    alone(|| {
        let device = single_threaded();
        let burst = || -> Vec<_> {
            (0..400_000_u64)
                .map(|n| AsyncValueRef::create_ready(&device, [n; 22]))
                .collect()
        };
        assert_memory_returns_after(|| drop(burst()));
        assert_memory_returns_after(|| {
            let values = burst();
            thread::spawn(|| drop(values)).join().unwrap();
        });
        assert_memory_returns_after(|| drop(thread::scope(|s| s.spawn(burst).join().unwrap())));
    });
}

#[test]
fn memory_returns_after_a_burst_of_tasks_while_the_device_stays_open() {
    alone(|| {
        let device = pool(2);
        let handle = device.handle();
        let burst = move || {
            let root = AsyncValueRef::<u64>::allocate(handle);
            let readers: Vec<_> = (0..300_000).map(|_| root.map(|n| [*n; 22])).collect();
            root.emplace(1);
            assert_eq!(handle.wait(&readers).unwrap().len(), 300_000);
        };
        assert_memory_returns_after(burst);
        assert_memory_returns_after(|| in_task(handle, burst));
    });
}

#[test]
fn a_steady_stream_from_one_thread_to_another_does_not_grow() {
    alone(|| {
        let device = pool(1);
        let before = live_bytes();
        ALLOCATOR.reset_peak();
        for _ in 0..200 {
            let batch: Vec<_> = (0..5000)
                .map(|n| AsyncValueRef::create_ready(&device, n))
                .collect();
            in_task(&device, || drop(batch));
        }
        let peak = ALLOCATOR.read().peak_bytes - before;
        assert!(peak <= 4 * CHUNK, "{peak} bytes at the peak");
    });
}

#[test]
fn threads_and_devices_that_come_and_go_leave_nothing_behind() {
    alone(|| {
        let rounds = |count| {
            for _ in 0..count {
                let device = pool(2);
                let handle = device.handle();
                let visit =
                    move || in_task(handle, move || *handle.wait(&handle.spawn(|| 1)).unwrap());
                assert_eq!(thread::spawn(visit).join().unwrap(), 1);
            }
        };
        // Enough to use every slot of the device table.
        rounds(260);
        let before = live_bytes();
        rounds(260);
        let grown = live_bytes().saturating_sub(before);
        assert!(
            grown <= if CACHED { CHUNK } else { 4096 },
            "{grown} bytes were left"
        );
    });
}
