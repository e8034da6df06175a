//! Random programs over the whole API, checked against a serial evaluation.
//!
//! A program is a list of nodes, each of which makes one value from earlier ones. The thread that
//! runs it makes node `t` at *time* `t`. Then it does what was put off until `t`: it completes
//! sources, cancels groups, closes devices and waits, in that order.

mod body;
mod devices;
mod generate;
mod nodes;
mod relay;
mod run;
mod serial;

use asyncrt::ErrorKind;

/// A graph of values, and the devices that compute it.
#[derive(Clone, Debug)]
pub struct Program {
    devices: Vec<Device>,
    nodes: Vec<Node>,
}

/// Each has a group, a memo and a limiter of its own.
#[derive(Clone, Copy, Debug)]
struct Device {
    kind: Kind,
    cancel_group_at: Option<usize>,
    close_at: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Pool(usize),
    SingleThreaded,
    Seeded(u64),
}

/// A value from `start` passes through `relay`, and `apply` runs `body` on it.
#[derive(Clone, Debug)]
struct Node {
    device: usize,
    start: Start,
    relay: Relay,
    apply: Apply,
    body: Body,
    watch: Watch,
}

#[derive(Clone, Debug)]
enum Start {
    /// A value that meets its fate at time `at`.
    Source {
        producer: Producer,
        fate: Fate,
        at: usize,
        in_task: bool,
    },
    /// The digest of earlier nodes, or their first error.
    Gather(Gather, Vec<usize>),
    WrongCast,
    IndirectRing(usize),
    MemoRing(usize),
}

#[derive(Clone, Copy, Debug)]
enum Producer {
    Promise,
    Allocated,
    Indirect,
    Erased,
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Emplace,
    Fail,
    Abandon,
}

#[derive(Clone, Copy, Debug)]
enum Gather {
    Vec,
    Pairs,
    FlatMaps,
    RawJoin,
    Await,
    Wait,
    BlockOn,
}

/// Ways to make a second value with the outcome of the first.
#[derive(Clone, Copy, Debug)]
enum Relay {
    None,
    Indirect,
    Cast,
    Waiter,
    OwnedWaiter,
    View,
    Future,
    TimeLimit,
}

#[derive(Clone, Copy, Debug)]
enum Apply {
    Map,
    MapOwned,
    MapOwnedWhileShared,
    Spawn,
    Future,
    Memo,
    Blocking,
    Limited(u64),
    AfterTimer,
    Member(Member),
}

#[derive(Clone, Copy, Debug)]
enum Member {
    Spawn,
    MapOwned,
    Future,
    Memo,
}

/// Sums `items` terms by means of `work`.
#[derive(Clone, Copy, Debug)]
struct Body {
    work: Work,
    items: usize,
    ending: Ending,
}

#[derive(Clone, Copy, Debug)]
enum Work {
    Serial,
    Spawns,
    Join,
    Scope,
    For(asyncrt::Schedule),
    ForEachMut,
    Map,
    MapByCost,
    MapOwned,
    Reduce,
    Dag,
    Balancer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Succeed,
    Fail,
    Panic,
}

/// How a node's outcome is seen. Only `Keep` and `Wait` hold its handle past its last consumer.
#[derive(Clone, Copy, Debug)]
enum Watch {
    Nobody,
    Sync,
    Async,
    Keep,
    /// Waits as soon as the value no longer depends on a later step.
    Wait,
}

/// An error is known by its kind and, if the program raised it, by the node that did.
type Outcome = Result<u64, (ErrorKind, Option<usize>)>;

/// The summed weight that a limiter allows.
const BUDGET: u64 = 3;

fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(23) ^ b ^ 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// It depends on the order of the numbers.
fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, mix)
}

impl Node {
    fn inputs(&self) -> &[usize] {
        match &self.start {
            Start::Gather(_, inputs) => inputs,
            _ => &[],
        }
    }
}
