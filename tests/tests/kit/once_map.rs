//! The memo table for plain functions.

use std::sync::Mutex;
use std::thread;

use asyncrt::{CpuDevice, DeviceRef, Diagnostic, ErrorKind, OnceMap, Result};
use asyncrt_tests::{
    Counter, Drops, Gate, error_kind, on_each_device, on_each_pool, on_small_stack, pool, seeded,
    watchdog,
};
use proptest::collection::vec;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

type Map = OnceMap<u32, u32>;

#[test]
fn keys_and_values_borrow_and_live_as_long_as_the_table() {
    let (text, drops) = (String::from("one two one"), Drops::new());
    let map = OnceMap::new("tail");
    let tail = |word| map.get_or_compute(&word, || Ok((&text[word_len(word)..], drops.token())));
    fn word_len(word: &str) -> usize {
        word.len()
    }
    let tails: Vec<_> = text.split(' ').map(|word| tail(word).unwrap()).collect();
    assert!(std::ptr::eq(tails[0], tails[2]) && tails[1].0 == " two one");
    assert!(map.get("two").is_some() && map.get("six").is_none());
    assert_eq!((map.len(), map.iter().count(), drops.alive()), (2, 2, 2));
    drop(map);
    assert_eq!(drops.alive(), 0);
}

#[test]
fn errors_and_panics_are_remembered() {
    let map = OnceMap::<String, u32>::new("m");
    _ = map.get_or_compute("error", || Err("no good".into()));
    let line = line!() + 1;
    _ = map.get_or_compute("panic", || panic!("oh"));
    let again = |key| map.get_or_compute::<str>(key, || Ok(0)).unwrap_err();
    assert_eq!(again("error").message(), "no good");
    let report = format!("{:?}", again("panic"));
    for part in ["Panicked", r#"m("panic")"#, &format!("{}:{line}:", file!())] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_passing_failure_ends_its_callers_and_is_forgotten() {
    let map = Map::new("m");
    let swallows = || {
        _ = map.get_or_compute(&1, || Err(Diagnostic::cancelled()));
        let later = map.get_or_compute(&2, || unreachable!());
        assert_eq!(error_kind(later), ErrorKind::Cancelled);
        Ok(0)
    };
    assert_eq!(
        error_kind(map.get_or_compute(&0, swallows)),
        ErrorKind::Cancelled
    );
    let wrapped = Diagnostic::new("mine").with_note(Diagnostic::cancelled());
    assert!(map.get_or_compute(&0, || Err(wrapped)).is_err());
    assert!(map.is_empty());
    assert_eq!(map.get_or_compute(&0, || Ok(5)).unwrap(), &5);
}

#[test]
fn racing_callers_share_one_computation() {
    on_each_device(|device| {
        let (map, runs) = (Map::new("m"), Counter::new());
        let keys: Vec<u32> = (0..4000).map(|n| n % 500).collect();
        let compute = |&key: &u32| {
            let halves = || device.join(|| runs.bump(), thread::yield_now);
            *map.get_or_compute(&key, || Ok(halves()).map(|_| key))
                .unwrap()
        };
        assert_eq!(device.parallel_map(&keys, compute), keys);
        assert_eq!(runs.get(), 500);
    });
}

#[test]
fn a_waiting_worker_frees_its_core_and_runs_nothing_on_its_stack() {
    watchdog(|| {
        let (device, map) = (pool(1), Map::new("m"));
        let (started, finish, waiter) = (Gate::new(), Gate::new(), Mutex::new(None));
        thread::scope(|s| {
            s.spawn(|| {
                map.get_or_compute(&0, || {
                    started.open();
                    finish.wait();
                    Ok(7)
                })
            });
            started.wait();
            let other = device.install(|| {
                *waiter.lock().unwrap() = Some(thread::current().id());
                let finish = finish.clone();
                let other = device.spawn(move || (finish.open(), thread::current().id()).1);
                assert_eq!(map.get_or_compute(&0, || unreachable!()).unwrap(), &7);
                other
            });
            assert_ne!(device.wait(&other).ok().copied(), *waiter.lock().unwrap());
        });
    });
}

/// Each key asks for its `edges`, and would swallow an error if it could.
struct Graph<'a> {
    map: Map,
    edges: &'a [Vec<u32>],
    /// Where to ask for them in parallel.
    forks_on: Option<DeviceRef>,
}

