//! Wrong calls, impure functions, and users' traits that panic.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use asyncrt::query::{Database, Db, Input, Query};
use asyncrt::{ErrorKind, Result};
use asyncrt_tests::{
    Counter, error_kind, on_each_device, panic_message, pool, single_threaded, watchdog,
};

use crate::common::{CELL, Sheet, cell, number, sum};

#[test]
fn a_read_or_an_edit_inside_another_is_a_clear_panic() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        let (database, other) = (&sheet.database, Database::new(device));
        let calls: [(&str, &(dyn Fn() + Sync)); 2] = [
            ("read", &|| database.read(|_| ())),
            ("edit", &|| database.edit(|_| ())),
        ];
        for (name, call) in calls {
            for message in [
                panic_message(|| database.read(|_| call())),
                panic_message(|| database.edit(|_| call())),
                panic_message(|| database.read(|_| other.read(|_| call()))),
                panic_message(|| database.read(|db| db.map(&[0; 4], |_, _| call()))),
            ] {
                assert!(
                    message.starts_with(&format!("`Database::{name}` was called inside")),
                    "{message}"
                );
            }
        }
        let inner = sheet.clone();
        sheet.define("a", move |_| inner.get("b"));
        assert_eq!(error_kind(sheet.get("a")), ErrorKind::Panicked);
        sheet.define("a", |_| Ok(1));
        assert_eq!(sheet.show("a"), "1");
    });
}

#[test]
fn reports_are_made_inside_queries_and_gathered_outside() {
    let device = single_threaded();
    let sheet = Sheet::new(&device);
    sheet.define("a", |db| db.reports(&CELL, &"b").map(|_| 0));
    assert!(
        sheet
            .show("a")
            .starts_with("`Db::reports` was called inside a query")
    );
    let message = panic_message(|| sheet.database.read(|db| db.report("lost")));
    assert!(message.starts_with("`Db::report` was called outside a query"));
}

#[test]
fn verify_names_an_impure_query_below_pure_ones() {
    on_each_device(|device| {
        let (sheet, clock) = (
            Sheet::of(Database::builder(device).verify(true).build()),
            Counter::new(),
        );
        sheet.define("pure", |db| number(db, "x"));
        sheet.define("knot", |db| cell(db, "knot"));
        sheet.define("fine", |db| {
            Ok(sum(db, &["pure", "pure"])? + cell(db, "knot").unwrap_or(0))
        });
        sheet.define("clock", move |_| Ok(clock.bump() as i64));
        sheet.define("top", |db| Ok(cell(db, "clock").map_or(0, |_| 0)));
        sheet.set("x", 1);
        sheet.expect("fine", "2", "fine knot pure");
        sheet.expect("fine", "2", "fine pure");
        sheet.expect("top", "0", "clock top");
        assert!(sheet.show("top").starts_with("cell(\"clock\") is not pure"));
        sheet.set("x", 2);
        assert_eq!(sheet.show("fine"), "4");
        assert!(sheet.show("top").starts_with("cell(\"clock\") is not pure"));
    });
}

static NUMBER: Input<(), u8> = Input::new("number");

struct Touchy(u8);

impl PartialEq for Touchy {
    fn eq(&self, _: &Self) -> bool {
        panic!("in `eq`")
    }
}

impl Drop for Touchy {
    fn drop(&mut self) {
        assert!(self.0 != 1, "in `drop`");
    }
}

#[asyncrt::query]
fn touchy(db: &Db) -> Touchy {
    Touchy(*db.input(&NUMBER, &()).unwrap())
}

#[asyncrt::query(on_cycle = |_, _| panic!("in the fallback"))]
fn knot(db: &Db) -> Result<u8> {
    knot(db).copied()
}

#[test]
fn panics_in_comparisons_destructors_and_fallbacks_leave_the_database_usable() {
    let device = single_threaded();
    let database = Database::new(&device);
    for (number, collect) in [(1, 9), (2, 9), (1, 9), (1, 0)] {
        database.edit(|edit| {
            edit.set(&NUMBER, (), number);
            edit.collect(collect);
        });
        assert_eq!(database.read(|db| touchy(db).unwrap().0), number);
    }
    assert_eq!(
        error_kind(database.read(|db| knot(db).copied())),
        ErrorKind::Panicked
    );
}

#[test]
fn any_number_of_keys_and_values_may_panic_when_they_are_freed() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    struct Fragile(u8);
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    impl Drop for Fragile {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Relaxed);
            panic!("in `drop`");
        }
    }
    static KEYS: [Fragile; 2] = [Fragile(0), Fragile(1)];
    static COPY: Query<Fragile, Fragile> = Query::new("copy", |_, key| Ok(key.clone()));

    let device = single_threaded();
    let database = Database::new(&device);
    let fill = || database.read(|db| assert!(KEYS.iter().all(|key| db.get(&COPY, key).is_ok())));
    fill();
    database.edit(|edit| edit.collect(0));
    assert_eq!(DROPS.load(Relaxed), 4);
    fill();
    drop(database);
    assert_eq!(DROPS.load(Relaxed), 8);
}

#[test]
fn a_stolen_part_is_inside_every_database_that_its_read_is() {
    watchdog(|| {
        let device = pool(2);
        let (outer, inner) = (Database::new(&device), Database::new(&device));
        let in_stolen_part = |call: &(dyn Fn() + Sync)| {
            let both = Counter::new();
            let second = |_: &Db<'_>| {
                both.meet(2);
                call();
            };
            inner.read(|db| db.join(|_| both.meet(2), second));
        };
        let edit = panic_message(|| outer.read(|_| in_stolen_part(&|| outer.edit(|_| ()))));
        assert!(edit.starts_with("`Database::edit` was called inside"));
        let read = panic_message(|| outer.edit(|_| in_stolen_part(&|| outer.read(|_| ()))));
        assert!(read.starts_with("`Database::read` was called inside"));
    });
}

#[test]
fn verify_compares_reports_and_accepts_errors_that_it_cannot_compare() {
    on_each_device(|device| {
        let sheet = Sheet::of(Database::builder(device).verify(true).build());
        let clock = Counter::new();
        sheet.define("steady", |db| {
            db.map(&["a", "b"], |db, &text| db.report(text));
            Err(asyncrt::Diagnostic::from_error(std::fmt::Error))
        });
        sheet.define("clock", move |db| {
            db.report(clock.bump().to_string());
            Ok(0)
        });
        assert_eq!(sheet.show("steady"), sheet.show("steady"));
        assert_eq!(sheet.show("clock"), "0");
        assert!(
            sheet
                .show("clock")
                .starts_with("cell(\"clock\") is not pure")
        );
    });
}
