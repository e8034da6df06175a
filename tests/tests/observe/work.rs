//! What counts as work. A busy machine stretches any task, so these tests compare the report's
//! figures with one another, with lower bounds, and with times that the tasks measure themselves.

use std::thread::sleep;
use std::time::{Duration, Instant};

use asyncrt::AsyncValueRef;
use asyncrt_tests::{Gate, in_task, on_each_device, pool, single_threaded, watchdog};

use crate::common::{Trace, path, record};

const NAP: Duration = Duration::from_millis(20);

/// Works for at least `NAP`, and says for how long.
fn nap() -> Duration {
    let start = Instant::now();
    sleep(NAP);
    start.elapsed()
}

#[test]
fn a_chain_has_no_parallelism() {
    on_each_device(|device| {
        let profile = record(device, || {
            let first = device.spawn(nap).named("first");
            device.wait(&first.map(|_| nap()).named("second")).unwrap();
        });
        let report = profile.report();
        assert_eq!(path(&profile), ["first", "second"]);
        assert!(report.critical_path().iter().all(|task| task.work >= NAP));
        assert!(report.critical_path_work() <= report.total_work());
        assert!(report.total_work() <= report.elapsed());
        assert_eq!(report.workers().len(), device.parallelism());
        let workers = report.workers().iter().map(|worker| worker.work);
        assert_eq!(workers.sum::<Duration>(), report.total_work());
    });
}

#[test]
fn an_input_is_on_the_path_however_short() {
    let device = single_threaded();
    for _ in 0..1000 {
        let profile = record(device.handle(), || {
            device.wait(&device.spawn(|| ()).map(|()| ())).unwrap();
        });
        assert_eq!(path(&profile).len(), 2);
    }
}

#[test]
fn the_path_takes_the_longer_branch() {
    on_each_device(|device| {
        let profile = record(device, || {
            let short = device.spawn(|| ()).named("short");
            let long = device.spawn(|| [nap(), nap(), nap()]).named("long");
            let both = device.spawn_after((short, long), |_| ()).named("both");
            device.wait(&both).unwrap();
        });
        let longest = Trace::of(&profile).slices.into_iter();
        let branches = longest.filter(|slice| slice.name != "both");
        let longest = branches
            .max_by_key(|slice| slice.end - slice.start)
            .unwrap();
        assert_eq!(path(&profile), [&*longest.name, "both"]);
    });
}

#[test]
fn parallelism_does_not_depend_on_having_threads() {
    for build in [single_threaded, || pool(1)] {
        watchdog(move || {
            let device = build();
            let spawned = record(device.handle(), || {
                device.wait(&[(); 3].map(|()| device.spawn(nap))).unwrap();
            });
            let forked = record(device.handle(), || {
                device.join(nap, || device.join(nap, nap));
            });
            for report in [spawned.report(), forked.report()] {
                let beside = report.total_work() - report.critical_path_work();
                assert!(beside >= 2 * NAP, "{report}");
                assert!(report.critical_path_work() >= NAP, "{report}");
                assert!(report.parallelism() > 1.0, "{report}");
            }
        });
    }
}

#[test]
fn a_task_run_inline_is_not_its_callers_work() {
    watchdog(|| {
        let pool = pool(1);
        let device = pool.handle();
        let profile = record(device, || {
            in_task(device, move || {
                device.wait_owned(device.spawn(nap)).unwrap()
            });
        });
        // Counted twice, the nap would not fit.
        let report = profile.report();
        assert!(report.total_work() >= NAP && report.total_work() <= report.elapsed());
        assert!(report.other_threads().is_empty(), "it did not run inline");
    });
}

#[test]
fn time_blocked_is_not_work() {
    watchdog(|| {
        let pool = pool(1);
        let device = pool.handle();
        let profile = record(device, || {
            let (promise, value) = AsyncValueRef::<()>::promise(device);
            let blocked = Gate::new();
            let waiter = device.spawn({
                let blocked = blocked.clone();
                move || {
                    // The one worker is ours, so this runs only once we are blocked.
                    device.add_task(move || blocked.open());
                    device.wait(&value).unwrap();
                }
            });
            blocked.wait();
            nap();
            promise.emplace(());
            device.wait(&waiter.named("waiter")).unwrap();
        });
        let report = profile.report();
        let worker = &report.workers()[0];
        assert!(worker.work + NAP <= report.elapsed(), "{report}");
        assert_eq!(report.other_threads().len(), 1, "the spare thread");
    });
}

#[test]
fn one_recording_follows_work_across_devices_and_counts_the_time_outside_tasks() {
    const PAUSE: std::time::Duration = std::time::Duration::from_millis(5);
    let work = || std::thread::sleep(PAUSE);
    watchdog(move || {
        let (first, second) = (pool(1), pool(1));
        let mut recorder = first.record();
        recorder.include(*second);
        first.wait(&first.spawn(work).named("one")).unwrap();
        work();
        second.wait(&second.spawn(work).named("two")).unwrap();
        let report = recorder.finish().report();
        let path = report.critical_path().iter().map(|task| &task.label);
        assert!(path.eq(["one", "two"]), "{report}");
        let outside = report.outside_tasks();
        assert!(
            (PAUSE..=report.elapsed() - 2 * PAUSE).contains(&outside),
            "{report}"
        );
        // The finish has freed both.
        drop((first.record(), second.record()));
    });
}
