//! A memo's table.

use std::future::{Ready, pending, ready};
use std::thread;

use asyncrt::{AsyncValueRef, Diagnostic, ErrorKind, Memo, Result};
use asyncrt_tests::{
    Counter, Drops, Gate, OnDrop, error_kind, on_each_device, on_each_pool, pool, watchdog,
};

fn never<T>() -> Ready<Result<T>> {
    panic!("`make` was called for a key that has a value")
}

#[test]
fn racing_callers_share_one_computation() {
    on_each_pool(|device| {
        let memo = Memo::<u32, usize>::new(device, "m");
        let (made, start) = (Counter::new(), Counter::new());
        let ask = || {
            start.meet(4);
            let get = |key| memo.get_or_spawn(&key, || ready(Ok(made.bump())));
            let values: Vec<_> = (0..2000).map(get).collect();
            let payloads = device.wait(&values).unwrap();
            payloads.iter().copied().collect::<Vec<_>>()
        };
        let seen = thread::scope(|s| [(); 4].map(|()| s.spawn(ask)).map(|t| t.join().unwrap()));
        assert_eq!((made.get(), memo.len()), (2000, 2000));
        assert!(seen.iter().all(|numbers| *numbers == seen[0]));
    });
}

#[test]
fn others_get_the_value_while_make_is_still_running() {
    on_each_pool(|device| {
        let memo = Memo::<u32, u32>::new(device, "m");
        let (making, asked) = (Gate::new(), Gate::new());
        thread::scope(|s| {
            s.spawn(|| {
                memo.get_or_spawn(&1, || {
                    making.open();
                    asked.wait();
                    ready(Ok(7))
                })
            });
            making.wait();
            let value = memo.get_or_spawn(&1, never);
            assert!(!value.is_ready());
            asked.open();
            assert_eq!(*device.wait(&value).unwrap(), 7);
        });
    });
}

#[test]
fn make_runs_on_the_caller_and_may_use_the_memo() {
    on_each_device(|device| {
        let memo = Memo::<u32, u32>::new(device, "m");
        let caller = thread::current().id();
        let value = memo.get_or_spawn(&0, || {
            assert_eq!(thread::current().id(), caller);
            assert!(!memo.get_or_spawn(&0, never).is_ready());
            // Enough keys to share a shard with the first.
            let others: Vec<_> = (1..=1000)
                .map(|key| memo.get_or_spawn(&key, || ready(Ok(1))))
                .collect();
            ready(device.wait(&others).map(|all| all.iter().sum()))
        });
        assert_eq!(*device.wait(&value).unwrap(), 1000);
    });
}

#[test]
fn errors_and_panics_are_remembered() {
    on_each_device(|device| {
        let memo = Memo::<String, u32>::new(device, "m");
        memo.get_or_spawn("error", || ready(Err("no good".into())));
        memo.get_or_spawn("future", || async { panic!("in the future") });
        memo.get_or_spawn("make", || -> Ready<_> { panic!("in make") });
        for (key, kind, text) in [
            ("error", ErrorKind::Failed, "no good"),
            ("future", ErrorKind::Panicked, "in the future"),
            ("make", ErrorKind::Panicked, "in make"),
        ] {
            for _ in 0..2 {
                let error = device.wait(&memo.get_or_spawn(key, never)).unwrap_err();
                assert_eq!(error.kind(), kind);
                assert!(error.message().contains(text), "{error}");
            }
        }
    });
}

#[test]
fn a_computation_that_nothing_can_wake_is_abandoned() {
    on_each_device(|device| {
        let memo = Memo::<u32, u32>::new(device, "m");
        let (promise, input) = AsyncValueRef::promise(device);
        let first = memo.get_or_spawn(&0, || async { Ok(*input.await?) });
        let stuck = memo.get_or_spawn(&1, || async {
            first.await?;
            pending().await
        });
        device.add_task(|| promise.emplace(1));
        assert_eq!(error_kind(device.wait(&stuck)), ErrorKind::Abandoned);
    });
}

