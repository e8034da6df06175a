//! No task is stranded, however the last thread that could run it stops looking. The submitter
//! waits on a latch, which gives the pool no help, so a lost wake-up is a deadlock.

use asyncrt::internals::Clock;
use asyncrt::{CpuDevice, DeviceRef};
use asyncrt_loom_tests::{Data, Latch, bounded, note, race, start_exploring, stop_exploring};

use crate::fixtures::{Value, awaited_chore, blocked_thread, chore, idle_pool, let_others_block};

fn submit_and_see_it_run(device: DeviceRef) {
    let (task, ran) = awaited_chore();
    device.add_task(task);
    ran.wait();
}

/// Parks a worker in a task, until the result is opened.
fn hold_a_worker(device: DeviceRef) -> Latch {
    let release = Latch::default();
    let held = release.clone();
    device.add_task(move || {
        held.wait();
    });
    let_others_block();
    release
}

#[test]
fn submit_against_the_only_worker_falling_asleep() {
    bounded(3, || {
        let device = idle_pool(1);
        let release = hold_a_worker(*device);
        start_exploring();
        release.open();
        submit_and_see_it_run(*device);
        stop_exploring();
    });
}

#[test]
fn submit_against_the_last_of_two_falling_asleep() {
    bounded(1, || {
        let device = idle_pool(2);
        let release = hold_a_worker(*device);
        start_exploring();
        release.open();
        submit_and_see_it_run(*device);
        stop_exploring();
    });
}

#[test]
fn submit_against_a_worker_starting() {
    bounded(3, || {
        start_exploring();
        let device = CpuDevice::builder().threads(1).build().unwrap();
        submit_and_see_it_run(*device);
        stop_exploring();
    });
}

#[test]
fn submit_against_a_single_threaded_wait() {
    bounded(2, || {
        let device = CpuDevice::builder().single_threaded().build().unwrap();
        let (promise, value) = Value::promise(&device);
        race(
            || assert_eq!(device.wait(&value).unwrap().get(), 7),
            || device.add_task(|| promise.emplace(Data::new(7))),
        );
        stop_exploring();
    });
}

/// The submitter may see the guest searching, and leave the task to it.
#[test]
fn submit_against_a_guest_leaving() {
    bounded(2, || {
        let device = idle_pool(1);
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let guest = blocked_thread(move || {
            assert_eq!(handle.donate_until(&value).unwrap().get(), 7);
        });
        start_exploring();
        promise.emplace(Data::new(7));
        submit_and_see_it_run(handle);
        stop_exploring();
        guest.join().unwrap();
    });
}

/// The submitter may see the spare thread searching, and leave the task to it.
#[test]
fn submit_against_a_spare_standing_down() {
    bounded(1, || {
        let device = idle_pool(1);
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        device.add_task(move || assert_eq!(handle.wait(&value).unwrap().get(), 7));
        let_others_block();
        start_exploring();
        promise.emplace(Data::new(7));
        submit_and_see_it_run(handle);
        stop_exploring();
    });
}

/// With no spare thread to be had, the task is left for the other worker, which is the watcher.
#[test]
fn submit_against_the_last_searcher_blocking() {
    bounded(1, || {
        let builder = CpuDevice::builder().threads(2).max_spare_threads(0);
        let device = builder.build().unwrap();
        let (handle, (promise, value)) = (device.handle(), Value::promise(&device));
        let_others_block();
        start_exploring();
        device.add_task(move || assert_eq!(handle.block_on(value).unwrap().get(), 7));
        submit_and_see_it_run(handle);
        stop_exploring();
        promise.emplace(Data::new(7));
    });
}

/// A task queues another and does not return until that has run. Meanwhile it plays the clock.
fn strand_a_local_task(device: DeviceRef, clock: &std::sync::Arc<Clock>) {
    let (chore, stopper) = (chore(), clock.clone());
    device.add_local_task(move || {
        chore();
        stopper.stop();
    });
    let mut ticks = 0;
    while clock.tick_when_awaited() {
        ticks += 1;
        assert!(ticks <= 2, "the watcher keeps missing the task");
    }
    note(if ticks == 0 { "searcher" } else { "watcher" });
}

#[test]
fn watcher_finds_a_lone_local_task() {
    bounded(1, || {
        let clock = Clock::start();
        let (device, done) = (idle_pool(2), Latch::default());
        let (handle, ticker, finished) = (device.handle(), clock.clone(), done.clone());
        start_exploring();
        device.add_task(move || {
            strand_a_local_task(handle, &ticker);
            stop_exploring();
            finished.open();
        });
        done.wait();
    })
    .reaches(["searcher", "watcher"]);
}

#[test]
fn local_push_against_the_other_worker_falling_asleep() {
    bounded(2, || {
        let clock = Clock::start();
        let (device, done) = (idle_pool(2), Latch::default());
        let (handle, ticker, finished) = (device.handle(), clock.clone(), done.clone());
        let other = hold_a_worker(handle);
        device.add_task(move || {
            start_exploring();
            other.open();
            strand_a_local_task(handle, &ticker);
            stop_exploring();
            finished.open();
        });
        done.wait();
    })
    .reaches(["searcher", "watcher"]);
}
