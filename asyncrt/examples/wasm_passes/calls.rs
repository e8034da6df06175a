//! The direct call graph of the defined functions. Functions that call each other form one group,
//! which leaves a graph with no cycles.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::module::Facts;

pub struct CallGraph {
    /// The other groups that each group calls. They all come before it.
    pub callees: Vec<Vec<usize>>,
    groups: Vec<Group>,
}

struct Group {
    /// The lowest function index among the members.
    first: usize,
    functions: usize,
    recursive: bool,
}

pub struct Summary {
    pub functions: usize,
    pub recursive: bool,
    pub reaches_recursion: bool,
    /// The number of groups in the deepest call chain from this one.
    depth: usize,
}

impl CallGraph {
    pub fn new(imported: usize, functions: &[Facts]) -> Self {
        let defined_callees = |caller: usize| {
            let callees = functions[caller].callees.iter();
            callees.filter_map(move |&callee| (callee as usize).checked_sub(imported))
        };
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<NodeIndex> = functions.iter().map(|_| graph.add_node(())).collect();
        for &caller in &nodes {
            for callee in defined_callees(caller.index()) {
                graph.add_edge(caller, nodes[callee], ());
            }
        }

        let mut group_of = vec![0; functions.len()];
        let components = kosaraju_scc(&graph).into_iter().enumerate();
        let (callees, groups) = components
            .map(|(group, members)| {
                let members = || members.iter().map(|member| member.index());
                members().for_each(|member| group_of[member] = group);
                let called = members().flat_map(defined_callees);
                let mut callees: Vec<usize> = called.map(|callee| group_of[callee]).collect();
                callees.sort_unstable();
                callees.dedup();
                let group = Group {
                    first: imported + members().min().unwrap_or(0),
                    functions: members().len(),
                    recursive: callees.pop_if(|last| *last == group).is_some(),
                };
                (callees, group)
            })
            .unzip();
        Self { callees, groups }
    }

    pub fn summarise<'a>(
        &self,
        group: usize,
        callees: impl Iterator<Item = &'a Summary>,
    ) -> Summary {
        let Group {
            functions,
            recursive,
            ..
        } = self.groups[group];
        let mut summary = Summary {
            functions,
            recursive,
            reaches_recursion: recursive,
            depth: 1,
        };
        for callee in callees {
            summary.depth = summary.depth.max(callee.depth + 1);
            summary.reaches_recursion |= callee.reaches_recursion;
        }
        summary
    }

    /// Function indices from caller to callee. A recursive group is one step.
    pub fn deepest_chain(&self, summaries: &[Summary]) -> Vec<String> {
        let depth = |&group: &usize| summaries[group].depth;
        let top = (0..summaries.len()).max_by_key(depth);
        let next = |&group: &usize| self.callees[group].iter().copied().max_by_key(depth);
        let name = |group: &Group| match group.functions {
            _ if !group.recursive => group.first.to_string(),
            1 => format!("{} (recursive)", group.first),
            size => format!("{} (recursive group of {size})", group.first),
        };
        let chain = std::iter::successors(top, next);
        chain.map(|group| name(&self.groups[group])).collect()
    }
}
