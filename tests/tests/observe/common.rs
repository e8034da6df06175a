//! Reading a profile back from what it writes.

use std::collections::{BTreeSet, HashMap};

use asyncrt::{DeviceRef, Profile};
use serde_json::Value;

pub fn record(device: DeviceRef, run: impl FnOnce()) -> Profile {
    let recorder = device.record();
    run();
    recorder.finish()
}

pub fn dot(profile: &Profile) -> String {
    let mut text = Vec::new();
    profile.write_dot(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn path(profile: &Profile) -> Vec<String> {
    let report = profile.report();
    let tasks = report.critical_path().iter();
    tasks.map(|task| task.label.clone()).collect()
}

#[derive(Clone, Debug)]
pub struct Slice {
    pub name: String,
    pub track: u64,
    pub start: u64,
    pub end: u64,
}

pub struct Trace {
    pub slices: Vec<Slice>,
    pub arrows: Vec<(Slice, Slice)>,
}

impl Trace {
    /// Parses the trace, and binds its arrows by Perfetto's rules: each end to the slice that is open
    /// on its track, the start before the finish, and pointing at the slice that begins later.
    pub fn of(profile: &Profile) -> Self {
        let mut json = Vec::new();
        profile.write_chrome_trace(&mut json).unwrap();
        let json: Value = serde_json::from_slice(&json).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        let phase = |phase| events.iter().filter(move |event| event["ph"] == phase);
        let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as u64;

        let slice = |event: &Value| Slice {
            name: event["name"].as_str().unwrap().to_owned(),
            track: event["tid"].as_u64().unwrap(),
            start: nanos(&event["ts"]),
            end: nanos(&event["ts"]) + nanos(&event["dur"]),
        };
        let mut slices: Vec<_> = phase("X").map(slice).collect();
        slices.sort_by_key(|slice| (slice.track, slice.start));
        for pair in slices.windows(2) {
            let apart = pair[0].track != pair[1].track || pair[0].end < pair[1].start;
            assert!(apart, "slices overlap: {pair:?}");
        }

        let bind = |event: &Value| {
            let (track, time) = (event["tid"].as_u64().unwrap(), nanos(&event["ts"]));
            let after = slices.partition_point(|slice| (slice.track, slice.start) < (track, time));
            let slice = &slices[after - 1];
            assert!(slice.track == track && time < slice.end, "unbound: {event}");
            (time, slice.clone())
        };
        let mut starts: HashMap<_, _> = phase("s").map(|e| (e["id"].as_u64(), bind(e))).collect();
        assert_eq!(starts.len(), phase("s").count(), "an id is used twice");
        let arrow = |finish: &Value| {
            assert_eq!(finish["bp"], "e");
            let (left, from) = starts.remove(&finish["id"].as_u64()).unwrap();
            let (arrived, to) = bind(finish);
            assert!(left < arrived && from.start < to.start, "{from:?} {to:?}");
            (from, to)
        };
        let arrows = phase("f").map(arrow).collect();
        assert!(starts.is_empty(), "an arrow has no end");
        Self { slices, arrows }
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.slices.iter().map(|slice| &*slice.name).collect()
    }

    /// Each as `from>to`, sorted and without repeats.
    pub fn edges(&self) -> Vec<String> {
        let edge = |(from, to): &(Slice, Slice)| format!("{}>{}", from.name, to.name);
        Vec::from_iter(self.arrows.iter().map(edge).collect::<BTreeSet<_>>())
    }
}
