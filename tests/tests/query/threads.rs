//! Many threads, one run; and waiting for it on each kind of device.

use std::thread;

use asyncrt::query::{Database, Db};
use asyncrt::{CpuDevice, ErrorKind, Result};
use asyncrt_tests::{Counter, Gate, hosted_on_rayon, pool, single_threaded, watchdog};

use crate::common::{Sheet, cell, number, sum};

#[asyncrt::query]
fn paths(db: &Db, x: u32, y: u32) -> Result<u64> {
    if x == 0 || y == 0 {
        return Ok(1);
    }
    let (left, up) = db.join(|db| paths(db, x - 1, y), |db| paths(db, x, y - 1));
    Ok(left? + up?)
}

#[test]
fn each_key_runs_once_however_many_threads_ask() {
    watchdog(|| {
        let hosted = hosted_on_rayon(2);
        let no_spares = CpuDevice::builder()
            .threads(3)
            .max_spare_threads(0)
            .build()
            .unwrap();
        let devices = [
            single_threaded(),
            pool(2),
            pool(64),
            asyncrt_tests::seeded(1),
            hosted,
            no_spares,
        ];
        let closed = pool(2).handle();
        for device in devices.iter().map(CpuDevice::handle).chain([closed]) {
            let database = Database::new(device);
            let ask = |db: &Db<'_>| paths(db, 16, 16).copied();
            let inside = database.spawn_read(ask);
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| assert_eq!(database.read(ask).unwrap(), 601_080_390));
                }
                assert_eq!(*device.wait(&inside).unwrap(), 601_080_390);
            });
            assert_eq!(database.stats_of(&PATHS).runs, 17 * 17 - 1);
        }
    });
}

#[test]
fn the_parts_of_a_map_are_run_and_checked_in_parallel() {
    watchdog(|| {
        let device = pool(3);
        let (sheet, running) = (Sheet::new(&device), Counter::new());
        for name in ["a", "b", "c"] {
            let running = running.clone();
            sheet.define(name, move |db| {
                running.meet(3 * number(db, "round")? as usize);
                Ok(1)
            });
        }
        sheet.define("top", |db| sum(db, &["a", "b", "c"]));
        sheet.set("round", 1);
        sheet.expect("top", "3", "a b c top");
        sheet.set("round", 2);
        sheet.expect("top", "3", "a b c");
    });
}

#[test]
fn a_waiting_worker_frees_its_core_and_runs_nothing_on_its_stack() {
    watchdog(|| {
        let device = pool(1);
        let (sheet, started, finish) = (Sheet::new(&device), Counter::new(), Gate::new());
        let (slow_started, gate) = (started.clone(), finish.clone());
        sheet.define("slow", move |_| {
            slow_started.bump();
            gate.wait();
            Ok(1)
        });
        thread::scope(|scope| {
            scope.spawn(|| sheet.get("slow"));
            started.wait_for(1);
            let waiter_started = started.clone();
            let waiter = sheet.database.spawn_read(move |db| {
                waiter_started.bump();
                cell(db, "slow").map(|_| thread::current().id())
            });
            started.wait_for(2);
            let other = device.spawn(move || {
                finish.open();
                thread::current().id()
            });
            assert_ne!(device.wait(&waiter).unwrap(), device.wait(&other).unwrap());
        });
    });
}

#[test]
fn a_task_that_runs_inside_the_wait_of_a_query_may_read() {
    watchdog(|| {
        let device = single_threaded();
        let (sheet, handle) = (Sheet::new(&device), device.handle());
        let answer = asyncrt::AsyncValueRef::<i64>::allocate(handle);
        let awaited = answer.clone();
        sheet.define("slow", move |_| handle.wait(&awaited).copied());
        sheet.define("quick", |_| Ok(1));
        sheet.define("knot", |db| cell(db, "knot"));
        sheet.define("needs_slow", |db| cell(db, "slow"));
        let other = sheet.database.spawn_read(move |db| {
            let results = ["quick", "knot", "needs_slow"].map(|name| cell(db, name));
            answer.emplace(2);
            Ok(results.map(|result| result.map_err(|error| error.kind())))
        });
        assert_eq!(sheet.show("slow"), "2");
        let expected = [Ok(1), Err(ErrorKind::Cycle), Err(ErrorKind::Limit)];
        assert_eq!(*device.wait(&other).unwrap(), expected);
        assert_eq!(sheet.show("needs_slow"), "2");
    });
}

#[test]
fn outside_work_starts_while_a_map_keeps_every_worker_busy() {
    watchdog(|| {
        for threads in [1, 2] {
            let (device, started, stop) = (pool(threads), Counter::new(), Gate::new());
            let (database, counted, stopped) =
                (Database::new(&device), started.clone(), stop.clone());
            let read = database.spawn_read(move |db| {
                db.map(&[(); 4000], |_, ()| {
                    counted.bump();
                    if !stopped.is_open() {
                        thread::sleep(std::time::Duration::from_millis(5));
                    }
                });
                Ok(())
            });
            started.wait_for(10);
            let seen = device
                .wait_owned(device.spawn(move || started.get()))
                .unwrap();
            stop.open();
            device.wait(&read).unwrap();
            // It needs another thread, and the system decides how soon that runs.
            assert!(seen < 1000, "{seen}");
        }
    });
}
