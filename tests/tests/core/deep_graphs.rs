//! Stack use does not grow with the graph. An overflow ends the process, so each test has its own.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, AsyncValueRef, CpuDevice, DeviceRef, ErrorKind};
use asyncrt_tests::{
    DEEP, Drops, SMALL_STACK, in_task, leak_checked, on_small_stack, single_threaded,
};

type Value = AsyncValueRef<u32>;

/// The length for the many variations. Even 16 bytes of stack a link would overflow.
const LONG: u32 = 20_000;

fn small_pool() -> CpuDevice {
    CpuDevice::builder()
        .threads(2)
        .stack_size(SMALL_STACK)
        .build()
        .unwrap()
}

/// Runs `test` on small stacks: [`DEEP`] on a pool, and then on other kinds of device.
#[track_caller]
fn deep(test: impl Fn(DeviceRef, u32) + Copy + Send + 'static) {
    on_small_stacks(move |device| test(device, DEEP), test);
}

#[track_caller]
fn on_small_stacks(
    longest: impl FnOnce(DeviceRef) + Send + 'static,
    variation: impl Fn(DeviceRef, u32) + Copy + Send + 'static,
) {
    leak_checked(move || {
        on_small_stack(move || {
            let (pool, single) = (small_pool(), single_threaded());
            let handle = pool.handle();
            longest(handle);
            variation(handle, LONG);
            in_task(handle, move || variation(handle, LONG));
            pool.shutdown().unwrap();
            variation(handle, LONG);
            variation(single.handle(), LONG);
            single.shutdown().unwrap();
        });
    });
}

fn chain(device: DeviceRef, length: u32, link: fn(Value) -> Value) -> (Value, Value) {
    let head = pending(device);
    let tail = (0..length).fold(head.clone(), |previous, _| link(previous));
    (head, tail)
}

/// A chain of `link`s completes, fails, is abandoned and is dropped. Each link passes its input on.
#[track_caller]
fn check_chain(link: fn(Value) -> Value) {
    check_chain_up_to(DEEP, link);
}

#[track_caller]
fn check_chain_up_to(longest: u32, link: fn(Value) -> Value) {
    let complete = move |device, length| {
        let (head, tail) = chain(device, length, link);
        head.emplace(7);
        assert_eq!(waited(&tail), Ok(7));
    };
    on_small_stacks(
        move |device| complete(device, longest),
        move |device, length| {
            complete(device, length);

            let (head, tail) = chain(device, length, link);
            head.set_to_error("bad");
            assert_eq!(error_message(&tail), "bad");

            let (head, tail) = chain(device, length, link);
            drop(head);
            assert_eq!(waited(&tail), Err(ErrorKind::Abandoned));

            let (head, tail) = chain(device, length, link);
            drop(tail);
            drop(head);
        },
    );
}

fn join_link(previous: Value) -> Value {
    previous
        .device()
        .spawn_after((previous.clone(), previous), |(n, _)| *n)
}

#[test]
fn a_chain_of_maps() {
    check_chain(|previous| previous.map(|n| *n));
}

#[test]
fn a_chain_of_flat_maps() {
    check_chain(|previous| {
        let device = previous.device();
        previous.flat_map(move |n| ready(device, *n))
    });
}

#[test]
fn a_chain_of_joins() {
    check_chain(join_link);
}

#[test]
fn a_million_pending_joins_are_dropped() {
    leak_checked(|| {
        on_small_stack(|| {
            let device = small_pool();
            let (head, tail) = chain(device.handle(), DEEP, join_link);
            let seen = Form::Sync.watch(&tail);
            drop((tail, head));
            assert_eq!(finish(seen), Err(ErrorKind::Abandoned));
        });
    });
}

#[test]
fn a_chain_of_futures() {
    check_chain(|previous| {
        previous
            .device()
            .spawn_future(async { Ok(*previous.await?) })
    });
}

#[test]
fn a_chain_of_values_each_set_by_the_previous_one_s_waiter() {
    check_chain(|previous| {
        let next = pending(previous.device());
        let producer = next.clone();
        previous.and_then_sync(|result| producer.complete(result.copied()));
        next
    });
}

#[test]
fn a_chain_of_indirect_values() {
    check_chain(|previous| {
        let next = Value::create_indirect(previous.device());
        next.clone().resolve_indirect(previous);
        next
    });
}

#[test]
fn a_chain_of_casts() {
    check_chain_up_to(LONG, |previous| {
        let untyped = AnyAsyncValueRef::create_indirect(previous.device());
        let next = untyped.clone().cast();
        untyped.resolve_indirect(previous);
        next
    });
}

/// Grows a chain at the end that will be completed, and returns its reader and that end.
fn indirect_chain_from_the_reader(device: DeviceRef, length: u32) -> (Value, Value) {
    let reader = Value::create_indirect(device);
    let end = (0..length).fold(reader.clone(), |end, _| {
        let next = Value::create_indirect(device);
        end.resolve_indirect(next.clone());
        next
    });
    (reader, end)
}

#[test]
fn a_chain_of_indirect_values_grown_at_its_far_end() {
    deep(|device, length| {
        let (reader, end) = indirect_chain_from_the_reader(device, length);
        end.emplace(7);
        assert_eq!(finish(reader), 7);
    });
}

#[test]
fn a_ring_of_indirect_values() {
    let close = |device, length| {
        let (reader, end) = indirect_chain_from_the_reader(device, length);
        end.resolve_indirect(reader.clone());
        assert_eq!(waited(&reader), Err(ErrorKind::Cycle));
    };
    on_small_stacks(move |device| close(device, 10 * LONG), close);
}

#[test]
fn payloads_that_own_the_previous_handle() {
    deep(|device, length| {
        let drops = Drops::new();
        let first = AnyAsyncValueRef::create_ready(device, drops.token());
        let last = (0..length).fold(first, |previous, i| match i % 2 {
            0 => AnyAsyncValueRef::create_ready(device, previous),
            _ => {
                let indirect = AnyAsyncValueRef::create_indirect(device);
                indirect.clone().emplace(vec![previous]);
                indirect
            }
        });
        assert_eq!(drops.count(), 0);
        drop(last);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn closures_that_own_the_previous_handle() {
    deep(|device, length| {
        let first = pending(device);
        let seen = Form::Sync.watch(&first);
        let last = (0..length).fold(first, |previous, _| {
            let next = pending(device);
            drop(next.map(|_| drop(previous)));
            next
        });
        drop(last);
        assert_eq!(finish(seen), Err(ErrorKind::Abandoned));
    });
}

#[test]
fn a_recursion_through_flat_map_over_ready_values() {
    fn count_down(device: DeviceRef, n: u32) -> Value {
        match n {
            0 => ready(device, 7),
            _ => ready(device, n).flat_map(move |n| count_down(device, n - 1)),
        }
    }
    deep(|device, length| assert_eq!(finish(count_down(device, length)), 7));
}
