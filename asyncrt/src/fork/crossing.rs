//! Workers of one pool that wait for a call into another, and the cycles that such calls can close.
//!
//! Two pools may each be full of workers whose calls are queued on the other. Neither call descends
//! from a frame that waits, so neither would ever start. As a last resort, a call that has been
//! queued for a while in such a cycle is given to a waiting worker of the pool that it is for.

use std::time::Duration;

use super::idle::block_for_forks;
use super::scope::Tasks;
use crate::pool::{DeviceId, Wait};
use crate::sync::{Arc, Instant, Mutex, global};

/// How often a call that is still queued looks for a cycle.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// A blocked call, after the device of the worker that made it.
type Call = (DeviceId, Arc<Tasks>);

global! {
    static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());
}

/// Blocks a worker of `from`, which waits for `call` on another device.
pub(super) fn block_across(from: DeviceId, call: &Arc<Tasks>, mut wait: Wait) {
    CALLS.lock().push((from, call.clone()));
    let queued = call.has_queued();
    if queued {
        wait.deadline = (wait.deadline).or_else(|| Some(Instant::now() + LOOK_EVERY));
    }
    block_for_forks(wait);

    let mut calls = CALLS.lock();
    calls.retain(|(_, other)| !Arc::ptr_eq(other, call));
    if !(queued && call.has_queued()) {
        return;
    }
    // A call that is running is part of no cycle that we can see, and its caller may hold a lock.
    let stuck: Vec<_> = calls
        .iter()
        .filter(|(_, it)| it.helpers_are_blocked())
        .collect();
    let in_cycle = |(device, other): &&&Call| {
        *device == call.device().id() && leads_to(&stuck, other.device().id(), from)
    };
    if let Some((_, other)) = stuck.iter().find(in_cycle) {
        other.send_to_owner(call.clone());
    }
}

/// Whether `start` is `goal`, or has a worker whose call leads there.
fn leads_to(calls: &[&Call], start: DeviceId, goal: DeviceId) -> bool {
    let (mut reached, mut next) = (vec![start], 0);
    while let Some(&device) = reached.get(next) {
        next += 1;
        for (_, call) in calls.iter().filter(|(from, _)| *from == device) {
            if !reached.contains(&call.device().id()) {
                reached.push(call.device().id());
            }
        }
    }
    reached.contains(&goal)
}
