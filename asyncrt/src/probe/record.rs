//! Writing a [`Log`] while tasks run.
//!
//! A thread keeps the clock of the task that it is running in a [`Stint`]. That clock stands still
//! while the thread is at the log, so waiting for the log's lock is nobody's work. A thread that is
//! outside any task has no clock, but passes on the longest path that it has waited for.

use std::cell::Cell;
use std::collections::HashMap;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::log::{Edge, Log, Nanos, Path, Point, Slice, Step, TaskRecord, Thread, later};
use super::{Device, Site, devices};
use crate::sync::Instant;

type WorkerIndex = Box<dyn Fn() -> Option<usize> + Send + Sync>;

pub(crate) struct Recording {
    serial: usize,
    began: Instant,
    /// Which of the device's workers the calling thread is.
    worker_index: WorkerIndex,
    /// `None` once the recording has ended.
    state: Mutex<Option<State>>,
}

struct State {
    log: Log,
    threads: HashMap<ThreadId, u32>,
    /// What each thread that is outside any task has waited for.
    carried: HashMap<ThreadId, Point>,
}

/// A point, and the serial number of the recording in which it means something.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize, Point);

/// A task's time on this thread.
struct Stint {
    recording: Arc<Recording>,
    task: u32,
    slice: u32,
    /// When the clock last started.
    since: Nanos,
    /// The work in this slice up to then.
    work: Nanos,
    path: Path,
}

thread_local! {
    static STINT: Cell<ManuallyDrop<Option<Stint>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn swap_stint(stint: Option<Stint>) -> Option<Stint> {
    ManuallyDrop::into_inner(STINT.replace(ManuallyDrop::new(stint)))
}

/// Gives `f` this thread's stint, with its clock stopped.
fn with_stint<R>(f: impl FnOnce(Option<&mut Stint>) -> R) -> R {
    let Some(mut stint) = swap_stint(None) else {
        return f(None);
    };
    stint.stop_clock();
    let result = f(Some(&mut stint));
    stint.start();
    result
}

impl Stint {
    /// Starts the clock, and makes this the thread's stint.
    fn start(mut self) {
        self.since = self.recording.now();
        swap_stint(Some(self));
    }

    fn stop_clock(&mut self) {
        let now = self.recording.now();
        let spent = now.saturating_sub(mem::replace(&mut self.since, now));
        self.work += spent;
        self.path.length += spent;
    }

    fn point(&self) -> Point {
        Point {
            slice: self.slice,
            at: self.since,
            path: self.path,
        }
    }

    fn end_slice(&mut self, log: &mut Log) {
        let end = log.tick(self.recording.now());
        let slice = &mut log.slices[self.slice as usize];
        slice.end = end;
        slice.work += mem::take(&mut self.work);
        log.threads[slice.thread as usize].running = None;
        log.note(self.path);
    }

    /// Leaves the path where the log finds it, should the recording end during this slice.
    fn note_running(&self, log: &mut Log) {
        let slice = &log.slices[self.slice as usize];
        let since = self.since.max(slice.start);
        log.threads[slice.thread as usize].running = Some((self.path, since));
    }

    /// Makes what follows depend on `point`.
    fn follow(&mut self, state: &mut State, point: Point) -> Option<()> {
        if state.log.slices[point.slice as usize].task != self.task {
            // Viewers point an arrow at the slice that starts later, whatever the trace says.
            if point.slice > self.slice || point.at > state.log.slices[self.slice as usize].start {
                // Ending a slice is free, so find out first whether another may start.
                state.log.budget.spend(0)?;
                self.end_slice(&mut state.log);
                self.slice = self.recording.start_slice(state, self.task)?;
            }
            let edge = Edge {
                from: point.slice,
                at: point.at,
                to: self.slice,
            };
            state.log.budget.push(&mut state.log.edges, edge)?;
        }
        if point.path.length >= self.path.length {
            self.path = step(&mut state.log, self.task, Some(point.path))?;
        }
        self.note_running(&mut state.log);
        Some(())
    }
}

fn step(log: &mut Log, task: u32, after: Option<Path>) -> Option<Path> {
    Some(Path {
        length: after.map_or(0, |path| path.length),
        step: log.budget.push(&mut log.steps, Step { task, after })?,
    })
}

/// The log, and the place in it of the calling thread.
pub(super) struct Pen<'a> {
    state: &'a mut State,
    stint: Option<&'a mut Stint>,
}

