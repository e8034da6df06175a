//! A call beside its peer, and how the two are measured in one shape from one place.

use std::sync::LazyLock;
use std::time::Duration;

use asyncrt::CpuDevice;
use tokio::runtime::{Builder, Runtime};

use super::batch::{Batch, Context, FEW, Way};
use crate::measure::{Contestant, Field, Setting, Times, timed};
use crate::pools;
use crate::signal::Tally;
use crate::work::Work;

pub const LEAF_NANOSECONDS: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// One call has all the leaves.
    Flat,
    /// Each call has a few parts, which make the same call.
    Recursive,
    /// Many calls in a row have a few leaves each.
    Small,
}

/// The thread that makes the outermost calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Inside,
    Outside,
}

pub const SHAPES: &[Shape] = &[Shape::Flat, Shape::Recursive, Shape::Small];
pub const PLACES: &[Place] = &[Place::Inside, Place::Outside];

pub struct Call {
    pub name: &'static str,
    pub peer: &'static str,
    pub shapes: &'static [Shape],
    pub places: &'static [Place],
    /// The leaves of a round.
    pub leaves: u32,
    pub ours: Way,
    /// It runs on tokio if it is async, and otherwise on rayon's global pool.
    pub theirs: Way,
}

impl Call {
    pub const fn new(name: &'static str, ours: Way, peer: &'static str, theirs: Way) -> Self {
        Self {
            name,
            peer,
            shapes: SHAPES,
            places: PLACES,
            // A round must be much longer than it takes to wake a thread.
            leaves: match theirs {
                Way::Blocking(_) => 1 << 16,
                Way::Async(_) | Way::Detached(_) => 1 << 14,
            },
            ours,
            theirs,
        }
    }

    pub const fn only(self, shapes: &'static [Shape]) -> Self {
        Self { shapes, ..self }
    }

    /// Makes the rounds smaller, for a call that takes microseconds.
    pub const fn slow(self) -> Self {
        let leaves = self.leaves / 16;
        Self { leaves, ..self }
    }
}

pub struct Pools {
    device: CpuDevice,
    runtime: Runtime,
    setting: Setting,
}

impl Pools {
    /// Call it once in a process, as it starts rayon's global pool.
    pub fn leak(setting: Setting) -> &'static Self {
        let rayon = rayon::ThreadPoolBuilder::new().num_threads(setting.workers);
        rayon.build_global().expect("cannot start a rayon pool");
        let mut tokio = Builder::new_multi_thread();
        let runtime = tokio.worker_threads(setting.workers).enable_time().build();
        Box::leak(Box::new(Self {
            device: pools::asyncrt(setting.workers),
            runtime: runtime.expect("cannot start a tokio runtime"),
            setting,
        }))
    }

    /// The peer is entered as [`Contestant::Rayon`], whatever it is.
    pub fn measure(&'static self, call: &Call, shape: Shape, place: Place) -> Times {
        static WORK: LazyLock<Work> = LazyLock::new(|| Work::lasting(LEAF_NANOSECONDS));
        // Each call from outside may have to wake a thread.
        let divisor = match (shape, place) {
            (Shape::Small, Place::Outside) => 16.0,
            _ => 1.0,
        };
        let wanted = f64::from(call.leaves) * self.setting.scale / divisor;
        let leaves = FEW.pow((wanted as u32).max(FEW * FEW).ilog(FEW));
        let shortcut = WORK.shortcut();
        let expected = (0..leaves).map(|leaf| shortcut.on(leaf.into()) >> 32).sum();

        let mut field = Field::new(self.setting, None);
        field.units = leaves as usize;
        for (who, way) in [
            (Contestant::Asyncrt, call.ours),
            (Contestant::Rayon, call.theirs),
        ] {
            let context = Box::leak(Box::new(Context {
                way,
                device: self.device.handle(),
                work: *WORK,
                tally: Tally::new(leaves as usize),
            }));
            let round = Round {
                context,
                shape,
                leaves,
                expected,
            };
            field.enter_alone(who, move || self.run(round, who, place));
        }
        field.measure()
    }

    fn run(&self, round: Round, who: Contestant, place: Place) -> Duration {
        let (device, runtime) = (self.device.handle(), &self.runtime);
        let is_ours = who == Contestant::Asyncrt;
        match (round.context.way, place) {
            (Way::Blocking(_), Place::Outside) => {
                let _runtime = runtime.enter();
                round.blocking()
            }
            (Way::Blocking(_), _) if is_ours => {
                pools::inside(&self.device, move |_| round.blocking())
            }
            (Way::Blocking(_), _) => rayon::scope(|_| round.blocking()),

            (Way::Async(_), Place::Outside) if is_ours => device.block_on(round.asynchronous()),
            (Way::Async(_), Place::Outside) => runtime.block_on(round.asynchronous()),
            (Way::Async(_), _) if is_ours => {
                let root = device.spawn_future(async move { Ok(round.asynchronous().await) });
                device.wait_owned(root).expect("the root failed")
            }
            (Way::Async(_), _) => {
                let root = runtime.spawn(round.asynchronous());
                runtime.block_on(root).expect("the root failed")
            }

            (Way::Detached(_), _) => {
                let root = move || round.batches().for_each(Batch::count);
                let start = || match place {
                    Place::Outside => root(),
                    Place::Inside if is_ours => device.add_task(root),
                    Place::Inside => rayon::spawn(root),
                };
                let tally = round.context.tally;
                timed(round.leaves.into(), || tally.until_counted(start))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Round {
    context: &'static Context,
    shape: Shape,
    leaves: u32,
    expected: u64,
}

impl Round {
    /// What the outermost calls are given.
    fn batches(self) -> impl Iterator<Item = Batch> {
        let (leaves, parts) = match self.shape {
            Shape::Flat => (self.leaves, self.leaves),
            Shape::Recursive => (self.leaves, FEW),
            Shape::Small => (FEW, FEW),
        };
        let firsts = (0..self.leaves).step_by(leaves as usize);
        firsts.map(move |first| Batch::new(self.context, first, leaves, parts))
    }

    fn blocking(self) -> Duration {
        timed(self.expected, || self.batches().map(Batch::run).sum())
    }

    async fn asynchronous(self) -> Duration {
        let (start, mut sum) = (std::time::Instant::now(), 0);
        for batch in self.batches() {
            sum += batch.run_async().await;
        }
        let elapsed = start.elapsed();
        assert_eq!(sum, self.expected, "a contestant gave a wrong result");
        elapsed
    }
}
