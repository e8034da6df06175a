//! `parallel_dag`.
#![cfg(not(loom))]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use asyncrt::{CpuDevice, DeviceRef, Diagnostic, ErrorKind};
use asyncrt_tests::{Counter, Drops, Gate, SMALL_STACK};
use asyncrt_tests::{in_task, on_each_device, on_small_stack, panic_message, pool, watchdog};

const MILLION: usize = 1_000_000;

fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(23) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The error for a graph in which no node may run.
fn rejection(device: DeviceRef, inputs: &[Vec<usize>]) -> Diagnostic {
    device
        .parallel_dag::<()>(inputs, |node, _| panic!("node {node} ran"))
        .unwrap_err()
}

#[test]
fn an_empty_graph_has_no_results() {
    on_each_device(|device| {
        assert!(
            device
                .parallel_dag(&[[0; 0]; 0], |node, _| node)
                .unwrap()
                .is_empty()
        );
    });
}

#[test]
fn a_node_sees_its_inputs_in_the_order_listed() {
    on_each_device(|device| {
        let names = ["top".to_owned(), "b".to_owned(), "c".to_owned()];
        let inputs: [&[usize]; 3] = [&[2, 1, 2], &[], &[]];
        let results = device.parallel_dag::<&str>(&inputs, |node, mut done| {
            assert_eq!(done.len(), inputs[node].len());
            if node == 0 {
                assert!(done.clone().eq(&["c", "b", "c"]));
                assert_eq!((done.nth(1), done.len()), (Some(&"b"), 1));
                assert_eq!((done.next_back(), done.next()), (Some(&"c"), None));
            }
            &names[node]
        });
        assert_eq!(results.unwrap(), names);
    });
}

#[test]
fn random_graphs_agree_with_a_serial_walk() {
    fn check(device: DeviceRef) {
        const LEN: usize = 500;
        for seed in 1..=20 {
            // Inputs are later nodes, so running in index order would be wrong.
            let list = |node: usize| -> Vec<usize> {
                let pick = |edge| mix(mix(seed, node as u64), edge) as usize >> 8;
                let later = LEN - 1 - node;
                let edges = 1..=(pick(0) % 5).min(later);
                edges
                    .map(|edge| node + 1 + pick(edge as u64) % later)
                    .collect()
            };
            let inputs: Vec<_> = (0..LEN).map(list).collect();
            let mut expected = vec![0; LEN];
            for node in (0..LEN).rev() {
                expected[node] = inputs[node]
                    .iter()
                    .map(|&input| expected[input])
                    .fold(node as u64, mix);
            }
            let calls = AtomicUsize::new(0);
            let results = device.parallel_dag(&inputs, |node, done| {
                calls.fetch_add(1, Relaxed);
                done.copied().fold(node as u64, mix)
            });
            assert_eq!((results.unwrap(), calls.into_inner()), (expected, LEN));
        }
    }
    on_each_device(check);
    watchdog(|| check(pool(64).handle()));
}

#[test]
fn nodes_that_are_ready_together_run_together() {
    watchdog(|| {
        let device = pool(3);
        let device = device.handle();
        let met = in_task(device, move || {
            let arrived = Counter::new();
            let inputs: [&[usize]; 4] = [&[], &[0], &[0], &[0]];
            let run = device.parallel_dag(&inputs, |node, _| {
                if node > 0 {
                    arrived.meet(3);
                }
            });
            run.map(|_| arrived.get())
        });
        assert_eq!(met.unwrap(), 3);
    });
}

#[test]
fn a_node_does_not_wait_for_the_rest_of_its_level() {
    watchdog(|| {
        let device = pool(2);
        let device = device.handle();
        let results = in_task(device, move || {
            let deep_node_ran = Gate::new();
            let inputs: [&[usize]; 4] = [&[], &[], &[1], &[2]];
            device.parallel_dag(&inputs, |node, _| match node {
                0 => deep_node_ran.wait(),
                3 => deep_node_ran.open(),
                _ => {}
            })
        });
        assert_eq!(results.unwrap().len(), 4);
    });
}