impl Graph<'_> {
    fn get(&self, key: u32) -> Result<u32> {
        let compute = || {
            let (edges, get) = (&self.edges[key as usize], |&next: &u32| {
                self.get(next).unwrap_or(0)
            });
            let parts = match self.forks_on {
                Some(device) => device.parallel_map(edges, get),
                None => edges.iter().map(get).collect(),
            };
            Ok(parts.into_iter().sum::<u32>() + 1)
        };
        self.map.get_or_compute(&key, compute).copied()
    }

    fn reaches(&self, from: u32, to: u32) -> bool {
        let (mut seen, mut next) = (Vec::new(), self.edges[from as usize].clone());
        while let Some(key) = next.pop() {
            if !seen.contains(&key) {
                seen.push(key);
                next.extend(&self.edges[key as usize]);
            }
        }
        seen.contains(&to)
    }
}

#[test]
fn programs_end_and_without_forks_give_one_answer_from_any_threads() {
    const KEYS: u32 = 10;
    watchdog(|| {
        let config = Config {
            cases: 200,
            failure_persistence: None,
            ..Config::default()
        };
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let workers = pool(4);
        let keys: Vec<_> = (0..KEYS).rev().collect();
        let check = |(edges, seed): (Vec<Vec<u32>>, u64)| {
            let graph = |forks_on| Graph {
                map: Map::new("q"),
                edges: &edges,
                forks_on,
            };
            let text = |graph: &Graph, key| graph.get(key).map_err(|error| error.to_string());
            let expected: Vec<_> = keys.iter().map(|&key| text(&graph(None), key)).collect();
            let seeded = seeded(seed);
            for device in [*workers, *seeded] {
                let plain = graph(None);
                assert_eq!(
                    device.parallel_map(&keys, |&key| text(&plain, key)),
                    expected
                );
                let forked = graph(Some(device));
                let results = device.parallel_map(&keys, |&key| forked.get(key));
                for (&key, result) in keys.iter().zip(results) {
                    assert!(result.is_ok() || forked.reaches(key, key), "{result:?}");
                }
            }
            Ok(())
        };
        let graphs = (vec(vec(0..KEYS, 0..3), KEYS as usize), 0..u64::MAX);
        TestRunner::new_with_rng(config, rng)
            .run(&graphs, check)
            .unwrap();
    });
}

#[test]
fn threads_close_a_cycle_across_two_tables() {
    watchdog(|| {
        for _ in 0..200 {
            let (a, b, both) = (Map::new("a"), Map::new("b"), Counter::new());
            let ask = |own: &Map, other: &Map| {
                let compute = || {
                    both.meet(2);
                    _ = other.get_or_compute(&0, || unreachable!());
                    Ok(0)
                };
                own.get_or_compute(&0, compute).unwrap_err().to_string()
            };
            let texts = thread::scope(|s| {
                let theirs = s.spawn(|| ask(&b, &a));
                [ask(&a, &b), theirs.join().unwrap()]
            });
            assert_eq!(texts, ["dependency cycle: a(0) -> b(0) -> a(0)"; 2]);
        }
    });
}

#[test]
fn a_cycle_passes_through_a_stolen_fork_and_a_scopes_task() {
    watchdog(|| {
        let device = CpuDevice::builder().threads(3).build().unwrap();
        let (map, all) = (Map::new("q"), Counter::new());
        let inner = || {
            device.scope(|s| {
                s.spawn(|| {
                    all.meet(3);
                    _ = map.get_or_compute(&0, || unreachable!());
                });
                all.meet(3);
            });
            Ok(1)
        };
        let outer = || {
            device
                .join(|| all.meet(3), || map.get_or_compute(&1, inner))
                .1
                .copied()
        };
        let error = map.get_or_compute(&0, outer).unwrap_err();
        assert_eq!(error.message(), "dependency cycle: q(0) -> q(1) -> q(0)");
    });
}

#[test]
fn parts_of_one_computation_that_wait_for_each_other_are_no_cycle() {
    on_each_pool(|device| {
        for _ in 0..200 {
            let map = Map::new("q");
            let shared = |_: &u32| {
                *map.get_or_compute(&1, || Ok((thread::yield_now(), 1).1))
                    .unwrap()
            };
            let sum = || Ok(device.parallel_map(&[0; 8], shared).into_iter().sum());
            assert_eq!(map.get_or_compute(&0, sum).unwrap(), &8);
        }
    });
}

