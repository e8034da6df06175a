//! No tasks: a node is a number, worked out when it is added.

use super::Flow;
use crate::work::{Shortcut, Work};

pub enum Serial {
    /// The baseline of an efficiency.
    Working(Work),
    /// The source of the expected result.
    Shortcut(Shortcut),
}

impl Flow for Serial {
    type Node = u64;
    type Gate = ();

    fn gated(&self) -> ((), u64) {
        ((), 0)
    }

    fn open(&self, (): ()) {}

    fn leaf(&self) -> u64 {
        self.after_one(0)
    }

    fn after_one(&self, input: u64) -> u64 {
        match self {
            Self::Working(work) => work.on(input),
            Self::Shortcut(shortcut) => shortcut.on(input),
        }
    }

    fn after_two(&self, first: u64, second: u64) -> u64 {
        self.after_one(first.wrapping_add(second))
    }

    fn after_all(&self, inputs: impl Iterator<Item = u64>) -> u64 {
        self.after_one(inputs.fold(0, u64::wrapping_add))
    }
}
