//! A million `map`s in a row, built and then triggered.

use std::sync::Arc;

use super::{Kind, Workload};
use crate::floor;
use crate::flow::{self, Build, Flow, Graph, fixed};
use crate::measure::{Contestant, Field, timed};
use crate::work::Work;

pub const CHAIN: Workload = Workload {
    name: "chain",
    unit: "link",
    kind: Kind::Graph,
    peer: Contestant::RayonNodes,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let links = field.size(1_000_000);
    flow::enter(field, Chain { links }, Work::NONE);
    field.enter_alone(Contestant::Floor, move || {
        timed(links as u64, || floor::chain(links))
    });
    Ok(())
}

struct Chain {
    links: usize,
}

impl<F: Flow> Build<F> for Chain {
    fn build(&self, flow: &F) -> F::Node {
        let (gate, head) = flow.gated();
        let tail = (0..self.links).fold(head, |link, _| flow.after_one(link));
        flow.open(gate);
        tail
    }
}

impl Graph for Chain {
    type Link = flow::tokio::Single;

    fn nodes(&self) -> usize {
        self.links
    }

    fn start_fixed(&self, work: Work, last: Arc<fixed::Node>) {
        fixed::release((0..self.links).fold(last, |link, _| fixed::node(work, [link])));
    }
}
