//! asyncrt: `spawn`, `map` and `spawn_after`.

use asyncrt::{AsyncValueRef, DeviceRef};

use super::Flow;
use crate::work::Work;

pub struct Ours {
    pub device: DeviceRef,
    pub work: Work,
}

type Node = AsyncValueRef<u64>;

impl Flow for Ours {
    type Node = Node;
    type Gate = Node;

    fn gated(&self) -> (Node, Node) {
        let value = Node::allocate(self.device);
        (value.clone(), value)
    }

    fn open(&self, gate: Node) {
        gate.emplace(0);
    }

    fn leaf(&self) -> Node {
        let work = self.work;
        self.device.spawn(move || work.on(0))
    }

    fn after_one(&self, input: Node) -> Node {
        let work = self.work;
        input.map(move |&input| work.on(input))
    }

    fn after_two(&self, first: Node, second: Node) -> Node {
        let work = self.work;
        self.device
            .spawn_after((first, second), move |(a, b)| work.on(a.wrapping_add(*b)))
    }

    fn after_all(&self, inputs: impl Iterator<Item = Node>) -> Node {
        let work = self.work;
        self.device
            .spawn_after(inputs.collect::<Vec<_>>(), move |inputs| {
                work.on(inputs.iter().copied().fold(0, u64::wrapping_add))
            })
    }
}
