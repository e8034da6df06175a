//! The work that every call is given, and the ways to run it.
//!
//! A call is written once, for a [`Batch`]: it runs the batch's parts and adds up their results. A
//! part is one leaf of work, or a smaller batch that goes through the same call again.

use std::future::Future;
use std::ops::Range;
use std::pin::Pin;

use asyncrt::DeviceRef;

use crate::signal::Tally;
use crate::work::Work;

/// The parts of a small call, and of each level of a recursive one.
pub const FEW: u32 = 4;

pub type Boxed = Pin<Box<dyn Future<Output = u64> + Send>>;

/// One contestant's form of a call.
#[derive(Clone, Copy)]
pub enum Way {
    /// It returns the sum.
    Blocking(fn(Batch) -> u64),
    Async(fn(Batch) -> Boxed),
    /// It does not wait. Its parts [count](Batch::count) themselves.
    Detached(fn(Batch)),
}

/// What all the batches of a measurement share.
pub struct Context {
    pub way: Way,
    pub device: DeviceRef,
    pub work: Work,
    pub tally: &'static Tally,
}

#[derive(Clone, Copy)]
pub struct Batch {
    context: &'static Context,
    first: u32,
    leaves: u32,
    /// The leaves of each part.
    each: u32,
}

impl Batch {
    /// `leaves` is `parts` times a power of [`FEW`].
    pub fn new(context: &'static Context, first: u32, leaves: u32, parts: u32) -> Self {
        Self {
            context,
            first,
            leaves,
            each: leaves / parts,
        }
    }

    pub fn device(self) -> DeviceRef {
        self.context.device
    }

    /// What no other batch of the round has.
    pub fn key(self) -> (u32, u32) {
        (self.first, self.leaves)
    }

    pub fn is_leaf(self) -> bool {
        self.leaves == 1
    }

    pub fn indices(self) -> Range<usize> {
        0..(self.leaves / self.each) as usize
    }

    pub fn part(self, index: usize) -> Self {
        Self {
            first: self.first + index as u32 * self.each,
            leaves: self.each,
            each: self.each / FEW,
            ..self
        }
    }

    pub fn parts(self) -> impl ExactSizeIterator<Item = Self> + Send {
        self.indices().map(move |index| self.part(index))
    }

    /// One value for each part.
    pub fn each<T>(self, f: impl FnMut(Self) -> T) -> Vec<T> {
        self.parts().map(f).collect()
    }

    /// A leaf's result is below 2³², so that sums cannot overflow.
    pub fn leaf(self) -> u64 {
        self.context.work.on(self.first.into()) >> 32
    }

    pub fn run(self) -> u64 {
        match self.context.way {
            Way::Blocking(call) if !self.is_leaf() => call(self),
            _ => self.leaf(),
        }
    }

    pub async fn run_async(self) -> u64 {
        match self.context.way {
            Way::Async(call) if !self.is_leaf() => call(self).await,
            _ => self.leaf(),
        }
    }

    pub fn count(self) {
        match self.context.way {
            Way::Detached(call) if !self.is_leaf() => call(self),
            _ => {
                std::hint::black_box(self.leaf());
                self.context.tally.count(self.first as usize, 1);
            }
        }
    }
}
