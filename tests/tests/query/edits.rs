//! What runs again after an edit, and what does not.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use asyncrt::ErrorKind;
use asyncrt::query::{Database, Db, Input};
use asyncrt_tests::{error_kind, on_each_device, panic_message, single_threaded};

use crate::common::{CELL, NUMBER, Sheet, UNCOMPARED, cell, number, sum};

#[test]
fn only_what_an_edit_changed_runs_and_an_equal_value_stops_there() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("half", |db| Ok(number(db, "x")? / 2));
        sheet.define("other", |db| number(db, "y"));
        sheet.define("total", |db| sum(db, &["half", "other", "half"]));
        sheet.set("x", 10);
        sheet.set("y", 1);
        sheet.expect("total", "11", "half other total");
        sheet.expect("total", "11", "");
        sheet.set("x", 10);
        sheet.expect("total", "11", "");
        sheet.set("x", 11);
        sheet.expect("total", "11", "half");
        sheet.set("x", 12);
        sheet.expect("other", "1", "");
        sheet.expect("half", "6", "half");
        sheet.set("unread", 0);
        sheet.expect("total", "13", "total");
    });
}

#[test]
fn reads_are_checked_in_order_so_a_guard_protects_what_follows() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("is_zero", |db| Ok((number(db, "x")? == 0).into()));
        sheet.define("inverse", |db| Ok(100 / number(db, "x")?));
        sheet.define("safe", |db| {
            if cell(db, "is_zero")? == 1 {
                Ok(0)
            } else {
                cell(db, "inverse")
            }
        });
        sheet.define("both", |db| sum(db, &["safe", "is_zero"]));
        sheet.set("x", 4);
        sheet.expect("both", "25", "both inverse is_zero safe");
        sheet.set("x", 0);
        sheet.expect("both", "1", "both is_zero safe");
        // Nothing reads it any more.
        sheet.define("inverse", |_| Ok(7));
        sheet.expect("both", "1", "");
    });
}

#[test]
fn absence_errors_and_panics_are_remembered_like_values() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("inverse", |db| Ok(100 / number(db, "x")?));
        sheet.define("outer", |db| cell(db, "inverse"));
        sheet.expect("outer", "no such number", "inverse outer");
        sheet.expect("outer", "no such number", "");
        sheet.define("inverse", |db| Ok(60 / number(db, "x")?));
        sheet.expect("outer", "no such number", "inverse");
        sheet.set("x", 0);
        assert_eq!(error_kind(sheet.get("outer")), ErrorKind::Panicked);
        let text = "a task panicked: attempt to divide by zero (while computing cell(\"inverse\"))";
        sheet.expect("outer", text, "inverse outer");
        sheet.set("x", 5);
        sheet.expect("outer", "12", "inverse outer");
        sheet.database.edit(|edit| edit.remove(&NUMBER, &"x"));
        sheet.expect("outer", "no such number", "inverse outer");
    });
}

#[test]
fn an_edit_that_puts_a_value_back_changes_nothing() {
    let device = single_threaded();
    let sheet = Sheet::new(&device);
    sheet.define("a", |db| number(db, "x"));
    sheet.set("x", 1);
    sheet.expect("a", "1", "a");
    sheet.database.edit(|edit| {
        edit.remove(&NUMBER, &"x");
        assert_eq!(edit.get(&NUMBER, &"x"), None);
        edit.set(&NUMBER, "x", 2);
        edit.set(&NUMBER, "x", 1);
    });
    sheet.expect("a", "1", "");
    sheet.database.edit(|edit| {
        edit.set(&NUMBER, "x", 2);
        edit.set(&NUMBER, "x", 1);
        assert_eq!(edit.update(&NUMBER, &"x", |x| *x += 4), Some(()));
        assert_eq!(
            edit.update(&NUMBER, &"absent", |_| unreachable!()),
            None::<()>
        );
    });
    sheet.expect("a", "5", "a");
}

#[test]
fn an_edit_that_panics_keeps_its_changes_so_far() {
    let device = single_threaded();
    let sheet = Sheet::new(&device);
    sheet.define("a", |db| number(db, "x"));
    sheet.set("x", 1);
    sheet.expect("a", "1", "a");
    let change = |x: &mut i64| {
        *x = 2;
        panic!("half way")
    };
    assert_eq!(
        panic_message(|| sheet
            .database
            .edit(|edit| edit.update(&NUMBER, &"x", change))),
        "half way"
    );
    sheet.expect("a", "2", "a");
}

