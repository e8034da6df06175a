//! What a consumer that gave up, or a task that finished, leaves in memory.
#![cfg(not(loom))]

use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind, ValueFuture};
use asyncrt_tests::{CountingAllocator, DEEP, alone, error_kind, single_threaded};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// What the caches may keep, or take in one step.
const SLACK: usize = if cfg!(asyncrt_no_cache) {
    64 << 10
} else {
    2 << 20
};

type Value = AsyncValueRef<u32>;

fn growth(work: impl FnOnce()) -> usize {
    let before = ALLOCATOR.read().live_bytes;
    work();
    ALLOCATOR.read().live_bytes.saturating_sub(before)
}

fn polled(value: &Value) -> ValueFuture<u32> {
    let mut future = value.clone().into_future();
    let poll = Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
    future
}

/// Gives up on one pending value again and again, while another consumer stays.
fn assert_level(give_up: fn(DeviceRef, &Value)) {
    alone(move || {
        let device = single_threaded();
        let (producer, value) = Value::promise(&device);
        let mut staying = polled(&value);
        give_up(device.handle(), &value);
        let grown = growth(|| {
            for _ in 0..DEEP / 10 {
                give_up(device.handle(), &value);
                staying = polled(&value);
            }
        });
        assert!(grown <= SLACK, "{grown} bytes");
        producer.emplace(1);
        assert_eq!(*device.block_on(staying).unwrap(), 1);
        // The last few may still have tasks queued, which hold the value.
        drop(device);
        assert!(value.is_unique());
    });
}

#[test]
fn waits_that_time_out_leave_nothing() {
    assert_level(|device, value| {
        let waited = device.wait_timeout(value, Duration::ZERO);
        assert_eq!(error_kind(waited), ErrorKind::TimedOut);
    });
}

#[test]
fn awaits_that_are_dropped_leave_nothing() {
    assert_level(|_, value| drop([polled(value), polled(value)]));
}

#[test]
fn races_that_are_decided_leave_nothing_on_the_losers() {
    assert_level(|device, value| {
        let first = device.first_ready([value.clone(), Value::create_ready(device, 2)]);
        let inputs = (value.clone(), Value::create_error(device, "broken"));
        let both = device.spawn_after_fail_fast(inputs, |_| ());
        assert_eq!(error_kind(device.wait(&(first, both))), ErrorKind::Failed);
    });
}

#[test]
fn a_crowd_of_awaits_that_all_leave_gives_its_memory_back() {
    alone(|| {
        let device = single_threaded();
        let (_producer, value) = Value::promise(&device);
        let _staying = polled(&value);
        let grown = growth(|| drop(Vec::from_iter((0..DEEP / 5).map(|_| polled(&value)))));
        assert!(grown <= 64 << 10, "{grown} bytes");
    });
}

#[test]
fn a_finished_value_keeps_its_payload_and_not_its_work() {
    fn check<const SIZE: usize>(device: DeviceRef) {
        const COUNT: usize = DEEP as usize / 50;
        let kinds: [fn(DeviceRef, [u8; SIZE]) -> Value; 5] = [
            |device, data| device.spawn(move || black_box(data).len() as u32),
            |device, data| Value::create_ready(device, 0).map(move |_| black_box(data).len() as _),
            |device, data| device.spawn_after((), move |()| black_box(data).len() as u32),
            |device, data| device.spawn_future(async move { Ok(black_box(data).len() as u32) }),
            |device, _| {
                let input = Value::create_ready(device, SIZE as u32);
                device.spawn_after([(); 16].map(|()| input.clone()), |all| *all[15])
            },
        ];
        for (kind, make) in kinds.into_iter().enumerate() {
            let mut kept = Vec::with_capacity(COUNT);
            let grown = growth(|| {
                for _ in 0..COUNT {
                    let value = make(device, [0; SIZE]);
                    assert_eq!(*device.wait(&value).unwrap(), SIZE as u32);
                    kept.push(value);
                }
            });
            assert!(grown <= COUNT * 64 + SLACK, "kind {kind}: {grown} bytes");
        }
    }
    alone(|| {
        let device = single_threaded();
        check::<400>(device.handle());
        check::<8192>(device.handle());
    });
}

#[test]
fn races_and_limits_that_nobody_wants_leave_their_inputs() {
    assert_level(|device, value| {
        let first = device.first_ready([value.clone(), value.clone()]);
        let waited = device.wait_timeout(&first, Duration::ZERO);
        assert_eq!(error_kind(waited), ErrorKind::TimedOut);
        drop(device.with_timeout(value.clone(), Duration::MAX));
    });
}

#[test]
fn nested_races_that_nobody_wants_leave_their_inputs() {
    alone(|| {
        let device = single_threaded();
        let (_producer, never) = Value::promise(&device);
        let nest = |inner, _| device.first_ready([inner, never.clone()]);
        let give_up = |_| drop((0..32).fold(never.clone(), nest));
        (0..100).for_each(give_up);
        let grown = growth(|| (0..3000).for_each(give_up));
        // Each of 16 lists may keep its last chain or two. All of the chains would take tens of MiB.
        assert!(grown <= SLACK + (1 << 20), "{grown} bytes");
    });
}
