//! Memo computations that await one another in a cycle.

use std::fmt;
use std::future::ready;

use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind, Memo};
use asyncrt_tests::{
    Counter, Drops, error_kind, leak_checked, on_each_device, pool, seeded, single_threaded,
    watchdog,
};
use proptest::collection::vec;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::common::{Graph, poll_once, settle};

fn message<T: Send + Sync + 'static>(device: DeviceRef, value: &AsyncValueRef<T>) -> String {
    let error = device.wait(value).err().expect("the query fails");
    assert_eq!(error.kind(), ErrorKind::Cycle, "{error}");
    error.message().to_owned()
}

#[test]
fn a_query_that_awaits_itself() {
    on_each_device(|device| {
        let graph = Graph::new(device, |key| vec![key]);
        assert_eq!(
            message(device, &graph.get(4)),
            "dependency cycle: q(4) -> q(4)"
        );
        assert_eq!(graph.futures.alive(), 0);
    });
}

#[test]
fn the_text_does_not_depend_on_where_the_cycle_is_entered() {
    fn check(device: DeviceRef) {
        // 0 only leads into the cycle. As text, 10 sorts before 2.
        let next = |key| match key {
            0 | 10 => vec![9],
            9 => vec![2],
            _ => vec![10],
        };
        let graph = Graph::new(device, next);
        let enter = |key| {
            let graph = graph.clone();
            device.spawn_future(async move { Ok(*graph.get(key).await?) })
        };
        for value in [2, 0, 9, 10].map(enter) {
            let text = "dependency cycle: q(10) -> q(9) -> q(2) -> q(10)";
            assert_eq!(message(device, &value), text);
            let keys = value.diagnostic().unwrap().cycle_keys::<u32>();
            assert_eq!(keys.copied().collect::<Vec<_>>(), [10, 9, 2]);
        }
        assert_eq!((graph.futures.count(), graph.futures.alive()), (4, 0));
    }
    on_each_device(|device| (0..200).for_each(|_| check(device)));
    watchdog(|| (0..100).for_each(|seed| check(*seeded(seed))));
}

#[test]
fn a_cycle_across_memos_and_devices() {
    on_each_device(|device| {
        let other = pool(1);
        let types = Memo::<String, u32>::new(device, "type_of");
        let values = Memo::<u8, String>::new(&other, "eval");
        let type_of = types.get_or_spawn("N", || {
            let (types, values) = (types.clone(), values.clone());
            async move {
                let eval = values.get_or_spawn(&3, || async move {
                    Ok(types.get("N").unwrap().await?.to_string())
                });
                Ok(eval.await?.len() as u32)
            }
        });
        let text = r#"dependency cycle: eval(3) -> type_of("N") -> eval(3)"#;
        assert_eq!(message(device, &type_of), text);
        assert_eq!(message(device, &values.get(&3).unwrap()), text);
        let error = type_of.diagnostic().unwrap();
        assert!(error.cycle_keys::<String>().eq(["N"]) && error.cycle_keys::<u8>().eq(&[3]));
    });
}

#[test]
fn no_member_can_swallow_the_error_and_an_outsider_can() {
    fn lenient(memo: &Memo<u32, u32>, drops: &Drops, key: u32) -> AsyncValueRef<u32> {
        memo.get_or_spawn(&key, || {
            let (memo, drops, token) = (memo.clone(), drops.clone(), drops.token());
            async move {
                let _token = token;
                let mut next = lenient(&memo, &drops, (key + 1) % 4).into_future();
                // The second poll comes just after the one that may close the cycle.
                if poll_once(&mut next).await {
                    _ = next.await;
                }
                Ok(key)
            }
        })
    }
    on_each_device(|device| {
        for _ in 0..300 {
            let (memo, drops) = (Memo::new(device, "q"), Drops::new());
            let values = [7, 0, 1, 2, 3].map(|key| lenient(&memo, &drops, key));
            assert_eq!(*device.wait(&values[0]).unwrap(), 7);
            for member in &values[1..] {
                assert_eq!(error_kind(device.wait(member)), ErrorKind::Cycle);
            }
            assert_eq!(drops.alive(), 0);
        }
    });
}

#[test]
fn two_workers_close_one_cycle_at_once() {
    watchdog(|| {
        let device = pool(2);
        for _ in 0..1000 {
            let (memo, both) = (Memo::<u32, u32>::new(&device, "q"), Counter::new());
            let values = [0, 1].map(|key| {
                let (again, both) = (memo.clone(), both.clone());
                memo.get_or_spawn(&key, || async move {
                    both.meet(2);
                    Ok(*again.get(&(1 - key)).unwrap().await?)
                })
            });
            for value in &values {
                assert_eq!(
                    message(*device, value),
                    "dependency cycle: q(0) -> q(1) -> q(0)"
                );
            }
        }
    });
}

#[test]
fn an_await_that_was_given_up_closes_no_cycle() {
    on_each_device(|device| {
        let memo = Memo::<u32, u32>::new(device, "q");
        let (gave_up, go_on) = AsyncValueRef::<()>::promise(device);
        let (looked, finish) = AsyncValueRef::<()>::promise(device);
        let again = memo.clone();
        let second = memo.get_or_spawn(&1, || async move {
            go_on.await?;
            let mut first = again.get(&0).unwrap().into_future();
            assert!(poll_once(&mut first).await);
            looked.emplace(());
            Ok(*first.await? + 1)
        });
        let mut glance = second.clone().into_future();
        memo.get_or_spawn(&0, || async move {
            assert!(poll_once(&mut glance).await);
            drop(glance);
            gave_up.emplace(());
            finish.await?;
            Ok(1)
        });
        assert_eq!(*device.wait(&second).unwrap(), 2);
    });
}

