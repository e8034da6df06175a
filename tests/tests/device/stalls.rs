//! A stall belongs to one device.

use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind, Result};
use asyncrt_tests::watchdog;
use std::thread;
use std::time::Duration;

/// Waits for a value that another thread completes after `millis`.
fn wait_for_an_outsider(device: DeviceRef, millis: u64) -> Result<()> {
    let (promise, value) = AsyncValueRef::promise(device);
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(millis));
        promise.emplace(());
    });
    device.wait_owned(value)
}

#[test]
fn a_stall_on_one_device_does_not_fail_the_next_wait_on_another() {
    watchdog(|| {
        // Each has a task that waits for one beneath it, and they share this thread.
        let nested = |last: fn(DeviceRef, AsyncValueRef<()>) -> Result<()>| {
            let owner = asyncrt_tests::single_threaded();
            let device = owner.handle();
            let (promise, value) = AsyncValueRef::promise(device);
            let beneath = device.try_spawn(move || device.wait_owned(value));
            let (outcome, result) = AsyncValueRef::promise(device);
            device.add_task(move || {
                promise.emplace(());
                outcome.emplace(last(device, beneath));
            });
            device.wait_owned(result).unwrap()
        };
        let stalled = nested(|device, beneath| device.wait_owned(beneath));
        assert_eq!(stalled.unwrap_err().kind(), ErrorKind::Limit);
        nested(|device, _| wait_for_an_outsider(device, 200)).unwrap();
    });
}
