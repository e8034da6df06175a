//! The library works from a thread-local's destructor, and while a panic unwinds.

use crate::common::*;
use asyncrt::{AnyAsyncValueRef, DeviceRef, ErrorKind};
use asyncrt_tests::{Counter, OnDrop, in_task, leak_checked, panic_message, pool, single_threaded};
use std::cell::RefCell;
use std::thread;

thread_local!(static AT_EXIT: RefCell<Option<OnDrop>> = const { RefCell::new(None) });

fn use_everything_on(device: DeviceRef) {
    let value = pending(device);
    let watchers = Form::ALL.map(|form| form.watch(&value));
    let sum = device.spawn_after((value.map(|n| n + 1), device.spawn(|| 3)), |(a, b)| a + b);
    value.emplace(1);
    assert_eq!((watchers.map(finish), finish(sum)), ([Ok(1); 4], 5));
    assert_eq!(
        waited(&pending(device).map_owned(|n| n)),
        Err(ErrorKind::Abandoned)
    );

    let indirect = AnyAsyncValueRef::create_indirect(device);
    indirect.clone().resolve_indirect(device.spawn(|| 'a'));
    assert_eq!(finish(indirect.cast::<char>()), 'a');

    assert_eq!(device.join(|| 1, || device.join(|| 2, || 3)), (1, (2, 3)));
    let mut slot = 0;
    device.scope(|s| s.spawn(|| slot = 1));
    assert_eq!(slot, 1);
    assert_eq!(
        device
            .block_on(device.spawn_future(device.spawn(|| 1).take()).take())
            .unwrap(),
        1
    );

    let first = AnyAsyncValueRef::create_ready(device, ());
    drop((0..20_000).fold(first, |previous, _| {
        AnyAsyncValueRef::create_ready(device, previous)
    }));
}

/// Uses `outer`, then new devices, open and closed, and bumps `done`. A panic here would abort.
fn use_everything_when_dropped(outer: DeviceRef, done: &Counter) -> OnDrop {
    let done = done.clone();
    OnDrop::new(move || {
        use_everything_on(outer);
        // Windows starts no thread until a thread-local's destructor has returned.
        let may_start = !cfg!(windows) || thread::panicking();
        for device in [Some(single_threaded()), may_start.then(|| pool(2))]
            .into_iter()
            .flatten()
        {
            let handle = device.handle();
            use_everything_on(handle);
            device.shutdown().unwrap();
            use_everything_on(handle);
        }
        done.bump();
    })
}

#[test]
fn from_a_thread_local_destructor_that_runs_before_or_after_the_library_s() {
    leak_checked(|| {
        let (device, done) = (pool(2), Counter::new());
        let handle = device.handle();
        // Destructors run in an order that depends on first use.
        for (use_before, use_after) in [(false, false), (true, false), (false, true)] {
            let action = use_everything_when_dropped(handle, &done);
            let body = move || {
                if use_before {
                    use_everything_on(handle);
                }
                AT_EXIT.set(Some(action));
                if use_after {
                    use_everything_on(handle);
                }
            };
            thread::Builder::new()
                .stack_size(512 << 10)
                .spawn(body)
                .unwrap()
                .join()
                .unwrap();
        }
        assert_eq!(done.get(), 3);
    });
}

#[test]
fn from_a_thread_local_destructor_of_the_device_s_own_worker() {
    leak_checked(|| {
        let (device, done) = (pool(1), Counter::new());
        let action = use_everything_when_dropped(device.handle(), &done);
        in_task(&device, || AT_EXIT.set(Some(action)));
        device.shutdown().unwrap();
        assert_eq!(done.get(), 1);
    });
}

#[test]
fn a_pool_that_a_thread_local_owns_is_closed_as_its_thread_ends() {
    leak_checked(|| {
        let ran = Counter::new();
        let counted = ran.clone();
        let owner = thread::spawn(|| {
            let device = pool(2);
            // Both workers have started.
            device.broadcast(drop);
            device.add_task(move || _ = counted.bump());
            AT_EXIT.set(Some(OnDrop::new(|| drop(device))));
        });
        owner.join().unwrap();
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn while_a_panic_unwinds_outside_or_inside_a_task() {
    everywhere(|device| {
        let done = Counter::new();
        let [outside, inside] = [(); 2].map(|()| {
            let action = use_everything_when_dropped(device, &done);
            move || -> u32 {
                let _unwound = action;
                panic!("unwinding")
            }
        });
        assert_eq!(panic_message(outside), "unwinding");
        assert_eq!(waited(&device.spawn(inside)), Err(ErrorKind::Panicked));
        assert_eq!(done.get(), 2);
    });
}
