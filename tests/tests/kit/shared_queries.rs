//! Computations that several requests want.

use std::future::{Ready, pending};
use std::time::Duration;

use asyncrt::{AsyncValueRef, DeviceRef, Diagnostic, ErrorKind, Limiter, Memo, TaskGroup};
use asyncrt_tests::{
    Counter, Drops, error_kind, on_each_device, on_each_pool, single_threaded, watchdog,
};

use crate::common::{settle, sum_at_once};

/// Each key asks for its `imports` in the group that started it, and then awaits `source` and them.
#[derive(Clone)]
struct Project {
    memo: Memo<u32, u32>,
    imports: fn(u32) -> Vec<u32>,
    source: AsyncValueRef<u32>,
    futures: Drops,
}

impl Project {
    fn new(device: DeviceRef, imports: fn(u32) -> Vec<u32>) -> Self {
        Self {
            memo: Memo::new(device, "q"),
            imports,
            source: AsyncValueRef::allocate(device),
            futures: Drops::new(),
        }
    }

    fn ask(&self, group: &TaskGroup, key: u32) -> AsyncValueRef<u32> {
        self.memo.get_or_spawn_in(group, &key, || {
            let (this, group, token) = (self.clone(), group.clone(), self.futures.token());
            async move {
                let _token = token;
                let imports = (this.imports)(key).into_iter();
                let imports = imports.map(|key| this.ask(&group, key)).collect();
                Ok(*(&this.source).await? + sum_at_once(imports).await?)
            }
        })
    }
}

fn chain(key: u32) -> Vec<u32> {
    key.checked_sub(1).into_iter().collect()
}

#[test]
fn a_computation_and_what_it_needs_outlive_the_group_that_started_them() {
    on_each_device(|device| {
        for _ in 0..100 {
            let project = Project::new(device, chain);
            let [a, b] = [(); 2].map(|()| TaskGroup::new(device));
            let values = [&a, &b].map(|group| project.ask(group, 9));
            a.cancel();
            device.wait(&a.drained()).unwrap();
            assert_eq!(a.progress().done, a.progress().total);
            project.source.clone().emplace(1);
            assert_eq!(device.wait(&values).unwrap(), [&10, &10]);
            assert_eq!((project.futures.count(), project.memo.len()), (10, 10));
        }
    });
}

#[test]
fn the_last_group_to_be_cancelled_ends_it_and_waits_for_that() {
    on_each_device(|device| {
        for round in 0..60 {
            let project = Project::new(device, chain);
            let mut groups = [(); 3].map(|()| TaskGroup::new(device));
            let values = groups.each_ref().map(|group| project.ask(group, 9));
            groups.rotate_left(round % 3);
            for group in &groups {
                assert!(!values[0].is_ready());
                group.cancel();
                device.wait(&group.drained()).unwrap();
            }
            assert_eq!(values[0].diagnostic().unwrap().kind(), ErrorKind::Cancelled);
            assert_eq!((project.futures.alive(), project.memo.len()), (0, 0));
        }
    });
}

#[test]
fn only_what_nobody_else_needs_is_cancelled() {
    watchdog(|| {
        let device = single_threaded();
        let project = Project::new(*device, chain);
        let [a, b] = [(); 2].map(|()| TaskGroup::new(&device));
        let top = project.ask(&a, 9);
        settle(*device);
        let middle = project.ask(&b, 4);
        a.cancel();
        device.wait(&a.drained()).unwrap();
        assert_eq!((project.futures.alive(), project.memo.len()), (5, 5));
        project.source.clone().emplace(1);
        assert_eq!(*device.wait(&middle).unwrap(), 5);
        assert_eq!(error_kind(device.wait(&top)), ErrorKind::Cancelled);
    });
}

#[test]
fn a_caller_that_cannot_be_cancelled_keeps_it() {
    on_each_device(|device| {
        for drops_its_group in [false, true] {
            let (project, group) = (Project::new(device, chain), TaskGroup::new(device));
            project.ask(&group, 3);
            let value = match drops_its_group {
                true => project.ask(&TaskGroup::new(device), 3),
                false => (project.memo).get_or_spawn(&3, || -> Ready<_> { unreachable!() }),
            };
            group.cancel();
            project.source.clone().emplace(1);
            assert_eq!(*device.wait(&value).unwrap(), 4);
        }
    });
}

#[test]
fn computations_that_ask_for_each_other_do_not_keep_each_other_alive() {
    watchdog(|| {
        let device = single_threaded();
        let project = Project::new(*device, |key| vec![(key + 1) % 3, key]);
        let [a, b] = [(); 2].map(|()| TaskGroup::new(&device));
        let values = [project.ask(&a, 0), project.ask(&b, 1)];
        settle(*device);
        a.cancel();
        assert_eq!(project.memo.len(), 3);
        b.cancel();
        assert_eq!(error_kind(device.wait(&values)), ErrorKind::Cancelled);
        device.wait(&b.drained()).unwrap();
        assert_eq!(project.futures.alive(), 0);
    });
}

#[test]
fn a_computation_can_cancel_what_it_starts_in_a_group_of_its_own() {
    on_each_device(|device| {
        let (memo, request) = (Memo::<u32, u32>::new(device, "q"), TaskGroup::new(device));
        let again = memo.clone();
        let value = memo.get_or_spawn_in(&request, &0, || async move {
            let attempt = TaskGroup::new(device);
            let slow = again.get_or_spawn_in(&attempt, &1, pending);
            attempt.cancel();
            Ok(slow.await.map_or(7, |n| *n))
        });
        assert_eq!(*device.wait(&value).unwrap(), 7);
    });
}

