//! The hooks for a task's life, and for a thread that stops running it.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;

use super::label::users_site;
use super::record::{self, Mark, Recorded};
pub(super) use super::span::Span;
use super::watch::{self, NodeId, Role, Watched, current_node};
use super::{Device, Recording, Site, is_on, observers};

/// The way from a hook to its work, which keeps that out of the caller's code.
#[cold]
#[inline(never)]
pub(crate) fn run_cold<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// The observed task that a thread is in.
#[derive(Clone, Copy)]
pub(super) struct Inside {
    pub(super) device: Device,
    pub(super) spans: bool,
}

thread_local!(pub(super) static INSIDE: Cell<Option<Inside>> = const { Cell::new(None) });

/// Until it is dropped, what the thread was running does not count as running.
pub(crate) struct Pause {
    inside: Option<Inside>,
    _watch: watch::Suspended,
    _record: record::Suspended,
}

/// For a thread that is about to spin, sleep or run other tasks.
#[inline]
pub(crate) fn pause() -> Option<Pause> {
    (INSIDE.get().is_some() || watch::is_watching()).then(suspend)
}

#[cold]
fn suspend() -> Pause {
    Pause {
        inside: INSIDE.take(),
        _record: record::suspend(),
        _watch: watch::suspend(),
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        INSIDE.set(self.inside);
    }
}

/// Where a fork came from, for one that becomes a task only later.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) mark: Option<Mark>,
    pub(super) owner: Option<NodeId>,
    pub(super) span: Span,
}

/// A task as its device's observers know it, from when it is made until it has ended.
pub(crate) struct TaskProbe {
    inside: Inside,
    recorded: Option<Recorded>,
    watched: Option<Watched>,
    span: Span,
}

impl TaskProbe {
    /// A task that the calling thread is making.
    pub(crate) fn new(device: impl Into<Device>, site: Site) -> Self {
        Self::with_origin(device.into(), users_site(site), |spans| Origin {
            mark: None,
            owner: None,
            span: Span::current(spans),
        })
    }

    pub(super) fn with_origin(
        device: Device,
        site: Site,
        origin: impl FnOnce(bool) -> Origin,
    ) -> Self {
        let observers = observers(device);
        let spans = observers.spans;
        let Origin { mark, owner, span } = origin(spans);
        Self {
            inside: Inside { device, spans },
            recorded: (observers.recording).and_then(|to| Recorded::new(to, site, mark)),
            watched: (observers.watch).map(|watch| Watched::new(watch, Role::Task, site, owner)),
            span,
        }
    }

    /// Notes that the task cannot start before the value at `address` is ready. The task must
    /// have a handle to it when it starts.
    pub(crate) fn needs(&mut self, address: usize) {
        if let Some(recorded) = &mut self.recorded {
            recorded.inputs.push(address);
        }
        self.may_need(address);
    }

    /// For the stall report alone: the task may start without that value, which may then be freed.
    pub(crate) fn may_need(&self, address: usize) {
        if let Some(Watched { watch, id, .. }) = &self.watched {
            watch.change(|state| state.depend(*id, address));
        }
    }

    pub(crate) fn receipt(&self) -> Receipt {
        let recorded = self.recorded.as_ref();
Receipt(recorded.map(|it| (it.recording.clone(), it.task)), self.watched.clone())
    }

    /// Makes this the thread's task until the result is dropped.
    pub(super) fn enter(&mut self) -> Pause {
        let outer = suspend();
        INSIDE.set(Some(self.inside));
        if let Some(watched) = &self.watched {
            watched.forget_inputs();
            watched.clone().start();
        }
        if let Some(recorded) = &mut self.recorded {
            recorded.start();
        }
        outer
    }

    /// Runs the task, or one poll of it.
    pub(crate) fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let _entered = self.enter();
        self.span.in_scope(work)
    }
}

impl Drop for TaskProbe {
    fn drop(&mut self) {
        if let Some(watched) = &self.watched {
            watched.remove();
        }
    }
}

/// Stands for a task that has been queued, and so may have ended.
pub(crate) struct Receipt(Option<(Arc<Recording>, u32)>, Option<Watched>);

impl Receipt {
    /// Notes that the task computes the value at `address`, which the caller keeps alive. That is
    /// completed either by the task's own code or `at_task_end`.
    pub(crate) fn gives(self, address: usize, type_name: &'static str, at_task_end: bool) {
        if let Some((recording, task)) = self.0 {
            recording.write(|pen| {
                let source = pen.log().source_mut(address)?;
                (source.task, source.at_task_end) = (Some(task), at_task_end);
                Some(())
            });
        }
        if let Some(Watched { watch, id, .. }) = self.1 {
            watch.change(|state| state.bind(id, address, type_name));
        }
    }

    /// Notes that the task will resolve the indirect value at `address`.
    pub(crate) fn resolves(self, address: usize) {
        if let Some(Watched { watch, id, .. }) = self.1 {
            watch.change(|state| state.node_at(address).map(|node| node.waits_on.push(id)));
        }
    }
}

/// A blocking call in progress.
pub(crate) struct Waiting {
    watched: Watched,
    _caller: watch::Suspended,
}

/// Notes a blocking call until the result is dropped. `inputs` gives it the addresses of the values
/// that it is for, unless it is for a future, which names them as it is polled.
#[inline]
#[track_caller]
pub(crate) fn waiting(
    device: impl Into<Device>,
    inputs: impl FnOnce(&mut dyn FnMut(usize)),
) -> Option<Box<Waiting>> {
    let (device, site) = (device.into(), std::panic::Location::caller());
    if !(cfg!(feature = "profile") && is_on(device)) {
        return None;
    }
    run_cold(|| {
        let watch = observers(device).watch?;
        let watched = Watched::new(watch, Role::Wait, site, current_node(device));
        let Watched { watch, id, .. } = &watched;
        watch.change(|state| inputs(&mut |address| state.depend(*id, address)));
        let _caller = watch::suspend();
        watched.clone().start();
        Some(Box::new(Waiting { watched, _caller }))
    })
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.watched.remove();
    }
}

/// Names this thread's task. `name` is formatted only if the task is observed.
#[inline]
pub(crate) fn name_task(name: &dyn Display) {
    if INSIDE.get().is_some() {
        run_cold(|| {
            let name = name.to_string();
            record::name_task(&name);
            watch::with_current(|Watched { watch, id, .. }| {
                watch.change(|state| {
                    if let Some(node) = state.nodes.get_mut(id) {
                        node.label.name = Some(name.into());
                    }
                });
            });
        });
    }
}
