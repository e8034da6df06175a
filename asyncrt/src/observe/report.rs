//! The summary of a profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::Profile;
use super::text::Plain;

/// How many of the critical path's tasks the text lists.
const LISTED: usize = 20;
/// How many kinds of task it lists by their total work.
const KINDS: usize = 5;

/// Whether more cores would help a run, and which task to split if not. From [`Profile::report`].
#[derive(Clone, Debug)]
pub struct ProfileReport {
    tasks: usize,
    elapsed: Duration,
    outside_tasks: Duration,
    total_work: Duration,
    /// The kinds of task with the most work, each with its number of tasks.
    heaviest: Vec<(String, usize, Duration)>,
    critical_path: Vec<PathTask>,
    workers: Vec<ThreadLoad>,
    other_threads: Vec<ThreadLoad>,
    truncated: bool,
}

/// A task on the critical path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PathTask {
    /// Its name, or else `location` as text.
    pub label: String,
    /// The call that made it.
    pub location: &'static Location<'static>,
    /// The part of its work that lies on the path here.
    pub work: Duration,
}

/// How busy one thread was.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadLoad {
    /// `worker N`, or the name of any other thread.
    pub name: String,
    /// The work that it did.
    pub work: Duration,
    /// That work as a share of the recording's length, from 0 to 1.
    pub busy: f64,
}

/// `part / whole`, with 0 for an empty whole.
fn ratio(part: Duration, whole: Duration) -> f64 {
    match whole.is_zero() {
        true => 0.0,
        false => part.div_duration_f64(whole),
    }
}

impl Profile {
    /// The time in which no thread was in a slice.
    fn outside_tasks(&self) -> Duration {
        let (mut gaps, mut covered_until) = (0, 0);
        for slice in &self.log.slices {
            gaps += slice.start.saturating_sub(covered_until);
            covered_until = covered_until.max(slice.end);
        }
        Duration::from_nanos(gaps + self.log.end.saturating_sub(covered_until))
    }

    /// Tasks are of one kind if their labels agree up to a `(`, as the runs of one query do.
    fn heaviest(&self) -> Vec<(String, usize, Duration)> {
        let mut kinds = BTreeMap::new();
        for (task, work) in self.log.tasks.iter().zip(self.work_by_task()) {
            let Some(work) = work else { continue };
            let name = task.label.name.as_deref();
            let name = name.and_then(|name| name.split('(').next());
            let (count, sum) = kinds.entry(name.ok_or(task.label.site)).or_insert((0, 0));
            (*count, *sum) = (*count + 1, *sum + work);
        }
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_key(|&(_, (_, work))| Reverse(work));
        let row = |(kind, (count, work)): (Result<&str, &Location<'_>>, _)| {
            let label = kind.map_or_else(Location::to_string, str::to_owned);
            (label, count, Duration::from_nanos(work))
        };
        kinds.into_iter().take(KINDS).map(row).collect()
    }

    /// Sums the profile up, in about linear time.
    #[must_use]
    pub fn report(&self) -> ProfileReport {
        let log = &self.log;
        let elapsed = Duration::from_nanos(log.end);
        let mut by_thread = vec![0; log.threads.len()];
        for slice in &log.slices {
            by_thread[slice.thread as usize] += slice.work;
        }

        let load = |name, work| {
            let work = Duration::from_nanos(work);
            let busy = ratio(work, elapsed);
            ThreadLoad { name, work, busy }
        };
        let (mut by_worker, mut other_threads) = (vec![0; self.workers], Vec::new());
        for (thread, &work) in log.threads.iter().zip(&by_thread) {
            match thread.worker.and_then(|index| by_worker.get_mut(index)) {
                Some(sum) => *sum += work,
                None => other_threads.push(load(thread.name.clone(), work)),
            }
        }
        let workers = by_worker.into_iter().enumerate();

        let path_task = |(task, work): (u32, u64)| {
            let label = &log.tasks[task as usize].label;
            PathTask {
                label: label.to_string(),
                location: label.site,
                work: Duration::from_nanos(work),
            }
        };
        ProfileReport {
            tasks: self.work_by_task().iter().flatten().count(),
            elapsed,
            outside_tasks: self.outside_tasks(),
            heaviest: self.heaviest(),
            total_work: Duration::from_nanos(by_thread.iter().sum()),
            critical_path: self.critical_steps().into_iter().map(path_task).collect(),
            workers: workers
                .map(|(index, work)| load(format!("worker {index}"), work))
                .collect(),
            other_threads,
            truncated: self.is_truncated(),
        }
    }
}

