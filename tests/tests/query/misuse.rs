//! Wrong calls, impure functions, and users' traits that panic.

use asyncrt::query::{Database, Db, Input};
use asyncrt::{ErrorKind, Result};
use asyncrt_tests::{Counter, error_kind, on_each_device, panic_message, single_threaded};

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
