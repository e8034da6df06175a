//! The data of a recording. Its tables only grow, and refer to one another by index.
//!
//! The critical path is found as the program runs. Each task carries the longest [`Path`] of work
//! that leads to where it is now, and swaps that for a longer one when it depends on another task.

use std::collections::HashMap;

use super::Label;

/// Nanoseconds: a length of time, or a time since the recording began.
pub(crate) type Nanos = u64;

/// Slices start and end at least this far apart, so that each has an inside for arrows to bind to.
pub(crate) const GAP: Nanos = 4;

pub(crate) struct TaskRecord {
    pub(crate) label: Label,
    /// Where it last stopped running.
    pub(super) end: Option<Point>,
}

pub(crate) struct Thread {
    pub(crate) name: String,
    pub(crate) worker: Option<usize>,
    /// While it has an open slice: that task's path, and when it was so long.
    pub(super) running: Option<(Path, Nanos)>,
}

/// A stretch in which one task ran on one thread. Slices are listed in the order of their starts,
/// and those of one thread never overlap.
pub(crate) struct Slice {
    pub(crate) task: u32,
    pub(crate) thread: u32,
    pub(crate) start: Nanos,
    /// Zero while it is open.
    pub(crate) end: Nanos,
    /// Its length, less the time that recording it took.
    pub(crate) work: Nanos,
}

/// The slice `to` needed what the earlier slice `from` had done by `at`.
pub(crate) struct Edge {
    pub(crate) from: u32,
    pub(crate) at: Nanos,
    pub(crate) to: u32,
}

/// A chain of work, by its length and its last step.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) length: Nanos,
    pub(crate) step: u32,
}

impl Path {
    pub(super) fn longer(self, other: Self) -> Self {
        if other.length >= self.length {
            other
        } else {
            self
        }
    }
}

/// A task taking over a path.
pub(crate) struct Step {
    pub(crate) task: u32,
    pub(crate) after: Option<Path>,
}

/// A moment in a task.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) slice: u32,
    pub(super) at: Nanos,
    pub(super) path: Path,
}

/// What a consumer of a value depends on.
#[derive(Clone, Copy, Default)]
pub(super) struct Source {
    /// The task that computes it.
    pub(super) task: Option<u32>,
    /// Whether it is completed only after that task has ended, whose end then counts instead.
    pub(super) at_task_end: bool,
    pub(super) completed: Option<Point>,
    /// For an indirect value: where its target was chosen.
    pub(super) resolved: Option<Point>,
    /// Whether `completed` is that of a target, so that it does not matter who passes the news on.
    pub(super) forwarded: bool,
}

/// The one of two points that has the longer path.
pub(super) fn later(a: Option<Point>, b: Option<Point>) -> Option<Point> {
    a.into_iter().chain(b).max_by_key(|point| point.path.length)
}

/// The memory that a log may still take. Once a request has failed, all do.
#[derive(Default)]
pub(super) struct Budget {
    left: usize,
    exhausted: bool,
}

impl Budget {
    pub(super) fn spend(&mut self, bytes: usize) -> Option<()> {
        let left = self.left.checked_sub(bytes).filter(|_| !self.exhausted);
        self.exhausted = left.is_none();
        self.left = left?;
        Some(())
    }

    /// Appends `item`, and returns its index.
    pub(super) fn push<T>(&mut self, table: &mut Vec<T>, item: T) -> Option<u32> {
        let full = table.len() == table.capacity();
        let growth = if full { table.len() / 4 + 16 } else { 0 };
        self.exhausted |= table.len() >= u32::MAX as usize;
        self.spend(growth * size_of::<T>())?;
        table.reserve_exact(growth);
        table.push(item);
        Some(table.len() as u32 - 1)
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) tasks: Vec<TaskRecord>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) slices: Vec<Slice>,
    pub(crate) edges: Vec<Edge>,
    pub(crate) steps: Vec<Step>,
    pub(crate) longest: Option<Path>,
    /// The latest time in the log.
    pub(crate) end: Nanos,
    pub(super) budget: Budget,
    /// By address, for values that are alive.
    pub(super) sources: HashMap<usize, Source>,
    most_sources: usize,
}

impl Log {
    pub(super) fn new(memory_cap: usize) -> Self {
        let mut log = Self::default();
        log.budget.left = memory_cap;
        log
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.budget.exhausted
    }

    /// A time for the start or end of a slice.
    pub(super) fn tick(&mut self, now: Nanos) -> Nanos {
        self.end = now.max(self.end + GAP);
        self.end
    }

    pub(super) fn note(&mut self, path: Path) {
        self.longest = Some(self.longest.map_or(path, |longest| longest.longer(path)));
    }

    pub(super) fn source_mut(&mut self, value: usize) -> Option<&mut Source> {
        if self.sources.len() == self.most_sources && !self.sources.contains_key(&value) {
            // A hash table that has just grown is mostly empty.
            self.budget.spend(3 * size_of::<(usize, Source)>())?;
            self.most_sources += 1;
        }
        Some(self.sources.entry(value).or_default())
    }

    /// Where a ready value was computed, and where it was resolved.
    pub(super) fn points_of(&self, value: usize) -> [Option<Point>; 2] {
        let source = self.sources.get(&value).copied().unwrap_or_default();
        let made = match source.task.filter(|_| source.at_task_end) {
            Some(task) => self.tasks[task as usize].end,
            None => source.completed,
        };
        [made, source.resolved]
    }

    /// Ends the slices of tasks that are still running, and frees what only recording needs.
    pub(super) fn close(&mut self, now: Nanos) {
        // Nothing is known of the time after the memory ran out.
        let end = self.tick(if self.is_truncated() { 0 } else { now });
        let running: Vec<_> = self.threads.iter().filter_map(|it| it.running).collect();
        for (path, since) in running {
            let length = path.length + end.saturating_sub(since);
            self.note(Path { length, ..path });
        }
        for slice in self.slices.iter_mut().filter(|slice| slice.end == 0) {
            (slice.end, slice.work) = (end, end - slice.start);
        }
        self.sources = HashMap::new();
    }
}
