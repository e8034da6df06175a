//! Saying why a `wait` does not return.

use std::collections::HashMap;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::text::Plain;
use crate::device::{DeviceBuilder, DeviceRef};
use crate::diagnostic::Contained;
use crate::probe::observers;
use crate::probe::watch::{Alarm, Nodes, Role};
use crate::waits::disjoint_cycles;

/// How many items of any one list the text shows.
const LISTED: usize = 50;

/// All that is unfinished on a device, and what waits on what. See [`DeviceBuilder::on_stall`].
#[derive(Clone, Debug)]
pub struct StallReport {
    entries: Vec<StallEntry>,
    cycles: Vec<Vec<usize>>,
}

/// A pending value, an unfinished task or a blocking call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StallEntry {
    /// Which of those it is.
    pub kind: StallKind,
    /// Its name, or else `location` as text.
    pub label: String,
    /// The call that made it.
    pub location: &'static Location<'static>,
    /// The type of its value, if it has one.
    pub type_name: Option<&'static str>,
    /// What it needs in order to go on, as indices into [`StallReport::entries`].
    pub waits_on: Vec<usize>,
}

/// What a [`StallEntry`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StallKind {
    /// A value that a handle, a promise or a target has yet to complete.
    Value,
    /// A task, future or waiter, together with the value that it computes, if any.
    Task,
    /// A call of `wait`, one of its variants, or `block_on`.
    Wait,
}

impl DeviceBuilder {
    /// Calls `report` when a `wait` or `block_on` has been blocked for `after`, in which time no
    /// task of the device has run and no value has been completed. It is called once for each stall.
    ///
    /// The wait goes on, and may yet end: a timer or another thread may complete its value. A task
    /// that is stuck on a lock or a channel counts as running, so it causes no report.
    ///
    /// The device keeps a table of pending values, which costs a lock a few times for each task. It
    /// gets one more thread, which sleeps unless a call is blocked. `report` runs there, and the
    /// device's drop waits for it.
    ///
    /// ```
    /// use asyncrt::CpuDevice;
    /// use std::time::Duration;
    ///
    /// let device = CpuDevice::builder()
    ///     .on_stall(Duration::from_secs(10), |report| eprintln!("{report}"))
    ///     .build()?;
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    pub fn on_stall(
        mut self,
        after: Duration,
        report: impl FnMut(StallReport) + Send + Sync + 'static,
    ) -> Self {
        let mut report = Contained::new(report);
        let report = Box::new(move |nodes| (*report)(StallReport::new(nodes)));
        self.probes.alarm = Some(Alarm { after, report });
        self.watch_pending()
    }

    /// Keeps the table of pending values, for [`DeviceRef::stall_report`].
    pub(crate) fn watch_pending(mut self) -> Self {
        self.probes.watch = true;
        self
    }
}

impl DeviceRef {
    /// What is unfinished now, stalled or not. It is `None` unless the device was built with
    /// [`on_stall`](DeviceBuilder::on_stall) or by `#[asyncrt::test]`, and has not been dropped.
    #[must_use]
    pub fn stall_report(self) -> Option<StallReport> {
        Some(StallReport::new(observers(self.into()).watch?.snapshot()))
    }
}

impl StallReport {
    fn new(nodes: Nodes) -> Self {
        let index: HashMap<_, _> = nodes.keys().copied().zip(0..).collect();
        let unfinished = |id| index.get(&id).copied();
        let mut entries: Vec<StallEntry> = Vec::with_capacity(nodes.len());
        for (position, node) in nodes.into_values().enumerate() {
            // An owner is older than what holds it up, so its entry is there.
            if let Some(owner) = node.holds_up.and_then(unfinished) {
                entries[owner].waits_on.push(position);
            }
            let mut waits_on: Vec<_> = node.waits_on.into_iter().filter_map(unfinished).collect();
            waits_on.sort_unstable();
            waits_on.dedup();
            entries.push(StallEntry {
                kind: match node.role {
                    Role::Value => StallKind::Value,
                    Role::Task => StallKind::Task,
                    Role::Wait => StallKind::Wait,
                },
                label: node.label.to_string(),
                location: node.label.site,
                type_name: node.type_name,
                waits_on,
            });
        }
        let edges: Vec<_> = entries.iter().map(|entry| &*entry.waits_on).collect();
        let cycles = disjoint_cycles(&edges);
        Self { entries, cycles }
    }

    /// All that is unfinished, oldest first.
    #[must_use]
    pub fn entries(&self) -> &[StallEntry] {
        &self.entries
    }

    /// Cycles of indices into [`entries`](Self::entries), in which each waits on the next and the
    /// last on the first. Each starts at its oldest entry. Of cycles that overlap, one is given.
    #[must_use]
    pub fn rings(&self) -> &[Vec<usize>] {
        &self.cycles
    }

    fn fmt_entry(&self, f: &mut fmt::Formatter<'_>, index: usize) -> fmt::Result {
        let entry = &self.entries[index];
        let kind = match entry.kind {
            StallKind::Value => "value",
            StallKind::Task => "task",
            StallKind::Wait => "wait",
        };
        write!(f, "\n  #{index} {kind}")?;
        let location = entry.location.to_string();
        if entry.label != location {
            write!(f, " `{}`", Plain(&entry.label))?;
        }
        if let Some(type_name) = entry.type_name {
            write!(f, " ({type_name})")?;
        }
        write!(f, " at {}", Plain(&location))?;
        if !entry.waits_on.is_empty() {
            f.write_str(", waits on")?;
        }
        list(f, &entry.waits_on, " ", |f, other| write!(f, " #{other}"))
    }
}

/// Writes the first of `items`, and after `separator` the number of the rest.
fn list<T>(
    f: &mut fmt::Formatter<'_>,
    items: &[T],
    separator: &str,
    mut write: impl FnMut(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    items
        .iter()
        .take(LISTED)
        .try_for_each(|item| write(f, item))?;
    match items.len().saturating_sub(LISTED) {
        0 => Ok(()),
        more => write!(f, "{separator}and {more} more"),
    }
}

impl fmt::Display for StallReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let section = |f: &mut fmt::Formatter<'_>, title: &str, indices: &[usize]| {
            if !indices.is_empty() {
                write!(f, "\n{title}:")?;
            }
            list(f, indices, "\n  ", |f, &index| self.fmt_entry(f, index))
        };
        write!(
            f,
            "unfinished values, tasks and waits: {}",
            self.entries.len()
        )?;
        list(f, &self.cycles, "\nrings: ", |f, cycle| {
            section(f, "a ring, in which each waits on the next", cycle)
        })?;

        let mut in_cycle = vec![false; self.entries.len()];
        self.cycles
            .iter()
            .flatten()
            .for_each(|&index| in_cycle[index] = true);
        let (mut blocked, mut sources, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for (index, entry) in self.entries.iter().enumerate() {
            match entry.kind {
                _ if in_cycle[index] => {}
                StallKind::Wait => blocked.push(index),
                _ if entry.waits_on.is_empty() => sources.push(index),
                _ => rest.push(index),
            }
        }
        section(f, "blocked calls", &blocked)?;
        section(f, "waiting on nothing that the device knows of", &sources)?;
        section(f, "waiting on others", &rest)
    }
}