/// Key 0 asks for `end`, if there is one.
fn chain(map: &Map, key: u32, end: Option<u32>) -> Result<u32> {
    let next = key.checked_sub(1).or(end);
    let compute = || next.map_or(Ok(0), |next| Ok(chain(map, next, end)? + 1));
    map.get_or_compute(&key, compute).copied()
}

#[test]
fn a_long_chain_and_a_long_cycle_start_from_a_small_stack() {
    const LONG: u32 = if cfg!(asyncrt_no_cache) {
        20_000
    } else {
        200_000
    };
    on_small_stack(|| {
        assert_eq!(chain(&Map::new("q"), LONG, None).unwrap(), LONG);
        let error = chain(&Map::new("q"), LONG / 4, Some(LONG / 4)).unwrap_err();
        assert_eq!(error.message().matches("->").count(), LONG as usize / 4 + 1);
    });
}

#[test]
fn recursion_without_end_is_a_quick_limit_error_even_if_it_branches_and_swallows() {
    fn endless(map: &OnceMap<u64, u32>, key: u64) -> Result<u32> {
        let both = || {
            Ok([1, 2].map(|n| endless(map, key.wrapping_mul(3).wrapping_add(n)).unwrap_or(0))[0])
        };
        map.get_or_compute(&key, both).copied()
    }
    on_small_stack(|| {
        let map = OnceMap::new("grow").max_depth(5000);
        let error = endless(&map, 0).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.message().starts_with("grow("));
        assert!(map.is_empty());
    });
}

#[test]
fn recursion_without_end_that_forks_stops_in_every_part() {
    fn endless(
        device: DeviceRef,
        map: &OnceMap<u64, u32>,
        runs: &Counter,
        key: u64,
    ) -> Result<u32> {
        let half = |n| endless(device, map, runs, key.wrapping_mul(3).wrapping_add(n));
        let both = || {
            runs.bump();
            device.join(|| half(1), || half(2)).0
        };
        map.get_or_compute(&key, both).copied()
    }
    on_each_pool(|device| {
        let (map, runs) = (OnceMap::new("grow").max_depth(3000), Counter::new());
        assert_eq!(
            error_kind(endless(device, &map, &runs, 0)),
            ErrorKind::Limit
        );
        assert!(runs.get() < 30_000, "{} runs", runs.get());
    });
}

#[test]
fn a_task_that_a_wait_runs_on_top_is_no_part_of_the_computation() {
    watchdog(|| {
        let device = asyncrt_tests::single_threaded();
        let (handle, map) = (device.handle(), std::sync::Arc::new(OnceMap::new("m")));
        let theirs = map.clone();
        let other = device.spawn(move || {
            let cancelled = theirs.get_or_compute(&1, || Err(Diagnostic::cancelled()));
            let same_key = theirs.get_or_compute(&0, || Ok(0));
            (error_kind(cancelled), error_kind(same_key))
        });
        let waiting = map.get_or_compute(&0, || handle.wait(&other).map(|_| 7));
        assert_eq!(waiting.ok(), Some(&7));
        assert_eq!(*other.get(), (ErrorKind::Cancelled, ErrorKind::Limit));
    });
}

#[test]
fn a_fork_that_a_wait_runs_on_top_does_not_block_on_the_computation_beneath() {
    watchdog(|| {
        let (owner, map) = (asyncrt_tests::single_threaded(), Map::new("m"));
        let device = owner.handle();
        let (promise, asked) = asyncrt::AsyncValueRef::promise(device);
        let (first, second) = device.join(
            || map.get_or_compute(&0, || device.wait(&asked).copied()),
            || {
                let same_key = map.get_or_compute(&0, || Ok(0));
                promise.emplace(7);
                same_key
            },
        );
        assert_eq!(
            (first.ok(), error_kind(second)),
            (Some(&7), ErrorKind::Limit)
        );
    });
}

#[test]
fn a_computation_that_has_failed_does_not_fail_a_task_on_top() {
    watchdog(|| {
        let device = asyncrt_tests::single_threaded();
        let map = std::sync::Arc::new(Map::new("m"));
        let theirs = map.clone();
        let other = device.try_spawn(move || theirs.get_or_compute(&2, || Ok(2)).copied());
        let failed = map.get_or_compute(&0, || {
            _ = map.get_or_compute(&1, || Err(Diagnostic::cancelled()));
            device.wait(&other).copied()
        });
        assert_eq!(error_kind(failed), ErrorKind::Cancelled);
        assert_eq!(other.try_get(), Some(&2));
    });
}
