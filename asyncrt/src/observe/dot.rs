//! A profile as a graph, in Graphviz's language.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use super::Profile;
use super::text::Plain;

/// Labels are cut to this many characters. Graphviz refuses very long strings.
const LONGEST_LABEL: usize = 200;

/// `text` for the inside of a quoted label, where Graphviz reads both escapes and HTML entities.
fn quoted(text: &str) -> String {
    let (text, ellipsis) = match text.char_indices().nth(LONGEST_LABEL) {
        Some((cut, _)) => (&text[..cut], "…"),
        None => (text, ""),
    };
    format!("{}{ellipsis}", Plain(text))
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

impl Profile {
    /// Writes a graph for Graphviz's `dot`: a box for each task that started, with its work, and an
    /// arrow to each task from those that it needed. The critical path is red. A task that waits for
    /// its own spawn has an arrow each way. Labels are cut to 200 characters.
    ///
    /// # Errors
    /// Those of `out`, which need not be buffered.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        let path: Vec<_> = self.critical_steps().iter().map(|step| step.0).collect();
        let critical_tasks: HashSet<_> = path.iter().copied().collect();
        let critical_edges: HashSet<_> = path.windows(2).map(|pair| (pair[0], pair[1])).collect();
        let style = |critical| match critical {
            true => "color=\"#c62828\", penwidth=2",
            false => "color=\"#757575\"",
        };

        writeln!(out, "digraph tasks {{")?;
        writeln!(out, "  rankdir=LR;")?;
        writeln!(
            out,
            "  node [shape=box, style=rounded, fontname=Helvetica];"
        )?;
        if self.is_truncated() {
            writeln!(
                out,
                "  label=\"The memory cap was hit, so later tasks are missing.\";"
            )?;
        }
        for ((task, work), id) in self.log.tasks.iter().zip(self.work_by_task()).zip(0..) {
            if let Some(work) = work.map(Duration::from_nanos) {
                let label = quoted(&task.label.to_string());
                let style = style(critical_tasks.contains(&id));
                writeln!(out, "  t{id} [label=\"{label}\\n{work:.1?}\", {style}];")?;
            }
        }
        let mut seen = HashSet::new();
        for edge in &self.log.edges {
            let [from, to] = [edge.from, edge.to].map(|slice| self.log.slices[slice as usize].task);
            if seen.insert((from, to)) {
                let style = style(critical_edges.contains(&(from, to)));
                writeln!(out, "  t{from} -> t{to} [{style}];")?;
            }
        }
        writeln!(out, "}}")?;
        out.flush()
    }
}