#[test]
fn bad_graphs_are_rejected_before_anything_runs() {
    on_each_device(|device| {
        let error = rejection(device, &[vec![], vec![0, 2]]);
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(
            error.message(),
            "node 1 has input 2, but the graph's last node is 1"
        );
        assert_eq!(error.location().unwrap().file(), file!());
        assert_eq!(
            rejection(device, &[vec![usize::MAX]]).kind(),
            ErrorKind::Failed
        );

        // Node 0 only leads into the cycle, and node 4 is apart from it.
        let error = rejection(device, &[vec![3], vec![4, 3], vec![1], vec![2], vec![]]);
        assert_eq!(error.kind(), ErrorKind::Cycle);
        assert!(error.message().ends_with(": 1 -> 3 -> 2 -> 1"), "{error}");
        assert!(error.cycle_keys::<usize>().eq(&[1, 3, 2]));
        assert!(
            rejection(device, &[vec![0]])
                .message()
                .ends_with(": 0 -> 0")
        );
    });
}

#[test]
fn each_list_is_read_once() {
    struct Fickle(AtomicUsize);
    impl AsRef<[usize]> for Fickle {
        fn as_ref(&self) -> &[usize] {
            match self.0.fetch_add(1, Relaxed) {
                0 => &[],
                _ => &[0, 99],
            }
        }
    }
    on_each_device(|device| {
        let lists = [(); 3].map(|()| Fickle(AtomicUsize::new(0)));
        assert_eq!(
            device.parallel_dag(&lists, |_, done| done.len()).unwrap(),
            [0; 3]
        );
        assert_eq!(lists.map(|list| list.0.into_inner()), [1; 3]);
    });
}

#[test]
fn a_panic_skips_the_consumers_and_drops_each_result_once() {
    on_each_device(|device| {
        // Ten chains, interleaved.
        let inputs: Vec<_> = (0..1_000usize)
            .map(|node| Vec::from_iter(node.checked_sub(10)))
            .collect();
        let (drops, consumers_run) = (Drops::new(), Counter::new());
        let message = panic_message(|| {
            device.parallel_dag(&inputs, |node, _| {
                assert!(node != 503, "bad node");
                if node > 503 && node % 10 == 3 {
                    consumers_run.bump();
                }
                drops.token()
            })
        });
        assert_eq!(message, "bad node");
        assert_eq!((drops.alive(), consumers_run.get()), (0, 0));
        assert!(drops.count() >= 50);
    });
}

#[test]
fn nodes_may_fork() {
    on_each_device(|device| {
        let inputs: [&[usize]; 3] = [&[], &[0], &[0]];
        let results = device.parallel_dag(&inputs, |_, done| {
            let inner = device.parallel_dag(&inputs, |node, _| node).unwrap();
            done.sum::<usize>() + device.parallel_reduce(0..3, || 0, |i| inner[i], |a, b| a + b)
        });
        assert_eq!(results.unwrap(), [3, 6, 6]);
    });
}

/// Each node's longest path, on small stacks.
fn depths(list: fn(usize) -> Vec<usize>) -> asyncrt::Result<Vec<usize>> {
    on_small_stack(move || {
        let device = CpuDevice::builder()
            .threads(2)
            .stack_size(SMALL_STACK)
            .build()
            .unwrap();
        let inputs: Vec<_> = (0..MILLION).map(list).collect();
        device.parallel_dag(&inputs, |_, done| done.max().map_or(0, |depth| depth + 1))
    })
}

#[test]
fn a_chain_of_a_million_needs_no_stack() {
    let depths = depths(|node| Vec::from_iter(node.checked_sub(1))).unwrap();
    assert!(depths.into_iter().eq(0..MILLION));
}

#[test]
fn a_star_of_a_million_needs_no_stack() {
    // Node 0 feeds every other, and they all feed node 1.
    let depths = depths(|node| match node {
        0 => vec![],
        1 => (2..MILLION).collect(),
        _ => vec![0],
    });
    assert!(
        depths
            .unwrap()
            .into_iter()
            .eq([0, 2].into_iter().chain([1].repeat(MILLION - 2)))
    );
}

#[test]
fn a_cycle_of_a_million_has_a_short_message() {
    let error = depths(|node| vec![(node + 1) % MILLION]).unwrap_err();
    assert!(error.message().ends_with("15 -> (999984 more) -> 0"));
    assert!(error.cycle_keys::<usize>().copied().eq(0..MILLION));
}