impl Pen<'_> {
    pub(super) fn log(&mut self) -> &mut Log {
        &mut self.state.log
    }

    /// What anything that the thread does now depends on.
    pub(super) fn here(&mut self) -> Option<Point> {
        let point = match &self.stint {
            Some(stint) => stint.point(),
            None => *self.state.carried.get(&thread::current().id())?,
        };
        self.state.log.note(point.path);
        Some(point)
    }

    /// Makes all that the thread does from now on depend on `point`.
    pub(super) fn follow(&mut self, point: Point) {
        if let Some(stint) = &mut self.stint {
            stint.follow(self.state, point);
        } else if let Some(point) = later(self.here(), Some(point)) {
            let (State { carried, log, .. }, id) = (&mut *self.state, thread::current().id());
            // A hash table that has just grown is mostly empty.
            let size = 3 * size_of_val(&(id, point));
            if carried.contains_key(&id) || log.budget.spend(size).is_some() {
                carried.insert(id, point);
            }
        }
    }
}

impl Recording {
    /// Starts recording `device`, unless it is being recorded.
    pub(crate) fn start(
        device: Device,
        memory_cap: usize,
        worker_index: WorkerIndex,
    ) -> Option<Arc<Self>> {
        let recording = Self::unattached(memory_cap, worker_index);
        recording.attach(device).then_some(recording)
    }

    /// Makes the hooks of `device` write here, unless they write to another recording.
    pub(crate) fn attach(self: &Arc<Self>, device: Device) -> bool {
        devices::change(device, |observers| {
            Arc::ptr_eq(observers.recording.get_or_insert_with(|| self.clone()), self)
        })
    }

    /// A recording that no hook will find.
    pub(crate) fn unattached(memory_cap: usize, worker_index: WorkerIndex) -> Arc<Self> {
        // ORDERING: Relaxed, as the numbers only have to differ.
        static SERIALS: AtomicUsize = AtomicUsize::new(0);
        crate::sync::start_clock();
        Arc::new(Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            began: Instant::now(),
            worker_index,
            state: Mutex::new(Some(State {
                log: Log::new(memory_cap),
                threads: HashMap::new(),
                carried: HashMap::new(),
            })),
        })
    }

    /// Ends the recording. Only the first call gets the log.
    pub(crate) fn finish(&self, attached: impl Iterator<Item = Device>) -> Option<Log> {
        for device in attached {
            devices::change(device, |observers| {
                observers.recording.take_if(|r| r.serial == self.serial)
            });
        }
        let mut log = self.state.lock().take()?.log;
        log.close(self.now());
        Some(log)
    }

    fn now(&self) -> Nanos {
        self.began.elapsed().as_nanos() as Nanos
    }

    /// Calls `f`, unless the recording has ended.
    pub(super) fn write<R>(&self, f: impl FnOnce(&mut Pen<'_>) -> Option<R>) -> Option<R> {
        with_stint(|stint| {
            f(&mut Pen {
                state: self.state.lock().as_mut()?,
                stint: stint.filter(|stint| stint.recording.serial == self.serial),
            })
        })
    }

    /// The point of `mark`, if that is from this recording.
    pub(super) fn point_of(&self, Mark(serial, point): Mark) -> Option<Point> {
        (serial == self.serial).then_some(point)
    }

    fn start_slice(&self, state: &mut State, task: u32) -> Option<u32> {
        let (log, current) = (&mut state.log, thread::current());
        let thread = match state.threads.get(&current.id()) {
            Some(&thread) => thread,
            None => {
                let name = current.name().unwrap_or("unnamed thread").to_owned();
                let worker = (self.worker_index)();
                let thread = log.budget.push(&mut log.threads, Thread { name, worker, running: None })?;
                state.threads.insert(current.id(), thread);
                thread
            }
        };
        let slice = Slice {
            task,
            thread,
            start: log.tick(self.now()),
            end: 0,
            work: 0,
        };
        log.budget.push(&mut log.slices, slice)
    }
}

