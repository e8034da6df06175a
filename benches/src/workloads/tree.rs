//! A binary reduction tree, whose leaves start as they are added.

use std::sync::Arc;

use crate::flow::{self, Build, Flow, Graph, fixed};
use crate::work::Work;

pub struct Tree {
    leaves: usize,
}

impl Tree {
    /// The tree nearest in size to `nodes`.
    pub fn with_nodes(nodes: usize) -> Self {
        Self {
            leaves: nodes.div_ceil(2),
        }
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let left = self.leaves / 2;
        (left > 0).then_some([
            Self { leaves: left },
            Self {
                leaves: self.leaves - left,
            },
        ])
    }
}

impl<F: Flow> Build<F> for Tree {
    fn build(&self, flow: &F) -> F::Node {
        match self.halves() {
            Some([left, right]) => flow.after_two(left.build(flow), right.build(flow)),
            None => flow.leaf(),
        }
    }
}

impl Graph for Tree {
    type Link = flow::tokio::Single;

    fn nodes(&self) -> usize {
        2 * self.leaves - 1
    }

    fn start_fixed(&self, work: Work, last: Arc<fixed::Node>) {
        let root = fixed::node(work, [last]);
        match self.halves() {
            Some([left, right]) => {
                left.start_fixed(work, Arc::clone(&root));
                right.start_fixed(work, root);
            }
            None => fixed::release(root),
        }
    }
}
