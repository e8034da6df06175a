//! Allocations and memory.

use std::future::ready;

use asyncrt::{AsyncValueRef, Memo, TaskGroup};
use asyncrt_tests::{CountingAllocator, alone, single_threaded};

use crate::common::settle;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

#[test]
fn a_hit_with_a_borrowed_key_allocates_nothing() {
    alone(|| {
        let device = single_threaded();
        let (memo, group) = (
            Memo::<String, u32>::new(&device, "m"),
            TaskGroup::new(&device),
        );
        device
            .wait(&memo.get_or_spawn("key", || ready(Ok(1))))
            .unwrap();
        let before = ALLOCATOR.read().allocations;
        assert_eq!(*memo.get_or_spawn("key", || ready(Ok(2))).get(), 1);
        assert_eq!(
            *memo.get_or_spawn_in(&group, "key", || ready(Ok(2))).get(),
            1
        );
        assert_eq!(ALLOCATOR.read().allocations, before);
    });
}

#[test]
fn a_group_forgets_finished_members_and_a_query_its_finished_awaits() {
    alone(|| {
        let device = single_threaded();
        let (memo, group) = (Memo::<u32, u32>::new(&device, "m"), TaskGroup::new(&device));
        let round = || {
            let input = AsyncValueRef::<u32>::allocate(&device);
            let awaited = input.clone();
            let first = memo.get_or_spawn_in(&group, &0, || async { Ok(*awaited.await?) });
            let second = memo.get_or_spawn_in(&group, &1, || async { Ok(*first.await?) });
            let third = group.spawn_after(second, |n| *n);
            settle(*device);
            input.emplace(1);
            device.wait(&third).unwrap();
            memo.retain(|_, _| false);
        };
        // One member stays suspended throughout.
        group.spawn_future::<()>(std::future::pending());
        (0..1000).for_each(|_| round());
        let before = ALLOCATOR.read().live_bytes;
        (0..10_000).for_each(|_| round());
        let grown = ALLOCATOR.read().live_bytes.saturating_sub(before);
        assert!(grown < 10_000, "grew by {grown} bytes");
    });
}
