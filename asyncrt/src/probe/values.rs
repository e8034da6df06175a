//! The hooks for a value's life. Each takes the address of a value that its caller keeps alive.

use std::panic::Location;

use super::devices::Observers;
use super::log::{Source, later};
use super::record::Pen;
use super::watch::{self, Role, State, Watched};
use super::{Device, is_on, observers, run_cold};

/// Calls `hook` if `device` may have a recording or a watch.
#[inline]
fn observed(device: impl Into<Device>, hook: impl FnOnce(Observers)) {
    let device = device.into();
    if cfg!(feature = "profile") && is_on(device) {
        run_cold(move || hook(observers(device)));
    }
}

impl Observers {
    fn record(&self, write: impl FnOnce(&mut Pen<'_>) -> Option<()>) {
        if let Some(recording) = &self.recording {
            recording.write(write);
        }
    }

    fn watch<R>(&self, change: impl FnOnce(&mut State) -> R) {
        if let Some(watch) = &self.watch {
            watch.change(change);
        }
    }
}

/// A pending value that no task computes has been made.
#[inline]
#[track_caller]
pub(crate) fn created(device: impl Into<Device>, value: usize, type_name: &'static str) {
    let site = Location::caller();
    observed(device, move |observers| {
        observers.watch(|state| {
            let id = state.add(Role::Value, site, None);
            state.bind(id, value, type_name);
        });
    });
}

/// The value is about to become ready.
#[inline]
pub(crate) fn completed(device: impl Into<Device>, value: usize) {
    observed(device, move |observers| {
        observers.record(|pen| {
            let here = pen.here()?;
            let source = pen.log().source_mut(value)?;
            if !source.forwarded {
                source.completed = Some(here);
            }
            Some(())
        });
        observers.watch(|state| state.forget(value));
    });
}

/// An indirect value has been given its target.
#[inline]
pub(crate) fn resolved(device: impl Into<Device>, value: usize, target: usize) {
    observed(device, move |observers| {
        observers.record(|pen| {
            let here = pen.here();
            pen.log().source_mut(value)?.resolved = here;
            Some(())
        });
        observers.watch(|state| {
            let id = *state.by_address.get(&value)?;
            state.depend(id, target);
            Some(())
        });
    });
}

/// An indirect value is about to take on the outcome of its target.
#[inline]
pub(crate) fn forwarded(device: impl Into<Device>, value: usize, target: usize) {
    observed(device, move |observers| {
        observers.record(|pen| {
            let [completed, resolved] = pen.log().points_of(target);
            let source = pen.log().source_mut(value)?;
            *source = Source {
                completed,
                resolved: later(source.resolved, resolved),
                forwarded: true,
..Source::default()
            };
            Some(())
        });
    });
}

/// The value is about to be freed.
#[inline]
pub(crate) fn freed(device: impl Into<Device>, value: usize) {
    observed(device, move |observers| {
        observers.record(|pen| pen.log().sources.remove(&value).map(drop));
        observers.watch(|state| state.forget(value));
    });
}

/// This thread goes on with the ready values whose addresses `values` gives.
#[inline]
pub(crate) fn consumed(device: impl Into<Device>, values: impl FnOnce(&mut dyn FnMut(usize))) {
    observed(device, move |observers| {
        observers.record(|pen| {
            values(&mut |value| {
                let points = pen.log().points_of(value).into_iter().flatten();
                points.for_each(|point| pen.follow(point));
            });
            Some(())
        });
    });
}

/// The future that this thread is polling has found the value pending. The value's device is not
/// at hand, so this hook's flag is the thread's own.
#[inline]
pub(crate) fn awaited(value: usize) {
    if cfg!(feature = "profile") && watch::is_watching() {
        run_cold(|| {
            watch::with_current(|Watched { watch, id, .. }| {
                watch.change(|state| state.depend(*id, value));
            })
        });
    }
}

/// Names a value, and the task that computes it.
#[inline]
pub(crate) fn named(device: impl Into<Device>, value: usize, name: impl FnOnce() -> String) {
    observed(device, move |observers| {
        if observers.recording.is_none() && observers.watch.is_none() {
            return;
        }
        let name = name();
        observers.record(|pen| {
            let task = pen.log().sources.get(&value)?.task?;
            pen.log().rename(task, &name)
        });
        observers.watch(|state| {
            let node = state.node_at(value)?;
            node.label.name.replace(name.into())
        });
    });
}
