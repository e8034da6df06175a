//! The table of devices, and graphs that span several.

use crate::common::*;
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef};
use asyncrt_tests::{alone, in_task, leak_checked, pool, single_threaded, watchdog};
use std::collections::HashSet;
use std::thread;

fn open(count: usize) -> Vec<CpuDevice> {
    (0..count).map(|_| single_threaded()).collect()
}

#[test]
fn the_256th_open_device_is_an_error_until_one_is_dropped() {
    alone(|| {
        let mut devices = open(255);
        assert_eq!(
            devices
                .iter()
                .map(|d| d.index())
                .collect::<HashSet<_>>()
                .len(),
            255
        );
        assert!(
            devices
                .iter()
                .all(|d| in_task(d, DeviceRef::current) == Some(d.handle()))
        );
        for builder in [CpuDevice::builder(), CpuDevice::builder().single_threaded()] {
            let message = builder.build().unwrap_err().to_string();
            assert!(message.contains("255"), "{message}");
        }
        let freed = devices.swap_remove(100).index();
        assert_eq!(pool(1).index(), freed);
    });
}

#[test]
fn an_old_value_does_not_reach_the_next_255_devices_with_its_index() {
    leak_checked(|| {
        let _others = open(254);
        let first = single_threaded();
        let (old, value) = (first.handle(), ready(&first, 1));
        drop(first);
        for reuse in 1..=255 {
            let newer = single_threaded();
            assert_eq!(newer.index(), old.index());
            assert_ne!(newer.handle(), old, "reuse {reuse}");
            assert_eq!(value.device(), old);
            assert!(!old.is_open(), "reuse {reuse}");
            // The newer device would have queued these.
            assert!(
                value.map(|n| *n).is_ready() && old.spawn(|| ()).is_ready(),
                "reuse {reuse}"
            );
        }
    });
}

#[test]
fn an_old_value_still_works_after_its_epoch_has_come_round_again() {
    leak_checked(|| {
        let _others = open(254);
        let value = ready(&pool(1), 1);
        for reuse in 0..600 {
            let _newer = if reuse % 3 == 0 {
                single_threaded()
            } else {
                pool(1)
            };
            assert_eq!(finish(value.map(|n| n + 1)), 2);
        }
    });
}

#[test]
fn threads_open_and_drop_devices_at_the_same_time() {
    leak_checked(|| {
        thread::scope(|s| {
            for _ in 0..4 {
                s.spawn(|| {
                    for round in 0..100 {
                        let device = if round % 4 == 0 {
                            pool(1)
                        } else {
                            single_threaded()
                        };
                        assert_eq!(in_task(&device, DeviceRef::current), Some(device.handle()));
                        device.shutdown().unwrap();
                    }
                });
            }
        });
    });
}

#[test]
fn values_of_different_devices_mix_and_each_step_runs_on_its_own() {
    leak_checked(|| {
        let devices = [pool(1), pool(2), pool(1)];
        let [a, b, c] = devices.each_ref().map(CpuDevice::handle);
        let here = || DeviceRef::current().unwrap();

        let joined = c.spawn_after((a.spawn(here), b.spawn(here)), move |(x, y)| {
            [*x, *y, here()]
        });
        assert_eq!(*a.wait(&joined).unwrap(), [a, b, c]);

        let indirect = AsyncValueRef::create_indirect(a);
        indirect.clone().resolve_indirect(b.spawn(here));
        assert_eq!(finish(indirect.map(move |x| [*x, here()])), [b, a]);

        let flat = ready(a, ()).flat_map(move |()| b.spawn(here));
        assert_eq!(finish(flat.map(move |x| [*x, here()])), [b, a]);

        let future = a.spawn_future(async move { Ok([b.spawn(here).take().await?, here()]) });
        assert_eq!(finish(future), [b, a]);

        assert_eq!(in_task(a, move || a.wait_owned(b.spawn(here)).unwrap()), b);
    });
}

#[test]
fn a_worker_that_waits_through_another_device_does_not_starve_its_own() {
    watchdog(|| {
        let (first, second) = (pool(1), pool(1));
        let (a, b) = (first.handle(), second.handle());
        let result = in_task(a, move || in_task(b, move || in_task(a, || 1)));
        assert_eq!(result, 1);
    });
}
