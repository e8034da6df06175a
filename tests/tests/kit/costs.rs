//! Allocations and memory.

use std::future::ready;

use asyncrt::{AsyncValueRef, Limiter, Memo, TaskGroup};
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

#[test]
fn requests_that_are_cancelled_leave_nothing_behind() {
    alone(|| {
        let device = single_threaded();
        let (memo, limiter) = (
            Memo::<u32, u32>::new(&device, "m"),
            Limiter::new(&device, 1),
        );
        let (never, server) = (
            AsyncValueRef::<u32>::allocate(&device),
            TaskGroup::new(&device),
        );
        let stuck = || {
            let never = never.clone();
            async { Ok(*never.await?) }
        };
        memo.get_or_spawn_in(&server, &0, stuck);
        let round = |round: u32| {
            let request = TaskGroup::new(&device);
            memo.get_or_spawn_in(&request, &0, stuck);
            let own = memo.get_or_spawn_in(&request, &(2 * round + 1), stuck);
            let swallows = || async { Ok(own.await.map_or(0, |n| *n)) };
            let swallowed = memo.get_or_spawn(&(2 * round + 2), swallows);
            request.spawn_after(never.clone(), |_| ());
            settle(*device);
            (0..2).for_each(|_| drop(limiter.spawn_in(&request, 1, || ())));
            request.cancel();
            drop(server.drained());
            device.wait(&(request.drained(), swallowed)).unwrap();
        };
        (0..500).for_each(round);
        let before = ALLOCATOR.read().live_bytes;
        (500..5000).for_each(round);
        let grown = ALLOCATOR.read().live_bytes.saturating_sub(before);
        assert!(grown < 40_000, "grew by {grown} bytes");
    });
}

/// Between large futures that come and go, each small allocation that stays can keep a page resident.
#[test]
#[cfg(not(asyncrt_no_cache))]
fn the_results_of_large_futures_are_small_and_have_no_allocations_of_their_own() {
    alone(|| {
        const COUNT: usize = 10_000;
        let device = single_threaded();
        let (handle, memo) = (device.handle(), Memo::<usize, u8>::new(&device, "m"));
        let large = |data: [u8; 8192]| async move { Ok(std::hint::black_box(data)[0]) };
        let input = AsyncValueRef::create_ready(&device, 1);
        let kinds: [&dyn Fn(usize) -> AsyncValueRef<u8>; 2] =
            [&|key| memo.get_or_spawn(&key, || large([1; 8192])), &|_| {
                input.flat_map(move |&n| handle.spawn_future(large([n; 8192])))
            }];
        for make in kinds {
            let (before, mut kept) = (ALLOCATOR.read(), Vec::with_capacity(COUNT));
            for key in 0..COUNT {
                kept.push(make(key));
                assert_eq!(*device.wait(&kept[key]).unwrap(), 1);
            }
            let after = ALLOCATOR.read();
            let held =
                (after.allocations - before.allocations).saturating_sub(after.frees - before.frees);
            assert!(held < COUNT / 10, "{held} allocations");
            // The slab grows by one chunk of 2 MiB.
            let grown = after.live_bytes.saturating_sub(before.live_bytes);
            assert!(grown < 3 << 20, "{grown} bytes");
        }
    });
}
