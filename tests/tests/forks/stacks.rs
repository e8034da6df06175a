//! The stack that a forked part gets.

use asyncrt::{CpuDevice, DeviceRef};
use asyncrt_tests::{Counter, Gate, SMALL_STACK, builders, on_small_stack, watchdog};

use crate::{hosted, occupy};

const PROMISED: usize = 1 << 20;

fn has_promised_stack() {
    let left = stacker::remaining_stack().unwrap();
    assert!(left > PROMISED / 8 * 7, "{left} bytes");
}

fn two_workers() -> CpuDevice {
    let builder = CpuDevice::builder().threads(2).stack_size(PROMISED);
    builder.build().unwrap()
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer changes the size of frames")]
fn what_a_frame_with_little_stack_helps_with_gets_the_promised_stack() {
    watchdog(|| {
        let device = two_workers();
        let on_a_small_segment = || {
            let (stolen, both) = (Gate::new(), Counter::new());
            let part = || (has_promised_stack(), both.meet(2));
            device.join(
                || stolen.wait(),
                || (stolen.open(), device.join(part, part)),
            );
            device.parallel_for(0..1, |_| has_promised_stack());
            device.scope(|s| (0..10).for_each(|_| s.spawn(has_promised_stack)));
            device.scope(|s| {
                let value = s.compute(has_promised_stack);
                stacker::grow(SMALL_STACK, || s.wait(value).map(drop)).unwrap();
            });
        };
        device.install(|| stacker::grow(SMALL_STACK, on_a_small_segment));
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer changes the size of frames")]
fn a_caller_that_stands_in_for_busy_workers_gets_the_promised_stack() {
    on_small_stack(|| {
        let device = two_workers();
        let release = occupy(device.handle());
        device.join(has_promised_stack, has_promised_stack);
        device.parallel_for(0..4, |_| has_promised_stack());
        release.open();
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "a sanitizer changes the size of frames")]
fn scopes_loops_and_joins_recurse_deeply_on_every_kind_of_device() {
    fn in_tasks(device: DeviceRef, depth: usize) -> usize {
        let mut below = 0;
        if depth > 0 {
            device.scope(|s| s.spawn(|| below = in_tasks(device, depth - 1) + 1));
        }
        below
    }
    fn in_bodies(device: DeviceRef, depth: usize) -> usize {
        device.scope(|_| {
            depth
                .checked_sub(1)
                .map_or(0, |less| in_bodies(device, less) + 1)
        })
    }
    fn in_loops(device: DeviceRef, depth: usize) -> usize {
        let below = |_| {
            depth
                .checked_sub(1)
                .map_or(0, |less| in_loops(device, less) + 1)
        };
        device.parallel(0..1).map(below)[0]
    }
    fn in_joins(device: DeviceRef, depth: usize) -> usize {
        let grown = || stacker::maybe_grow(64 << 10, 1 << 20, || in_joins(device, depth - 1));
        if depth == 0 {
            0
        } else {
            device.join(grown, || 1).0 + 1
        }
    }
    on_small_stack(|| {
        let devices = builders().map(|kind| kind.stack_size(SMALL_STACK).build().unwrap());
        let closed = two_workers().handle();
        for device in devices.iter().map(CpuDevice::handle).chain([closed]) {
            for recursion in [in_tasks, in_bodies, in_loops, in_joins] {
                assert_eq!(recursion(device, 10_000), 10_000);
            }
        }
        let host = hosted(2).build().unwrap();
        assert_eq!(in_tasks(host.handle(), 500), 500);
        assert_eq!(in_bodies(host.handle(), 10_000), 10_000);
    });
}

#[test]
fn a_broadcast_that_a_waiting_frame_runs_has_the_promised_stack() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(2).stack_size(PROMISED);
        let (device, stolen) = (builder.build().unwrap(), Gate::new());
        let broadcast = || {
            stolen.open();
            device.broadcast(|_| has_promised_stack()).len()
        };
        let fork = || device.join(|| stolen.wait(), broadcast).1;
        assert_eq!(device.install(|| stacker::grow(PROMISED / 4, fork)), 2);
    });
}
