//! What closing a device does with its futures.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Memo, TaskGroup};
use asyncrt_tests::{Drops, eventually, leak_checked, pool, seeded, single_threaded, watchdog};

use crate::common::{finish, outcome, promise, waited, yield_once};

type Value = AsyncValueRef<u32>;

const HOUR: Duration = Duration::from_secs(3600);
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
    let ways_round: [fn(DeviceRef, Value) -> Value; 10] = [
        |_, value| value,
        |_, value| value.map(|n| n + 1),
        |device, value| device.spawn_after([value.clone(), value], |[a, b]| a + b),
        |device, value| {
            let indirect = Value::create_indirect(device);
            indirect.clone().resolve_indirect(value);
            indirect
        },
        |device, value| value.flat_map(move |&n| Value::create_ready(device, n)),
        |device, value| device.first_ready([value.clone(), value.map(|n| n + 1)]),
        |device, value| device.spawn_after_fail_fast([value.clone(), value], |[a, b]| a + b),
        |device, value| device.with_timeout(value, HOUR),
        |device, value| device.first_ready([device.with_timeout(value, HOUR)]),
        |device, value| {
            let memo = Memo::<u32, u32>::new(device, "m");
            let inner = memo.get_or_spawn(&0, || async { Ok(*value.await?) });
            memo.get_or_spawn(&1, || async { Ok(*inner.await?) })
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
fn closing_drops_futures_that_only_their_group_could_wake() {
    let ways_round: [fn(&TaskGroup, Value) -> Value; 5] = [
        |group, value| group.spawn_future(async { Ok(*value.await?) }),
        |group, value| group.spawn_after(value, |n| *n),
        |group, _| group.spawn_future(pending()),
        |group, value| {
            let memo = Memo::<u32, u32>::new(group.device(), "m");
            let inner = memo.get_or_spawn_in(group, &0, || async { Ok(*value.await?) });
            memo.get_or_spawn_in(group, &1, || async { Ok(*inner.await?) })
        },
        |group, value| {
            let (memo, starter) = (Memo::<u32, u32>::new(group.device(), "m"), group.clone());
            let future = async move { Ok(*starter.spawn_after(value, |n| *n).await?) };
            memo.get_or_spawn_in(group, &0, || future)
        },
    ];
    leak_checked(move || {
        for (build, way_round) in DEVICES.into_iter().flat_map(|b| ways_round.map(|w| (b, w))) {
            let (device, drops) = (build(), Drops::new());
            let (group, back) = (TaskGroup::new(&device), Value::create_indirect(&device));
            let last = awaiting(&device, way_round(&group, back.clone()), &drops);
            back.resolve_indirect(last.clone());
            drop(device);
            assert_eq!(drops.alive(), 0);
            assert_eq!(waited(&last), Err(ErrorKind::Cancelled));
            assert!(group.drained().is_ready());
        }
    });
}

#[test]
fn closing_keeps_a_member_whose_race_has_a_way_out() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let (group, back) = (TaskGroup::new(&device), Value::create_indirect(&device));
            let (producer, way_out) = promise::<u32>(&device);
            // The search finds both inputs of the race, and must see that one can still come.
            let way_out = group.spawn_after(way_out, |n| *n);
            let first = device.first_ready([back.clone(), way_out]);
            let last = group.spawn_after(device.with_timeout(first, HOUR), |n| *n);
            back.resolve_indirect(last.clone());
            drop(device);
            assert!(!last.is_ready());
            producer.emplace(5);
            assert_eq!(waited(&last), Ok(5));
        }
    });
}

#[test]
fn closing_keeps_a_cycle_that_another_devices_time_limit_will_break() {
    leak_checked(|| {
        let (ours, theirs, drops) = (pool(1), single_threaded(), Drops::new());
        let back = Value::create_indirect(&ours);
        let limited = theirs.with_timeout(back.clone(), HOUR);
        let last = awaiting(&ours, limited, &drops);
        back.resolve_indirect(awaiting(&theirs, last.clone(), &drops));
        theirs.wait(&theirs.spawn(|| ())).unwrap();
        drop(ours);
        assert!(!last.is_ready());
        drop(theirs);
        assert_eq!(waited(&last), Err(ErrorKind::Cancelled));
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

#[test]
fn a_future_goes_on_with_the_error_of_a_member_that_closing_ends() {
    leak_checked(|| {
        for build in DEVICES {
            let device = build();
            let group = asyncrt::TaskGroup::new(&device);
            let stuck: Value = group.spawn_future(std::future::pending());
            let handled = device.spawn_future(async { Ok(stuck.await.is_err()) });
            drop(device);
            assert_eq!(handled.device().wait(&handled).ok(), Some(&true));
        }
    });
}

#[test]
fn a_shutdown_in_the_background_drops_futures_that_enter_a_cycle_during_it() {
    watchdog(|| {
        let (device, drops, gate) = (pool(1), Drops::new(), asyncrt_tests::Gate::new());
        let held = gate.clone();
        device.add_task(move || held.wait());
        let back = Value::create_indirect(&device);
        let first = awaiting(&device, back.clone(), &drops);
        back.resolve_indirect(awaiting(&device, first, &drops));
        device.shutdown_in_background();
        gate.open();
        eventually("the futures are dropped", || drops.alive() == 0);
    });
}
