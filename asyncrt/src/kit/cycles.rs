//! Checking memos' awaits for cycles in batches, in the background.
//!
//! An edge that a few steps cannot settle is listed here. While a device has any, one task takes
//! all that are listed and searches from them together, so one pass over the graph serves every
//! edge that arrived during the pass before. The task does a little at a time and then queues
//! itself behind other work. So however the edges arrive, the search takes a bounded share of one
//! thread, and it ends at most two passes after the last of them.

use std::mem;

use hashbrown::HashMap;

use crate::device::DeviceRef;
use crate::sync::{Arc, Instant, Mutex, global};
use crate::task::Runnable;
use crate::waits::{Edge, Finder, Node};

/// The fewest and the most steps in one turn.
const STEPS: (u128, u128) = (32, 1 << 15);
/// A turn earns one step, of some 50 ns, for each such time that it spent in the queue. Without
/// that, a search behind long tasks would crawl.
const NANOS_PER_STEP: u128 = 500;

global! {
    /// A device has an entry for as long as it has a task.
    static UNCHECKED: Mutex<HashMap<DeviceRef, Vec<Arc<Node>>>> = Mutex::default();
}

/// Sees to it that any cycle through `edge` is ended.
pub(super) fn check(device: DeviceRef, edge: &Edge) {
    let Some(root) = edge.check_nearby() else {
        return;
    };
    let mut unchecked = UNCHECKED.lock();
    let has_task = unchecked.contains_key(&device);
    unchecked.entry(device).or_default().push(root);
    drop(unchecked);
    if !has_task {
        queue_turn(device, Finder::new(Vec::new()));
    }
}

fn queue_turn(device: DeviceRef, mut finder: Finder) {
    // The schedule of a device that runs only while a thread waits must not depend on a clock.
    let queued = device.runs_unattended().then(Instant::now);
    device.submit_shared(Runnable::new(move || {
        let earned = queued.map_or(0, |queued| queued.elapsed().as_nanos() / NANOS_PER_STEP);
        if !finder.advance(earned.clamp(STEPS.0, STEPS.1) as usize) {
            queue_turn(device, finder);
        } else if let Some(roots) = next_batch(device) {
            queue_turn(device, Finder::new(roots));
        }
    }));
}

fn next_batch(device: DeviceRef) -> Option<Vec<Arc<Node>>> {
    let mut unchecked = UNCHECKED.lock();
    let roots = mem::take(unchecked.get_mut(&device)?);
    if roots.is_empty() {
        unchecked.remove(&device);
        unchecked.shrink_to_fit();
        return None;
    }
    Some(roots)
}
