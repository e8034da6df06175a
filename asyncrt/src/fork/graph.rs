//! A checked copy of a caller's graph, with its edges in both directions.

use std::any::Any;
use std::sync::Arc;

use crate::{Diagnostic, Result};

/// A longer ring is cut short in the message. Its keys are always complete.
const MAX_RING_SHOWN: usize = 16;

/// A graph with no ring and no edge out of range.
pub(super) struct Graph {
    inputs: Lists,
    consumers: Lists,
}

/// A list of nodes for each node, end to end.
struct Lists {
    /// Node `i` has `nodes[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    nodes: Vec<usize>,
}

impl Lists {
    #[inline]
    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    fn of(&self, node: usize) -> &[usize] {
        &self.nodes[self.starts[node]..self.starts[node + 1]]
    }

    /// The same edges, turned round by a counting sort.
    fn reversed(&self) -> Self {
        let mut starts = vec![0; self.starts.len()];
        for &target in &self.nodes {
            starts[target] += 1;
        }
        for node in 1..starts.len() {
            starts[node] += starts[node - 1];
        }
        // Each entry is now the end of its list. Filling from the back moves it to the start.
        let mut nodes = vec![0; self.nodes.len()];
        for source in (0..self.len()).rev() {
            for &target in self.of(source) {
                starts[target] -= 1;
                nodes[starts[target]] = source;
            }
        }
        Self { starts, nodes }
    }
}

impl Graph {
    /// Copies the lists, since `as_ref` might not give the same one twice, and checks the copy.
    #[track_caller]
    pub(super) fn new(lists: &[impl AsRef<[usize]>]) -> Result<Self> {
        let mut inputs = Lists {
            starts: Vec::with_capacity(lists.len() + 1),
            nodes: Vec::new(),
        };
        inputs.starts.push(0);
        for list in lists {
            inputs.nodes.extend_from_slice(list.as_ref());
            inputs.starts.push(inputs.nodes.len());
        }
        Self::check(inputs)
    }

    #[track_caller]
    fn check(inputs: Lists) -> Result<Self> {
        let len = inputs.len();
        for node in 0..len {
            if let Some(input) = inputs.of(node).iter().find(|&&input| input >= len) {
                let last = len - 1;
                return Err(Diagnostic::new(format!(
                    "node {node} has input {input}, but the graph's last node is {last}"
                )));
            }
        }
        let graph = Self {
            consumers: inputs.reversed(),
            inputs,
        };
        match graph.ring() {
            Some(ring) => Err(ring_error(&ring)),
            None => Ok(graph),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.inputs.len()
    }

    #[inline]
    pub(super) fn inputs(&self, node: usize) -> &[usize] {
        self.inputs.of(node)
    }

    /// The nodes that have `node` as an input, once for each time that they list it.
    #[inline]
    pub(super) fn consumers(&self, node: usize) -> &[usize] {
        self.consumers.of(node)
    }

    /// The nodes with no input.
    pub(super) fn roots(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&node| self.inputs(node).is_empty())
    }

    /// A ring, if there is any: from its lowest node, each followed by one of its inputs.
    fn ring(&self) -> Option<Vec<usize>> {
        let mut missing: Vec<usize> = (0..self.len())
            .map(|node| self.inputs(node).len())
            .collect();
        let mut ready: Vec<usize> = self.roots().collect();
        while let Some(node) = ready.pop() {
            for &consumer in self.consumers(node) {
                missing[consumer] -= 1;
                if missing[consumer] == 0 {
                    ready.push(consumer);
                }
            }
        }

        // A node that never became ready has an input that never did, so a walk along such inputs
        // must come back to a node that it has passed.
        let mut node = missing.iter().position(|&count| count > 0)?;
        let mut passed = vec![false; self.len()];
        let mut walk = Vec::new();
        while !std::mem::replace(&mut passed[node], true) {
            walk.push(node);
            let stuck = self.inputs(node).iter().find(|&&input| missing[input] > 0);
            node = *stuck.expect("a stuck node has a stuck input");
        }
        let mut ring: Vec<usize> = walk.into_iter().skip_while(|&step| step != node).collect();
        let lowest = (0..ring.len()).min_by_key(|&at| ring[at]).unwrap_or(0);
        ring.rotate_left(lowest);
        Some(ring)
    }
}

fn ring_error(ring: &[usize]) -> Diagnostic {
    let mut steps: Vec<String> = ring
        .iter()
        .take(MAX_RING_SHOWN)
        .map(usize::to_string)
        .collect();
    if ring.len() > MAX_RING_SHOWN {
        steps.push(format!("({} more)", ring.len() - MAX_RING_SHOWN));
    }
    let (first, steps) = (ring[0], steps.join(" -> "));
    let message =
        format!("the graph has a cycle, in which each node needs the next: {steps} -> {first}");
    let keys = ring
        .iter()
        .map(|&node| Arc::new(node) as Arc<dyn Any + Send + Sync>);
    Diagnostic::cycle(message, keys.collect())
}