#[test]
fn an_invalidated_query_runs_again_and_its_readers_only_if_it_differs() {
    let (device, disk) = (single_threaded(), Arc::new(AtomicI64::new(1)));
    let (sheet, file) = (Sheet::new(&device), disk.clone());
    sheet.define("file", move |_| Ok(file.load(Relaxed)));
    sheet.define("outer", |db| cell(db, "file"));
    let invalidate = |name| sheet.database.edit(|edit| edit.invalidate(&CELL, &name));
    sheet.expect("outer", "1", "file outer");
    invalidate("file");
    sheet.expect("outer", "1", "file");
    disk.store(2, Relaxed);
    invalidate("never asked for");
    sheet.expect("outer", "1", "");
    invalidate("file");
    sheet.expect("outer", "2", "file outer");
}

#[test]
fn an_uncompared_rerun_is_always_a_change() {
    let device = single_threaded();
    let sheet = Sheet::new(&device);
    sheet.define("half", |db| Ok(number(db, "x")? / 2));
    sheet.define("outer", |db| db.get(&UNCOMPARED, &"half").copied());
    sheet.set("x", 2);
    sheet.expect("outer", "1", "half outer");
    sheet.set("x", 3);
    sheet.expect("outer", "1", "half outer");
}

static SIDE: Input<u32, bool> = Input::new("side");
static WEIGHT: Input<bool, u32> = Input::new("weight");

#[asyncrt::query]
fn leaf(db: &Db, n: u32) -> u32 {
    let side = db.input(&SIDE, &n).is_some();
    db.input(&WEIGHT, &side).map_or(0, |weight| *weight)
}

#[asyncrt::query]
fn hundred(db: &Db, n: u32) -> asyncrt::Result<u32> {
    (n * 100..n * 100 + 100).map(|n| leaf(db, n)).sum()
}

/// With many more readers than a node lists itself, which keep moving from one input to the other.
#[test]
fn an_edit_reaches_just_the_present_readers() {
    on_each_device(|device| {
        let database = Database::new(device);
        let total = || {
            let sums =
                database.read(|db| db.map(&[0, 1, 2, 3, 4, 5], |db, &n| *hundred(db, n).unwrap()));
            sums.iter().sum::<u32>()
        };
        for (weight, moved) in (1..).zip([0, 400, 3, 600, 0, 150]) {
            database.edit(|edit| {
                (0..moved).for_each(|n| edit.set(&SIDE, n, true));
                (moved..600).for_each(|n| edit.remove(&SIDE, &n));
            });
            total();
            let before = [&LEAF, &HUNDRED].map(|query| database.stats_of(query));
            database.edit(|edit| edit.set(&WEIGHT, true, weight));
            assert_eq!(total(), moved * weight);
            let after = [&LEAF, &HUNDRED].map(|query| database.stats_of(query));
            let work = [0, 1]
                .map(|at| after[at].runs + after[at].reuses - before[at].runs - before[at].reuses);
            assert_eq!(work, [moved, moved.div_ceil(100)].map(u64::from));
        }
    });
}

#[test]
fn databases_share_statics_and_nothing_else() {
    let device = single_threaded();
    let (first, second) = (Sheet::new(&device), Sheet::new(&device));
    second.define("a", |_| Ok(2));
    let other = second.clone();
    first.define("a", move |_| Ok(other.get("a")? + 1));
    first.expect("a", "3", "a");
    second.expect("a", "2", "a");
}

#[test]
fn an_error_with_the_same_text_is_a_change_if_it_holds_something_else() {
    #[derive(Debug)]
    struct Syntax(i64);
    impl std::fmt::Display for Syntax {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("syntax error")
        }
    }
    impl std::error::Error for Syntax {}
    let syntax = |db: &Db<'_>| asyncrt::Diagnostic::from_error(Syntax(number(db, "x").unwrap()));
    let line = |error: &asyncrt::Diagnostic| Ok(error.downcast_ref::<Syntax>().unwrap().0);

    let device = single_threaded();
    let sheet = Sheet::new(&device);
    sheet.define("wraps", move |db| Err(syntax(db)));
    sheet.define("notes", move |db| {
        Err(asyncrt::Diagnostic::new("no").with_note(syntax(db)))
    });
    sheet.define("panics", |db| std::panic::panic_any(number(db, "x")?));
    sheet.define("plain", |db| number(db, "x").and(Err("no".into())));
    sheet.define("a", move |db| line(&cell(db, "wraps").unwrap_err()));
    sheet.define("b", move |db| {
        line(&cell(db, "notes").unwrap_err().notes()[0])
    });
    sheet.define("c", |db| {
        Ok(cell(db, "panics")
            .unwrap_err()
            .with_panic_payload(|&x: &i64| x)
            .unwrap())
    });
    sheet.define("d", |db| cell(db, "plain"));
    for (x, ran) in [(1, "d plain"), (2, "plain")] {
        sheet.set("x", x);
        sheet.expect("d", "no", ran);
        assert_eq!(["a", "b", "c"].map(|name| sheet.get(name).unwrap()), [x; 3]);
        sheet.ran();
    }
}
