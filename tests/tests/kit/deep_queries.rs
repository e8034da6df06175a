//! Huge query graphs. Work that is quadratic in their size would trip the watchdog, and recursion
//! would overflow the small stacks.

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Memo, TaskGroup};
use asyncrt_tests::{DEEP, Drops, SMALL_STACK, alone, error_kind, on_small_stack, single_threaded};

use crate::common::{Graph, settle, sum_at_once};

/// Quicker, and still far more frames than a small stack holds.
const LONG: u32 = DEEP / 10;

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
    join_chain_in_order(LONG.next_power_of_two(), u32::trailing_zeros);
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
    const RUNGS: u32 = LONG / 2;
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

/// Each query awaits four of the 50 before it at once, when its turn comes. Nothing finishes until
/// all have. With `closed`, the first then awaits the last.
fn dense_graph(turn_of: fn(u32) -> u32, closed: bool) {
    const LEN: u32 = LONG / 5;
    alone(move || {
        let device = single_threaded();
        let memo = Memo::<u32, u32>::new(&device, "q");
        let turns: Vec<_> = (0..LEN)
            .map(|_| AsyncValueRef::<()>::allocate(&device))
            .collect();
        let (end, again) = (turns[0].clone(), memo.clone());
        let mut values = vec![memo.get_or_spawn(&0, || async move {
            end.await?;
            match closed {
                true => Ok(*again.get(&(LEN - 1)).unwrap().await?),
                false => Ok(0),
            }
        })];
        for key in 1..LEN {
            let back = [1, 2 + key % 7, 9 + key % 19, 28 + key % 23];
            let inputs = back.map(|back| values[key.saturating_sub(back) as usize].clone());
            let turn = turns[key as usize].clone();
            values.push(memo.get_or_spawn(&key, || async move {
                turn.await?;
                sum_at_once(inputs.into()).await
            }));
        }
        let mut order: Vec<_> = (1..LEN).collect();
        order.sort_by_key(|&key| turn_of(key));
        for key in order.into_iter().chain([0]) {
            device.wait(&device.spawn(|| ())).unwrap();
            turns[key as usize].clone().emplace(());
        }
        let result = device
            .wait(&values[LEN as usize - 1])
            .map_err(|error| error.kind());
        assert_eq!(
            result,
            if closed {
                Err(ErrorKind::Cycle)
            } else {
                Ok(&0)
            }
        );
    });
}

#[test]
fn a_dense_graph_gets_its_edges_in_a_scattered_order() {
    dense_graph(|key| key.wrapping_mul(0x9E37_79B9), false);
}

#[test]
fn a_dense_graph_is_stitched_together_from_its_middle_and_then_closed() {
    dense_graph(|key| u32::from(key % 2 == 0) * key.abs_diff(10_000), true);
}
