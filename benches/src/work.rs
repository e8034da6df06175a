//! Arithmetic that takes a chosen time, and whose result can be checked without spending that time.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Instant;

/// The body of a task: a number of dependent multiply-adds.
#[derive(Clone, Copy, PartialEq)]
pub struct Work {
    steps: u32,
}

static STEPS_PER_NANOSECOND: LazyLock<f64> = LazyLock::new(|| {
    const STEPS: u32 = 100_000;
    let trial = |seed| {
        let start = Instant::now();
        black_box(churn(black_box(seed), black_box(STEPS)));
        start.elapsed()
    };
    let mut trials: Vec<_> = (0..101).map(trial).collect();
    trials.sort();
    f64::from(STEPS) / trials[trials.len() / 2].as_nanos() as f64
});

impl Work {
    /// Only adds one.
    pub const NONE: Self = Self { steps: 0 };

    pub fn lasting(nanoseconds: f64) -> Self {
        Self {
            steps: (nanoseconds * *STEPS_PER_NANOSECOND).round() as u32,
        }
    }

    #[inline]
    pub fn on(self, input: u64) -> u64 {
        match self.steps {
            0 => input.wrapping_add(1),
            steps => churn(input, steps),
        }
    }

    pub fn shortcut(self) -> Shortcut {
        let offset = self.on(0);
        Shortcut {
            factor: self.on(1).wrapping_sub(offset),
            offset,
        }
    }
}

/// The same function as some `Work`, in one step: multiply-adds compose into one.
#[derive(Clone, Copy)]
pub struct Shortcut {
    factor: u64,
    offset: u64,
}

impl Shortcut {
    pub fn on(self, input: u64) -> u64 {
        input.wrapping_mul(self.factor).wrapping_add(self.offset)
    }
}

/// Never inlined, so that every contestant runs the same machine code.
#[inline(never)]
fn churn(input: u64, steps: u32) -> u64 {
    let factor = black_box(0x9e37_79b9_7f4a_7c15_u64);
    (0..steps).fold(input, |x, _| x.wrapping_mul(factor).wrapping_add(1))
}
