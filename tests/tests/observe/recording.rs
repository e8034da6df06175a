//! Starting and ending recordings, their labels, and their size.

use std::io;

use asyncrt::{AsyncValueRef, Balancer, Limiter, Profile, Schedule, TaskGroup};
use asyncrt_tests::{
    DEEP, Gate, leak_checked, on_each_device, on_small_stack, panic_message, pool, single_threaded,
    watchdog,
};

use crate::common::{Trace, dot, record};

#[test]
fn every_label_is_the_users_call() {
    on_each_device(|device| {
        let first = line!();
        let profile = record(device, || {
            let group = TaskGroup::new(device);
            let a = device.spawn(|| ());
            let b = a.map(|()| ());
            let c = b.flat_map(move |()| AsyncValueRef::create_ready(device, ()));
            let d = device.spawn_future(c.take());
            let e = group.spawn_after(d, |()| ());
            let f = group.spawn(|| ());
            let g = device.spawn_blocking(|| ());
            let h = Limiter::new(device, 1).spawn(1, || ());
            device.wait(&[e, f, g, h]).unwrap();
            device.join(|| (), || ());
            device.parallel_for(0..1000, |_| ());
            device.parallel_map(&[0; 1000], |n| n + 1);
            device.parallel_for_with(Schedule::Static, 0..1000, |_| ());
            device.parallel_for_each_mut(&mut [0; 1000], |_, n| *n += 1);
            device.parallel_reduce(0..1000, || 0, |n| n, usize::max);
            Balancer::new(device).run(0..1000, |_| ());
            device
                .parallel_dag(&[&[][..], &[], &[0, 1]], |_, _| ())
                .unwrap();
        });
        let trace = Trace::of(&profile);
        assert_eq!(trace.names().len(), 16, "{:#?}", trace.names());
        for name in trace.names() {
            let place = name.strip_prefix(concat!(file!(), ":")).expect(name);
            let line: u32 = place.split(':').next().unwrap().parse().unwrap();
            assert!((first..line!()).contains(&line), "{name}");
        }
    });
}

#[test]
fn only_this_device_and_this_time_are_recorded() {
    watchdog(|| {
        let (device, other) = (pool(2), pool(2));
        let gate = AsyncValueRef::<()>::allocate(&device);
        let before = gate.map(|()| ());
        let recorder = device.record();
        gate.emplace(());
        let foreign = other.spawn(|| ());
        let ours = device.spawn_after((before, foreign), |_| ()).named("ours");
        device.wait(&ours).unwrap();
        let profile = recorder.finish();
        assert_eq!(Vec::from_iter(Trace::of(&profile).names()), ["ours"]);
    });
}

#[test]
fn a_task_may_outlast_its_recording_and_meet_the_next() {
    watchdog(|| {
        let pool = pool(2);
        let device = pool.handle();
        let (started, go_on) = (Gate::new(), Gate::new());
        let first = device.record();
        let task = device.spawn({
            let (started, go_on) = (started.clone(), go_on.clone());
            move || {
                started.open();
                go_on.wait();
                device.join(|| (), || ());
                device.wait_owned(device.spawn(|| ()).named("late"))
            }
        });
        let task = task.named("early");
        started.wait();
        let first = first.finish();
        let second = record(device, || {
            go_on.open();
            device.wait(&task).unwrap();
        });
        assert_eq!(Vec::from_iter(Trace::of(&first).names()), ["early"]);
        assert!(!first.report().total_work().is_zero());
        let second = Trace::of(&second);
        assert!(second.names().contains("late") && !second.names().contains("early"));
    });
}

#[test]
fn one_recorder_at_a_time() {
    let device = single_threaded();
    let recorder = device.record();
    assert!(panic_message(|| drop(device.record())).contains("being recorded already"));
    device.wait(&device.spawn(|| ())).unwrap();
    assert_eq!(recorder.finish().report().tasks(), 1);
    drop(device.record());
    assert_eq!(device.record().finish().report().tasks(), 0);
}

#[test]
fn a_recorder_may_outlive_its_device() {
    leak_checked(|| {
        let device = pool(2);
        let (handle, recorder) = (device.handle(), device.record());
        drop(device.spawn(|| ()).map(|()| ()));
        drop(device);
        assert_eq!(recorder.finish().report().tasks(), 2);

        let report = record(handle, || drop(handle.spawn(|| ()))).report();
        assert_eq!((report.tasks(), report.parallelism()), (0, 0.0));
    });
}

#[test]
fn the_cap_ends_the_recording_and_not_the_run() {
    on_each_device(|device| {
        for cap in [0, 1000, 3000, 10_000, 30_000] {
            let recorder = device.record_with_cap(cap);
            let mut value = device.spawn(|| 0);
            for _ in 0..300 {
                value = value.map(move |n| device.join(|| n + 1, || ()).0);
                device.wait(&value).unwrap();
            }
            assert_eq!(*value.get(), 300);
            let profile = recorder.finish();
            let report = profile.report();
            assert!(profile.is_truncated() && report.is_truncated());
            assert!(report.critical_path_work() <= report.total_work());
            assert!(report.to_string().contains("memory cap was hit"));
            assert!(dot(&profile).contains("memory cap was hit"));
            assert!(cap < 10_000 || !Trace::of(&profile).arrows.is_empty());
        }
    });
}

fn chain(length: usize) -> Profile {
    let device = single_threaded();
    record(device.handle(), || {
        let last = (1..length).fold(device.spawn(|| ()), |last, _| last.map(|()| ()));
        device.wait(&last).unwrap();
    })
}

#[test]
fn a_million_tasks_on_a_small_stack() {
    on_small_stack(|| {
        let report = chain(DEEP as usize).report();
        assert!(!report.is_truncated());
        assert_eq!(report.tasks(), DEEP as usize);
        assert_eq!(report.critical_path().len(), DEEP as usize);
        assert!(report.to_string().lines().count() < 40);
    });
}

#[test]
fn a_long_chain_is_written_on_a_small_stack() {
    on_small_stack(|| {
        let profile = chain(30_000);
        profile.write_chrome_trace(io::sink()).unwrap();
        assert_eq!(dot(&profile).matches(" -> ").count(), 29_999);
    });
}

#[test]
fn a_truncated_profile_ends_where_its_memory_did() {
    watchdog(|| {
        let (device, pause) = (pool(1), std::time::Duration::from_millis(50));
        let began = std::time::Instant::now();
        let recorder = device.record_with_cap(10_000);
        (0..2000).for_each(|_| device.wait_owned(device.spawn(|| ())).unwrap());
        let recorded = began.elapsed();
        std::thread::sleep(pause);
        let report = recorder.finish().report();
        assert!(report.is_truncated() && report.elapsed() <= recorded);
    });
}

#[test]
fn a_task_that_is_still_running_is_on_the_critical_path() {
    watchdog(|| {
        let (device, pause) = (pool(1), std::time::Duration::from_millis(20));
        let recorder = device.record();
        let finish = device.spawn(move || {
            std::thread::sleep(pause);
            recorder.finish().report().critical_path_work()
        });
        assert!(device.wait_owned(finish).unwrap() >= pause);
    });
}
