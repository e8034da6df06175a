//! The hooks for `join` and `scope`.
//!
//! A scope's task is a task like any other. The second half of a `join` becomes one only if it is
//! stolen. Otherwise it stays part of its owner, and takes no lock and no room in the recording.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::label::{AtSite, site};
use super::record::{self, Mark};
use super::task::{INSIDE, Origin, Pause, Span};
use super::watch::{NodeId, current_node};
use super::{Device, Site, TaskProbe, is_on, observers, run_cold, values};

/// A call of `join`, `scope` or a loop.
pub(crate) struct ForkCall {
    device: Device,
    _site: AtSite,
    /// The call itself, if it was not made in one of the device's tasks.
    task: Option<(Pause, TaskProbe)>,
}

/// Sees to it that the thread is in a task until the result is dropped.
#[inline]
#[track_caller]
pub(crate) fn enter_fork(device: impl Into<Device>) -> Option<Box<ForkCall>> {
    let device = device.into();
    if is_on(device) {
        Some(ForkCall::new(device))
    } else {
        None
    }
}

impl ForkCall {
    #[cold]
    #[track_caller]
    fn new(device: Device) -> Box<Self> {
        let site = site();
        let outside = INSIDE.get().is_none_or(|inside| inside.device != device);
        let task = outside.then(|| {
            let mut task = TaskProbe::new(device, site);
            (task.enter(), task)
        });
        let _site = AtSite::new(site);
        Box::new(Self {
            device,
            _site,
            task,
        })
    }
}

impl Drop for ForkCall {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let end = record::mark();
            drop(task);
            follow(self.device, end);
        }
    }
}

/// Makes what this thread does from now on depend on `ends`.
fn follow(device: Device, ends: impl IntoIterator<Item = Mark>) {
    if let Some(recording) = observers(device).recording {
        let points = ends.into_iter().filter_map(|end| recording.point_of(end));
        recording.write(|pen| {
            points.for_each(|point| pen.follow(point));
            Some(())
        });
    }
}

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// The tasks that one owner waits for. The owner drops it once they have ended.
pub(crate) struct Family {
    device: Device,
    owner: Option<NodeId>,
    ends: Mutex<Vec<Mark>>,
    /// The addresses of the scope's values.
    values: Mutex<Vec<usize>>,
}

impl Family {
    /// For a scope, if its device is observed.
    #[inline]
    pub(crate) fn of_scope(device: impl Into<Device>) -> Option<Box<Self>> {
        let device = device.into();
        is_on(device).then(|| run_cold(|| Box::new(Self::new(device))))
    }

    fn new(device: Device) -> Self {
        Self {
            device,
            owner: current_node(device),
            ends: Mutex::default(),
            values: Mutex::default(),
        }
    }

    /// Makes `work` a member of the family.
    #[cold]
    #[track_caller]
    pub(crate) fn adopt<'a>(&'a self, work: Work<'a>) -> Work<'a> {
        let member = self.member();
        Box::new(move || member.run(work))
    }

    /// A task that the calling thread is making.
    #[cold]
    #[track_caller]
    pub(crate) fn member(&self) -> Member<'_> {
        let site = site();
        let task = TaskProbe::with_origin(self.device, site, |spans| Origin {
            mark: None,
            owner: self.owner,
            span: Span::current(spans),
        });
        Member {
            family: self,
            task: Box::new(task),
            site,
        }
    }

    /// Notes a value of the scope that no task computes.
    #[cold]
    #[track_caller]
    pub(crate) fn promises(&self, address: usize, type_name: &'static str) {
        self.values.lock().push(address);
        values::created(self.device, address, type_name);
    }

    fn run<R>(&self, mut task: TaskProbe, site: Site, work: impl FnOnce() -> R) -> R {
        struct End<'a>(&'a Family);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                let end = record::mark();
                self.0.ends.lock().extend(end);
            }
        }
        let _site = AtSite::new(site);
        task.run(|| {
            let _end = End(self);
            work()
        })
    }
}

/// A task of a scope.
pub(crate) struct Member<'a> {
    family: &'a Family,
    task: Box<TaskProbe>,
    site: Site,
}

impl Member<'_> {
    /// See [`TaskProbe::needs`].
    pub(crate) fn needs(&mut self, address: usize) {
        self.task.needs(address);
    }

    /// Notes that the task computes the scope's value at `address`.
    pub(crate) fn gives(&self, address: usize, type_name: &'static str) {
        self.family.values.lock().push(address);
        self.task.receipt().gives(address, type_name, true);
    }

    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        self.family.run(*self.task, self.site, work)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        for address in self.values.get_mut().drain(..) {
            values::freed(self.device, address);
        }
        if !self.ends.get_mut().is_empty() {
            follow(self.device, self.ends.get_mut().drain(..));
        }
    }
}

/// One `join` on a worker.
pub(crate) struct Join {
    family: Family,
    site: Site,
    origin: Origin,
    thread: ThreadId,
    /// ORDERING: Relaxed, as only the owner's thread acts on it.
    first_done: AtomicBool,
}

impl Join {
    pub(crate) fn new(device: impl Into<Device>) -> Self {
        let family = Family::new(device.into());
        let origin = Origin {
            mark: record::mark(),
            owner: family.owner,
            span: Span::current(INSIDE.get().is_some_and(|inside| inside.spans)),
        };
        Self {
            family,
            site: site(),
            origin,
            thread: thread::current().id(),
            first_done: AtomicBool::new(false),
        }
    }

    pub(crate) fn first<R>(&self, work: impl FnOnce() -> R) -> R {
        let result = work();
        self.first_done.store(true, Relaxed);
        result
    }

    pub(crate) fn second<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.thread == thread::current().id() && self.first_done.load(Relaxed) {
            let _beside = self.origin.mark.map(record::beside);
            return work();
        }
        let task = TaskProbe::with_origin(self.family.device, self.site, |_| self.origin.clone());
        self.family.run(task, self.site, work)
    }
}
