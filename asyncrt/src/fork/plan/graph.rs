//! A checked copy of a caller's graph, with its edges in both directions.

use std::any::Any;
use std::sync::Arc;

use crate::{Diagnostic, ErrorKind, Result};

/// A longer cycle is cut short in the message. Its keys are always complete.
const MOST_SHOWN: usize = 16;

/// A graph with no cycle and no edge out of range. It has fewer than `u32::MAX` nodes and edges.
#[derive(Clone)]
pub(super) struct Graph {
    inputs: Lists,
    consumers: Lists,
    roots: Vec<u32>,
}

/// A list of nodes for each node, end to end.
#[derive(Clone)]
struct Lists {
    /// Node `i` has `nodes[starts[i]..starts[i + 1]]`.
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

impl Lists {
    #[inline]
    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    fn of(&self, node: u32) -> &[u32] {
        let borders = &self.starts[node as usize..][..2];
        &self.nodes[borders[0] as usize..borders[1] as usize]
    }

    /// The same edges, turned round by a counting sort. `starts` says how often each node is listed.
    fn reversed(&self, mut starts: Vec<u32>) -> Self {
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        // Each entry is now the end of its list. Filling from the back moves it to the start.
        let mut nodes = vec![0; self.nodes.len()];
        for source in (0..self.len() as u32).rev() {
            for &target in self.of(source) {
                let start = &mut starts[target as usize];
                *start -= 1;
                nodes[*start as usize] = source;
            }
        }
        Self { starts, nodes }
    }
}

impl Graph {
    /// Reads each list once, since `as_ref` might not give the same one twice.
    #[track_caller]
    pub(super) fn new(lists: &[impl AsRef<[usize]>]) -> Result<Self> {
        let len = lists.len();
        check_size(len, "nodes")?;
        let mut inputs = Lists {
            starts: Vec::with_capacity(len + 1),
            nodes: Vec::with_capacity(2 * len),
        };
        inputs.starts.push(0);
        let (mut uses, mut roots) = (vec![0; len + 1], Vec::new());
        // A graph whose edges all point one way has no cycle.
        let (mut forwards, mut backwards) = (false, false);
        for (node, list) in lists.iter().enumerate() {
            let list = list.as_ref();
            check_size(inputs.nodes.len() + list.len(), "edges")?;
            if list.is_empty() {
                roots.push(node as u32);
            }
            for &input in list {
                if input >= len {
                    return Err(out_of_range(node, input, len - 1));
                }
                forwards |= input >= node;
                backwards |= input <= node;
                uses[input] += 1;
                inputs.nodes.push(input as u32);
            }
            inputs.starts.push(inputs.nodes.len() as u32);
        }
        let graph = Self {
            consumers: inputs.reversed(uses),
            inputs,
            roots,
        };
        match (forwards && backwards).then(|| graph.cycle()).flatten() {
            Some(cycle) => Err(cycle_error(&cycle)),
            None => Ok(graph),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.inputs.len()
    }

    #[inline]
    pub(super) fn inputs(&self, node: u32) -> &[u32] {
        self.inputs.of(node)
    }

    /// The number of inputs of each node.
    #[inline]
    pub(super) fn input_counts(&self) -> impl Iterator<Item = u32> {
        self.inputs.starts.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The nodes that have `node` as an input, once for each time that they list it.
    #[inline]
    pub(super) fn consumers(&self, node: u32) -> &[u32] {
        self.consumers.of(node)
    }

    /// The nodes with no input.
    pub(super) fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// The nodes, each after its inputs. One that is in a cycle or needs one is left out.
    pub(super) fn order(&self) -> Vec<u32> {
        let mut missing: Vec<u32> = self.input_counts().collect();
        let (mut order, mut next) = (self.roots.clone(), 0);
        while let Some(&node) = order.get(next) {
            next += 1;
            for &consumer in self.consumers(node) {
                missing[consumer as usize] -= 1;
                if missing[consumer as usize] == 0 {
                    order.push(consumer);
                }
            }
        }
        order
    }

    /// A cycle, if there is any: from its lowest node, each followed by one of its inputs.
    fn cycle(&self) -> Option<Vec<usize>> {
        let order = self.order();
        if order.len() == self.len() {
            return None;
        }
        let mut stuck = vec![true; self.len()];
        order.iter().for_each(|&node| stuck[node as usize] = false);
        // Each node that was left out has an input that was, and following those closes a cycle.
        let next = |&node: &usize| {
            let inputs = self.inputs(node as u32).iter();
            inputs
                .map(|&input| input as usize)
                .find(|&input| stuck[input])
        };
        let walk = |from| std::iter::successors(from, next);
        let mut seen = vec![false; self.len()];
        let start = walk(stuck.iter().position(|&stuck| stuck))
            .find(|&node| std::mem::replace(&mut seen[node], true))?;
        let members = |from| {
            let rest = walk(Some(from))
                .skip(1)
                .take_while(move |&node| node != from);
            std::iter::once(from).chain(rest)
        };
        Some(members(members(start).min()?).collect())
    }
}

#[inline]
#[track_caller]
fn check_size(count: usize, of: &str) -> Result<()> {
    if count < u32::MAX as usize {
        return Ok(());
    }
    let message = format!("a graph must have fewer than {} {of}", u32::MAX);
    Err(Diagnostic::of_kind(ErrorKind::Limit, message))
}

#[cold]
#[track_caller]
fn out_of_range(node: usize, input: usize, last: usize) -> Diagnostic {
    Diagnostic::new(format!(
        "node {node} has input {input}, but the graph's last node is {last}"
    ))
}

fn cycle_error(cycle: &[usize]) -> Diagnostic {
    let mut steps: Vec<String> = cycle
        .iter()
        .take(MOST_SHOWN)
        .map(usize::to_string)
        .collect();
    if cycle.len() > MOST_SHOWN {
        steps.push(format!("({} more)", cycle.len() - MOST_SHOWN));
    }
    let (first, steps) = (cycle[0], steps.join(" -> "));
    let message =
        format!("the graph has a cycle, in which each node needs the next: {steps} -> {first}");
    let keys = cycle
        .iter()
        .map(|&node| Arc::new(node) as Arc<dyn Any + Send + Sync>);
    Diagnostic::cycle(message, keys.collect())
}
