//! Graphs that are planned once.

use std::thread;

use asyncrt::{ErrorKind, Plan};
use asyncrt_tests::{Drops, Log, error_kind, panic_message, pool, watchdog};

use crate::everywhere;

fn diamond() -> Plan {
    Plan::new(&[vec![], vec![0], vec![0], vec![2, 1], vec![]]).unwrap()
}

#[test]
fn a_plan_refuses_bad_graphs() {
    assert_eq!(error_kind(Plan::new(&[[1]])), ErrorKind::Failed);
    assert_eq!(error_kind(Plan::new(&[[1], [0]])), ErrorKind::Cycle);
    assert!(Plan::new(&[[0; 0]; 0]).unwrap().is_empty());
}

#[test]
fn several_threads_run_one_plan_at_once() {
    everywhere(|device| {
        let plan = &diamond();
        let run = |base: usize| {
            let sums = plan.run(device, |_, done| base + done.sum::<usize>());
            assert_eq!(sums, [1, 2, 2, 5, 1].map(|n| n * base));
        };
        thread::scope(|s| {
            (1..4).for_each(|base| _ = s.spawn(move || (0..20).for_each(|_| run(base))))
        });
    });
}

#[test]
fn a_failure_skips_only_its_dependents_which_get_the_first_error_listed() {
    everywhere(|device| {
        let results = diamond().try_run(device, |node, _| match node {
            1 | 2 => Err(format!("node {node}").into()),
            3 => panic!("it has a failed input"),
            _ => Ok(node),
        });
        let texts = results.iter().map(|result| match result {
            Ok(node) => node.to_string(),
            Err(error) => error.message().to_owned(),
        });
        assert!(texts.eq(["0", "node 1", "node 2", "node 2", "4"]));
    });
}

#[test]
fn the_longest_remaining_path_starts_first() {
    watchdog(|| {
        // Node 1 is cheap itself, but leads to the costliest.
        let plan = Plan::new(&[vec![], vec![], vec![], vec![1], vec![0]]).unwrap();
        let (plan, started) = (plan.with_costs(|node| [5, 1, 7, 20, 1][node]), Log::new());
        plan.run(&pool(1), |node, _| started.push(node));
        assert_eq!(started.take(), [1, 3, 2, 0, 4]);
    });
}

#[test]
fn a_panic_in_a_plan_with_costs_drops_each_result_once() {
    everywhere(|device| {
        let (plan, drops) = (diamond().with_costs(|_| 1), Drops::new());
        let message = panic_message(|| {
            plan.run(device, |node, _| {
                assert!(node != 3, "the last");
                drops.token()
            })
        });
        assert_eq!((message.as_str(), drops.alive()), ("the last", 0));
        assert!(drops.count() >= 3);
    });
}

#[test]
fn a_short_cycle_through_a_node_with_many_inputs_is_found_in_linear_time() {
    asyncrt_tests::watchdog(|| {
        let mut inputs = vec![Vec::new(); 300_000];
        inputs[299_999] = (0..300_000).collect();
        let error = Plan::new(&inputs).unwrap_err();
        assert!(error.message().ends_with("299999 -> 299999"), "{error}");
    });
}
