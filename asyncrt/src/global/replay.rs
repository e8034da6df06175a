//! Keeping a program alive that was not written for a seeded device.
//!
//! Such a device runs tasks only while a thread is blocked on it. A program that was made seeded by
//! its environment may spawn a task and then block on a channel instead.

use std::thread;
use std::time::Duration;

use crate::device::DeviceRef;
use crate::value::AsyncValueRef;

/// Long enough that a program which does block on the device has usually done so.
const PATIENCE: Duration = Duration::from_millis(250);
const NUDGE: Duration = Duration::from_millis(1);

/// Starts a thread that blocks on `device` for a moment whenever no task has started for a while.
pub(super) fn keep_moving(device: DeviceRef) {
    let started = move || device.stats().total().tasks;
    let nudge = move || {
        let (_promise, never) = AsyncValueRef::<()>::promise(device);
        loop {
            let mut before = started();
            thread::sleep(PATIENCE);
            while started() == before {
                _ = device.wait_timeout(&never, NUDGE);
                match started() {
                    now if now == before => break,
                    now => before = now,
                }
            }
        }
    };
    // Without the thread, only programs of that one shape are affected.
    _ = thread::Builder::new()
        .name("asyncrt-seed".into())
        .spawn(nudge);
}