/// A task in a recording.
pub(super) struct Recorded {
    pub(super) recording: Arc<Recording>,
    pub(super) task: u32,
    /// Where it was made, until it first runs.
    origin: Option<Point>,
    /// Likewise, the addresses of its inputs.
    pub(super) inputs: Vec<usize>,
}

impl Recorded {
    /// A task made at `origin`, or else here.
    pub(super) fn new(recording: Arc<Recording>, site: Site, origin: Option<Mark>) -> Option<Self> {
        let (task, origin) = recording.write(|pen| {
            let origin = origin.map_or_else(|| pen.here(), |mark| recording.point_of(mark));
            let task = TaskRecord {
                label: site.into(),
                end: None,
            };
            let log = pen.log();
            Some((log.budget.push(&mut log.tasks, task)?, origin))
        })?;
        Some(Self {
            recording,
            task,
            origin,
            inputs: Vec::new(),
        })
    }

    /// Gives the task this thread's clock, which nothing else may have.
    pub(super) fn start(&mut self) -> Option<()> {
        let mut guard = self.recording.state.lock();
        let state = guard.as_mut()?;
        let path = match state.log.tasks[self.task as usize].end {
            Some(last_poll) => last_poll.path,
            None => step(&mut state.log, self.task, None)?,
        };
        let mut stint = Stint {
            recording: self.recording.clone(),
            task: self.task,
            slice: self.recording.start_slice(state, self.task)?,
            since: 0,
            work: 0,
            path,
        };
        stint.note_running(&mut state.log);
        if let Some(origin) = self.origin.take() {
            stint.follow(state, origin);
        }
        // Before the clock starts, so that all of the task's work comes after its inputs.
        for input in mem::take(&mut self.inputs) {
            for point in state.log.points_of(input).into_iter().flatten() {
                stint.follow(state, point);
            }
        }
        drop(guard);
        stint.start();
        Some(())
    }
}

/// Takes the clock from this thread's task, if it has one.
fn stop() -> Option<Stint> {
    let mut stint = swap_stint(None)?;
    stint.stop_clock();
    let recording = stint.recording.clone();
    let mut state = recording.state.lock();
    let log = &mut state.as_mut()?.log;
    stint.end_slice(log);
    log.tasks[stint.task as usize].end = Some(stint.point());
    Some(stint)
}

/// The task that this thread was running. Dropping this stops the one that has run since, if any,
/// and starts that one again.
pub(super) struct Suspended(Option<Stint>);

pub(super) fn suspend() -> Suspended {
    Suspended(stop())
}

impl Drop for Suspended {
    fn drop(&mut self) {
        stop();
        let Some(mut stint) = self.0.take() else {
            return;
        };
        let recording = stint.recording.clone();
        let resume = |state: &mut State| {
            stint.slice = recording.start_slice(state, stint.task)?;
            stint.note_running(&mut state.log);
            Some(())
        };
        if recording.state.lock().as_mut().and_then(resume).is_some() {
            stint.start();
        }
    }
}

/// Where this thread's task is now. It takes no lock.
pub(super) fn mark() -> Option<Mark> {
    with_stint(|stint| stint.map(|stint| Mark(stint.recording.serial, stint.point())))
}

/// Treats what this thread's task does until the drop as if it had run beside what it has done
/// since `fork`, as it would have with one more idle worker.
pub(super) struct Beside(Option<Path>);

pub(super) fn beside(Mark(serial, fork): Mark) -> Beside {
    Beside(with_stint(|stint| {
        let stint = stint.filter(|stint| stint.recording.serial == serial)?;
        Some(mem::replace(&mut stint.path, fork.path))
    }))
}

impl Drop for Beside {
    fn drop(&mut self) {
        with_stint(|stint| {
            if let Some((stint, first)) = stint.zip(self.0) {
                stint.path = stint.path.longer(first);
            }
        });
    }
}

impl Log {
    pub(super) fn rename(&mut self, task: u32, name: &str) -> Option<()> {
        self.budget.spend(name.len())?;
        self.tasks[task as usize].label.name = Some(name.into());
        Some(())
    }
}

pub(super) fn name_task(name: &str) {
    with_stint(|stint| {
        let stint = stint?;
        let mut state = stint.recording.state.lock();
        state.as_mut()?.log.rename(stint.task, name)
    });
}
