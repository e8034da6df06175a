//! A square of nodes, each after the one above it and the one to its left.

use std::sync::Arc;

use super::{Kind, Score, Workload};
use crate::flow::borrowed::{self, Planning};
use crate::flow::{self, Build, Flow, Graph, fixed};
use crate::measure::{Contestant, Field};
use crate::work::Work;

pub const EMPTY: Workload = Workload {
    name: "wavefront",
    unit: "node",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    enter: |field| enter(field, 512, Work::NONE, Start::OnceBuilt),
    ..Workload::USUAL
};

/// The other workers chase the one that builds, so many nodes find their inputs ready.
pub const LIVE: Workload = Workload {
    name: "wavefront-live",
    unit: "node",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    enter: |field| enter(field, 512, Work::NONE, Start::AtOnce),
    ..Workload::USUAL
};

pub const ONE_MICROSECOND: Workload = Workload {
    name: "wavefront-1us",
    unit: "node",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    score: Score::Efficiency,
    enter: |field| enter(field, 256, Work::lasting(1e3), Start::OnceBuilt),
};

pub const TEN_MICROSECONDS: Workload = Workload {
    name: "wavefront-10us",
    unit: "node",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    score: Score::Efficiency,
    enter: |field| enter(field, 256, Work::lasting(1e4), Start::OnceBuilt),
};

pub const DAG: Workload = Workload {
    name: "dag",
    unit: "node",
    kind: Kind::Graph,
    peer: Contestant::FixedRayon,
    enter: |field| {
        let graph = against_fixed(field);
        borrowed::enter_plan(
            field,
            Contestant::Asyncrt,
            &*graph,
            Work::NONE,
            Planning::Timed,
        );
        Ok(())
    },
    ..Workload::USUAL
};

pub const PLAN: Workload = Workload {
    name: "plan",
    enter: |field| {
        let graph = against_fixed(field);
        borrowed::enter_plan(
            field,
            Contestant::Asyncrt,
            &*graph,
            Work::NONE,
            Planning::Before,
        );
        Ok(())
    },
    ..DAG
};

pub const SCOPED: Workload = Workload {
    name: "scoped-wavefront",
    enter: |field| {
        let graph = against_fixed(field);
        borrowed::enter_scoped(field, Contestant::Asyncrt, graph, Work::NONE);
        Ok(())
    },
    ..DAG
};

/// Enters fixed rayon on the 512 × 512 square, which like that starts once it is built.
fn against_fixed(field: &mut Field) -> Arc<Wavefront> {
    let graph = Arc::new(Wavefront::with_nodes(field.size(512 * 512)));
    field.units = graph.nodes();
    let expected = flow::expected(&*graph, Work::NONE);
    flow::enter_fixed(field, Arc::clone(&graph), Work::NONE, expected);
    graph
}

fn enter(field: &mut Field, side: usize, work: Work, start: Start) -> Result<(), String> {
    let nodes = field.size(side * side);
    flow::enter(
        field,
        Wavefront {
            start,
            ..Wavefront::with_nodes(nodes)
        },
        work,
    );
    Ok(())
}

/// When the corner may run. Fixed rayon nodes always start once built.
#[derive(Clone, Copy)]
enum Start {
    OnceBuilt,
    AtOnce,
}

pub struct Wavefront {
    side: usize,
    start: Start,
}

impl Wavefront {
    /// The square nearest in size to `nodes`, which starts once it is built.
    pub fn with_nodes(nodes: usize) -> Self {
        Self {
            side: (nodes as f64).sqrt().round() as usize,
            start: Start::OnceBuilt,
        }
    }
}

impl<F: Flow<Node: Clone>> Build<F> for Wavefront {
    fn build(&self, flow: &F) -> F::Node {
        let (gate, corner) = match self.start {
            Start::OnceBuilt => {
                let (gate, input) = flow.gated();
                (Some(gate), flow.after_one(input))
            }
            Start::AtOnce => (None, flow.leaf()),
        };
        let last = square(
            self.side,
            corner,
            |a| flow.after_one(a),
            |a, b| flow.after_two(a, b),
        );
        if let Some(gate) = gate {
            flow.open(gate);
        }
        last
    }
}

impl Graph for Wavefront {
    type Link = flow::tokio::Shared;

    fn nodes(&self) -> usize {
        self.side * self.side
    }

    /// A square is the same shape backwards.
    fn start_fixed(&self, work: Work, last: Arc<fixed::Node>) {
        let edge = |a| fixed::node(work, [a]);
        fixed::release(square(self.side, edge(last), edge, |a, b| {
            fixed::node(work, [a, b])
        }));
    }
}

/// Fills a square from one corner, holding a row at a time, and returns the opposite corner.
fn square<N: Clone>(side: usize, corner: N, edge: impl Fn(N) -> N, inner: impl Fn(N, N) -> N) -> N {
    let mut row = vec![corner];
    for column in 1..side {
        row.push(edge(row[column - 1].clone()));
    }
    let mut previous = Vec::with_capacity(side);
    for _ in 1..side {
        std::mem::swap(&mut row, &mut previous);
        for above in previous.drain(..) {
            row.push(match row.last() {
                Some(left) => inner(above, left.clone()),
                None => edge(above),
            });
        }
    }
    row.pop().expect("a row has a corner")
}
