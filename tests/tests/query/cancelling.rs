//! Edits and groups stop reads, and no finished work or other read suffers.

use std::thread;

use asyncrt::{ErrorKind, TaskGroup};
use asyncrt_tests::{Counter, Gate, error_kind, eventually, on_each_device, pool, watchdog};

use crate::common::{Sheet, cell, number};

#[test]
fn an_edit_cancels_a_read_that_swallows_the_error_and_keeps_what_had_finished() {
    watchdog(|| {
        let device = pool(2);
        let (sheet, looping) = (Sheet::new(&device), Gate::new());
        let started = looping.clone();
        sheet.define("done", |_| Ok(1));
        sheet.define("slow", move |db| {
            let done = cell(db, "done")?;
            if number(db, "x").is_err() {
                started.open();
                eventually("the edit comes", || db.check_cancelled().is_err());
                assert_eq!(error_kind(cell(db, "done")), ErrorKind::Cancelled);
                assert!(number(db, "x").is_err(), "the edit has not been applied");
            }
            Ok(done + number(db, "x").unwrap_or(100))
        });
        sheet.define("top", |db| Ok(cell(db, "slow").unwrap_or(-1)));
        let read = sheet.database.spawn_read(|db| cell(db, "top"));
        looping.wait();
        sheet.set("x", 2);
        assert_eq!(error_kind(device.wait(&read)), ErrorKind::Cancelled);
        assert_eq!(sheet.ran(), "done slow top");
        sheet.expect("top", "3", "slow top");
    });
}

#[test]
fn a_cancelled_group_stops_even_hits_and_nothing_of_it_is_remembered() {
    on_each_device(|device| {
        let (sheet, group) = (Sheet::new(device), TaskGroup::new(device));
        let own = group.clone();
        sheet.define("done", |_| Ok(1));
        sheet.define("top", move |db| {
            cell(db, "done")?;
            own.cancel();
            Ok(cell(db, "done").unwrap_or(-1))
        });
        let results = sheet
            .database
            .read_in(&group, |db| [cell(db, "top"), cell(db, "done")]);
        assert_eq!(results.map(error_kind), [ErrorKind::Cancelled; 2]);
        sheet.expect("top", "1", "done top top");
    });
}

#[test]
fn whoever_still_needs_a_cancelled_run_makes_it() {
    watchdog(|| {
        let device = pool(2);
        let (sheet, group, runs) = (Sheet::new(&device), TaskGroup::new(&device), Counter::new());
        let (counted, canceller) = (runs.clone(), group.clone());
        sheet.define("shared", move |db| {
            if counted.bump() == 1 {
                eventually("it is cancelled", || db.check_cancelled().is_err());
            }
            Ok(7)
        });
        sheet.define("second", move |db| {
            let (value, ()) = db.join(|db| cell(db, "shared"), |_| canceller.cancel());
            value
        });
        thread::scope(|scope| {
            let first = scope.spawn(|| sheet.database.read_in(&group, |db| cell(db, "shared")));
            runs.wait_for(1);
            sheet.expect("second", "7", "second shared shared");
            assert_eq!(error_kind(first.join().unwrap()), ErrorKind::Cancelled);
        });
    });
}

#[test]
fn a_cancelled_read_does_not_wait_for_another_reads_query() {
    watchdog(|| {
        let device = pool(2);
        for by_edit in [false, true] {
            let (sheet, group) = (Sheet::new(&device), TaskGroup::new(&device));
            let (started, waiter_left) = (Counter::new(), Gate::new());
            let (slow_started, waiter_started, gate) =
                (started.clone(), started.clone(), waiter_left.clone());
            sheet.define("slow", move |_| {
                slow_started.bump();
                gate.wait();
                Ok(1)
            });
            sheet.define("waiter", move |db| {
                waiter_started.bump();
                cell(db, "slow")
            });
            thread::scope(|scope| {
                scope.spawn(|| sheet.get("slow"));
                started.wait_for(1);
                scope.spawn(|| {
                    started.wait_for(2);
                    if by_edit {
                        sheet.set("x", 0)
                    } else {
                        group.cancel()
                    }
                });
                let result = sheet.database.read_in(&group, |db| cell(db, "waiter"));
                waiter_left.open();
                assert_eq!(error_kind(result), ErrorKind::Cancelled);
            });
            sheet.expect("slow", "1", "slow waiter");
        }
    });
}

#[test]
fn a_time_out_or_a_wrapped_cancellation_is_not_remembered() {
    use asyncrt::{AsyncValueRef, Diagnostic};
    let failures: [fn(asyncrt::DeviceRef) -> Diagnostic; 3] = [
        |device| {
            let never = AsyncValueRef::<u8>::allocate(device);
            (device.wait_timeout(&never, std::time::Duration::ZERO)).unwrap_err()
        },
        |_| Diagnostic::new("mine").with_note(Diagnostic::cancelled()),
        |_| Diagnostic::from_error(std::io::Error::other(Diagnostic::cancelled())),
    ];
    for failure in failures {
        let device = asyncrt_tests::single_threaded();
        let (sheet, runs) = (Sheet::new(&device), asyncrt_tests::Counter::new());
        let error = failure(*device);
        sheet.define("a", move |_| {
            runs.bump();
            if runs.get() == 1 {
                Err(error.clone())
            } else {
                Ok(7)
            }
        });
        assert!(sheet.get("a").is_err());
        assert_eq!(sheet.get("a").unwrap(), 7);
    }
}
