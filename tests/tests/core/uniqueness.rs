//! The producer lets go first, so the only consumer finds the value unique.

use crate::common::*;
use asyncrt::{AsyncValueRef, DeviceRef};
use asyncrt_tests::{DEADLINE, Drops, Log, OnDrop, in_task, pool, watchdog};
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::thread;

#[test]
fn a_value_is_unique_until_cloned() {
    everywhere(|device| {
        for value in [pending(device), ready(device, 1), failed(device, "bad")] {
            assert!(value.is_unique());
            let clone = value.clone();
            assert!(!value.is_unique() && !clone.as_any().is_unique());
            drop(clone);
            assert!(value.is_unique());
        }
    });
}

#[test]
fn an_indirect_value_is_unique_only_if_its_target_is_too() {
    everywhere(|device| {
        let (indirect, target) = (AsyncValueRef::create_indirect(device), pending(device));
        indirect.clone().resolve_indirect(target.clone());
        assert!(!indirect.is_unique(), "the pending target has a handle");
        target.clone().emplace(1);
        device.wait(&indirect).unwrap();
        assert!(!indirect.is_unique(), "the ready target has a handle");
        let indirect = indirect.try_unwrap().unwrap_err();
        drop(target);
        assert!(indirect.is_unique());
        let clone = indirect.clone();
        assert!(!indirect.is_unique());
        drop(clone);
        assert_eq!(indirect.try_unwrap().unwrap(), 1);
    });
}

#[test]
fn a_waiter_that_is_handed_the_last_handle_finds_it_unique() {
    everywhere(|device| {
        for queued in [false, true] {
            let (value, (report, seen)) = (pending(device), promise(device));
            let waiter = |v: AsyncValueRef<u32>| report.emplace((*v.get(), v.is_unique()));
            match queued {
                false => value.clone().and_then_sync_owned(waiter),
                true => value.clone().and_then_async_owned(waiter),
            }
            value.emplace(1);
            assert_eq!(finish(seen), (1, true));
        }
    });
}

#[test]
fn a_running_waiter_holds_one_reference_and_the_producer_none() {
    everywhere(|device| {
        let (value, (report, count)) = (pending(device), promise(device));
        let captured = value.clone();
        value.and_then_sync(move |_| report.emplace(captured.ref_count()));
        assert_eq!(value.ref_count(), 2, "a queued waiter is not counted");
        value.emplace(1);
        assert_eq!(finish(count), 2, "the captured handle and the waiter's own");
    });
}

/// Each way that a consumer can learn that a value is ready, reporting whether it was unique then.
const CONSUMERS: [fn(AsyncValueRef<u32>) -> AsyncValueRef<bool>; 8] = [
    |value| {
        while !value.is_ready() {
            thread::yield_now();
        }
        ready(value.device(), value.is_unique())
    },
    |value| {
        ready(
            value.device(),
            value.device().wait(&value).is_ok() && value.is_unique(),
        )
    },
    |value| {
        let device = value.device();
        ready(
            device,
            device.wait_timeout(&value, DEADLINE).is_ok() && value.is_unique(),
        )
    },
    |value| ready(value.device(), value.device().wait_owned(value).is_ok()),
    |value| {
        ready(
            value.device(),
            foreign_block_on(value).unwrap().into_inner().is_unique(),
        )
    },
    |value| {
        let (report, unique) = promise(value.device());
        value.and_then_sync_owned(|value| report.emplace(value.is_unique()));
        unique
    },
    |value| {
        let (device, (report, unique)) = (value.device(), promise(value.device()));
        device.and_then_sync((value,), |(value,)| report.emplace(value.is_unique()));
        unique
    },
    |value| value.map_owned(|_| true),
];

#[test]
fn the_only_consumer_finds_the_value_unique_even_as_it_completes() {
    watchdog(|| {
        let device = pool(2);
        for (i, consume) in CONSUMERS.into_iter().enumerate() {
            let values = many_pending(device.handle());
            let (_, seen) = race(
                (values.clone(), |value: AsyncValueRef<u32>| value.emplace(1)),
                (values, consume),
            );
            assert!(
                seen.iter().all(|unique| waited(unique) == Ok(true)),
                "consumer {i}"
            );
        }
    });
}

#[test]
fn every_kind_of_producer_lets_go_before_the_value_is_ready() {
    const PRODUCERS: [fn(DeviceRef) -> AsyncValueRef<u32>; 8] = [
        |device| device.spawn(|| 1),
        |device| device.spawn(|| 1).map(|n| *n),
        |device| device.spawn(|| 1).map_owned(|n| n),
        |device| device.spawn(|| 1).flat_map(move |_| device.spawn(|| 1)),
        |device| device.spawn_after((device.spawn(|| 1), device.spawn(|| 1)), |(a, b)| a * b),
        |device| device.spawn_future(device.spawn(|| 1).take()),
        |device| {
            let (producer, value) = promise(device);
            device.add_task(|| producer.emplace(1));
            value
        },
        |device| {
            let value = AsyncValueRef::create_indirect(device);
            let resolver = value.clone();
            device.add_task(move || resolver.resolve_indirect(device.spawn(|| 1)));
            value
        },
    ];
    watchdog(|| {
        let device = pool(2);
        for (p, produce) in PRODUCERS.into_iter().enumerate() {
            for (c, consume) in CONSUMERS.into_iter().enumerate() {
                for _ in 0..20 {
                    let unique = consume(produce(device.handle()));
                    assert_eq!(waited(&unique), Ok(true), "producer {p}, consumer {c}");
                }
            }
        }
    });
}

