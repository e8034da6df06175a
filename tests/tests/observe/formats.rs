//! Users' text stays text, and a writer's errors come back.

use std::io::ErrorKind;

use asyncrt::Profile;
use asyncrt_tests::single_threaded;

use crate::common::{Trace, dot, record};

const AWKWARD: &str = "a\"]; b\\N\n<b>&lt;\u{1b}[2J\u{202e}é\\";

fn labelled(label: &str) -> Profile {
    let device = single_threaded();
    record(device.handle(), || {
        device.wait(&device.spawn(|| ()).named(label)).unwrap();
    })
}

#[test]
fn a_trace_keeps_a_label_exactly() {
    assert_eq!(Trace::of(&labelled(AWKWARD)).slices[0].name, AWKWARD);
}

#[test]
fn a_graph_escapes_a_label() {
    let dot = dot(&labelled(AWKWARD));
    let expected = r#"t0 [label="a\"]; b\\N\\n<b>&amp;lt;\\u{1b}[2J\\u{202e}é\\\n"#;
    assert!(dot.contains(expected), "{dot}");
}

#[test]
fn a_graph_cuts_a_long_label() {
    let dot = dot(&labelled(&"é".repeat(20_000)));
    assert!(dot.contains(&format!("\"{}…\\n", "é".repeat(200))), "{dot}");
}

#[test]
fn a_report_escapes_control_characters() {
    let report = labelled(AWKWARD).report();
    assert_eq!(report.critical_path()[0].label, AWKWARD);
    let expected = r#"a"]; b\N\n<b>&lt;\u{1b}[2J\u{202e}é\"#;
    assert!(report.to_string().contains(expected), "{report}");
}

#[test]
fn a_full_writer_is_an_error() {
    let profile = labelled("task");
    let trace = profile.write_chrome_trace(&mut [0; 10][..]);
    let dot = profile.write_dot(&mut [0; 10][..]);
    for result in [trace, dot] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::WriteZero);
    }
}
