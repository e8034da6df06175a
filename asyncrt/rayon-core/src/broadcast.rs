//! Jobs that run once on every thread of a pool.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use asyncrt::DeviceRef;

use crate::current;
use crate::member::on_duty;
use crate::spawn::{detached, keep_open};

/// Tells a broadcast job which of the pool's threads it is on.
pub struct BroadcastContext<'a> {
    index: usize,
    threads: usize,
    /// It describes one thread for one call, so it can leave neither.
    here: PhantomData<&'a mut dyn Fn()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, threads: usize) -> Self {
        Self {
            index,
            threads,
            here: PhantomData,
        }
    }

    /// The thread's index.
    #[inline]
    #[must_use]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many threads the job runs on.
    #[inline]
    #[must_use]
    pub fn num_threads(&self) -> usize {
        self.threads
    }
}

impl fmt::Debug for BroadcastContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BroadcastContext")
            .field("index", &self.index)
            .field("num_threads", &self.threads)
            .finish()
    }
}

/// Runs `job` once on each thread of the current pool, and returns the results by thread index.
///
/// ```
/// let indices = rayon_core::broadcast(|context| context.index());
/// assert!(indices.into_iter().eq(0..rayon_core::current_num_threads()));
/// ```
///
/// # Panics
/// If a call does, once all have ended.
pub fn broadcast<OP, R>(job: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    broadcast_on(current::device(), job)
}

pub(crate) fn broadcast_on<R: Send>(
    device: DeviceRef,
    job: impl Fn(BroadcastContext<'_>) -> R + Sync,
) -> Vec<R> {
    let threads = device.parallelism();
    on_duty(|| device.broadcast(|index| job(BroadcastContext::new(index, threads))))
}

/// As [`broadcast`], but it returns at once. Each panic goes where that of a [`spawn`](crate::spawn())
/// does.
pub fn spawn_broadcast<OP>(job: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    let device = current::device();
    spawn_broadcast_on(device, keep_open(device), job);
}

pub(crate) fn spawn_broadcast_on(
    device: DeviceRef,
    keep_open: impl Clone + Send + 'static,
    job: impl Fn(BroadcastContext<'_>) + Send + Sync + 'static,
) {
    let (job, threads) = (Arc::new(job), device.parallelism());
    // A device on a host's pool cannot tell its threads apart.
    let has_workers = !device.stats().workers.is_empty();
    for index in 0..threads {
        let job = job.clone();
        let task = detached(keep_open.clone(), move || {
            job(BroadcastContext::new(index, threads))
        });
        match has_workers {
            true => device.add_task_on(index, task),
            false => device.add_task(task),
        }
    }
}
