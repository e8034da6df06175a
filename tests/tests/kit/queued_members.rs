//! Members that wait in a limiter, for a blocking thread or on a timer.

use std::time::Duration;

use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, Limiter, TaskGroup};
use asyncrt_tests::{
    Drops, Gate, OnDrop, SMALL_STACK, error_kind, on_each_device, on_small_stack, pool, watchdog,
};

#[test]
fn they_run_and_are_counted() {
    on_each_device(|device| {
        let (group, limiter) = (TaskGroup::new(device), Limiter::new(device, 1));
        let values = [
            limiter.spawn_in(&group, 1, || ()),
            limiter.spawn_in(&group, 1, || ()),
            group.spawn_blocking(|| ()),
            group.timer(Duration::from_millis(1)),
        ];
        device.wait(&group.drained()).unwrap();
        assert!(values.iter().all(AsyncValueRef::is_available));
        assert_eq!((group.progress().done, group.progress().total), (4, 4));
    });
}

#[test]
fn they_are_cancelled_without_waiting_for_their_turn() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(2).max_blocking_threads(1);
        let device = builder.build().unwrap();
        let (group, limiter) = (TaskGroup::new(&device), Limiter::new(&device, 10));
        let (gate, drops) = (Gate::new(), Drops::new());
        let [first, second] = [(); 2].map(|()| gate.clone());
        let busy = [
            limiter.spawn(5, move || first.wait()),
            device.spawn_blocking(move || second.wait()),
        ];
        let each_kind = || {
            let [a, b] = [(); 2].map(|()| drops.token());
            [
                limiter.spawn_in(&group, 10, || drop(a)),
                group.spawn_blocking(|| drop(b)),
                group.timer(Duration::MAX),
            ]
        };
        let early = each_kind();
        let behind = limiter.spawn(5, || ());
        group.cancel();
        let late = each_kind();
        device.wait(&(group.drained(), behind)).unwrap();
        for member in early.iter().chain(&late) {
            assert_eq!(member.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
        }
        assert_eq!((drops.alive(), group.progress().done), (0, 6));
        gate.open();
        device.wait(&busy).unwrap();
        assert!(format!("{limiter:?}").contains("in_use: 0, held_back: 0"));
    });
}

#[test]
fn groups_whose_members_cancel_the_next_group_need_no_stack() {
    on_small_stack(|| {
        let builder = CpuDevice::builder().threads(2).stack_size(SMALL_STACK);
        let open = builder.build().unwrap();
        for device in [*open, pool(1).handle()] {
            let never = AsyncValueRef::<()>::allocate(device);
            let mut group = TaskGroup::new(device);
            let innermost = group.spawn_after(never.clone(), |()| ());
            for _ in 0..20_000 {
                let inner = std::mem::replace(&mut group, TaskGroup::new(device));
                let guard = OnDrop::new(move || inner.cancel());
                group.spawn_after(never.clone(), |()| drop(guard));
            }
            group.cancel();
            assert_eq!(error_kind(device.wait(&innermost)), ErrorKind::Cancelled);
        }

        let (limiter, gate) = (Limiter::new(&open, 1), Gate::new());
        let (held, mut group) = (gate.clone(), TaskGroup::new(&open));
        limiter.spawn(1, move || held.wait());
        let innermost = limiter.spawn_in(&group, 1, || ());
        for _ in 0..20_000 {
            let inner = std::mem::replace(&mut group, TaskGroup::new(&open));
            let guard = OnDrop::new(move || inner.cancel());
            limiter.spawn_in(&group, 1, || drop(guard));
        }
        group.cancel();
        assert_eq!(error_kind(open.wait(&innermost)), ErrorKind::Cancelled);
        gate.open();
    });
}

#[test]
fn a_timer_is_freed_once_neither_it_nor_its_group_can_be_seen() {
    watchdog(|| {
        let (device, hour) = (pool(1), Duration::from_secs(3600));
        let kept_value = TaskGroup::new(&device).timer(hour);
        let kept_group = TaskGroup::new(&device);
        drop(kept_group.timer(hour));
        let awaited = TaskGroup::new(&device);
        drop(awaited.timer(hour));
        let drained = awaited.drained();
        drop(awaited);
        for _ in 0..2000 {
            drop(TaskGroup::new(&device).timer(hour));
            assert!(device.stats().timers < 100);
        }
        asyncrt_tests::eventually("the rest are freed", || device.stats().timers == 3);
        assert!(!kept_value.is_ready() && !drained.is_ready());
        assert_eq!(kept_group.progress().done, 0);
    });
}

#[test]
#[cfg_attr(asyncrt_no_cache, ignore = "the last waiter leaks")]
fn closing_ends_a_waiter_that_always_sets_its_group_s_timer_again() {
    fn tick(group: TaskGroup, ticks: asyncrt_tests::Counter) {
        ticks.bump();
        let timer = group.timer(Duration::from_millis(1));
        timer.and_then_async(move |_| tick(group, ticks));
    }
    watchdog(|| {
        let (device, ticks) = (pool(2), asyncrt_tests::Counter::new());
        tick(TaskGroup::new(&device), ticks.clone());
        ticks.wait_for(3);
        device.shutdown().unwrap();
        assert!(ticks.get() > 512, "a short run of timers is left alone");
    });
}
