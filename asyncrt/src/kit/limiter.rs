//! Holding tasks back while others use up a budget.

use std::collections::VecDeque;
use std::fmt;

use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::Urgency;
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::task::{Runnable, catch};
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

/// It must call its argument when its weight is free again.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

#[derive(Default)]
struct Queue {
    /// The jobs that have not started, with their weights.
    jobs: VecDeque<(u64, Job)>,
    /// How many at the front have been admitted. The device has a task for each, which takes the
    /// first job, so they start in order whichever way the device orders its tasks.
    admitted: usize,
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
        self.try_spawn(weight, || Ok(f()))
    }

    /// As [`spawn`](Self::spawn), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn<R: Send + Sync + 'static>(
        &self,
        weight: u64,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let (promise, value) = AsyncValueRef::promise(self.0.device);
        let job: Job = Box::new(move |release| {
            let result = catch(f).and_then(|result| result);
            release();
            promise.complete(result);
        });
        probe!(let job: Job = match crate::value::hooked::producer(&value) {
            Some(mut task) => Box::new(move |release| task.run(|| job(release))),
            None => job,
        });
        self.update(|queue| queue.jobs.push_back((weight, job)));
        value
    }

    /// Makes a change, and admits the jobs that fit after it.
    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.queue.lock();
        change(&mut queue);
        let before = queue.admitted;
        while let Some(&(weight, _)) = queue.jobs.get(queue.admitted) {
            match queue.weight.checked_add(weight) {
                Some(sum) if sum <= self.0.budget || queue.holders == 0 => queue.weight = sum,
                _ => break,
            }
            queue.admitted += 1;
            queue.holders += 1;
        }
        let admitted = queue.admitted - before;
        drop(queue);
        for _ in 0..admitted {
            let limiter = self.clone();
            let task = Runnable::new(move || limiter.run_first());
            self.0.device.submit(task, Urgency::Parallel);
        }
    }

    fn run_first(&self) {
        let mut queue = self.0.queue.lock();
        let (weight, job) = queue.jobs.pop_front().expect("one task for each job");
        queue.admitted -= 1;
        let room = (queue.jobs.len() * 2).max(16);
        if queue.jobs.capacity() > room * 2 {
            queue.jobs.shrink_to(room);
        }
        drop(queue);
        job(&|| {
            self.update(|queue| {
                queue.holders -= 1;
                queue.weight -= weight;
            });
        });
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue = self.0.queue.lock();
        let (in_use, held_back) = (queue.weight, queue.jobs.len() - queue.admitted);
        drop(queue);
        f.debug_struct("Limiter")
            .field("budget", &self.0.budget)
            .field("in_use", &in_use)
            .field("held_back", &held_back)
            .finish_non_exhaustive()
    }
}
