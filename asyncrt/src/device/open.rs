//! Opening the device that a builder describes.

use std::io;

use super::after_close::Unattended;
use super::buffer::Heap;
use super::builder::{Kind, MAX_THREADS};
use super::placement::{Placement, unconfine};
use super::table::{self, Core};
use super::{CpuDevice, DeviceBuilder, DeviceError, WorkerThread};
use crate::pool::{
    Host, Offload, Pool, Scheduler, Seeded, Signal, ThreadConfig, Timers, threadless,
};
use crate::probe::probe;
use crate::sync::{Arc, HAS_THREADS, available_cpus};

/// What starts a pool's workers, if the device does not do that itself.
pub(crate) type Spawn<'a> = Option<&'a mut dyn FnMut(WorkerThread) -> io::Result<()>>;

impl DeviceBuilder {
    fn parallelism(&self, placement: Option<&Placement>) -> Result<usize, DeviceError> {
        match &self.kind {
            Kind::Pool(Some(0)) => Err(DeviceError::ZeroThreads),
            &Kind::Pool(Some(requested)) => match thread_limit(requested) {
                limit if requested > limit => Err(DeviceError::TooManyThreads { requested, limit }),
                _ => Ok(requested),
            },
            Kind::Pool(None) => {
                let quota = available_cpus().unwrap_or(1);
                Ok(placement.map_or(quota, |placement| placement.workers(quota)))
            }
            Kind::SingleThreaded | Kind::Seeded(_) => Ok(1),
            Kind::Host(queue) => Ok(queue.parallelism().clamp(1, MAX_THREADS)),
        }
    }

    pub(crate) fn open(mut self, spawn: Spawn<'_>) -> Result<CpuDevice, DeviceError> {
        if !HAS_THREADS && matches!(self.kind, Kind::Pool(None)) {
            self.kind = Kind::SingleThreaded;
        }
        let placement = self.placement.resolve()?;
        self.open_at(placement, spawn)
    }

    pub(super) fn open_at(
        self,
        placement: Option<Placement>,
        spawn: Spawn<'_>,
    ) -> Result<CpuDevice, DeviceError> {
        if self.threads.name.contains('\0') {
            return Err(DeviceError::InvalidThreadName);
        }
        let parallelism = self.parallelism(placement.as_ref())?;
        let (runs_unattended, workers, started) = match self.kind {
            // The application may start its threads only once we have returned.
            Kind::Pool(_) if spawn.is_some() => (true, parallelism, 0),
            Kind::Pool(_) => (true, parallelism, parallelism),
            Kind::SingleThreaded => (false, 1, 0),
            Kind::Seeded(_) => (false, 1, 1),
            Kind::Host(_) => (true, 0, 0),
        };

        let (mut threads, handles_panics) = (self.threads, self.handles_panics);
        // The timer thread runs no tasks, so it has no use for the user's hooks.
        let mut timer_thread = ThreadConfig {
            on_start: None,
            on_stop: None,
            ..threads.clone()
        };
        if placement.is_none() {
            unconfine(&mut timer_thread);
            unconfine(&mut threads);
        }
        let reports = placement.as_ref().map(|placement| {
            placement.install(&mut timer_thread);
            placement.install(&mut threads)
        });

        let finished = Signal::new(1);
        let id = table::reserve(&finished)?;
        let blocking_threads = threads.clone();
        let unattended = Unattended::default();
        unattended.install(id, &mut threads);
        // The device is open before its threads start, as their hooks may use it. If one fails to
        // start, dropping the device stops the others.
        let open = |scheduler: Arc<dyn Scheduler>| {
            let core = Core {
                timers: Timers::new(id, scheduler.clone(), timer_thread),
                offload: Offload::new(id, scheduler.clone(), blocking_threads, self.max_blocking),
                handles_panics,
                unattended,
                heap: self.heap.unwrap_or_else(Heap::system),
                #[cfg(feature = "jobserver")]
                tokens: Arc::default(),
                finished: finished.clone(),
                scheduler,
                parallelism,
                runs_unattended,
                workers,
                placement,
            };
            threadless::add_device(&core.timers);
            CpuDevice::open(id, core, self.drop_waits)
        };
        let refused = |(worker, source)| DeviceError::ThreadStart { worker, source };
        let device = match self.kind {
            Kind::Pool(_) => {
                let pool = Pool::new(id, parallelism, threads.clone(), finished.clone());
                let device = open(pool.clone());
                #[cfg(feature = "jobserver")]
                if let Some(client) = self.jobserver {
                    let served = device.core.tokens.serve(&pool, client);
                    served.map_err(|source| DeviceError::Jobserver { source })?;
                }
                match spawn {
                    Some(spawn) => WorkerThread::hand_out(&pool, id, &threads, spawn),
                    None => pool.start(),
                }
                .map_err(refused)?;
                device
            }
            Kind::SingleThreaded => open(Pool::new(id, 0, threads, finished.clone())),
            Kind::Seeded(seed) => {
                let seeded = Seeded::new(id, seed, threads, finished.clone());
                let device = open(seeded.clone());
                seeded.start().map_err(|source| refused((0, source)))?;
                device
            }
            Kind::Host(queue) => {
                let finished = finished.clone();
                open(Host::open(
                    id,
                    queue,
                    parallelism,
                    &threads,
                    finished,
                    table::close,
                ))
            }
        };
        reports.map_or(Ok(()), |reports| reports.check(started))?;
        probe!(let device = device.observed(self.probes)?);
        Ok(device)
    }
}

/// The most workers that a device can have, as far as it matters for `requested`.
///
/// Each thread takes four memory mappings, and the standard library aborts the process if a thread
/// that has started cannot make its last two.
pub(crate) fn thread_limit(requested: usize) -> usize {
    const OTHER_MAPPINGS: usize = 4096;
    let mappings = || {
        let text = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
        text.trim().parse::<usize>().ok()
    };
    let limit = (1024..=MAX_THREADS)
        .contains(&requested)
        .then(mappings)
        .flatten();
    limit.map_or(MAX_THREADS, |limit| {
        MAX_THREADS.min(limit.saturating_sub(OTHER_MAPPINGS) / 4)
    })
}
