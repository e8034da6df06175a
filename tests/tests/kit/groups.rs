//! Task groups.

use std::future::pending;
use std::sync::OnceLock;
use std::thread;

use asyncrt::{AnyAsyncValueRef, AsyncValueRef, CpuDevice, ErrorKind, TaskGroup};
use asyncrt_tests::{
    Counter, Drops, Gate, OnDrop, SMALL_STACK, error_kind, in_task, leak_checked, on_each_device,
    on_each_pool, on_small_stack, pool, single_threaded, watchdog,
};

use crate::common::settle;

fn counts(group: &TaskGroup) -> (usize, usize) {
    let progress = group.progress();
    (progress.done, progress.total)
}

fn is_cancelled<T>(value: &AsyncValueRef<T>) -> bool {
    value.diagnostic().map(|error| error.kind()) == Some(ErrorKind::Cancelled)
}

/// Starts a member of each kind, which counts in `ran` if it runs. `input` feeds the last three.
fn each_kind(
    group: &TaskGroup,
    drops: &Drops,
    ran: &Counter,
    input: impl Fn() -> AsyncValueRef<u32>,
) -> [AsyncValueRef<usize>; 5] {
    let [a, b, c, d, e] = [(); 5].map(|()| {
        let (token, ran) = (drops.token(), ran.clone());
        move || {
            drop(token);
            ran.bump()
        }
    });
    let awaited = input();
    [
        group.spawn(a),
        group.spawn_future(async { Ok(b()) }),
        group.spawn_future(async { awaited.await.map(|_| c()) }),
        group.spawn_after((input(), input()), |_| d()),
        group.map_owned(input(), |_| e()),
    ]
}

#[test]
fn members_run_and_a_drained_group_can_be_used_again() {
    on_each_device(|device| {
        let (group, drops, ran) = (TaskGroup::new(device), Drops::new(), Counter::new());
        assert!(group.drained().is_available());
        for round in 1..=500 {
            let members = each_kind(&group, &drops, &ran, || device.spawn(|| 1));
            device.wait(&group.drained()).unwrap();
            assert!(members.iter().all(|it| it.is_available() && it.is_unique()));
            assert_eq!((counts(&group), drops.alive()), ((round * 5, round * 5), 0));
        }
    });
}

#[test]
fn members_that_have_not_started_never_do() {
    watchdog(|| {
        let device = single_threaded();
        let (group, drops, ran) = (TaskGroup::new(&device), Drops::new(), Counter::new());
        let ready = || AsyncValueRef::create_ready(&device, 1);
        let early = each_kind(&group, &drops, &ran, ready);
        assert_eq!((counts(&group), group.is_cancelled()), ((0, 5), false));
        group.clone().cancel();
        let late = each_kind(&group, &drops, &ran, ready);
        device.wait(&group.drained()).unwrap();
        assert!(group.is_cancelled() && early.iter().chain(&late).all(is_cancelled));
        assert_eq!((counts(&group), drops.alive(), ran.get()), ((10, 10), 0, 0));
    });
}

#[test]
fn members_whose_inputs_never_arrive_are_cancelled_and_let_go_of_them() {
    on_each_device(|device| {
        let (group, drops, ran) = (TaskGroup::new(device), Drops::new(), Counter::new());
        let input = AsyncValueRef::<u32>::allocate(device);
        let members = each_kind(&group, &drops, &ran, || input.clone());
        device.wait(&members[..2]).unwrap();
        let drained = group.drained();
        assert_eq!((counts(&group), drained.is_ready()), ((2, 5), false));
        group.cancel();
        device.wait(&drained).unwrap();
        assert!(members[2..].iter().all(is_cancelled));
        assert_eq!((drops.alive(), ran.get()), (0, 2));
        input.clone().emplace(3);
        assert_eq!(input.try_unwrap().unwrap(), 3);
    });
}

