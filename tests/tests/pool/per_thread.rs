use asyncrt::{AsyncValueRef, PerThread};
use asyncrt_tests::{Drops, on_each_device, pool, watchdog};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

#[test]
fn nothing_is_lost_on_spare_threads_blocking_threads_or_under_nested_tasks() {
    on_each_device(|device| {
        let found = Arc::new(PerThread::new(Vec::new));
        let start = |n: u32| {
            let (outer, inner) = (found.clone(), found.clone());
            device.spawn(move || {
                outer.with(|list| {
                    let blocking = inner.clone();
                    let other = AsyncValueRef::create_ready(device, ())
                        .map(move |()| inner.with(|list| list.push(n + 1)));
                    device.wait(&other).unwrap();
                    list.push(n);
                    device.spawn_blocking(move || blocking.with(|list| list.push(n + 2)))
                })
            })
        };
        for task in (0..60).step_by(3).map(start).collect::<Vec<_>>() {
            device.wait(device.wait(&task).unwrap()).unwrap();
        }
        let mut all = found.take_all().concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..60));
        assert!(found.take_all().is_empty());
    });
}

#[test]
fn a_thread_reuses_its_value() {
    watchdog(|| {
        let (device, counts) = (pool(2), PerThread::<usize>::default());
        device.parallel_map(&[(); 10_000], |()| counts.with(|count| *count += 1));
        let counts: Vec<_> = counts.into_iter().collect();
        assert_eq!(counts.iter().sum::<usize>(), 10_000);
        assert!(counts.len() <= 3, "{counts:?}");
    });
}

#[test]
fn a_nested_call_gets_another_value_and_a_panic_loses_neither() {
    let counts = PerThread::new(|| 0);
    let nested = AssertUnwindSafe(|| {
        counts.with(|outer| {
            *outer += 1;
            assert!(counts.take_all().is_empty());
            counts.with(|inner| {
                *inner += 10;
                panic!("bad");
            })
        })
    });
    assert!(catch_unwind::<_, ()>(nested).is_err());
    assert_eq!(counts.with(|outer| *outer), 1);
    assert_eq!(counts.take_all(), [10, 1]);
}

#[test]
fn values_that_are_not_collected_are_dropped_once() {
    let drops = Drops::new();
    let tokens = PerThread::new(|| drops.token());
    tokens.with(|_| tokens.with(|_| ()));
    assert_eq!(drops.count(), 0);
    drop(tokens);
    assert_eq!(drops.count(), 2);
}
