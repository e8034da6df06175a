//! Awaiting values, and running futures on a device.

use crate::common::*;
use asyncrt::{AsyncValueRef, Available, CpuDevice, DeviceRef, Diagnostic, ErrorKind};
use asyncrt_tests::{
    Counter, Drops, Gate, Log, error_kind, in_task, panic_message, pool, watchdog,
};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::thread;

#[test]
fn a_value_can_be_awaited_on_an_executor_that_knows_nothing_of_devices() {
    on_pools(|device| {
        let sum = foreign_block_on(async {
            let borrowed = device.spawn(|| 1).await?;
            Ok::<_, Diagnostic>(*borrowed + device.spawn(|| 2).take().await?)
        });
        assert_eq!(sum.unwrap(), 3);
        assert_eq!(
            foreign_block_on(failed(device, "bad"))
                .unwrap_err()
                .message(),
            "bad"
        );
    });
}

#[test]
fn a_ready_value_needs_one_poll() {
    everywhere(|device| {
        let mut future = Box::pin(ready(device, 1).into_future());
        assert!(matches!(poll_once(&mut future, Waker::noop()), Poll::Ready(Ok(n)) if *n == 1));
    });
}

#[test]
fn the_completer_itself_wakes_the_latest_waker() {
    everywhere(|device| {
        let (producer, value) = promise::<u32>(device);
        let ((old, old_wakes), (new, new_wakes)) = (counting_waker(), counting_waker());
        let mut future = Box::pin(value.take());
        for waker in [&old, &old, &new, &new] {
            assert!(poll_once(&mut future, waker).is_pending());
        }
        producer.emplace(1);
        assert_eq!((old_wakes.get(), new_wakes.get()), (0, 1));
        assert!(matches!(poll_once(&mut future, &new), Poll::Ready(Ok(1))));
    });
}