#[test]
fn a_running_member_sees_the_cancel_and_keeps_its_result() {
    watchdog(|| {
        let device = pool(3);
        let (group, started, finish) = (TaskGroup::new(&device), Counter::new(), Gate::new());
        let [a, b, c] = [(); 3].map(|()| {
            let (group, started, finish) = (group.clone(), started.clone(), finish.clone());
            move || {
                started.bump();
                finish.wait();
                group.is_cancelled()
            }
        });
        let kept = [group.spawn(a), group.spawn_future(async move { Ok(b()) })];
        let suspends = group.spawn_future::<()>(async move {
            c();
            pending().await
        });
        started.wait_for(3);
        group.cancel();
        let drained = group.drained();
        assert!(!drained.is_ready());
        finish.open();
        device.wait(&drained).unwrap();
        assert!(*kept[0].get() && *kept[1].get() && is_cancelled(&suspends));
    });
}

#[test]
fn an_input_that_arrives_after_the_cancel_starts_nothing() {
    on_each_pool(|device| {
        for _ in 0..3000 {
            let (group, input) = (TaskGroup::new(device), AsyncValueRef::allocate(device));
            let member = group.spawn_after(input.clone(), |_: &u32| ());
            group.cancel();
            input.emplace(1);
            assert_eq!(error_kind(device.wait(&member)), ErrorKind::Cancelled);
        }
    });
}

#[test]
fn inputs_of_every_shape_arrive_in_place() {
    static BORROWED: OnceLock<AsyncValueRef<u32>> = OnceLock::new();
    on_each_device(|device| {
        let number = |n: u32| device.spawn(move || n);
        let inputs = (
            number(1),
            BORROWED.get_or_init(|| number(2)),
            [number(3), AsyncValueRef::create_ready(device, 4)],
            (),
            vec![number(5), number(6), number(7)],
            AnyAsyncValueRef::from(number(8)),
        );
        let all = TaskGroup::new(device).spawn_after(inputs, |(a, b, [c, d], (), rest, any)| {
            [*a, *b, *c, *d, rest[0], rest[1], rest[2], *any.get::<u32>()]
        });
        assert_eq!(device.wait_owned(all).unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
    });
}

#[test]
fn a_member_gets_its_first_error_by_position_once_all_inputs_are_ready() {
    watchdog(|| {
        let device = single_threaded();
        let inputs = [(); 3].map(|()| AsyncValueRef::<u32>::allocate(&device));
        let member = TaskGroup::new(&device).spawn_after(inputs.clone(), |_| ());
        let [first, second, third] = inputs;
        third.set_to_error("third");
        second.set_to_error("second");
        settle(*device);
        assert!(!member.is_ready());
        first.emplace(1);
        assert_eq!(device.wait(&member).unwrap_err().message(), "second");
    });
}

#[test]
fn a_member_does_not_keep_its_input_alive() {
    on_each_device(|device| {
        let (group, input) = (
            TaskGroup::new(device),
            AsyncValueRef::<u32>::allocate(device),
        );
        let member = group.spawn_after(input.clone(), |_| ());
        assert_eq!(input.ref_count(), 1);
        drop(input);
        assert_eq!(error_kind(device.wait(&member)), ErrorKind::Abandoned);
    });
}

#[test]
fn a_pipeline_of_members_moves_its_payload() {
    on_each_device(|device| {
        let group = TaskGroup::new(device);
        let mut module = group.spawn(Vec::new);
        for pass in 0..2000 {
            module = group.map_owned(module, move |mut passes| {
                passes.push(pass);
                passes
            });
        }
        let shared = group.try_map_owned(module.clone(), Ok);
        assert_eq!(error_kind(device.wait(&shared)), ErrorKind::Shared);
        assert!(device.wait_owned(module).unwrap().into_iter().eq(0..2000));
    });
}

#[test]
fn panics_in_members_and_in_their_destructors_leave_the_group_whole() {
    on_each_device(|device| {
        let group = TaskGroup::new(device);
        let bomb = || OnDrop::new(|| panic!("in a destructor"));
        let (never, first, second) = (AsyncValueRef::<u32>::allocate(device), bomb(), bomb());
        let ran: [AsyncValueRef<()>; 3] = [
            group.spawn(|| panic!("in a closure")),
            group.spawn_after((), |()| panic!("in a join")),
            group.spawn_future(async { panic!("in a future") }),
        ];
        let dropped = [
            group.spawn_after(never.clone(), move |_| drop(first)),
            group.spawn_future(async move {
                let _bomb = second;
                pending().await
            }),
        ];
        device.wait(&ran).unwrap_err();
        group.cancel();
        device.wait(&group.drained()).unwrap();
        for member in ran.iter().chain(&dropped) {
            assert_eq!(member.diagnostic().unwrap().kind(), ErrorKind::Panicked);
        }
        assert_eq!(counts(&group), (5, 5));
    });
}

#[test]
fn drained_waits_for_members_that_members_add() {
    fn grow(group: &TaskGroup, depth: u32) {
        let again = group.clone();
        group.spawn(move || (0..depth.min(1) * 2).for_each(|_| grow(&again, depth - 1)));
    }
    on_each_device(|device| {
        let group = TaskGroup::new(device);
        grow(&group, 9);
        device.wait(&group.drained()).unwrap();
        assert_eq!(counts(&group), (1023, 1023));
    });
}

#[test]
fn a_waiting_worker_runs_a_member_itself() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(1).max_spare_threads(0);
        let owner = builder.build().unwrap();
        let (device, group) = (*owner, TaskGroup::new(&owner));
        let same_thread = in_task(device, move || {
            let there = device.wait_owned(group.spawn(|| thread::current().id()));
            there.unwrap() == thread::current().id()
        });
        assert!(same_thread);
    });
}

