//! Placement on machines that are described, and not present.

use super::topology::{cpus_of, usable_nodes};
use super::{NumaNode, Placement, Request};
use crate::{CpuDevice, DeviceError};

/// Two sockets with their second hardware threads numbered last, and a node that has only memory.
fn two_sockets(allowed: &[usize]) -> Vec<NumaNode> {
    let lists = [(2, "4-7,12-15\n"), (1, "\n"), (0, "0-2,8,10-11\n")];
    usable_nodes(&lists.map(|(id, list)| (id, list.to_owned())), allowed).unwrap()
}

fn on_node(node: usize, pin: bool, allowed: &[usize]) -> Result<Placement, DeviceError> {
    Ok(Placement {
        cpus: cpus_of(node, two_sockets(allowed))?,
        request: Request {
            pin,
            node: Some(node),
        },
    })
}

fn everything() -> Vec<usize> {
    (0..16).collect()
}

#[test]
fn nodes_are_sorted_and_those_without_cpus_left_out() {
    let nodes = two_sockets(&everything());
    let found: Vec<_> = nodes.iter().map(|node| (node.id(), node.cpus())).collect();
    let expected: [(usize, &[usize]); 2] = [
        (0, &[0, 1, 2, 8, 10, 11]),
        (2, &[4, 5, 6, 7, 12, 13, 14, 15]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn pinned_workers_take_a_nodes_cpus_in_order_and_wrap_round() {
    let placement = on_node(0, true, &everything()).unwrap();
    let places = (0..8).flat_map(|worker| placement.cpus_for(Some(worker)));
    assert!(places.eq(&[0, 1, 2, 8, 10, 11, 0, 1]));
    assert_eq!(placement.cpus_for(None), [0, 1, 2, 8, 10, 11]);
}

#[test]
fn unpinned_workers_share_the_allowed_part_of_their_node() {
    let placement = on_node(2, false, &[1, 5, 6, 13]).unwrap();
    assert_eq!(placement.cpus_for(Some(1)), [5, 6, 13]);
}

#[test]
fn the_quota_limits_the_default_number_of_workers() {
    let placement = on_node(2, true, &everything()).unwrap();
    assert_eq!((placement.workers(16), placement.workers(3)), (8, 3));
}

#[test]
fn a_node_that_is_absent_empty_or_masked_out_is_refused() {
    for node in [1, 2, 3] {
        let message = on_node(node, false, &[0, 1]).unwrap_err().to_string();
        assert!(message.contains(&format!("node {node} ")), "{message}");
        assert!(message.ends_with("[0]"), "{message}");
    }
}

#[test]
fn a_garbled_list_is_an_error() {
    let error = usable_nodes(&[(0, "0-x".to_owned())], &[0]).unwrap_err();
    assert_eq!(error.to_string(), r#"node 0 has the CPU list "0-x""#);
}

#[test]
fn a_worker_that_cannot_be_pinned_fails_the_build() {
    let gone = Placement {
        request: Request {
            pin: true,
            node: None,
        },
        cpus: vec![8191],
    };
    let error = CpuDevice::builder().threads(2).open_at(Some(gone), None);
    assert!(matches!(error, Err(DeviceError::Affinity { cpus, .. }) if cpus == [8191]));
}
