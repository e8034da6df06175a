//! What is measured.

mod chain;
mod chain_cpu;
mod fan_out;
mod fib;
mod futures;
pub mod imports;
mod join;
mod life;
mod primes;
mod programs;
mod quicksort;
mod round_trip;
mod scope;
mod small_loops;
mod spawn;
pub mod tree;
pub mod wavefront;

use crate::measure::{Contestant, Field, Setting, Times};

pub const ALL: &[Workload] = &[
    life::LIFE,
    chain::CHAIN,
    fan_out::FAN_OUT,
    spawn::SPAWN,
    wavefront::EMPTY,
    wavefront::LIVE,
    wavefront::ONE_MICROSECOND,
    wavefront::TEN_MICROSECONDS,
    wavefront::DAG,
    wavefront::PLAN,
    wavefront::SCOPED,
    scope::TREE,
    scope::FLAT,
    scope::SMALL,
    small_loops::INSIDE,
    small_loops::OUTSIDE,
    chain_cpu::CHAIN_CPU,
    round_trip::BACK_TO_BACK,
    round_trip::AFTER_IDLE,
    join::JOIN,
    join::CHILI,
    futures::FUTURES,
    primes::PRIMES,
    quicksort::QUICKSORT,
    programs::PROTOLINK,
    programs::WASM_PASSES,
];

pub struct Workload {
    pub name: &'static str,
    /// What its times are divided by.
    pub unit: &'static str,
    pub kind: Kind,
    /// The contestant to beat.
    pub peer: Contestant,
    pub score: Score,
    /// Enters the contestants, or says why it cannot.
    pub enter: fn(&mut Field) -> Result<(), String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Its units are alive together, so each has a cost in memory.
    Graph,
    /// It needs next to no memory for a unit.
    Stream,
    /// A stream that always has one worker.
    OneWorker,
    /// An example, in a process of its own, on an input of fixed size.
    Program,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Score {
    /// The peer's time ÷ ours.
    Ratio,
    /// Serial time ÷ (workers × ours).
    Efficiency,
}

impl Workload {
    /// The fields that most workloads share.
    const USUAL: Self = Self {
        name: "",
        unit: "task",
        kind: Kind::Stream,
        peer: Contestant::Rayon,
        score: Score::Ratio,
        enter: |_| Err("it has no contestants".into()),
    };

    pub fn field(&self, setting: Setting, wanted: Option<&[Contestant]>) -> Result<Field, String> {
        let mut field = Field::new(setting, wanted);
        (self.enter)(&mut field)?;
        Ok(field)
    }

    /// The contestants that `score` needs.
    pub fn scored(&self) -> [Contestant; 2] {
        match self.score {
            Score::Ratio => [Contestant::Asyncrt, self.peer],
            Score::Efficiency => [Contestant::Asyncrt, Contestant::Serial],
        }
    }

    pub fn score(&self, times: &Times) -> f64 {
        match self.score {
            Score::Ratio => times.ratio(self.peer),
            Score::Efficiency => times.efficiency(Contestant::Asyncrt),
        }
    }
}

/// Every round checks its own result, so running one is the test.
#[test]
fn every_contestant_is_right_at_a_tiny_size() {
    use crate::{flow, work::Work};

    let setting = Setting {
        workers: 2,
        scale: 0.002,
        rounds: 1,
    };
    for workload in ALL.iter().filter(|workload| workload.kind != Kind::Program) {
        let times = workload.field(setting, None).unwrap().measure();
        assert!(workload.score(&times) > 0.0, "{}", workload.name);
    }

    let work = Work::lasting(100.0);
    let mut field = Field::new(setting, None);
    flow::enter(&mut field, tree::Tree::with_nodes(100), work);
    let diamonds = imports::Imports::new(vec![
        vec![],
        vec![0],
        vec![0],
        vec![0, 1, 2],
        vec![1],
        vec![],
    ]);
    diamonds.with_nodes(100).enter(&mut field, work);
    assert_eq!(field.measure().entries.len(), 12);
}