#[test]
fn available_is_a_counted_handle() {
    everywhere(|device| {
        let drops = Drops::new();
        let first: Available<_> = device.block_on(ready(device, (drops.token(), 1))).unwrap();
        let second = first.clone();
        let value = first.into_inner();
        assert_eq!((value.ref_count(), second.1), (2, 1));
        drop(value);
        assert_eq!(drops.count(), 0);
        drop(second);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn take_fails_while_another_handle_is_alive() {
    everywhere(|device| {
        let value = device.spawn(|| String::from("kept"));
        assert_eq!(
            error_kind(device.block_on(value.clone().take())),
            ErrorKind::Shared
        );
        assert_eq!(device.block_on(value.take()).unwrap(), "kept");
    });
}

#[test]
fn a_dropped_future_leaves_no_reference_whenever_it_is_dropped() {
    everywhere(|device| {
        let (producer, value) = promise::<u32>(device);
        let [unpolled, mut early, mut late] =
            [(); 3].map(|()| Box::pin(value.clone().into_future()));
        assert!(poll_once(&mut early, Waker::noop()).is_pending());
        assert!(poll_once(&mut late, Waker::noop()).is_pending());
        drop((unpolled, early));
        producer.emplace(1);
        drop(late);
        assert_eq!(value.try_unwrap().unwrap(), 1);
    });
}

#[test]
fn a_future_that_leaves_as_the_value_completes_does_not_take_another_s_wake() {
    on_pools(|device| {
        let (values, (waker, wakes)) = (many_pending(device), counting_waker());
        let suspend = |value: &AsyncValueRef<u32>, waker| {
            let mut future = Box::pin(value.clone().into_future());
            assert!(poll_once(&mut future, waker).is_pending());
            future
        };
        let leaving: Vec<_> = values
            .iter()
            .map(|value| suspend(value, Waker::noop()))
            .collect();
        let staying: Vec<_> = values.iter().map(|value| suspend(value, &waker)).collect();
        race(
            (leaving, drop),
            (values, |value: AsyncValueRef<u32>| value.emplace(1)),
        );
        wakes.wait_for(RACES);
        for mut future in staying {
            let Poll::Ready(Ok(available)) = poll_once(&mut future, &waker) else {
                panic!("the future was woken and has no payload");
            };
            assert_eq!(available.into_inner().try_unwrap().unwrap(), 1);
        }
    });
}

#[test]
fn a_spawned_future_gives_its_result_or_its_error() {
    everywhere(|device| {
        let add = |input: AsyncValueRef<u32>| {
            device.spawn_future(async move { Ok(*input.await? + *device.spawn(|| 2).await?) })
        };
        assert_eq!(finish(add(device.spawn(|| 1))), 3);
        assert_eq!(error_message(&add(failed(device, "bad"))), "bad");
    });
}

#[test]
fn futures_fork_recursively() {
    fn fib(device: DeviceRef, n: u32) -> AsyncValueRef<u32> {
        device.spawn_future(async move {
            if n < 2 {
                return Ok(n);
            }
            let (a, b) = (fib(device, n - 1), fib(device, n - 2));
            Ok(a.take().await? + b.take().await?)
        })
    }
    everywhere(|device| assert_eq!(finish(fib(device, 16)), 987));
}

#[test]
fn a_future_does_not_move_between_polls() {
    #[repr(align(256))]
    struct Aligned([u8; 300]);
    everywhere(|device| {
        let intact = device.spawn_future(async {
            let local = Aligned([7; 300]);
            let (borrowed, address) = (&local.0, (&raw const local).addr());
            yield_once().await;
            Ok(*borrowed == [7; 300] && (&raw const local).addr() == address && address % 256 == 0)
        });
        assert!(finish(intact));
    });
}

#[test]
fn a_suspended_future_holds_no_thread() {
    watchdog(|| {
        let device = CpuDevice::builder()
            .threads(1)
            .max_spare_threads(0)
            .build()
            .unwrap();
        let (producer, value) = promise::<u32>(&device);
        let start = |value: AsyncValueRef<u32>| device.spawn_future(async { Ok(*value.await?) });
        let futures: Vec<_> = vec![value; 2000].into_iter().map(start).collect();
        device.add_task(|| producer.emplace(1));
        assert_eq!(device.wait(&futures).unwrap().iter().sum::<u32>(), 2000);
    });
}

#[test]
fn a_future_is_polled_once_for_each_burst_of_wakes_and_never_after_it_ends() {
    watchdog(|| {
        let (device, wakers, polls) = (pool(1), Log::<Waker>::new(), Counter::new());
        let (kept, counted) = (wakers.clone(), polls.clone());
        let result = device.spawn_future(poll_fn(move |cx| {
            kept.push(cx.waker().clone());
            if counted.bump() < 3 {
                Poll::Pending
            } else {
                Poll::Ready(Ok(()))
            }
        }));
        for poll in 1..=3 {
            let waker = wakers.wait_for(poll).remove(0);
            let release = occupy(&device, 1);
            assert_eq!(polls.get(), poll);
            (0..5).for_each(|_| waker.wake_by_ref());
            waker.wake();
            release.open();
        }
        device.shutdown().unwrap();
        assert_eq!((polls.get(), result.is_available()), (3, true));
    });
}

#[test]
fn a_wake_during_a_poll_is_not_lost_and_starts_no_second_poll() {
    on_pools(|device| {
        let (mut polls, polling) = (0, std::sync::Mutex::new(()));
        let result = device.spawn_future(poll_fn(move |cx| {
            let _alone = polling.try_lock().expect("no other poll is running");
            polls += 1;
            if polls == 50 {
                return Poll::Ready(Ok(polls));
            }
            let waker = cx.waker().clone();
            thread::spawn(|| waker.wake()).join().unwrap();
            Poll::Pending
        }));
        assert_eq!(finish(result), 50);
    });
}

#[test]
fn a_future_resumes_on_its_device_and_never_inside_emplace() {
    on_pools(|device| {
        let [suspended, returned] = [(); 2].map(|()| Gate::new());
        let (producer, value) = promise::<u32>(device);
        let (awaited, after) = (
            signal_when_suspended(value.take(), suspended.clone()),
            returned.clone(),
        );
        let result = device.spawn_future(async move {
            awaited.await?;
            after.wait();
            Ok(DeviceRef::current())
        });
        suspended.wait();
        producer.emplace(1);
        returned.open();
        assert_eq!(finish(result), Some(device));
    });
}

#[test]
fn a_future_that_panics_after_suspending_is_dropped_once() {
    everywhere(|device| {
        let drops = Drops::new();
        let token = drops.token();
        let result = device.spawn_future::<u32>(async move {
            let _held = token;
            yield_once().await;
            panic!("a query failed")
        });
        assert_eq!(
            (waited(&result), drops.count()),
            (Err(ErrorKind::Panicked), 1)
        );
    });
}

#[test]
fn block_on_runs_a_borrowing_future_on_the_caller_and_nests() {
    everywhere(|device| {
        let check = move || {
            let (local, caller) = (Rc::new(1), this_thread());
            let sum = device.block_on(async {
                let outer = device.spawn(|| 2).map(|n| *n).await.unwrap();
                yield_once().await;
                let inner = device.block_on(device.spawn(|| 3).map(|n| *n)).unwrap();
                assert_eq!(this_thread(), caller);
                *local + *outer + *inner
            });
            assert_eq!(sum, 6);
        };
        check();
        in_task(device, check);
    });
}

#[test]
fn block_on_is_woken_from_another_thread_and_its_waker_may_outlive_it() {
    everywhere(|device| {
        let (mut waking, mut kept) = (None, None);
        device.block_on(poll_fn(|cx| {
            if waking.is_some() {
                return Poll::Ready(());
            }
            let waker = kept.insert(cx.waker().clone()).clone();
            waking = Some(thread::spawn(|| waker.wake()));
            Poll::Pending
        }));
        waking.unwrap().join().unwrap();
        kept.unwrap().wake();
        assert_eq!(finish(device.spawn(|| 1)), 1);
    });
}

#[test]
fn a_panic_in_block_on_s_future_unwinds_into_the_caller() {
    everywhere(|device| {
        let message = panic_message(|| device.block_on(async { panic!("bad") }));
        assert_eq!((message.as_str(), DeviceRef::current()), ("bad", None));
    });
}
