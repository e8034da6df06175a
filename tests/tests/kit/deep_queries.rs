//! Huge query graphs. Work that is quadratic in their size would trip the watchdog, and recursion
//! would overflow the small stacks.

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Memo, TaskGroup};
use asyncrt_tests::{DEEP, Drops, SMALL_STACK, alone, error_kind, on_small_stack, single_threaded};

use crate::common::{Graph, settle};

/// Quicker, and still far more frames than a small stack holds.
const LONG: u32 = 100_000;

fn on_small_stacks(test: impl FnOnce(DeviceRef) + Send + 'static) {
    alone(|| {
        on_small_stack(|| {
            let builder = CpuDevice::builder().threads(2).stack_size(SMALL_STACK);
            test(*builder.build().unwrap());
        });
        assert_eq!(asyncrt::live_values().unwrap_or(0), 0, "values leaked");
    });
}

/// Each payload owns the value before it.
struct Link(Option<AsyncValueRef<Link>>);

/// `end` gives the value that query 0 awaits, if any.
fn chain(
    memo: &Memo<u32, Link>,
    group: &TaskGroup,
    key: u32,
    end: impl FnOnce() -> Option<AsyncValueRef<Link>> + Send + 'static,
) -> AsyncValueRef<Link> {
    memo.get_or_spawn_in(group, &key, || {
        let (memo, group) = (memo.clone(), group.clone());
        async move {
            let next = match key {
                0 => end(),
                _ => Some(chain(&memo, &group, key - 1, end)),
            };
            let Some(next) = next else {
                return Ok(Link(None));
            };
            Ok(Link(Some(next.await?.into_inner())))
        }
    })
}

#[test]
fn a_chain_completes_and_is_dropped() {
    on_small_stacks(|device| {
        let memo = Memo::new(device, "q");
        let top = chain(&memo, &TaskGroup::new(device), DEEP, || None);
        let links = std::iter::successors(device.wait(&top).ok(), |link| {
            link.0.as_ref().map(AsyncValueRef::get)
        });
        assert_eq!(links.count(), DEEP as usize + 1);
        drop(memo);
        drop(top);
    });
}

#[test]
fn a_chain_is_abandoned() {
    on_small_stacks(|device| {
        let end = move || Some(AsyncValueRef::allocate(device));
        let top = chain(&Memo::new(device, "q"), &TaskGroup::new(device), LONG, end);
        assert_eq!(error_kind(device.wait(&top)), ErrorKind::Abandoned);
    });
}

#[test]
fn a_chain_is_cancelled() {
    on_small_stacks(|device| {
        let (memo, group) = (Memo::new(device, "q"), TaskGroup::new(device));
        let (canceller, never) = (group.clone(), AsyncValueRef::allocate(device));
        let input = never.clone();
        let top = chain(&memo, &group, LONG, move || {
            canceller.cancel();
            Some(input)
        });
        device.wait(&group.drained()).unwrap();
        assert_eq!(top.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
        assert!(memo.is_empty() && never.is_unique());
    });
}

#[test]
fn a_chain_closes_into_a_cycle() {
    on_small_stacks(|device| {
        let (memo, group) = (Memo::new(device, "q"), TaskGroup::new(device));
        let again = memo.clone();
        let top = chain(&memo, &group, DEEP, move || again.get(&DEEP));
        device.wait(&group.drained()).unwrap();
        let keys = top.diagnostic().unwrap().cycle_keys::<u32>().copied();
        assert!(keys.eq([0].into_iter().chain((1..=DEEP).rev())));
    });
}

/// Makes a chain of suspended queries, whose edges appear a batch at a time.
fn join_chain_in_order(len: u32, batch_of: fn(u32) -> u32) {
    alone(move || {
        let device = single_threaded();
        let memo = Memo::<u32, u32>::new(&device, "q");
        let mut batches = std::collections::BTreeMap::new();
        let (end, last) = AsyncValueRef::promise(&device);
        let mut next = memo.get_or_spawn(&0, || async { Ok(*last.await?) });
        for key in 1..len {
            let turn = batches.entry(batch_of(key));
            let turn = turn
                .or_insert_with(|| AsyncValueRef::<()>::allocate(&device))
                .clone();
            next = memo.get_or_spawn(&key, || async {
                turn.await?;
                Ok(*next.await? + 1)
            });
        }
        settle(*device);
        for turn in batches.into_values() {
            turn.emplace(());
            settle(*device);
        }
        end.emplace(1);
        assert_eq!(*device.wait(&next).unwrap(), len);
    });
}

#[test]
fn a_chain_grows_at_its_waiting_end() {
    join_chain_in_order(LONG, |key| key);
}

#[test]
fn a_chain_is_joined_from_halves_of_equal_length() {
    join_chain_in_order(1 << 17, u32::trailing_zeros);
}

#[test]
fn a_long_chain_takes_on_pairs_at_both_ends() {
    join_chain_in_order(LONG, |key| u32::from(key % 2 == 0) * key.abs_diff(LONG / 2));
}

#[test]
fn many_queries_await_one_that_awaits_a_long_chain() {
    on_small_stacks(|device| {
        let (memo, futures) = (Memo::new(device, "q"), Drops::new());
        let (end, last) = AsyncValueRef::promise(device);
        let (built, whole) = AsyncValueRef::<()>::promise(device);
        let top = chain(&memo, &TaskGroup::new(device), LONG, || {
            built.emplace(());
            Some(last)
        });
        device.wait(&whole).unwrap();
        let users = Memo::new(device, "user");
        let use_top = |key| {
            let (top, token) = (top.clone(), futures.token());
            users.get_or_spawn(&key, || async move { top.await.map(|_| drop(token)) })
        };
        let values: Vec<_> = (0..LONG).map(use_top).collect();
        end.emplace(Link(None));
        device.wait(&values).unwrap();
        assert_eq!(futures.count(), LONG as usize);
    });
}

#[test]
fn a_ladder_with_exponentially_many_paths_closes_into_a_cycle() {
    const RUNGS: u32 = 50_000;
    on_small_stacks(|device| {
        let graph = Graph::new(device, |key| vec![(key + 1) % RUNGS, (key + 2) % RUNGS]);
        let values: Vec<_> = (0..RUNGS).map(|key| graph.get(key)).collect();
        for value in &values {
            assert_eq!(error_kind(device.wait(value)), ErrorKind::Cycle);
        }
    });
}

#[test]
fn keys_that_own_the_previous_query_are_dropped_in_a_loop() {
    #[derive(Clone, Debug)]
    struct Key(
        u32,
        #[expect(dead_code)] Option<asyncrt::AsyncValueRef<u32>>,
    );
    impl PartialEq for Key {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }
    impl Eq for Key {}
    impl std::hash::Hash for Key {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }
    asyncrt_tests::on_small_stack(|| {
        let device = asyncrt_tests::single_threaded();
        let memo = asyncrt::Memo::new(&device, "link");
        let link =
            |previous, n| Some(memo.get_or_spawn(&Key(n, previous), || async move { Ok(n) }));
        let last = (0..50_000).fold(None, link).unwrap();
        device.shutdown().unwrap();
        drop(memo);
        assert_eq!(last.try_get(), Some(&49_999));
    });
}