#[test]
fn an_await_belongs_to_the_query_that_polled_it_last() {
    watchdog(|| {
        let device = single_threaded();
        let memo = Memo::<u32, u32>::new(&device, "q");
        let (start, go_on) = AsyncValueRef::<()>::promise(&device);
        let again = memo.clone();
        let awaited = memo.get_or_spawn(&0, || async move {
            go_on.await?;
            Ok(*again.get(&1).unwrap().await?)
        });
        let (again, mut wanted) = (memo.clone(), awaited.clone().into_future());
        memo.get_or_spawn(&1, || async move {
            assert!(poll_once(&mut wanted).await);
            Ok(*again
                .get_or_spawn(&2, || async { Ok(*wanted.await?) })
                .await?)
        });
        settle(*device);
        start.emplace(());
        let text = "dependency cycle: q(0) -> q(1) -> q(2) -> q(0)";
        assert_eq!(message(*device, &awaited), text);
    });
}

#[test]
fn a_future_that_runs_on_top_of_a_waiting_query_is_not_that_query() {
    watchdog(|| {
        let owner = single_threaded();
        let (device, memo) = (*owner, Memo::<u32, u32>::new(&owner, "q"));
        let again = memo.clone();
        let value = memo.get_or_spawn(&0, || async move {
            let (polled, go_on) = AsyncValueRef::<()>::promise(device);
            device.spawn_future(async move {
                let mut query = again.get(&0).unwrap().into_future();
                assert!(poll_once(&mut query).await);
                polled.emplace(());
                query.await
            });
            device.wait(&go_on)?;
            Ok(1)
        });
        assert_eq!(*device.wait(&value).unwrap(), 1);
    });
}

/// A key whose text is chosen by the test, and panics if it is empty.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shown(usize, &'static str);

impl fmt::Debug for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        assert!(!self.1.is_empty(), "this key has no text");
        f.write_str(self.1)
    }
}

fn shown(memo: &Memo<Shown, u32>, cycle: &'static [&str], at: usize) -> AsyncValueRef<u32> {
    memo.get_or_spawn(&Shown(at, cycle[at]), || {
        let memo = memo.clone();
        async move { Ok(*shown(&memo, cycle, (at + 1) % cycle.len()).await?) }
    })
}

#[test]
fn keys_that_print_alike_still_give_one_text() {
    on_each_device(|device| {
        for entry in 0..5 {
            let value = shown(&Memo::new(device, ""), &["a", "c", "a", "b", "a"], entry);
            let text = "dependency cycle: (a) -> (a) -> (c) -> (a) -> (b) -> (a)";
            assert_eq!(message(device, &value), text);
        }
    });
}

#[test]
fn a_key_that_cannot_be_printed_does_not_hide_the_cycle() {
    on_each_device(|device| {
        let value = shown(&Memo::new(device, "q"), &["x", ""], 0);
        assert!(message(device, &value).contains("q(x) -> q(a key whose `Debug` panicked)"));
    });
}

#[test]
fn cycles_leak_nothing_even_on_a_closed_device() {
    leak_checked(|| {
        let open = pool(2);
        for device in [*open, pool(1).handle()] {
            let graph = Graph::new(device, |key| vec![(key + 1) % 5, (key + 2) % 5]);
            for value in [0, 1, 2, 3, 4].map(|key| graph.get(key)) {
                message(device, &value);
            }
            assert_eq!(graph.futures.alive(), 0);
            let fine = graph.memo.get_or_spawn(&9, || ready(Ok(1)));
            device.wait(&fine).unwrap();
        }
    });
}

/// What [`Graph`] gives for `key`, or `None` if that leads to a cycle.
fn serial(edges: &[Vec<u32>], key: u32, path: &mut Vec<u32>) -> Option<u32> {
    if path.contains(&key) {
        return None;
    }
    path.push(key);
    let inputs = edges[key as usize].iter();
    let sum: Option<u32> = inputs.map(|&next| serial(edges, next, path)).sum();
    path.pop();
    Some(sum? + 1)
}

#[test]
fn in_any_graph_just_the_queries_that_reach_a_cycle_fail_and_name_a_real_one() {
    const KEYS: u32 = 12;
    watchdog(|| {
        let config = Config {
            cases: 400,
            failure_persistence: None,
            ..Config::default()
        };
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let workers = pool(4);
        let graphs = (vec(vec(0..KEYS, 0..4), KEYS as usize), 0..KEYS, 0..u64::MAX);
        let check = |(mut edges, backward, seed): (Vec<Vec<u32>>, u32, u64)| {
            // Only some queries may await earlier ones, so that many graphs have few cycles or none.
            for (key, inputs) in (0..).zip(&mut edges) {
                inputs.retain(|&next| next > key || key < backward);
            }
            let (seeded, single) = (seeded(seed), single_threaded());
            for device in [*workers, *seeded, *single] {
                let copy = edges.clone();
                let graph = Graph::new(device, move |key| copy[key as usize].clone());
                let values: Vec<_> = (0..KEYS).map(|key| graph.get(key)).collect();
                for (key, value) in (0..).zip(&values) {
                    let result = device.wait(value).copied();
                    assert_eq!(result.clone().ok(), serial(&edges, key, &mut Vec::new()));
                    let Err(error) = result else { continue };
                    let cycle: Vec<u32> = error.cycle_keys().copied().collect();
                    assert!(!cycle.is_empty(), "{error}");
                    for (&from, to) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                        assert!(edges[from as usize].contains(to), "{error}");
                        assert_eq!(message(device, &values[from as usize]), error.message());
                    }
                }
                assert_eq!(graph.futures.alive(), 0);
            }
            Ok(())
        };
        TestRunner::new_with_rng(config, rng)
            .run(&graphs, check)
            .unwrap();
    });
}
