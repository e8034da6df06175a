//! Reports last as long as the run that made them.

use asyncrt::{Diagnostic, Location};
use asyncrt_tests::on_each_device;

use crate::common::{Sheet, cell, number, sum};

#[test]
fn reports_follow_edits_that_change_no_value() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("leaf", |db| {
            if let Ok(line) = number(db, "line") {
                db.report(Diagnostic::new("unused").at(Location::new("a", line as u32, 1)));
            }
            Ok(0)
        });
        sheet.define("middle", |db| cell(db, "leaf"));
        sheet.define("quiet", |_| Ok(0));
        sheet.define("top", |db| sum(db, &["quiet", "middle"]));
        assert!(sheet.reports("top").is_empty());
        assert_eq!(sheet.ran(), "leaf middle quiet top");
        for line in [3, 4] {
            sheet.set("line", line);
            assert_eq!(sheet.reports("top"), [format!("a:{line}:1: unused")]);
            assert_eq!(sheet.reports("middle"), sheet.reports("top"));
            assert_eq!(sheet.ran(), "leaf");
        }
        sheet.define("top", |db| cell(db, "quiet"));
        assert!(sheet.reports("top").is_empty());
    });
}

#[test]
fn reports_are_sorted_without_duplicates_also_where_queries_failed() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        let at = |line| Diagnostic::new("odd").at(Location::new("a", line, 1));
        sheet.define("fails", move |db| {
            db.map(&[10, 9], |db, &line| db.report(at(line)));
            Err("failed".into())
        });
        sheet.define("panics", move |db| {
            db.map(&[2, 9], |db, &line| {
                db.report(at(line));
                panic!("at {line}")
            });
            Ok(0)
        });
        sheet.define("top", |db| sum(db, &["fails", "panics"]));
        assert_eq!(
            sheet.reports("top"),
            ["a:2:1: odd", "a:9:1: odd", "a:10:1: odd"]
        );
        sheet.expect("top", "failed", "fails panics top");
        assert!(sheet.show("panics").starts_with("a task panicked: at 2"));
    });
}