#[test]
fn a_removed_value_stays_with_its_holders_and_is_computed_again() {
    on_each_device(|device| {
        let memo = Memo::<String, u32>::new(device, "m");
        assert!(memo.is_empty() && memo.get("a").is_none() && memo.remove("a").is_none());
        let (promise, input) = AsyncValueRef::promise(device);
        let old = memo.get_or_spawn("a", || async { Ok(*input.await?) });
        assert!(memo.clone().get("a").is_some() && !memo.is_empty());
        assert!(memo.remove("a").is_some() && memo.is_empty());

        let new = memo.get_or_spawn("a", || ready(Ok(2)));
        promise.emplace(1);
        assert_eq!(device.wait_owned(old).unwrap(), 1);
        assert_eq!(*device.wait(&new).unwrap(), 2);
        assert_eq!(*memo.get("a").unwrap().get(), 2);
    });
}

#[test]
fn retain_drops_what_it_rejects() {
    on_each_device(|device| {
        let (memo, drops) = (Memo::new(device, "m"), Drops::new());
        for key in 0..100_u32 {
            let value = memo.get_or_spawn(&key, || ready(Ok(drops.token())));
            device.wait(&value).unwrap();
        }
        memo.retain(|key, value| value.is_available() && key % 4 == 0);
        assert_eq!((memo.len(), drops.alive()), (25, 25));
        assert!(memo.get(&4).is_some() && memo.get(&5).is_none());
        drop(memo);
        assert_eq!(drops.alive(), 0);
    });
}

#[test]
fn retain_spares_an_entry_that_replaced_the_one_it_rejected() {
    on_each_device(|device| {
        let memo = Memo::<u32, u32>::new(device, "m");
        memo.get_or_spawn(&0, || ready(Ok(1)));
        memo.retain(|key, _| {
            memo.remove(key);
            memo.get_or_spawn(key, || ready(Ok(2)));
            false
        });
        assert_eq!(*device.wait(&memo.get(&0).unwrap()).unwrap(), 2);
    });
}

#[test]
fn a_payloads_destructor_may_use_the_memo() {
    on_each_device(|device| {
        let (memo, dropped) = (Memo::<u32, OnDrop>::new(device, "m"), Counter::new());
        for key in 0..2 {
            let (again, dropped) = (memo.clone(), dropped.clone());
            let payload = OnDrop::new(move || {
                assert!(again.get(&key).is_none());
                dropped.bump();
            });
            let value = memo.get_or_spawn(&key, || ready(Ok(payload)));
            device.wait(&value).unwrap();
        }
        memo.remove(&0);
        memo.retain(|_, _| false);
        assert_eq!(dropped.get(), 2);
    });
}

#[test]
fn a_memo_outlives_its_device() {
    watchdog(|| {
        let device = pool(1).handle();
        let memo = Memo::<u32, u32>::new(device, "m");
        let good = memo.get_or_spawn(&0, || ready(Ok(3)));
        let bad = memo.get_or_spawn(&1, || ready(Err(Diagnostic::new("no"))));
        assert_eq!((good.try_get(), bad.is_error()), (Some(&3), true));
    });
}

#[test]
fn a_panic_names_the_key_and_the_call() {
    on_each_device(|device| {
        let memo = Memo::<String, u32>::new(device, "parse");
        let line = line!();
        let in_future = memo.get_or_spawn("a", || async { panic!("oh") });
        let in_make = memo.get_or_spawn("b", || -> Ready<_> { panic!("oh") });
        for (value, key, below) in [(in_future, "a", 1), (in_make, "b", 2)] {
            let error = device.wait(&value).unwrap_err();
            assert!(
                error.message().contains(&format!("parse({key:?})")),
                "{error}"
            );
            let place = format!("{}:{}:", file!(), line + below);
            assert!(format!("{error:?}").contains(&place), "{error:?}");
        }
    });
}

#[test]
fn a_memo_is_send_and_sync_for_any_key_that_is_send() {
    fn has_both<T: Send + Sync + Default>() -> T {
        T::default()
    }
    assert!(has_both::<Option<Memo<std::cell::Cell<u8>, u8>>>().is_none());
}
