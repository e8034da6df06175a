//! Cycles: the same members and the same text, wherever they are entered and on any number of threads.

use std::thread;

use asyncrt::ErrorKind;
use asyncrt_tests::{Counter, Gate, Log, on_each_device, pool, watchdog};

use crate::common::{LENIENT, Name, Sheet, cell, number, sum};

const ABC: &str = r#"dependency cycle: cell("a") -> cell("b") -> cell("c") -> cell("a")"#;

fn triangle(sheet: &Sheet) {
    sheet.define("a", |db| cell(db, "b"));
    sheet.define("b", |db| Ok(cell(db, "c").unwrap_or(99)));
    sheet.define("c", |db| {
        if number(db, "closed")? == 1 {
            cell(db, "a")
        } else {
            Ok(5)
        }
    });
    sheet.define("reader", |db| Ok(cell(db, "b").unwrap_or(-7)));
    sheet.set("closed", 1);
}

#[test]
fn every_member_gets_one_error_from_any_entry_and_an_edit_heals_them() {
    on_each_device(|device| {
        for entry in ["a", "b", "c"] {
            let sheet = Sheet::new(device);
            triangle(&sheet);
            sheet.expect(entry, ABC, "a b c");
            let error = sheet.get("b").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cycle);
            assert_eq!(
                error.cycle_keys::<Name>().collect::<Vec<_>>(),
                [&"a", &"b", &"c"]
            );
            sheet.expect("reader", "-7", "reader");
            sheet.set("closed", 0);
            sheet.expect(
                entry,
                "5",
                &"a b c"[2 * usize::from(entry.as_bytes()[0] - b'a')..],
            );
            assert_eq!([sheet.show("a"), sheet.show("reader")], ["5", "5"]);
            sheet.set("closed", 1);
            assert_eq!(
                [entry, "a", "reader"].map(|name| sheet.show(name)),
                [ABC, ABC, "-7"]
            );
        }
    });
}

#[test]
fn a_member_ends_where_the_cycle_closes() {
    on_each_device(|device| {
        let (sheet, seen) = (Sheet::new(device), Log::new());
        let log = seen.clone();
        sheet.define("before", |db| Ok(number(db, "x").unwrap_or(0) / 2));
        sheet.define("after", |_| Ok(1));
        sheet.define("a", move |db| {
            db.report("kept");
            cell(db, "before")?;
            _ = db.get(&LENIENT, &"b");
            db.report("dropped");
            _ = number(db, "late");
            log.push([cell(db, "after"), cell(db, "before")].map(|it| it.unwrap_err().kind()));
            Ok(0)
        });
        sheet.define("b", |db| cell(db, "a"));
        let text = r#"dependency cycle: cell("a") -> lenient("b") -> cell("a")"#;
        sheet.expect("a", text, "a b before");
        assert_eq!(seen.take(), [[ErrorKind::Cycle; 2]]);
        assert_eq!(
            sheet
                .database
                .read(|db| db.get(&LENIENT, &"b").copied())
                .unwrap(),
            -1
        );
        sheet.set("late", 1);
        sheet.expect("a", text, "");
        // Checking finds the cycle again, and no member has to run.
        sheet.set("x", 1);
        sheet.expect("a", text, "before");
        assert_eq!(sheet.reports("a"), ["kept"]);
    });
}

#[test]
fn threads_that_each_hold_a_member_agree() {
    watchdog(|| {
        let device = pool(1);
        let (sheet, started) = (Sheet::new(&device), Counter::new());
        for (name, next) in [("a", "b"), ("b", "c"), ("c", "a")] {
            let started = started.clone();
            sheet.define(name, move |db| {
                started.meet(3);
                cell(db, next)
            });
        }
        thread::scope(|scope| {
            let sheet = &sheet;
            let threads = ["a", "b", "c"].map(|name| scope.spawn(move || sheet.show(name)));
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [ABC; 3]);
        });
        assert_eq!(sheet.ran(), "a b c");
    });
}

/// The second part is the first to wait for `top`, but on one thread the first part would be.
#[test]
fn the_first_part_decides_the_cycle_and_a_later_one_sees_its_result() {
    watchdog(|| {
        let device = pool(2);
        let (sheet, late_started) = (Sheet::new(&device), Gate::new());
        let gate = late_started.clone();
        sheet.define("top", |db| sum(db, &["early", "late"]));
        sheet.define("early", move |db| {
            gate.wait();
            cell(db, "top")
        });
        sheet.define("late", move |db| {
            late_started.open();
            Ok(cell(db, "top").unwrap_or(8))
        });
        let text = r#"dependency cycle: cell("early") -> cell("top") -> cell("early")"#;
        sheet.expect("top", text, "early late top");
        sheet.expect("late", "8", "");
    });
}

#[test]
fn a_later_part_closes_the_cycle_when_its_turn_comes() {
    watchdog(|| {
        let device = pool(2);
        let (sheet, late_started) = (Sheet::new(&device), Gate::new());
        let gate = late_started.clone();
        sheet.define("top", |db| sum(db, &["early", "late"]));
        sheet.define("early", move |_| {
            gate.wait();
            Ok(1)
        });
        sheet.define("late", move |db| {
            late_started.open();
            cell(db, "top")
        });
        let text = r#"dependency cycle: cell("late") -> cell("top") -> cell("late")"#;
        sheet.expect("top", text, "early late top");
    });
}

/// `late` needs `outer`, which cannot go on until the frame of `knot` has returned, which needs
/// `late` to. One thread would not have started `late`.
#[test]
fn a_run_that_started_past_the_end_of_a_member_gives_way() {
    watchdog(|| {
        let device = pool(2);
        let (sheet, late_started) = (Sheet::new(&device), Gate::new());
        let gate = late_started.clone();
        sheet.define("outer", |db| Ok(cell(db, "knot").unwrap_or(3)));
        sheet.define("knot", move |db| {
            let first = |db: &asyncrt::query::Db<'_>| {
                gate.wait();
                cell(db, "knot")
            };
            db.join(first, |db| cell(db, "late")).1
        });
        sheet.define("late", move |db| {
            late_started.open();
            Ok(cell(db, "outer").unwrap_or(-100) + 1)
        });
        sheet.expect("outer", "3", "knot late outer");
        sheet.expect("late", "4", "late");
    });
}
