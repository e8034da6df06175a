//! asyncrt on borrowed data: `Plan`, `parallel_dag`, and values in a scope.

use std::cell::RefCell;
use std::sync::Arc;

use asyncrt::{Done, Plan, Scope, ScopedPromise, ScopedValue};

use super::{Build, Flow, Graph, Serial, expected};
use crate::measure::{Contestant, Field, timed};
use crate::pools;
use crate::work::Work;

/// Writes a graph down as each node's list of inputs. A gate is a node with no inputs and no work.
#[derive(Default)]
pub struct Lists {
    inputs: RefCell<Vec<Vec<usize>>>,
    gate: RefCell<Option<usize>>,
}

impl Flow for Lists {
    type Node = usize;
    type Gate = ();

    fn gated(&self) -> ((), usize) {
        let node = self.leaf();
        assert_eq!(self.gate.replace(Some(node)), None, "a graph has one gate");
        ((), node)
    }

    fn open(&self, (): ()) {}

    fn leaf(&self) -> usize {
        self.after_all([].into_iter())
    }

    fn after_one(&self, input: usize) -> usize {
        self.after_all([input].into_iter())
    }

    fn after_two(&self, first: usize, second: usize) -> usize {
        self.after_all([first, second].into_iter())
    }

    fn after_all(&self, inputs: impl Iterator<Item = usize>) -> usize {
        let mut lists = self.inputs.borrow_mut();
        lists.push(inputs.collect());
        lists.len() - 1
    }
}

#[derive(Clone, Copy)]
pub enum Planning {
    /// Each round calls `parallel_dag` on the lists of inputs.
    Timed,
    /// Each round runs a plan that was made before.
    Before,
}

pub fn enter_plan<G: Build<Lists> + Build<Serial>>(
    field: &mut Field,
    who: Contestant,
    graph: &G,
    work: Work,
    planning: Planning,
) {
    let (expected, lists) = (expected(graph, work), Lists::default());
    let last = graph.build(&lists);
    let (inputs, gate) = (lists.inputs.into_inner(), lists.gate.into_inner());
    let plan = Plan::new(&inputs).expect("the graph has no cycle");
    let node = move |node, done: Done<'_, u64>| match Some(node) == gate {
        true => 0,
        false => work.on(done.copied().fold(0, u64::wrapping_add)),
    };
    field.enter(who, pools::asyncrt, move |device| {
        let run = || match planning {
            Planning::Timed => device.parallel_dag(&inputs, node).expect("it was planned"),
            Planning::Before => plan.run(device, node),
        };
        timed(expected, || device.install(|| run()[last]))
    });
}

pub struct Scoped<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    work: Work,
    /// The list of inputs, which is used again for each node.
    inputs: RefCell<Vec<ScopedValue<'scope, u64>>>,
}

impl<'scope> Flow for Scoped<'scope, '_> {
    type Node = ScopedValue<'scope, u64>;
    type Gate = ScopedPromise<'scope, u64>;

    fn gated(&self) -> (Self::Gate, Self::Node) {
        self.scope.promise()
    }

    fn open(&self, gate: Self::Gate) {
        gate.emplace(0);
    }

    fn leaf(&self) -> Self::Node {
        let work = self.work;
        self.scope.compute(move || work.on(0))
    }

    fn after_one(&self, input: Self::Node) -> Self::Node {
        let work = self.work;
        self.scope
            .compute_after(input, move |&input| work.on(input))
    }

    fn after_two(&self, first: Self::Node, second: Self::Node) -> Self::Node {
        let work = self.work;
        (self.scope).compute_after((first, second), move |(a, b)| work.on(a.wrapping_add(*b)))
    }

    fn after_all(&self, inputs: impl Iterator<Item = Self::Node>) -> Self::Node {
        let work = self.work;
        let mut list = self.inputs.borrow_mut();
        list.clear();
        list.extend(inputs);
        self.scope.compute_after(&list[..], move |inputs| {
            work.on(inputs.into_iter().copied().fold(0, u64::wrapping_add))
        })
    }
}

/// The time includes building the graph, waiting for its last node, and freeing it.
pub fn enter_scoped<G>(field: &mut Field, who: Contestant, graph: Arc<G>, work: Work)
where
    G: Graph + Build<Serial> + for<'scope> Build<Scoped<'scope, 'static>>,
{
    let expected = expected(&*graph, work);
    field.enter(who, pools::asyncrt, move |device| {
        timed(expected, || {
            device.scope(|scope| {
                let inputs = RefCell::default();
                let last = graph.build(&Scoped {
                    scope,
                    work,
                    inputs,
                });
                *scope.wait(last).expect("the graph failed")
            })
        })
    });
}
