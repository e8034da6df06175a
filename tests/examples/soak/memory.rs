//! Whether memory stays level.

use asyncrt_tests::CountingAllocator;
use std::{fmt, fs};

#[global_allocator]
static HEAP: CountingAllocator = CountingAllocator::new();

pub struct Sample {
    /// Live allocations. They show a small leak that the 2 MiB steps of the caches hide in `heap`.
    blocks: usize,
    /// In KiB.
    heap: usize,
    /// In KiB, with the stacks of threads. Zero where there is no `/proc`.
    resident: usize,
}

impl Sample {
    pub fn take() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status.lines().find_map(|line| {
            let number = line.strip_prefix("VmRSS:")?.strip_suffix("kB")?;
            number.trim().parse().ok()
        });
        let counts = HEAP.read();
        Self {
            blocks: counts.allocations.saturating_sub(counts.frees),
            heap: counts.live_bytes >> 10,
            resident: resident.unwrap_or(0),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            blocks,
            heap,
            resident,
        } = self;
        write!(
            f,
            "{blocks:6} blocks  heap {heap:7} KiB  resident {resident:7} KiB"
        )
    }
}

/// Caches make the samples swing, but a leak lifts even the lowest. So the lowest of the last quarter
/// is held against the highest of the first half.
pub fn assert_level(samples: &[Sample]) {
    let check = |what: &str, read: fn(&Sample) -> usize, slack: usize| {
        let early = samples[..samples.len() / 2].iter().map(read).max();
        let late = samples[samples.len() * 3 / 4..].iter().map(read).min();
        let (early, late) = early.zip(late).expect("there are several samples");
        assert!(late <= early + slack, "{what} grew from {early} to {late}");
    };
    check("live blocks", |sample| sample.blocks, 500);
    check("KiB of heap", |sample| sample.heap, 16 << 10);
    check("resident KiB", |sample| sample.resident, 32 << 10);
}
