//! Quicksort of ten million random integers, serial below a cutoff.

use std::time::{Duration, Instant};

use asyncrt::DeviceRef;

use super::Workload;
use crate::measure::{Contestant, Field};
use crate::pools;

pub const QUICKSORT: Workload = Workload {
    name: "quicksort",
    unit: "integer",
    peer: Contestant::Rayon,
    enter,
    ..Workload::USUAL
};

const CUTOFF: usize = 4096;

fn enter(field: &mut Field) -> Result<(), String> {
    let length = field.size(10_000_000);

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        round(length, |mut items| {
            pools::inside(device, |device| {
                on_asyncrt(device, &mut items);
                items
            })
        })
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        round(length, |mut items| {
            pool.install(|| on_rayon(&mut items));
            items
        })
    });
    field.enter_alone(Contestant::Serial, move || {
        round(length, |mut items| {
            serial(&mut items);
            items
        })
    });
    Ok(())
}

fn round(length: usize, sort: impl FnOnce(Vec<u32>) -> Vec<u32>) -> Duration {
    let checksum = |items: &[u32]| {
        items
            .iter()
            .map(|&item| scramble(item.into()))
            .fold(0, u64::wrapping_add)
    };
    let items: Vec<_> = (0..length as u64)
        .map(|index| scramble(index) as u32)
        .collect();
    let before = checksum(&items);
    let start = Instant::now();
    let items = sort(items);
    let elapsed = start.elapsed();
    assert!(
        items.is_sorted() && checksum(&items) == before,
        "a contestant sorted wrongly"
    );
    elapsed
}

fn scramble(seed: u64) -> u64 {
    (0..3).fold(seed, |x, _| {
        let x = x.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        x ^ (x >> 32)
    })
}

fn on_asyncrt(device: DeviceRef, items: &mut [u32]) {
    if let Some((low, high)) = split_or_sort(items) {
        device.join(|| on_asyncrt(device, low), || on_asyncrt(device, high));
    }
}

fn on_rayon(items: &mut [u32]) {
    if let Some((low, high)) = split_or_sort(items) {
        rayon::join(|| on_rayon(low), || on_rayon(high));
    }
}

fn serial(items: &mut [u32]) {
    if let Some((low, high)) = split_or_sort(items) {
        serial(low);
        serial(high);
    }
}

/// Sorts a short slice, or returns the two sides of a pivot. Never inlined, so that every
/// contestant runs the same machine code.
#[inline(never)]
fn split_or_sort(items: &mut [u32]) -> Option<(&mut [u32], &mut [u32])> {
    if items.len() <= CUTOFF {
        items.sort_unstable();
        return None;
    }
    let last = items.len() - 1;
    let mut candidates = [0, last / 2, last];
    candidates.sort_by_key(|&index| items[index]);
    items.swap(candidates[1], last);
    let pivot = items[last];
    let mut border = 0;
    for index in 0..last {
        let is_low = items[index] < pivot;
        items.swap(border, index);
        border += usize::from(is_low);
    }
    items.swap(border, last);
    let (low, rest) = items.split_at_mut(border);
    Some((low, &mut rest[1..]))
}