#[test]
fn dropping_a_group_cancels_nothing_and_leaks_nothing() {
    leak_checked(|| {
        let device = single_threaded();
        let group = TaskGroup::new(&device);
        let (promise, input) = AsyncValueRef::<u32>::promise(&device);
        let goes_on = group.spawn_after(input, |n| n + 1);
        let stuck = group.spawn_future::<()>(pending());
        settle(*device);
        assert!(!stuck.is_ready());
        let unpolled = group.spawn_future::<()>(pending());
        let drained = group.drained();
        drop(group);
        promise.emplace(1);
        device.wait(&drained).unwrap();
        assert_eq!(*goes_on.get(), 2);
        for member in [stuck, unpolled] {
            assert_eq!(member.diagnostic().unwrap().kind(), ErrorKind::Abandoned);
        }
    });
}

#[test]
fn a_long_chain_of_members_is_cancelled_on_a_small_stack() {
    on_small_stack(|| {
        let builder = CpuDevice::builder().threads(2).stack_size(SMALL_STACK);
        let open = builder.build().unwrap();
        for device in [*open, pool(1).handle()] {
            let (group, never) = (
                TaskGroup::new(device),
                AsyncValueRef::<u32>::allocate(device),
            );
            let last = (0..100_000).fold(never.clone(), |link, _| group.map_owned(link, |n| n));
            group.cancel();
            device.wait(&group.drained()).unwrap();
            assert!(is_cancelled(&last));
        }
    });
}

#[test]
fn a_member_that_fails_fast_succeeds_fails_or_is_cancelled() {
    asyncrt_tests::on_each_device(|device| {
        let group = TaskGroup::new(device);
        let (promise, slow) = AsyncValueRef::<u32>::promise(device);
        let (ready, later) = (AsyncValueRef::create_ready(device, 1), device.spawn(|| 2));
        let inputs = (later, ready.clone(), device.spawn(|| "three"));
        let all = group.spawn_after_fail_fast(inputs, |(a, b, c)| format!("{a} {b} {c}"));
        assert_eq!(device.wait_owned(all).unwrap(), "2 1 three");

        let broken = device.try_spawn::<u32>(|| Err("broken".into()));
        let failed = group.try_spawn_after_fail_fast([slow.clone(), broken], |_| Ok(0));
        assert_eq!(device.wait(&failed).unwrap_err().message(), "broken");

        let stale = group.spawn_after_fail_fast([ready, slow.clone()], |_| 0);
        group.cancel();
        device.wait(&group.drained()).unwrap();
        assert_eq!(stale.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
        promise.emplace(0);
        assert!(slow.is_unique());
    });
}
