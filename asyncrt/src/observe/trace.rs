//! A profile as a timeline, in Chrome's trace event format.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};

use super::Profile;
use crate::probe::log::{GAP, Nanos};

fn micros(time: Nanos) -> f64 {
    time as f64 / 1000.0
}

impl Profile {
    /// Writes a timeline as JSON that [Perfetto](https://ui.perfetto.dev) opens: a track for each
    /// thread, a slice for each stretch in which a task ran, and an arrow for each dependency. All
    /// slices of a task that has any part on the critical path are in the category `critical`.
    ///
    /// # Errors
    /// Those of `out`, which need not be buffered.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        let name = match self.is_truncated() {
            true => "asyncrt (the memory cap was hit)",
            false => "asyncrt",
        };
        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": name}});
        write!(
            out,
            "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}"
        )?;
        // One event at a time, so that a large profile needs no second copy in memory.
        for event in self.tracks().chain(self.slices()).chain(self.arrows()) {
            out.write_all(b",\n")?;
            serde_json::to_writer(&mut out, &event)?;
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }

    /// Tracks count from 1, as viewers take thread 0 for the idle task.
    fn tracks(&self) -> impl Iterator<Item = Value> {
        self.log
            .threads
            .iter()
            .zip(1..)
            .map(|(thread, tid): (_, u32)| {
                let args = json!({"name": thread.name});
                json!({"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": args})
            })
    }

    fn slices(&self) -> impl Iterator<Item = Value> {
        let critical: HashSet<_> = self.critical_steps().iter().map(|step| step.0).collect();
        self.log.slices.iter().map(move |slice| {
            let label = &self.log.tasks[slice.task as usize].label;
            json!({
                "ph": "X",
                "pid": 1,
                "tid": slice.thread + 1,
                "ts": micros(slice.start),
                "dur": micros(slice.end - slice.start),
                "name": label.to_string(),
                "cat": if critical.contains(&slice.task) { "critical" } else { "task" },
                "args": {"task": slice.task, "made at": label.site.to_string()},
            })
        })
    }

    /// A viewer binds each end of an arrow to the slice that is open on its track at its time, so
    /// both ends keep clear of their slices' borders.
    fn arrows(&self) -> impl Iterator<Item = Value> {
        const INSET: Nanos = GAP / 2;
        let mut seen = HashSet::new();
        let edges = self.log.edges.iter();
        let distinct = edges.filter(move |edge| seen.insert((edge.from, edge.to)));
        distinct.enumerate().flat_map(|(id, edge)| {
            let [from, to] = [edge.from, edge.to].map(|slice| &self.log.slices[slice as usize]);
            let leaves = edge
                .at
                .min(to.start)
                .clamp(from.start + INSET, from.end - INSET);
            [("s", from, leaves), ("f", to, to.start + INSET)].map(|(phase, slice, time)| {
                json!({
                    "ph": phase,
                    "bp": "e",
                    "pid": 1,
                    "tid": slice.thread + 1,
                    "ts": micros(time),
                    "id": id + 1,
                    "name": "needs",
                    "cat": "dependency",
                })
            })
        })
    }
}
