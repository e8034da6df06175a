//! Task graphs on each contestant. A node does its work on the sum of its inputs.

pub mod borrowed;
pub mod fixed;
mod ours;
pub mod rayon_nodes;
mod serial;
pub mod tokio;

use std::hint::black_box;
use std::sync::Arc;

use self::tokio::{Link, Tasks};
use crate::measure::{Contestant, Field, timed};
use crate::pools;
use crate::signal::{Report, until_reported};
use crate::work::Work;
use ours::Ours;
use rayon_nodes::RayonNodes;
pub use serial::Serial;

/// A way to add nodes to a graph, inputs first.
pub trait Flow {
    type Node;
    type Gate;

    /// A node that has no work, and is 0 once its gate is opened.
    fn gated(&self) -> (Self::Gate, Self::Node);
    fn open(&self, gate: Self::Gate);
    /// A node with no inputs, which may start at once.
    fn leaf(&self) -> Self::Node;
    fn after_one(&self, input: Self::Node) -> Self::Node;
    fn after_two(&self, first: Self::Node, second: Self::Node) -> Self::Node;
    fn after_all(&self, inputs: impl Iterator<Item = Self::Node>) -> Self::Node;
}

/// The shape of a graph with one last node.
pub trait Graph: Send + Sync + 'static {
    /// What a tokio user would join these nodes with.
    type Link: Link;

    fn nodes(&self) -> usize;
    /// Builds the graph backwards from `last`, which consumes its last node, and starts it.
    fn start_fixed(&self, work: Work, last: Arc<fixed::Node>);
}

pub trait Build<F: Flow> {
    /// Builds and starts the graph, and returns its last node.
    fn build(&self, flow: &F) -> F::Node;
}

/// The value of the graph's last node.
pub fn expected(graph: &impl Build<Serial>, work: Work) -> u64 {
    graph.build(&Serial::Shortcut(work.shortcut()))
}

pub fn enter_fixed(field: &mut Field, graph: Arc<impl Graph>, work: Work, expected: u64) {
    field.enter(Contestant::FixedRayon, pools::rayon, move |pool| {
        let graph = Arc::clone(&graph);
        let start = |report| pool.spawn(move || graph.start_fixed(work, fixed::last(report)));
        timed(expected, || until_reported(start))
    });
}

/// Enters every contestant that can run a graph. The time includes building and freeing it.
pub fn enter<G>(field: &mut Field, graph: G, work: Work)
where
    G: Graph + Build<Ours> + Build<RayonNodes> + Build<Tasks<G::Link>> + Build<Serial>,
{
    field.units = graph.nodes();
    let expected = expected(&graph, work);
    let graph = Arc::new(graph);
    let shared = Arc::clone(&graph);
    let round = move |start: &dyn Fn(Arc<G>, Report)| {
        let graph = Arc::clone(&graph);
        timed(expected, || until_reported(|report| start(graph, report)))
    };

    let run = round.clone();
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let device = device.handle();
        run(&|graph, report| {
            device.add_task(move || {
                let last = graph.build(&Ours { device, work });
                last.and_then_sync(move |result| report.send(*result.expect("the graph failed")));
            });
        })
    });

    let run = round.clone();
    field.enter(Contestant::RayonNodes, pools::rayon, move |pool| {
        run(&|graph, report| {
            pool.spawn(move || {
                let last = graph.build(&RayonNodes(work));
                rayon_nodes::after([last], move |result| {
                    report.send(result);
                    result
                });
            });
        })
    });

    enter_fixed(field, Arc::clone(&shared), work, expected);

    let run = round.clone();
    field.enter(Contestant::Tokio, pools::tokio, move |runtime| {
        run(&|graph, report| {
            runtime.spawn(async move {
                let last = graph.build(&Tasks::<G::Link>::new(work));
                report.send(last.value().await);
            });
        })
    });

    // With no work, a serial loop is not a graph at all, and its time says nothing.
    if work != Work::NONE {
        field.enter_alone(Contestant::Serial, move || {
            round(&|graph, report| report.send(black_box(graph).build(&Serial::Working(work))))
        });
    }
}
