//! Waiting on a pool, spare threads, and shutdown.

use std::sync::Arc;

use asyncrt::CpuDevice;
use asyncrt::ErrorKind::Cancelled;
use asyncrt::internals::{Clock, grant_token, require_tokens};
use asyncrt_loom_tests::{Data, Duty, Latch, bounded, race, start_exploring, stop_exploring};

use crate::fixtures::{
    Value, awaited_chore, chore, expect, idle_pool, let_others_block, outcome, unwrap,
};

#[test]
fn wait_against_a_task_then_drop_everything() {
    bounded(2, || {
        let device = idle_pool(1);
        start_exploring();
        let value = device.spawn(|| Data::new(7));
        assert_eq!(outcome(device.wait(&value)), Ok(7));
        assert_eq!(unwrap(value), 7);
        drop(device);
    });
}

#[test]
fn wait_against_an_outside_completer_then_drop_everything() {
    bounded(1, || {
        let device = idle_pool(1);
        let (promise, value) = Value::promise(&device);
        value.and_then_sync(expect(Ok(7)));
        race(
            move || {
                assert_eq!(outcome(device.wait(&value)), Ok(7));
                drop((value, device));
            },
            || promise.emplace(Data::new(7)),
        );
    });
}

/// The only worker waits for a value that only a queued task can complete.
#[test]
fn spare_thread_takes_a_blocked_workers_place() {
    bounded(1, || {
        let device = idle_pool(1);
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let (finish, finished) = awaited_chore();
        device.add_task(move || {
            start_exploring();
            handle.add_local_task(|| promise.emplace(Data::new(7)));
            assert_eq!(outcome(handle.wait(&value)), Ok(7));
            finish();
        });
        finished.wait();
        stop_exploring();
    });
}

/// The first wait leaves a spare thread in reserve, whose time runs out as the second one calls it.
#[test]
fn calling_a_spare_against_its_retirement() {
    bounded(1, || {
        let clock = Clock::start();
        let device = idle_pool(1);
        let handle = device.handle();
        let block_a_worker = || {
            let (promise, value) = Value::promise(handle);
            let (finish, finished) = awaited_chore();
            handle.add_task(move || {
                handle.add_local_task(|| promise.emplace(Data::new(7)));
                assert_eq!(outcome(handle.wait(&value)), Ok(7));
                finish();
            });
            finished
        };
        block_a_worker().wait();
        let_others_block();
        start_exploring();
        let finished = block_a_worker();
        clock.tick();
        finished.wait();
        stop_exploring();
    });
}

#[test]
fn shutdown_against_submit() {
    bounded(2, || {
        let device = idle_pool(1);
        let handle = device.handle();
        race(|| drop(device), || handle.add_task(chore()));
    });
}

#[test]
fn single_threaded_shutdown_against_submit() {
    bounded(2, || {
        let device = CpuDevice::builder().single_threaded().build().unwrap();
        let handle = device.handle();
        race(|| drop(device), || handle.add_task(chore()));
    });
}

#[test]
fn shutdown_against_a_task_that_queues_another() {
    bounded(1, || {
        let device = idle_pool(2);
        let handle = device.handle();
        start_exploring();
        let last = chore();
        device.add_task(move || handle.add_local_task(last));
        drop(device);
    });
}

#[test]
fn shutdown_against_a_hopeless_wait() {
    bounded(1, || {
        let device = idle_pool(1);
        let (handle, value, duty) = (device.handle(), Value::allocate(&device), Duty::new());
        start_exploring();
        device.add_task(move || {
            assert_eq!(outcome(handle.wait(&value)), Err(Cancelled));
            duty.done();
        });
        drop(device);
    });
}

/// With no spare thread, the worker blocks all the same, and takes the queued task once it resumes.
#[test]
fn wait_at_the_cap_against_its_completion() {
    bounded(2, || {
        let builder = CpuDevice::builder().threads(1).max_spare_threads(0);
        let device = builder.build().unwrap();
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let (finish, finished) = awaited_chore();
        let_others_block();
        start_exploring();
        device.add_task(move || {
            handle.add_local_task(finish);
            assert_eq!(outcome(handle.wait(&value)), Ok(7));
        });
        promise.emplace(Data::new(7));
        finished.wait();
        stop_exploring();
    });
}

/// Both tasks write one cell with nothing but the only token to order them.
#[test]
fn resumed_task_against_the_task_that_has_the_token() {
    bounded(2, || {
        let device = idle_pool(1);
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let (finish, finished) = awaited_chore();
        let cell = Arc::new(Data::new(0));
        require_tokens(handle);
        device.add_task(move || {
            let other = cell.clone();
            handle.add_local_task(move || {
                start_exploring();
                promise.emplace(Data::new(7));
                other.set(1);
            });
            assert_eq!(outcome(handle.wait(&value)), Ok(7));
            assert_eq!(cell.get(), 1);
            finish();
        });
        finished.wait();
        stop_exploring();
    });
}

/// The running task holds the only token until the resumed one has finished, so a grant that did
/// not reach that one would be a deadlock.
#[test]
fn resumed_task_against_a_new_token() {
    bounded(1, || {
        let device = idle_pool(1);
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let (finish, finished) = awaited_chore();
        let (held, asked) = (finished.clone(), Latch::default());
        let ask = asked.clone();
        require_tokens(handle);
        device.add_task(move || {
            handle.add_local_task(move || {
                promise.emplace(Data::new(7));
                let_others_block();
                ask.open();
                held.wait();
            });
            assert_eq!(outcome(handle.wait(&value)), Ok(7));
            finish();
        });
        asked.wait();
        start_exploring();
        grant_token(handle, ());
        finished.wait();
        stop_exploring();
    });
}