impl ProfileReport {
    /// How many tasks started.
    #[must_use]
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    /// How long the recording lasted.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The part of [`elapsed`](Self::elapsed) in which no recorded task ran: serial code outside any
    /// task, the work of another device, or a wait for a timer or for input. More cores do not shorten it.
    #[must_use]
    pub fn outside_tasks(&self) -> Duration {
        self.outside_tasks
    }

    /// The time that all tasks ran, by the wall clock. It leaves out the time in which a task was
    /// blocked in this library or ran other tasks, but not a sleep, a lock or a system call.
    #[must_use]
    pub fn total_work(&self) -> Duration {
        self.total_work
    }

    /// The longest chain of work in which each part needed the one before, from first to last. A
    /// task comes twice if the path leaves it for something that it waits for.
    #[must_use]
    pub fn critical_path(&self) -> &[PathTask] {
        &self.critical_path
    }

    /// The work on the critical path. No number of cores makes the run shorter than this.
    #[must_use]
    pub fn critical_path_work(&self) -> Duration {
        self.critical_path.iter().map(|task| task.work).sum()
    }

    /// The total work over that on the critical path: the most cores that the run could keep busy,
    /// on average. It is 0 if nothing ran.
    #[must_use]
    pub fn parallelism(&self) -> f64 {
        ratio(self.total_work, self.critical_path_work())
    }

    /// Each of the device's workers, by index.
    #[must_use]
    pub fn workers(&self) -> &[ThreadLoad] {
        &self.workers
    }

    /// The other threads that ran tasks: spare and blocking threads, callers, and a host's pool.
    #[must_use]
    pub fn other_threads(&self) -> &[ThreadLoad] {
        &self.other_threads
    }

    /// Whether the memory cap was hit, so that the figures cover only the start of the run.
    #[must_use]
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    fn fmt_path(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut listed: Vec<_> = self.critical_path.iter().enumerate().collect();
        if listed.len() > LISTED {
            writeln!(
                f,
                "critical path, the longest {LISTED} of {} steps:",
                listed.len()
            )?;
            listed.select_nth_unstable_by_key(LISTED, |(_, task)| Reverse(task.work));
            listed.truncate(LISTED);
            listed.sort_by_key(|&(position, _)| position);
        } else {
            writeln!(f, "critical path:")?;
        }
        let whole = self.critical_path_work();
        listed.into_iter().try_for_each(|(_, task)| {
            let (work, percent) = (task.work, 100.0 * ratio(task.work, whole));
            writeln!(f, "{work:>10.1?} {percent:>3.0}%  {}", Plain(&task.label))
        })
    }
}

impl fmt::Display for ProfileReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.truncated {
            writeln!(
                f,
                "The memory cap was hit, so this covers only the start of the run."
            )?;
        }
        writeln!(f, "tasks          {}", self.tasks)?;
        writeln!(f, "elapsed        {:.1?}", self.elapsed)?;
        writeln!(
            f,
            "outside tasks  {:.1?} (serial code, another device, or waiting)",
            self.outside_tasks
        )?;
        writeln!(f, "total work     {:.1?}", self.total_work)?;
        writeln!(f, "on the path    {:.1?}", self.critical_path_work())?;
        writeln!(
            f,
            "parallelism    {:.2} (the most that any number of cores could speed this work up)",
            self.parallelism()
        )?;
        self.fmt_path(f)?;
        writeln!(f, "most work:")?;
        for (kind, count, work) in &self.heaviest {
            let percent = 100.0 * ratio(*work, self.total_work);
            writeln!(
                f,
                "{work:>10.1?} {percent:>3.0}%  {count} of {}",
                Plain(kind)
            )?;
        }
        write!(f, "busy:")?;
        let mut threads = self.workers.iter().chain(&self.other_threads);
        threads.try_for_each(|ThreadLoad { name, work, busy }| {
            write!(f, "\n{work:>10.1?} {:>3.0}%  {}", 100.0 * busy, Plain(name))
        })
    }
}
