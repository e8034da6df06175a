//! The forms of `#[query]`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use asyncrt::query::{Database, Db, Input, Query};
use asyncrt::{Diagnostic, Result};
use asyncrt_tests::single_threaded;

#[test]
fn misuse_is_one_clear_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/query/*.rs");
}

static TEXT: Input<Arc<str>, String> = Input::new("text");

#[asyncrt::query(static = TEXT_QUERY)]
fn text(db: &Db, file: &String) -> Result<String> {
    Ok(db
        .input(&TEXT, file.as_str())
        .ok_or("no such file")?
        .clone())
}

#[asyncrt::query]
fn borrowed<'a>(_: &Db<'a>, name: &'a str, path: &Path, bytes: &[u8], tag: &'static str) -> String {
    format!("{name} {} {bytes:?} {tag}", path.display())
}

#[asyncrt::query]
fn patterns(_db: &Db, (a, b): (u8, u8), mut c: u8, &d: &u8) -> std::io::Result<u8> {
    c += a + b + d;
    if c == 0 {
        Err(std::io::Error::other("zero"))
    } else {
        Ok(c)
    }
}

#[asyncrt::query]
fn r#loop(db: &asyncrt::query::Db) {
    db.report("ran");
}

struct Opaque(usize);

fn count_members(_: &u8, cycle: &Diagnostic) -> Opaque {
    Opaque(cycle.cycle_keys::<u8>().count())
}

#[asyncrt::query(uncompared, on_cycle = count_members, keep_at_most = 2 * 4,)]
fn options(db: &Db, n: u8) -> Result<Opaque> {
    Ok(Opaque(options(db, (n + 1) % 3)?.0))
}

macro_rules! identity {
    ($name:ident, $ty:ty) => {
        #[asyncrt::query]
        fn $name(_: &Db, value: $ty) -> Result<$ty> {
            Ok(value)
        }
    };
}
identity!(same, Vec<u8>);

#[test]
fn every_form_is_the_static_that_one_would_write() {
    let device = single_threaded();
    let database = Database::new(&device);
    database.edit(|edit| edit.set(&TEXT, "a".into(), "one".into()));
    database.read(|db| {
        assert!(std::ptr::eq(
            text(db, &"a".into()).unwrap(),
            db.get(&TEXT_QUERY, "a").unwrap()
        ));

        type Owned = (String, PathBuf, Vec<u8>, &'static str);
        let query: &Query<Owned, String> = &BORROWED;
        let by_function = borrowed(db, "n", Path::new("p"), &[1], "t").unwrap();
        let key: Owned = ("n".into(), "p".into(), vec![1], "t");
        assert!(std::ptr::eq(by_function, db.get(query, &key).unwrap()));
        assert_eq!(by_function, "n p [1] t");

        assert_eq!(patterns(db, (1, 2), 3, &4).unwrap(), &10);
        let error = patterns(db, (0, 0), 0, &0).unwrap_err();
        assert!(error.downcast_ref::<std::io::Error>().is_some());
        r#loop(db).unwrap();
        assert_eq!(
            (LOOP.name(), db.reports(&LOOP, &()).unwrap().len()),
            ("loop", 1)
        );
        assert_eq!(options(db, 0).unwrap().0, 3);
        assert_eq!(same(db, vec![4]).unwrap(), &[4]);
    });
}

/// The call is ambiguous, and so does not compile, if either of the second two impls applies.
#[allow(dead_code)]
fn a_db_is_neither_send_nor_sync() {
    trait Probe<Which> {
        fn call() {}
    }
    impl<T> Probe<()> for T {}
    impl<T: Send> Probe<u8> for T {}
    impl<T: Sync> Probe<u16> for T {}
    <Db<'_> as Probe<_>>::call();
}
