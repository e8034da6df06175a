//! A memo's computations in a group.

use std::future::{Ready, pending, ready};

use asyncrt::{AsyncValueRef, Diagnostic, ErrorKind, Memo, TaskGroup};
use asyncrt_tests::{Drops, Gate, error_kind, on_each_device, on_each_pool};

#[test]
fn the_next_build_keeps_what_finished_and_repeats_what_was_cancelled() {
    on_each_device(|device| {
        let (memo, drops) = (Memo::<String, u32>::new(device, "m"), Drops::new());
        let first = TaskGroup::new(device);
        let done = memo.get_or_spawn_in(&first, "done", || ready(Ok(1)));
        device.wait(&done).unwrap();
        let token = drops.token();
        let stuck = memo.get_or_spawn_in(&first, "stuck", || async {
            let _token = token;
            pending().await
        });
        first.cancel();
        // The old value may well be pending still.
        assert!(memo.get("stuck").is_none());
        assert_eq!(memo.len(), 1);

        let second = TaskGroup::new(device);
        let values =
            ["done", "stuck"].map(|key| memo.get_or_spawn_in(&second, key, || ready(Ok(2))));
        assert_eq!(device.wait(&values).unwrap(), [&1, &2]);
        device.wait(&first.drained()).unwrap();
        assert_eq!(stuck.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
        assert_eq!(drops.alive(), 0);
        assert_eq!(*memo.get("stuck").unwrap().get(), 2);
        assert_eq!((first.progress().total, second.progress().total), (2, 1));
    });
}

#[test]
fn a_cancelled_computation_that_is_still_running_is_not_handed_out() {
    on_each_pool(|device| {
        let (memo, group) = (Memo::<u32, u32>::new(device, "m"), TaskGroup::new(device));
        let (started, finish) = (Gate::new(), Gate::new());
        let gates = (started.clone(), finish.clone());
        let old = memo.get_or_spawn_in(&group, &0, || async move {
            gates.0.open();
            gates.1.wait();
            Ok(1)
        });
        started.wait();
        group.cancel();
        let new = memo.get_or_spawn(&0, || ready(Ok(2)));
        finish.open();
        assert_eq!(device.wait(&(&old, &new)).unwrap(), (&1, &2));
        assert_eq!(*memo.get(&0).unwrap().get(), 2);
    });
}

#[test]
fn cancelled_is_forgotten_wherever_it_came_from() {
    on_each_device(|device| {
        let (memo, group) = (Memo::<u32, u32>::new(device, "m"), TaskGroup::new(device));
        let member = memo.get_or_spawn_in(&group, &0, pending);
        let user = memo.get_or_spawn(&1, || async { Ok(*member.await?) });
        let quitter = memo.get_or_spawn(&2, || ready(Err(Diagnostic::cancelled())));
        group.cancel();
        for value in [user, quitter] {
            assert_eq!(error_kind(device.wait(&value)), ErrorKind::Cancelled);
        }
        assert!(memo.is_empty() && memo.remove(&2).is_none());
        let again = memo.get_or_spawn(&1, || ready(Ok(5)));
        assert_eq!(*device.wait(&again).unwrap(), 5);
        memo.retain(|key, _| {
            assert_eq!(*key, 1, "only a live entry is shown");
            true
        });
    });
}

#[test]
fn a_cancelled_group_finds_values_and_starts_none() {
    on_each_device(|device| {
        let (memo, group) = (Memo::<u32, u32>::new(device, "m"), TaskGroup::new(device));
        memo.get_or_spawn(&0, || ready(Ok(1)));
        group.cancel();
        let ask = |key| memo.get_or_spawn_in(&group, &key, || -> Ready<_> { unreachable!() });
        assert_eq!(*device.wait(&ask(0)).unwrap(), 1);
        assert_eq!(error_kind(device.wait(&ask(1))), ErrorKind::Cancelled);
        assert_eq!(memo.len(), 1);
    });
}

#[test]
fn a_group_drains_past_a_panic_in_make_and_a_cycle() {
    on_each_device(|device| {
        let (memo, group) = (Memo::<u32, u32>::new(device, "m"), TaskGroup::new(device));
        let panicked = memo.get_or_spawn_in(&group, &0, || -> Ready<_> { panic!("in make") });
        let again = memo.clone();
        let cycle =
            memo.get_or_spawn_in(
                &group,
                &1,
                || async move { Ok(*again.get(&1).unwrap().await?) },
            );
        device.wait(&group.drained()).unwrap();
        let kind = |value: AsyncValueRef<u32>| value.diagnostic().unwrap().kind();
        assert_eq!(
            (kind(panicked), kind(cycle)),
            (ErrorKind::Panicked, ErrorKind::Cycle)
        );
        assert_eq!(group.progress().done, 2);
    });
}
