//! Drawing programs.

use super::*;
use asyncrt::Schedule;
use proptest::collection::{SizeRange, vec};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

const MAX_NODES: usize = 48;

impl Program {
    /// Programs on that many devices.
    pub fn strategy(devices: impl Into<SizeRange>) -> impl Strategy<Value = Self> {
        (vec(device(), devices), vec(node(), 1..=MAX_NODES)).prop_map(|(devices, nodes)| {
            let mut program = Self { devices, nodes };
            program.bring_into_range();
            program
        })
    }

    /// Nodes are drawn with distances in place of times and indexes, so any of them can be left out
    /// while a failure is shrunk.
    fn bring_into_range(&mut self) {
        let len = self.nodes.len();
        for device in &mut self.devices {
            device.cancel_group_at = device.cancel_group_at.map(|at| at % len);
            device.close_at = device.close_at.map(|at| at % len);
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.device %= self.devices.len();
            match &mut node.start {
                Start::Source { at, .. } => *at = (index + *at).min(len - 1),
                Start::Gather(_, inputs) => {
                    let earlier = |back: &usize| index.checked_sub(*back);
                    *inputs = inputs.iter().filter_map(earlier).collect();
                }
                _ => {}
            }
        }
    }
}

fn device() -> impl Strategy<Value = Device> {
    let kind = prop_oneof![
        2 => (1..=4_usize).prop_map(Kind::Pool),
        1 => Just(Kind::SingleThreaded),
        1 => any::<u64>().prop_map(Kind::Seeded),
    ];
    let time = |chance| weighted(chance, 0..MAX_NODES);
    (kind, time(0.4), time(0.3)).prop_map(|(kind, cancel_group_at, close_at)| Device {
        kind,
        cancel_group_at,
        close_at,
    })
}

fn node() -> impl Strategy<Value = Node> {
    let relay = select(&[
        Relay::None,
        Relay::Indirect,
        Relay::Cast,
        Relay::Waiter,
        Relay::OwnedWaiter,
        Relay::View,
        Relay::Future,
        Relay::TimeLimit,
    ]);
    let relay = prop_oneof![1 => Just(Relay::None), 2 => relay];
    let watch = select(&[
        Watch::Keep,
        Watch::Nobody,
        Watch::Sync,
        Watch::Async,
        Watch::Wait,
    ]);
    (0..12_usize, start(), relay, apply(), body(), watch).prop_map(
        |(device, start, relay, apply, body, watch)| Node {
            device,
            start,
            relay,
            apply,
            body,
            watch,
        },
    )
}

/// Errors spread to every consumer, so here and in `body` they are drawn seldom.
fn start() -> impl Strategy<Value = Start> {
    let producer = select(&[
        Producer::Promise,
        Producer::Allocated,
        Producer::Indirect,
        Producer::Erased,
    ]);
    let fate = prop_oneof![
        12 => Just(Fate::Emplace),
        1 => Just(Fate::Fail),
        2 => Just(Fate::Abandon),
    ];
    let source =
        (producer, fate, 0..16_usize, any::<bool>()).prop_map(|(producer, fate, at, in_task)| {
            Start::Source {
                producer,
                fate,
                at,
                in_task,
            }
        });
    let gather = select(&[
        Gather::Vec,
        Gather::Pairs,
        Gather::FlatMaps,
        Gather::RawJoin,
        Gather::Await,
        Gather::Wait,
        Gather::BlockOn,
    ]);
    let gather = (gather, vec(1..10_usize, 0..4));
    prop_oneof![
        25 => source,
        70 => gather.prop_map(|(how, inputs)| Start::Gather(how, inputs)),
        1 => Just(Start::WrongCast),
        1 => (1..5_usize).prop_map(Start::IndirectRing),
        1 => (1..5_usize).prop_map(Start::MemoRing),
    ]
}

fn apply() -> impl Strategy<Value = Apply> {
    let plain = select(&[
        Apply::Map,
        Apply::MapOwned,
        Apply::Spawn,
        Apply::Future,
        Apply::Memo,
    ]);
    let member = select(&[
        Member::Spawn,
        Member::MapOwned,
        Member::Future,
        Member::Memo,
    ]);
    prop_oneof![
        50 => plain,
        16 => member.prop_map(Apply::Member),
        12 => (1..=BUDGET).prop_map(Apply::Limited),
        4 => select(&[Apply::Blocking, Apply::AfterTimer]),
        1 => Just(Apply::MapOwnedWhileShared),
    ]
}

fn body() -> impl Strategy<Value = Body> {
    let work = select(&[
        Work::Spawns,
        Work::Join,
        Work::Scope,
        Work::For(Schedule::Auto),
        Work::For(Schedule::Static),
        Work::For(Schedule::Dynamic { grain: 3 }),
        Work::ForEachMut,
        Work::Map,
        Work::MapByCost,
        Work::MapOwned,
        Work::Reduce,
        Work::Dag,
        Work::Balancer,
    ]);
    let work = prop_oneof![Just(Work::Serial), work];
    let ending = prop_oneof![
        40 => Just(Ending::Succeed),
        1 => Just(Ending::Fail),
        2 => Just(Ending::Panic),
    ];
    (work, 1..40_usize, ending).prop_map(|(work, items, ending)| Body {
        work,
        items,
        ending,
    })
}