#[test]
fn a_task_s_inputs_closure_and_future_are_dropped_before_its_result_is_ready() {
    type Start = fn(AsyncValueRef<()>, OnDrop) -> AsyncValueRef<()>;
    let starts: [Start; 8] = [
        |go, spy| go.map(move |()| drop(spy)),
        |go, spy| go.map(|()| spy).map(|_| ()),
        |go, spy| go.map(|()| spy).try_map(|_| Err("bad".into())),
        |go, spy| go.map(|()| spy).map(|_| panic!("a pass panicked")),
        |go, spy| {
            let device = go.device();
            go.map(|()| spy).flat_map(move |_| ready(device, ()))
        },
        |go, spy| {
            go.try_map(|()| Err("skips the next".into()))
                .map(move |()| drop(spy))
        },
        |go, spy| {
            go.device()
                .spawn_after((ready(go.device(), spy), go), |_| ())
        },
        |go, spy| {
            let device = go.device();
            let mut go = Box::pin(go.into_future());
            // Unlike an `async` block, this future keeps its captures when it finishes.
            device.spawn_future(poll_fn(move |cx| {
                let _kept = &spy;
                go.as_mut().poll(cx).map_ok(|_| ())
            }))
        },
    ];
    watchdog(move || {
        let device = pool(2);
        for (i, start) in starts.into_iter().enumerate() {
            let (slot, log) = (Arc::new(OnceLock::<AsyncValueRef<()>>::new()), Log::new());
            let (spied, spy_log) = (slot.clone(), log.clone());
            let spy = OnDrop::new(move || spy_log.push(spied.get().unwrap().is_ready()));
            let (producer, go) = promise(&device);
            slot.set(start(go, spy)).unwrap();
            producer.emplace(());
            let _ = device.wait(slot.get().unwrap());
            assert_eq!(log.take(), [false], "case {i}");
        }
    });
}

#[test]
fn an_input_is_unique_again_once_its_consumer_s_result_is_ready() {
    everywhere(|device| {
        let input = ready(device, 1_u32);
        for _ in 0..50 {
            let (moved, awaited) = (input.clone(), input.clone());
            let results = [
                input.map(|n| *n),
                device.spawn_after(vec![input.clone(), input.clone()], |both| both[1]),
                device.spawn(move || *moved.get()),
                device.spawn_future(async move { Ok(*awaited.await?) }),
            ];
            device.wait(&results).unwrap();
            assert!(input.is_unique());
        }
    });
}

#[test]
fn a_waker_that_outlives_its_future_is_not_counted() {
    everywhere(|device| {
        let (wakers, drops) = (Log::<Waker>::new(), Drops::new());
        let (kept, maker) = (wakers.clone(), drops.clone());
        let value = device.spawn_future(poll_fn(move |cx| {
            kept.push(cx.waker().clone());
            Poll::Ready(Ok(maker.token()))
        }));
        device.wait(&value).unwrap();
        assert_eq!(value.ref_count(), 1);
        drop(value);
        assert_eq!(drops.count(), 1, "the waker does not keep the payload");
        wakers.take().into_iter().for_each(Waker::wake);
    });
}

#[test]
fn the_queue_entry_of_a_task_that_wait_ran_is_not_counted() {
    everywhere(|device| {
        in_task(device, move || {
            let drops = Drops::new();
            let token = drops.token();
            let (child, _later) = (device.spawn(|| token), device.spawn(|| ()));
            device.wait(&child).unwrap();
            assert_eq!(child.ref_count(), 1);
            drop(child);
            assert_eq!(drops.count(), 1);
        });
    });
}

#[test]
fn a_future_dropped_while_its_value_is_being_completed_is_not_counted() {
    /// Holds the completer between publishing the value and reaching the later waiters.
    struct Slow(asyncrt_tests::Gate);
    impl std::task::Wake for Slow {
        fn wake(self: Arc<Self>) {
            self.0.wait();
        }
    }
    on_pools(|device| {
        let (producer, value) = promise::<u32>(device);
        let go_on = asyncrt_tests::Gate::new();
        let slow = Waker::from(Arc::new(Slow(go_on.clone())));
        let mut futures = [(); 3].map(|()| value.clone().into_future());
        for (future, waker) in futures.iter_mut().zip([&slow, Waker::noop(), &slow]) {
            assert!(poll_once(future, waker).is_pending());
        }
        let completer = thread::spawn(|| producer.emplace(1));
        asyncrt_tests::eventually("the value is published", || value.is_ready());
        drop(futures);
        assert!(value.is_unique());
        go_on.open();
        completer.join().unwrap();
    });
}
