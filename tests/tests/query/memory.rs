//! What `collect` and `keep_at_most` free, and what they keep.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use asyncrt::Result;
use asyncrt::query::{Database, Db, Input};
use asyncrt_tests::{CountingAllocator, DropToken, Drops, alone, on_each_device, single_threaded};

use crate::common::{LAST_TWO, Name, Sheet, cell, number};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

#[test]
fn collect_keeps_what_recent_questions_need() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        let collect = |edits| sheet.database.edit(|edit| edit.collect(edits));
        sheet.define("base", |db| number(db, "x"));
        sheet.define("wanted", |db| cell(db, "base"));
        sheet.define("stale", |db| cell(db, "base"));
        sheet.set("x", 1);
        sheet.expect("stale", "1", "base stale");
        sheet.expect("wanted", "1", "wanted");
        collect(1);
        sheet.expect("wanted", "1", "");
        collect(2);
        sheet.expect("wanted", "1", "");
        collect(2);
        sheet.set("x", 2);
        sheet.set("x", 1);
        sheet.expect("wanted", "1", "base");
        sheet.expect("stale", "1", "stale");
        collect(0);
        sheet.expect("wanted", "1", "base wanted");
    });
}

static DROPS: Input<(), Drops> = Input::uncompared("drops");
static TEXT: Input<String, String> = Input::new("text");

#[asyncrt::query(uncompared)]
fn token(db: &Db, key: &Arc<u8>) -> DropToken {
    _ = key;
    db.input(&DROPS, &()).unwrap().token()
}

#[test]
fn keys_and_values_are_dropped_once_and_when_they_should_be() {
    let (device, drops, keys) = (single_threaded(), Drops::new(), [0, 1].map(Arc::new));
    let database = Database::new(&device);
    let ask = |key| database.read(|db| token(db, key).map(drop)).unwrap();
    let alive = || {
        (
            drops.alive(),
            keys.each_ref().map(|key| Arc::strong_count(key) - 1),
        )
    };
    database.edit(|edit| edit.set(&DROPS, (), drops.clone()));
    keys.iter().for_each(ask);
    assert_eq!(alive(), (2, [1, 1]));
    database.edit(|edit| edit.invalidate(&TOKEN, &keys[0]));
    ask(&keys[0]);
    assert_eq!((drops.count(), alive()), (1, (2, [1, 1])));
    database.edit(|edit| edit.collect(1));
    assert_eq!(alive(), (1, [1, 0]));
    drop(database);
    assert_eq!(alive(), (0, [0, 0]));
}

#[asyncrt::query]
fn length(db: &Db, file: &str, repeats: usize) -> Result<usize> {
    db.input(&DROPS, &());
    let header = db.input(&TEXT, &format!("{file}.h"));
    Ok(db
        .input(&TEXT, file)
        .or(header)
        .ok_or("no such file")?
        .len()
        * repeats)
}

#[test]
fn edits_that_each_bring_new_keys_hold_level_memory_and_a_hit_allocates_nothing() {
    alone(|| {
        let device = single_threaded();
        let database = Database::new(&device);
        let live_after = |edits: std::ops::Range<u32>| {
            for n in edits {
                database.edit(|edit| {
                    edit.remove(&TEXT, &(n - 1).to_string());
                    edit.set(&TEXT, n.to_string(), "text".into());
                    if n % 10 == 0 {
                        edit.collect(20);
                    }
                });
                assert_eq!(
                    database
                        .read(|db| length(db, &n.to_string(), 2).copied())
                        .unwrap(),
                    8
                );
            }
            ALLOCATOR.read().live_bytes
        };
        let (early, late) = (live_after(1000..2000), live_after(2000..10_000));
        assert!(late <= early + 1024, "{early} bytes became {late}");

        let before = ALLOCATOR.read().allocations;
        database
            .read(|db| assert!(length(db, "9999", 2).is_ok() && db.input(&TEXT, "9999").is_some()));
        assert_eq!(ALLOCATOR.read().allocations, before);
    });
}

fn last_two(sheet: &Sheet, names: &[Name]) -> String {
    for name in names {
        sheet
            .database
            .read(|db| db.get(&LAST_TWO, name).copied())
            .unwrap();
    }
    sheet.ran()
}

#[test]
fn the_least_recently_used_values_go_and_their_readers_stay_valid() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("half", |db| Ok(number(db, "x")? / 2));
        for name in ["a", "b", "c"] {
            sheet.define(name, |db| cell(db, "half"));
        }
        sheet.define("reader", |db| db.get(&LAST_TWO, &"b").copied());
        sheet.set("x", 2);
        assert_eq!(last_two(&sheet, &["a"]), "a half");
        sheet.expect("reader", "1", "b reader");
        assert_eq!(last_two(&sheet, &["c", "a"]), "c");
        sheet.set("x", 3);
        sheet.expect("reader", "1", "half");
        assert_eq!(last_two(&sheet, &["a", "c"]), "");
        assert_eq!(last_two(&sheet, &["b"]), "b");
        sheet.set("x", 2);
        sheet.expect("reader", "1", "half");
        sheet.set("x", 4);
        sheet.expect("reader", "2", "b half reader");
    });
}

/// The disk changes, the value is computed again because it was evicted, and only then does the
/// news arrive. The new run equals that value, but not the one that the reader saw.
#[test]
fn invalidating_a_value_that_was_computed_again_reaches_its_readers() {
    let (device, disk) = (single_threaded(), Arc::new(AtomicI64::new(1)));
    let (sheet, file) = (Sheet::new(&device), disk.clone());
    sheet.define("file", move |_| Ok(file.load(Relaxed)));
    sheet.define("a", |_| Ok(0));
    sheet.define("b", |_| Ok(0));
    sheet.define("reader", |db| db.get(&LAST_TWO, &"file").copied());
    sheet.expect("reader", "1", "file reader");
    last_two(&sheet, &["a", "b"]);
    sheet.database.edit(|_| disk.store(2, Relaxed));
    assert_eq!(last_two(&sheet, &["file"]), "file");
    sheet
        .database
        .edit(|edit| edit.invalidate(&LAST_TWO, &"file"));
    sheet.expect("reader", "2", "file reader");
}
