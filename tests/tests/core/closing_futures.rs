//! What closing a device does with its futures.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind};
use asyncrt_tests::{Drops, eventually, leak_checked, pool, seeded, single_threaded, watchdog};

use crate::common::{finish, outcome, promise, waited, yield_once};

type Value = AsyncValueRef<u32>;

const DEVICES: [fn() -> CpuDevice; 3] = [|| pool(2), single_threaded, || seeded(1)];

fn awaiting(device: &CpuDevice, input: Value, drops: &Drops) -> Value {
    let token = drops.token();
    device.spawn_future(async move {
        let _token = token;
        Ok(*input.await?)
    })
}

#[test]
fn closing_ends_futures_that_never_would() {
    let close = |build: fn() -> CpuDevice| {
        let device = build();
        let handle = device.handle();
        let endless: [Value; 3] = [
            device.spawn_future(async {
                loop {
                    yield_once().await;
                }
            }),
            device.spawn_future(async move {
                loop {
                    _ = handle.timer(Duration::from_millis(1)).await;
                }
            }),
            device.spawn_future(async move {
                loop {
                    _ = handle
                        .spawn(|| std::thread::sleep(Duration::from_millis(1)))
                        .await;
                }
            }),
        ];
        drop(device);
        for value in endless {
            assert_eq!(outcome(value.result().unwrap()), Err(ErrorKind::Cancelled));
        }
    };
    watchdog(move || {
        std::thread::scope(|scope| DEVICES.map(|build| scope.spawn(move || close(build))).len())
    });
}

#[test]
fn closing_lets_a_future_that_only_yields_often_finish() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let value = device.spawn_future(async {
                for _ in 0..2000 {
                    yield_once().await;
                }
                Ok(1)
            });
            drop(device);
            assert_eq!(value.try_get(), Some(&1));
        }
    });
}

#[test]
fn closing_drops_futures_that_await_one_another() {
    let ways_round: [fn(DeviceRef, Value) -> Value; 4] = [
        |_, value| value,
        |_, value| value.map(|n| n + 1),
        |device, value| device.spawn_after([value.clone(), value], |[a, b]| a + b),
        |device, value| {
            let indirect = Value::create_indirect(device);
            indirect.clone().resolve_indirect(value);
            indirect
        },
    ];
    leak_checked(move || {
        for (build, way_round) in DEVICES.into_iter().flat_map(|b| ways_round.map(|w| (b, w))) {
            for length in [1, 2, 100] {
                let (device, drops) = (build(), Drops::new());
                let back = Value::create_indirect(&device);
                let mut last = back.clone();
                for _ in 0..length {
                    last = awaiting(&device, way_round(device.handle(), last), &drops);
                }
                back.resolve_indirect(last.clone());
                let bystander = awaiting(&device, last, &drops);
                drop(device);
                assert_eq!(drops.alive(), 0);
                assert_eq!(waited(&bystander), Err(ErrorKind::Cancelled));
            }
        }
    });
}

#[test]
fn a_cycle_through_two_devices_ends_when_one_closes() {
    leak_checked(|| {
        let (ours, theirs, drops) = (pool(1), single_threaded(), Drops::new());
        let back = Value::create_indirect(&ours);
        let first = awaiting(&ours, back.clone(), &drops);
        let second = awaiting(&theirs, first, &drops);
        back.resolve_indirect(second.clone());
        theirs.wait(&theirs.spawn(|| ())).unwrap();
        drop(ours);
        assert_eq!(waited(&second), Err(ErrorKind::Cancelled));
        assert_eq!(drops.alive(), 0);
    });
}

#[test]
fn closing_keeps_a_cycle_that_has_a_way_out() {
    leak_checked(|| {
        for build in DEVICES {
            let (device, drops) = (build(), Drops::new());
            let (producer, way_out) = promise::<u32>(&device);
            let back = Value::create_indirect(&device);
            let (mut around, mut out) = (back.clone().into_future(), way_out.into_future());
            let first = device.spawn_future(async move {
                let either = futures_util::future::select(&mut around, &mut out).await;
                Ok(*either.factor_first().0?)
            });
            let second = awaiting(&device, first, &drops);
            back.resolve_indirect(second.clone());
            drop(device);
            assert!(!second.is_ready());
            producer.emplace(5);
            assert_eq!(waited(&second), Ok(5));
        }
    });
}

#[test]
fn a_waker_of_a_closed_device_may_be_woken_or_dropped_under_the_future_s_lock() {
    watchdog(|| {
        for build in DEVICES {
            for use_waker in [Waker::wake, drop] {
                let device = build();
                let shared = Arc::new(Mutex::new((false, None)));
                let theirs = shared.clone();
                let value = device.spawn_future(poll_fn(move |cx| {
                    let (done, waker) = &mut *theirs.lock().unwrap();
                    if *done {
                        return Poll::Ready(Ok(1));
                    }
                    *waker = Some(cx.waker().clone());
                    Poll::Pending
                }));
                drop(device);
                let mut locked = shared.lock().unwrap();
                locked.0 = true;
                use_waker(locked.1.take().unwrap());
                drop(locked);
                eventually("the future ends", || value.is_ready());
                assert_eq!(finish(value), 1);
            }
        }
    });
}