#[test]
fn no_live_request_fails_while_others_come_and_go() {
    on_each_pool(|device| {
        for _ in 0..100 {
            let project = Project::new(device, |key| (key.saturating_sub(2)..key).collect());
            let start = Counter::new();
            let request = |key, cancel: bool| {
                start.meet(3);
                let ask = |_| {
                    let group = TaskGroup::new(device);
                    let value = project.ask(&group, key);
                    cancel.then(|| group.cancel());
                    (group, value)
                };
                (0..3).map(ask).collect::<Vec<_>>()
            };
            let live = std::thread::scope(|s| {
                s.spawn(|| request(6, true));
                s.spawn(|| request(4, true));
                request(5, false)
            });
            project.source.clone().emplace(1);
            for (_, value) in &live {
                assert_eq!(*device.wait(value).unwrap(), 20);
            }
        }
    });
}

type Value = AsyncValueRef<u32>;

/// The ways to start work in a group. Each gives the payload of the value, once that is ready.
const WAYS_TO_START: [fn(TaskGroup, Value) -> Value; 8] = [
    |group, gate| group.spawn_after(gate, |n| *n),
    |group, gate| group.spawn_future(async { Ok(*gate.await?) }),
    |group, gate| {
        group.clone().spawn_future(async move {
            let n = *gate.await?;
            Ok(*group.spawn(move || n).await?)
        })
    },
    // The member that starts the work ends before it.
    |group, gate| {
        let started = group.clone().spawn(move || group.spawn_after(gate, |n| *n));
        started.flat_map(Value::clone)
    },
    |group, gate| {
        let start = || group.spawn_after(gate.clone(), |n| *n);
        group.device().parallel(0..4).map(|_| start()).remove(3)
    },
    |group, gate| {
        group.clone().spawn_future(async move {
            let n = *gate.await?;
            group.timer(Duration::ZERO).await?;
            let limited = Limiter::new(group.device(), 1).spawn_in(&group, 1, move || n);
            Ok(*limited.await?)
        })
    },
    |group, gate| {
        let memo = Memo::<u32, u32>::new(group.device(), "inner");
        let ask = move |group| memo.get_or_spawn_in(&group, &0, || async { Ok(*gate.await?) });
        group
            .clone()
            .spawn(move || ask(group))
            .flat_map(Value::clone)
    },
    |group, gate| {
        let check = group.clone();
        group.try_spawn_after(gate, move |n| match check.is_cancelled() {
            true => Err(Diagnostic::cancelled()),
            false => Ok(*n),
        })
    },
];

/// Two groups want a computation that awaits what it starts in the first.
fn two_askers(gate: &Value, start: fn(TaskGroup, Value) -> Value) -> ([TaskGroup; 2], Value) {
    let device = gate.device();
    let memo = Memo::<u32, u32>::new(device, "q");
    let groups = [(); 2].map(|()| TaskGroup::new(device));
    let [_, value] = groups.each_ref().map(|group| {
        let (starter, gate) = (group.clone(), gate.clone());
        memo.get_or_spawn_in(
            group,
            &0,
            || async move { Ok(*start(starter, gate).await?) },
        )
    });
    (groups, value)
}

#[test]
fn the_members_that_a_computation_starts_outlive_the_group_as_it_does() {
    on_each_device(|device| {
        for (start, round) in WAYS_TO_START
            .into_iter()
            .flat_map(|way| (0..4).map(move |n| (way, n)))
        {
            let gate = Value::allocate(device);
            let ([a, _b], value) = two_askers(&gate, start);
            if round % 2 == 0 {
                _ = device.wait_timeout(&value, Duration::from_millis(1));
            }
            a.cancel();
            assert!(a.is_cancelled());
            device.wait(&a.drained()).unwrap();
            gate.emplace(7);
            assert_eq!(*device.wait(&value).unwrap(), 7);
        }
    });
}

#[test]
fn those_members_are_counted_and_end_with_the_last_group() {
    watchdog(|| {
        let device = single_threaded();
        for start in WAYS_TO_START {
            let gate = Value::allocate(&device);
            let ([a, b], value) = two_askers(&gate, start);
            settle(*device);
            assert!(a.progress().total > 1);
            for group in [a, b] {
                assert!(!value.is_ready());
                group.cancel();
                device.wait(&group.drained()).unwrap();
                assert_eq!(group.progress().done, group.progress().total);
            }
            assert_eq!(value.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
            assert!(gate.is_unique());
        }
    });
}

#[test]
fn a_member_that_outlasts_its_computation_is_the_groups() {
    on_each_device(|device| {
        let (memo, group) = (Memo::<u32, Value>::new(device, "q"), TaskGroup::new(device));
        let starter = group.clone();
        let start = || async move { Ok(starter.spawn_future(pending())) };
        let started = memo.get_or_spawn_in(&group, &0, start);
        let member = device.wait(&started).unwrap();
        let drained = group.drained();
        assert!(!drained.is_ready());
        group.cancel();
        device.wait(&drained).unwrap();
        assert_eq!(member.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
    });
}
