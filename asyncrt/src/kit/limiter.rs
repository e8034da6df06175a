//! Holding tasks back while others use up a budget.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::TaskGroup;
use super::queued::callback;
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result};
use crate::pool::{Callback, Urgency};
use crate::sync::{Arc, AtomicBool, Mutex, Relaxed};
use crate::task::Runnable;
use crate::value::AsyncValueRef;

/// Holds tasks back while the summed weight of the running ones would pass a budget, such as bytes
/// of memory or open files. Clones share the budget.
///
/// Tasks start in the order in which they were given, so a light one never overtakes a heavy one
/// and starves it. A held task blocks no worker. One that weighs more than the whole budget runs
/// alone. A weight is released when the closure returns or panics; it does not cover the result.
///
/// A task that waits for a later task of the same limiter hangs if the two do not fit together.
///
/// ```
/// use asyncrt::{CpuDevice, Limiter};
///
/// let device = CpuDevice::new()?;
/// let memory = Limiter::new(&device, 1 << 20);
/// let sizes = [900_000, 600_000, 300_000];
/// let jobs = sizes.map(|size| memory.spawn(size, move || vec![1_u8; size as usize].len()));
/// assert_eq!(device.wait(&jobs)?, [&900_000, &600_000, &300_000]);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Shared>);

struct Shared {
    device: DeviceRef,
    budget: u64,
    queue: Mutex<Queue>,
}

/// A task that has not started.
struct Job {
    share: Arc<Share>,
    callback: Callback,
}

/// A job's part of the budget.
struct Share {
    weight: u64,
    /// ORDERING: Relaxed. It is set under the queue's lock, which whoever runs the job takes later.
    admitted: AtomicBool,
}

/// Frees a job's share, if it was admitted. The job's callback drops it before the value is ready.
struct Refund(Limiter, Arc<Share>);

impl Drop for Refund {
    fn drop(&mut self) {
        if self.1.admitted.load(Relaxed) {
            self.0.update(|queue| {
                queue.holders -= 1;
                queue.weight -= self.1.weight;
            });
        }
    }
}

#[derive(Default)]
struct Queue {
    /// The jobs that are held back, by order of arrival.
    held: BTreeMap<u64, Job>,
    arrivals: u64,
    /// The device has a task for each of these, which takes the first. So they start in order
    /// whichever way the device orders its tasks.
    admitted: VecDeque<Callback>,
    /// The number and weight of the jobs that are admitted or running.
    holders: usize,
    weight: u64,
}

impl Limiter {
    /// A limiter whose tasks run on `device`.
    #[must_use]
    pub fn new(device: impl Into<DeviceRef>, budget: u64) -> Self {
        Self(Arc::new(Shared {
            device: device.into(),
            budget,
            queue: Mutex::default(),
        }))
    }

    /// As [`DeviceRef::spawn`], once the earlier tasks have started and `weight` fits the budget.
    /// A `wait` for the value never runs the task on its own stack.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn<R: Send + Sync + 'static>(
        &self,
        weight: u64,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        let f = Box::new(f);
        self.try_spawn(weight, || Ok(f()))
    }

    /// As [`spawn`](Self::spawn), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn<R: Send + Sync + 'static>(
        &self,
        weight: u64,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let (f, share) = (Box::new(f), Share::new(weight));
        let refund = Refund(self.clone(), share.clone());
        let (callback, value) = callback(self.0.device, refund, |_| f());
        self.push(Job { share, callback });
        value
    }

    /// As [`spawn`](Self::spawn), as a member of `group`. It still runs on the limiter's device.
    ///
    /// Cancelling the group takes its held tasks out of the queue, without waiting for their turn.
    ///
    /// ```
    /// use asyncrt::{CpuDevice, ErrorKind, Limiter, TaskGroup};
    ///
    /// let device = CpuDevice::builder().single_threaded().build()?;
    /// let (files, build) = (Limiter::new(&device, 1), TaskGroup::new(&device));
    /// let jobs = [1, 2].map(|n| files.spawn_in(&build, 1, move || n));
    /// build.cancel();
    /// assert_eq!(device.wait(&jobs[1]).unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_in<R: Send + Sync + 'static>(
        &self,
        group: &TaskGroup,
        weight: u64,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        let f = Box::new(f);
        self.try_spawn_in(group, weight, || Ok(f()))
    }

    /// As [`spawn_in`](Self::spawn_in), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_in<R: Send + Sync + 'static>(
        &self,
        group: &TaskGroup,
        weight: u64,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let share = Share::new(weight);
        let refund = Refund(self.clone(), share.clone());
        group.enqueue(self.0.device, refund, Box::new(f), |callback| {
            let (limiter, arrival) = (self.clone(), self.push(Job { share, callback }));
            Some(move || {
                if let Some(job) = limiter.update(|queue| queue.held.remove(&arrival)) {
                    (job.callback)(Err(Diagnostic::cancelled()));
                }
            })
        })
    }

    /// Returns the job's key in `held`.
    fn push(&self, job: Job) -> u64 {
        self.update(|queue| {
            queue.arrivals += 1;
            queue.held.insert(queue.arrivals, job);
            queue.arrivals
        })
    }

    /// Makes a change, and admits the jobs that fit after it.
    fn update<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        let mut guard = self.0.queue.lock();
        let queue = &mut *guard;
        let (result, before) = (change(queue), queue.admitted.len());
        while let Some(first) = queue.held.first_entry() {
            match queue.weight.checked_add(first.get().share.weight) {
                Some(sum) if sum <= self.0.budget || queue.holders == 0 => queue.weight = sum,
                _ => break,
            }
            let job = first.remove();
            job.share.admitted.store(true, Relaxed);
            queue.admitted.push_back(job.callback);
            queue.holders += 1;
        }
        let admitted = queue.admitted.len() - before;
        drop(guard);
        for _ in 0..admitted {
            let limiter = self.clone();
            let task = Runnable::new(move || limiter.run_first());
            self.0.device.submit(task, Urgency::Parallel);
        }
        result
    }

    fn run_first(&self) {
        let mut queue = self.0.queue.lock();
        let callback = queue.admitted.pop_front().expect("one task for each job");
        let room = (queue.admitted.len() * 2).max(16);
        if queue.admitted.capacity() > room * 2 {
            queue.admitted.shrink_to(room);
        }
        drop(queue);
        callback(Ok(()));
    }
}

impl Share {
    fn new(weight: u64) -> Arc<Self> {
        let admitted = AtomicBool::new(false);
        Arc::new(Self { weight, admitted })
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue = self.0.queue.lock();
        let (in_use, held_back) = (queue.weight, queue.held.len());
        drop(queue);
        f.debug_struct("Limiter")
            .field("budget", &self.0.budget)
            .field("in_use", &in_use)
            .field("held_back", &held_back)
            .finish_non_exhaustive()
    }
}
