//! Explanations, counts and profiles.

use asyncrt::query::Cause;
use asyncrt_tests::on_each_device;

use crate::common::{CELL, Sheet, cell, number, sum};

#[test]
fn explain_follows_the_change_that_made_each_link_run() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        let explain = |name| sheet.database.read(|db| db.explain(&CELL, &name)).unwrap();
        sheet.define("most", |db| {
            Ok(number(db, "x")?.max(number(db, "y").unwrap_or(0)))
        });
        sheet.define("other", |_| Ok(0));
        sheet.define("top", |db| sum(db, &["other", "most"]));
        sheet.set("x", 5);
        assert_eq!(
            explain("top").to_string(),
            r#"cell("top") ran for the first time"#
        );
        sheet.set("x", 6);
        let from_x = r#"number("x") was edited -> cell("most") -> cell("top")"#;
        assert_eq!(explain("top").to_string(), from_x);
        sheet.set("y", 1);
        assert_eq!(explain("top").to_string(), from_x);
        assert_eq!(
            explain("most").chain(),
            [r#"number("y")"#, r#"cell("most")"#]
        );
        sheet.database.edit(|edit| edit.invalidate(&CELL, &"other"));
        assert_eq!(explain("other").cause(), Cause::Invalidated);
    });
}

#[test]
fn stats_count_runs_and_reuses() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("half", |db| Ok(number(db, "x")? / 2));
        sheet.define("top", |db| cell(db, "half"));
        for x in [2, 3] {
            sheet.set("x", x);
            assert_eq!(sheet.show("top"), "1");
        }
        let stats = sheet.database.stats();
        let counts: Vec<_> = stats
            .iter()
            .map(|it| (it.name, it.runs, it.reuses))
            .collect();
        assert_eq!(counts, [("cell", 3, 1)]);
    });
}

#[cfg(feature = "profile")]
#[test]
fn each_run_is_a_named_slice_on_the_critical_path() {
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("leaf", |_| Ok(1));
        sheet.define("middle", |db| cell(db, "leaf"));
        sheet.define("top", |db| cell(db, "middle"));
        let recorder = device.record();
        // Each is a hit for the next, so only the arrows connect them.
        for name in ["leaf", "middle", "top"] {
            sheet.get(name).unwrap();
        }
        let profile = recorder.finish();
        let mut json = Vec::new();
        profile.write_chrome_trace(&mut json).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        for name in [r#"cell("leaf")"#, r#"cell("middle")"#, r#"cell("top")"#] {
            assert!(events.iter().any(|event| event["name"] == name), "{name}");
        }
        assert_eq!(events.iter().filter(|event| event["ph"] == "s").count(), 2);
        assert_eq!(
            profile.report().critical_path().last().unwrap().label,
            r#"cell("top")"#
        );
    });
}

#[cfg(feature = "profile")]
#[test]
fn a_rerun_comes_after_the_reruns_that_its_check_made() {
    use std::{thread::sleep, time::Duration};
    const WORK: Duration = Duration::from_millis(2);
    on_each_device(|device| {
        let sheet = Sheet::new(device);
        sheet.define("leaf", |db| {
            sleep(WORK);
            number(db, "x")
        });
        // Its work is done by the time that it reads the leaf, which the check has brought up to date.
        sheet.define("top", |db| {
            sleep(WORK);
            cell(db, "leaf")
        });
        sheet.set("x", 1);
        sheet.get("top").unwrap();
        sheet.set("x", 2);
        let recorder = device.record();
        sheet.get("top").unwrap();
        let report = recorder.finish().report();
        let path = report.critical_path().iter().map(|task| &task.label);
        assert!(path.eq([r#"cell("leaf")"#, r#"cell("top")"#]), "{report}");
        assert!(report.critical_path_work() >= 2 * WORK, "{report}");
        assert!(report.to_string().contains("2 of cell\n"), "{report}");
    });
}
