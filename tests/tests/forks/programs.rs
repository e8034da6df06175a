//! Random graphs, as plans and as scoped values, against a plain loop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, mem};

use asyncrt::{DeviceRef, Plan, Result, ScopedValue};
use asyncrt_tests::{Drops, pool, seeded, single_threaded, watchdog};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// How a node is made, when the graph is built from scoped values.
#[derive(Clone, Copy, Debug)]
enum Form {
    After,
    /// Its closure waits for the inputs itself.
    Waits,
    /// A task keeps its promise.
    Promised,
    /// It also has an ordinary value as an input.
    WithOrdinary,
    /// The body waits for it at once.
    Awaited,
}

#[derive(Clone, Debug)]
struct Node {
    inputs: Vec<usize>,
    fails: bool,
    form: Form,
}

type Outcome = Result<u64, String>;

fn graphs() -> impl Strategy<Value = Vec<Node>> {
    use Form::*;
    let form =
        prop::sample::select(&[After, After, After, Waits, Promised, WithOrdinary, Awaited][..]);
    let node = (
        prop::collection::vec(any::<Index>(), 0..4),
        prop::bool::weighted(0.05),
        form,
    );
    prop::collection::vec(node, 0..40).prop_map(|nodes| {
        let node = |(at, (picks, fails, form)): (usize, (Vec<Index>, _, _))| Node {
            inputs: picks
                .iter()
                .filter(|_| at > 0)
                .map(|pick| pick.index(at))
                .collect(),
            fails,
            form,
        };
        nodes.into_iter().enumerate().map(node).collect()
    })
}

fn work(graph: &[Node], at: usize, inputs: impl Iterator<Item = u64>) -> Result<u64> {
    match graph[at].fails {
        true => Err(format!("node {at}").into()),
        false => Ok(inputs.fold(at as u64, |sum, n| sum.wrapping_mul(31).wrapping_add(n))),
    }
}

fn outcome(result: Result<u64>) -> Outcome {
    result.map_err(|error| error.message().to_owned())
}

/// The outcomes, and how many nodes ran.
fn serial(graph: &[Node]) -> (Vec<Outcome>, usize) {
    let (mut outcomes, mut ran) = (Vec::<Outcome>::new(), 0);
    for (at, node) in graph.iter().enumerate() {
        let inputs: Result<Vec<_>, _> = node.inputs.iter().map(|&i| outcomes[i].clone()).collect();
        ran += usize::from(inputs.is_ok());
        outcomes.push(inputs.and_then(|inputs| outcome(work(graph, at, inputs.into_iter()))));
    }
    (outcomes, ran)
}

fn planned(device: DeviceRef, graph: &[Node], costs: bool) -> (Vec<Outcome>, usize) {
    let mut plan = Plan::new(&Vec::from_iter(graph.iter().map(|node| &node.inputs))).unwrap();
    if costs {
        plan = plan.with_costs(|at| at as u64 % 5);
    }
    let ran = AtomicUsize::new(0);
    let results = plan.try_run(device, |at, done| {
        ran.fetch_add(1, Relaxed);
        work(graph, at, done.copied())
    });
    (results.into_iter().map(outcome).collect(), ran.into_inner())
}

/// A device with no threads runs any task on top of a wait, so there a closure must not wait.
fn scoped(device: DeviceRef, graph: &[Node], has_threads: bool) -> (Vec<Outcome>, usize) {
    let (ran, drops) = (AtomicUsize::new(0), Drops::new());
    let run = &|at, inputs: Vec<&(u64, _)>| {
        ran.fetch_add(1, Relaxed);
        work(graph, at, inputs.iter().map(|input| input.0)).map(|n| (n, drops.token()))
    };
    let outcomes = device.scope(|s| {
        let mut values: Vec<ScopedValue<'_, _>> = Vec::new();
        for (at, node) in graph.iter().enumerate() {
            let inputs = Vec::from_iter(node.inputs.iter().map(|&input| values[input]));
            values.push(match node.form {
                Form::Waits if has_threads => s.try_compute(move || run(at, s.wait(inputs)?)),
                Form::Promised if has_threads => {
                    let (promise, value) = s.promise();
                    s.spawn(move || promise.complete(s.wait(inputs).and_then(|all| run(at, all))));
                    value
                }
                Form::WithOrdinary => s
                    .try_compute_after((device.spawn(move || at), inputs), |(&at, all)| {
                        run(at, all)
                    }),
                _ => s.try_compute_after(inputs, move |all| run(at, all)),
            });
            if let Form::Awaited = node.form {
                _ = s.wait(values[at]);
            }
        }
        let (forgotten, never) = s.promise::<()>();
        mem::forget(forgotten);
        let token = drops.token();
        s.compute_after((never, &values), |_| token);
        Vec::from_iter(
            values
                .iter()
                .map(|&value| outcome(s.wait(value).map(|payload| payload.0))),
        )
    });
    assert_eq!(drops.alive(), 0);
    (outcomes, ran.into_inner())
}

#[test]
fn programs_on_borrowed_data_agree_with_a_plain_loop() {
    watchdog(|| {
        let cases = env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap());
        let config = Config {
            failure_persistence: None,
            ..Config::with_cases(cases)
        };
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let (pools, threadless) = ([1, 2, 8].map(pool), single_threaded());
        let check = |(graph, seed): (Vec<Node>, u64)| {
            let (expected, seeded) = (serial(&graph), seeded(seed));
            for device in pools
                .iter()
                .chain([&seeded, &threadless])
                .map(|d| d.handle())
            {
                prop_assert_eq!(&planned(device, &graph, false), &expected);
                prop_assert_eq!(&planned(device, &graph, true), &expected);
                prop_assert_eq!(
                    &scoped(device, &graph, device != threadless.handle()),
                    &expected
                );
            }
            Ok(())
        };
        let mut runner = TestRunner::new_with_rng(config, rng);
        runner.run(&(graphs(), any::<u64>()), check).unwrap();
    });
}
