//! Timers, which work where there is a clock.

use std::time::{Duration, Instant};

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind};

use crate::limits::assert_limit;

const DELAY: Duration = Duration::from_millis(20);
const HAS_CLOCK: bool = cfg!(target_os = "wasi");

pub fn a_timed_wait_ends() {
    let device = CpuDevice::new().unwrap();
    let start = HAS_CLOCK.then(Instant::now);
    let never = AsyncValueRef::<u8>::allocate(&device);
    let error = device.wait_timeout(&never, DELAY).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(start.is_none_or(|start| start.elapsed() >= DELAY));
    let ready = device.spawn(|| 1);
    assert_eq!(*device.wait_timeout(&ready, Duration::MAX).unwrap(), 1);
}

pub fn timers_fire_or_say_why_not() {
    let device = CpuDevice::new().unwrap();
    let never = AsyncValueRef::<u8>::allocate(&device);
    if !HAS_CLOCK {
        assert_limit(device.wait(&device.timer(DELAY).value()), "clock");
        return assert_limit(
            device.wait(&device.with_timeout(never.clone(), DELAY)),
            "clock",
        );
    }
    let start = Instant::now();
    let distant = device.timer(Duration::MAX);
    let elsewhere = DeviceRef::global().timer(DELAY).value().map(|()| 1);
    assert_eq!(device.wait_owned(elsewhere).unwrap(), 1);
    assert!(start.elapsed() >= DELAY);

    // A timer fires although the device is never idle.
    let limited = device.with_timeout(never.clone(), DELAY);
    fn stay_busy(device: DeviceRef, until: AsyncValueRef<u8>) {
        if !until.is_ready() {
            device.add_local_task(move || stay_busy(device, until));
        }
    }
    stay_busy(*device, limited.clone());
    assert_eq!(
        device.wait(&limited).unwrap_err().kind(),
        ErrorKind::TimedOut
    );

    let value = distant.value();
    drop(device);
    assert_eq!(value.diagnostic().unwrap().kind(), ErrorKind::Cancelled);
}
