//! Which CPUs a device's threads run on.

#[cfg(all(test, not(loom)))]
mod tests;
mod topology;

use std::sync::mpsc::{self, Receiver};

use super::DeviceError;
use crate::pool::ThreadConfig;
use crate::sync::{Arc, affinity};

pub use topology::{NumaNode, numa_nodes};

/// What the builder was asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Request {
    pub(super) pin: bool,
    pub(super) node: Option<usize>,
}

/// A request, with the CPUs that meet it.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub(super) request: Request,
    /// In ascending order, and not empty.
    pub(super) cpus: Vec<usize>,
}

/// Each worker's word on whether it is in its place.
pub(super) struct Reports(Receiver<Result<(), DeviceError>>);

impl Request {
    /// Asks the operating system, unless nothing was requested.
    pub(super) fn resolve(self) -> Result<Option<Placement>, DeviceError> {
        let cpus = match self.node {
            Some(node) => topology::cpus_of(node, numa_nodes()?)?,
            None if self.pin => topology::allowed_cpus()?,
            None => return Ok(None),
        };
        Ok(Some(Placement {
            request: self,
            cpus,
        }))
    }
}

impl Placement {
    /// The default number of workers, for a process that may keep `quota` CPUs busy.
    pub(super) fn workers(&self, quota: usize) -> usize {
        self.cpus.len().min(quota)
    }

    /// A thread that is not a worker gets all the CPUs. Left alone, it would inherit the one CPU of
    /// the worker that started it.
    fn cpus_for(&self, worker: Option<usize>) -> &[usize] {
        match worker {
            Some(index) if self.request.pin => &self.cpus[index % self.cpus.len()..][..1],
            _ => &self.cpus,
        }
    }

    /// Makes each thread of `config` move to its place, before the start hook runs.
    pub(super) fn install(&self, config: &mut ThreadConfig) -> Reports {
        let (report, reports) = mpsc::channel();
        let (this, hook) = (self.clone(), config.on_start.take());
        config.on_start = Some(Arc::new(move |worker| {
            let cpus = this.cpus_for(worker);
            let moved = affinity::confine_this_thread(cpus);
            // Other threads start when there is nobody to tell, and are still of use where they are.
            if let Some(worker) = worker {
                _ = report.send(moved.map_err(|source| DeviceError::Affinity {
                    worker,
                    cpus: cpus.to_vec(),
                    source,
                }));
            }
            if let Some(hook) = &hook {
                hook(worker);
            }
        }));
        Reports(reports)
    }
}

/// Makes each thread of `config` free to use all the CPUs of the process, before the start hook
/// runs. Left alone, it would keep to those of whichever thread started it.
pub(super) fn unconfine(config: &mut ThreadConfig) {
    let Some(at_open) = (!cfg!(loom))
        .then(affinity::process_cpus)
        .and_then(Result::ok)
    else {
        return;
    };
    let hook = config.on_start.take();
    config.on_start = Some(Arc::new(move |worker| {
        // The process itself may have been confined since. A thread that cannot move is still of
        // use where it is.
        if affinity::thread_cpus().is_ok_and(|own| own != at_open) {
            _ = affinity::process_cpus().and_then(|cpus| affinity::confine_this_thread(&cpus));
        }
        if let Some(hook) = &hook {
            hook(worker);
        }
    }));
}

impl Reports {
    /// Waits until `workers` threads, all of which have been started, are in their places.
    pub(super) fn check(self, workers: usize) -> Result<(), DeviceError> {
        self.0.iter().take(workers).collect()
    }
}
