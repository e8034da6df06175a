use crate::{SOON, closed_device, occupy, this_thread};
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind};
use asyncrt_tests::{
    Counter, Drops, Gate, Log, OnDrop, builders, error_kind, eventually, in_task, on_each_device,
    pool, watchdog,
};
use std::thread;

#[test]
fn a_blocking_task_gives_its_result_error_or_panic() {
    on_each_device(|device| {
        let drops = Drops::new();
        let token = drops.token();
        let place = device.spawn_blocking(move || {
            let _captured = &token;
            (this_thread(), DeviceRef::current(), device.worker_index())
        });
        let (thread, current, index) = device.wait_owned(place).unwrap();
        assert_ne!(thread, this_thread());
        assert_eq!((current, index, drops.alive()), (Some(device), None, 0));

        let failed = device.try_spawn_blocking::<()>(|| Err("no such file".into()));
        assert_eq!(device.wait(&failed).unwrap_err().message(), "no such file");
        let panicked = device.spawn_blocking::<()>(|| panic!("broken pipe"));
        let error = device.wait(&panicked).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panicked);
        assert!(error.message().contains("broken pipe"));
    });
}

#[test]
fn blocking_tasks_and_workers_do_not_hold_each_other_up() {
    watchdog(|| {
        let (device, met) = (pool(1), Counter::new());
        let release = occupy(&device);
        let meet = |met: Counter| device.spawn_blocking(move || met.meet(17));
        let readers: Vec<_> = (0..16).map(|_| meet(met.clone())).collect();
        met.wait_for(16);
        release.open();
        in_task(&device, move || met.meet(17));
        device.wait(&readers).unwrap();
    });
}

#[test]
fn past_the_limit_blocking_tasks_wait_their_turn_in_order() {
    watchdog(|| {
        let device = CpuDevice::builder()
            .max_blocking_threads(0)
            .build()
            .unwrap();
        let (gate, order) = (Gate::new(), Log::new());
        for n in 0..20 {
            let (gate, order) = (gate.clone(), order.clone());
            device.spawn_blocking(move || {
                gate.wait();
                order.push(n);
            });
        }
        assert_eq!(device.stats().blocking_threads, 1);
        gate.open();
        drop(device);
        assert_eq!(order.take(), Vec::from_iter(0..20));
    });
}

#[test]
fn a_blocking_task_may_wait_for_the_device() {
    on_each_device(|device| {
        let outer = device.try_spawn_blocking(move || device.wait_owned(device.spawn(|| 5)));
        assert_eq!(device.wait_owned(outer).unwrap(), 5);
    });
}

#[test]
fn the_drop_waits_for_a_blocking_task_and_for_the_task_that_waits_on_it() {
    watchdog(|| {
        let (owner, seen) = (pool(1), Log::new());
        let (device, log) = (owner.handle(), seen.clone());
        let read = device.spawn_blocking(move || {
            eventually("the drop has begun", || !device.is_open());
            thread::sleep(5 * SOON);
            9
        });
        device.add_task(move || log.push(device.wait_owned(read).ok()));
        drop(owner);
        assert_eq!(seen.take(), [Some(9)]);
    });
}

#[test]
fn a_task_that_runs_during_the_drop_still_gets_a_blocking_thread() {
    watchdog(|| {
        let owner = pool(1);
        let device = owner.handle();
        let threads = device.try_spawn(move || {
            eventually("the drop has begun", || !device.is_open());
            Ok((
                this_thread(),
                device.wait_owned(device.spawn_blocking(this_thread))?,
            ))
        });
        drop(owner);
        assert_ne!(threads.get().0, threads.get().1);
    });
}

#[test]
fn a_blocking_task_may_drop_its_device() {
    watchdog(|| {
        let owner = pool(2);
        let device = owner.handle();
        let dropped = device.spawn_blocking(|| drop(owner));
        device.wait(&dropped).unwrap();
        assert!(!device.is_open());
    });
}

#[test]
fn a_closed_device_runs_a_blocking_task_on_the_caller() {
    assert_eq!(
        *closed_device().spawn_blocking(this_thread).get(),
        this_thread()
    );
}

#[test]
fn a_blocking_task_counts_as_running_and_its_unwanted_result_may_panic() {
    watchdog(|| {
        let (device, unwanted) = (pool(1), Gate::new());
        let gate = unwanted.clone();
        drop(device.spawn_blocking(move || {
            gate.wait();
            OnDrop::new(|| panic!("kept"))
        }));
        let slow = device.spawn_blocking(|| thread::sleep(25 * SOON));
        unwanted.open();
        device.wait(&slow).unwrap();
        let never = AsyncValueRef::<()>::allocate(&device);
        assert_eq!(error_kind(device.wait(&never)), ErrorKind::Panicked);
    });
}

#[test]
fn jobs_that_wait_for_queued_jobs_finish_at_the_limit_on_threads() {
    watchdog(|| {
        for kind in builders() {
            let owner = kind.max_blocking_threads(1).build().unwrap();
            let device = owner.handle();
            let parent = device.try_spawn_blocking(move || {
                let children: Vec<_> = (0..10).map(|n| device.spawn_blocking(move || n)).collect();
                Ok(device.wait(&children)?.into_iter().sum::<u32>())
            });
            assert_eq!(device.wait_owned(parent).unwrap(), 45);
        }
    });
}

#[test]
fn a_job_that_waits_for_a_busy_device_keeps_its_place() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(1).max_blocking_threads(1);
        let (owner, log) = (builder.build().unwrap(), Log::new());
        let (device, [first, second]) = (owner.handle(), [log.clone(), log.clone()]);
        let pause = std::time::Duration::from_secs(2);
        device.spawn_blocking(move || {
            device
                .wait(&device.spawn(move || thread::sleep(pause)))
                .unwrap();
            device.wait(&device.timer(pause).value()).unwrap();
            first.push(1);
        });
        device.spawn_blocking(move || second.push(2));
        assert_eq!(log.wait_for(2), [1, 2]);
    });
}

#[test]
fn a_thread_beyond_the_limit_that_outlasts_the_others_takes_their_jobs() {
    watchdog(|| {
        let builder = CpuDevice::builder().threads(1).max_blocking_threads(1);
        let (owner, end) = (builder.build().unwrap(), Gate::new());
        let (device, held) = (owner.handle(), end.clone());
        let parent = device.spawn_blocking(move || {
            let (promise, started) = AsyncValueRef::promise(device);
            device.spawn_blocking(move || {
                promise.emplace(());
                held.wait();
            });
            device.wait(&started).is_ok()
        });
        assert!(device.wait_owned(parent).unwrap());
        eventually("the first thread retires", || {
            device.stats().blocking_threads == 1
        });
        let later = device.spawn_blocking(|| 7);
        end.open();
        assert_eq!(device.wait_owned(later).unwrap(), 7);
    });
}
