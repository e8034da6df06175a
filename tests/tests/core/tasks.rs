//! Starting tasks, and what a task knows of its device.

use crate::common::*;
use asyncrt::{DeviceRef, ErrorKind};
use asyncrt_tests::{Drops, Gate, Log, in_task, pool, single_threaded, watchdog};
use std::collections::HashSet;

#[test]
fn each_way_to_start_a_task_delivers_its_result() {
    everywhere(|device| {
        let start_all = move || {
            let (plain, local) = (promise(device), promise(device));
            device.add_task(|| plain.0.emplace(1));
            device.add_local_task(|| local.0.emplace(2));
            [
                plain.1,
                local.1,
                device.spawn(|| 3),
                device.try_spawn(|| Ok(4)),
            ]
        };
        assert_eq!(start_all().map(finish), [1, 2, 3, 4]);
        assert_eq!(in_task(device, start_all).map(finish), [1, 2, 3, 4]);
    });
}

#[test]
fn try_spawn_turns_an_error_into_the_value_s() {
    everywhere(|device| {
        let value = device.try_spawn(|| Err::<u32, _>("bad".into()));
        assert_eq!(waited(&value), Err(ErrorKind::Failed));
        assert_eq!(error_message(&value), "bad");
    });
}

#[test]
fn a_task_s_captures_and_unwanted_result_are_dropped_once() {
    watchdog(|| {
        for device in [pool(2), single_threaded()] {
            let drops = Drops::new();
            let (small, large, result) = (drops.token(), (drops.token(), [0; 999]), drops.token());
            device.add_task(|| drop(small));
            device.add_local_task(|| drop(large));
            drop(device.spawn(|| result));
            device.shutdown().unwrap();
            assert_eq!(drops.count(), 3);
        }
    });
}

#[test]
fn the_current_device_is_set_inside_tasks_only() {
    everywhere(|device| {
        assert_eq!(DeviceRef::current(), None);
        let inside = [
            device.spawn(DeviceRef::current),
            ready(device, ()).map(|()| DeviceRef::current()),
            device.spawn_after((), |()| DeviceRef::current()),
            device.spawn_future(async { Ok(DeviceRef::current()) }),
        ];
        assert_eq!(inside.map(finish), [Some(device); 4]);
        assert_eq!(DeviceRef::current(), None);
    });
}

#[test]
fn the_current_device_is_restored_after_a_task_of_another() {
    everywhere(|outer| {
        in_task(outer, move || {
            let inner = single_threaded();
            assert_eq!(in_task(&inner, DeviceRef::current), Some(inner.handle()));
            assert_eq!(DeviceRef::current(), Some(outer));
            drop(inner);
            assert_eq!(DeviceRef::current(), Some(outer));
        });
    });
}

#[test]
fn one_thread_can_open_and_drop_devices_in_turn() {
    watchdog(|| {
        for _ in 0..5 {
            for device in [single_threaded(), pool(2)] {
                assert_eq!(in_task(&device, DeviceRef::current), Some(device.handle()));
            }
            assert_eq!(DeviceRef::current(), None);
        }
    });
}

#[test]
fn references_are_equal_only_for_the_same_device() {
    let (a, b) = (single_threaded(), single_threaded());
    let refs = [
        a.handle(),
        *a,
        DeviceRef::from(&a),
        pending(&a).device(),
        b.handle(),
    ];
    assert_eq!(HashSet::from(refs), HashSet::from([a.handle(), b.handle()]));
    assert_ne!(a.handle(), b.handle());
    assert_ne!(a.index(), b.index());
}

#[test]
fn a_local_task_runs_next_on_its_worker() {
    watchdog(|| {
        let (device, log, queued) = (pool(1), Log::new(), Gate::new());
        let handle = device.handle();
        let entry = |name| {
            let log = log.clone();
            move || log.push(name)
        };
        let (earlier, local, gate) = (entry("earlier"), entry("local"), queued.clone());
        device.add_task(move || {
            gate.wait();
            handle.add_task(earlier);
            handle.add_local_task(local);
        });
        device.add_task(entry("outside"));
        queued.open();
        assert_eq!(log.wait_for(3)[0], "local");
    });
}
