//! How a call that forks gets onto its device.

use std::time::Duration;

use super::borrowed::Scope;
use super::crossing::block_across;
use super::idle::block_for_forks;
use super::origin::inherit;
use super::scope::{Owner, SpawnOrder, Spawner, Tasks};
use crate::device::DeviceRef;
use crate::pool::forks::{Forker, Origin, Ticket};
use crate::pool::{DeviceId, Pool, Wait, closed, context};
use crate::probe::probe;
use crate::sync::{Arc, Instant, Mutex, capacity};

/// How long a caller leaves its work to a worker that seemed idle, before it starts on that itself.
const PATIENCE: Duration = Duration::from_millis(2);
/// How often a caller looks for an idle worker. It takes a microsecond or two, in which one that has
/// just finished the caller's last work gets back to searching.
const LOOKS: usize = capacity(64, 1);

/// Where the calling thread stands to a device.
enum Standing {
    OnWorker,
    /// Outside a pool that has workers.
    Outside(Arc<Pool>),
    /// Outside a pool whose tasks run on the threads that visit it.
    Threadless(Arc<Pool>),
    /// The device is seeded or a host's.
    NoPool,
    Closed,
}

impl Standing {
    /// The role of a caller that is about to give the device work, and only waits for it.
    fn waiting_owner(&self) -> Owner {
        let woke_a_worker = matches!(self, Self::Outside(pool) if pool.must_wake_for_work());
        Owner::Waits { woke_a_worker }
    }
}

impl DeviceRef {
    /// Runs `f` on this device and returns its result, so that all it forks runs there too.
    ///
    /// On one of the device's threads it is a plain call. From outside, `f` moves to a worker, and
    /// waits its turn if all are busy. A worker of another device runs nothing meanwhile but what `f`
    /// sends back to that device, so pools may install into one another. As a last resort it also runs
    /// a [`spawn_on`](Spawner::spawn_on) task, or an `install` that is stuck in a cycle of full pools.
    /// A device that is single-threaded, closed or a host's runs `f` on the calling thread.
    ///
    /// ```
    /// use asyncrt::{CpuDevice, DeviceRef};
    ///
    /// let device = CpuDevice::new()?;
    /// let text = String::from("borrowed");
    /// let seen = device.install(|| (DeviceRef::current(), text.len()));
    /// assert_eq!(seen, (Some(device.handle()), 8));
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If `f` does, with its payload.
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn install<R: Send>(self, f: impl FnOnce() -> R + Send) -> R {
        probe!(let _call = crate::probe::enter_fork(self));
        if context::worker_device() == self.id() {
            return f();
        }
        erased(f, |f| self.install_from_outside(f))
    }

    fn install_from_outside(self, f: &mut (dyn FnMut() + Send)) {
        match self.standing() {
            standing if self.must_hand_off(&standing) => self.hand_off(f, &standing, None),
            standing => self.run_here(standing, || self.with_task_stack(f)),
        }
    }

    /// Runs `f` with a [`Scope`] for spawning tasks that borrow from the caller's stack, and returns
    /// once all of them have ended.
    ///
    /// While it waits, the thread runs only this scope's tasks and what they fork. From outside the
    /// pool the call moves to a worker, as [`join`](Self::join) does.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let mut words = ["one".to_owned(), "two".to_owned()];
    /// device.scope(|scope| {
    ///     for word in &mut words {
    ///         scope.spawn(|| word.make_ascii_uppercase());
    ///     }
    /// });
    /// assert_eq!(words, ["ONE", "TWO"]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If `f` or a task does, once all have ended. The panic that resumes is `f`'s, or else that of
    /// the task that was spawned first. Of tasks that different threads spawned, either may count as
    /// the first, unless one descends from the other.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn scope<'env, R: Send>(
        self,
        f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R + Send,
    ) -> R {
        probe!(let _call = crate::probe::enter_fork(self));
        self.inside(|| Scope::run(self, f))
    }

    /// As [`scope`](Self::scope), but `body` stays on the calling thread, so neither it nor its
    /// result need be `Send`. Each thread runs the tasks that it has spawned in the given `order`.
    ///
    /// A caller from outside a pool with workers only waits, and leaves every task to those.
    ///
    /// ```
    /// use asyncrt::{CpuDevice, SpawnOrder};
    ///
    /// let device = CpuDevice::new()?;
    /// let (names, mut lengths) = (std::rc::Rc::new(["one", "three"]), [0; 2]);
    /// device.scope_in_place(SpawnOrder::Fifo, |spawner| {
    ///     for (&name, length) in names.iter().zip(&mut lengths) {
    ///         spawner.spawn(move |_| *length = name.len());
    ///     }
    /// });
    /// assert_eq!(lengths, [3, 5]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If `body` or a task does, once all have ended. The panic that resumes is `body`'s, or else
    /// that of the task that was spawned first, in the sense of [`scope`](Self::scope).
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn scope_in_place<'env, R>(
        self,
        order: SpawnOrder,
        body: impl FnOnce(&Spawner<'env>) -> R,
    ) -> R {
        probe!(let _call = crate::probe::enter_fork(self));
        let run = |owner| Spawner::run((self, order, owner), body, block);
        match self.standing() {
            standing if self.must_hand_off(&standing) => run(standing.waiting_owner()),
            standing => self.run_here(standing, || run(Owner::WorksInPlace)),
        }
    }

    /// Calls `f` once on each worker, with its index, and returns the results in that order. It is
    /// [`Spawner::spawn_on`] for every worker.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::builder().threads(2).build()?;
    /// assert_eq!(device.broadcast(|_| device.worker_index()), [Some(0), Some(1)]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If a call does, once all have ended.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn broadcast<R: Send>(self, f: impl Fn(usize) -> R + Sync) -> Vec<R> {
        let results = Mutex::new(Vec::new());
        self.scope_in_place(SpawnOrder::Fifo, |spawner| {
            let (f, results) = (&f, &results);
            for worker in 0..self.parallelism() {
                spawner.spawn_on(worker, move |_| {
                    let result = f(worker);
                    results.lock().push((worker, result));
                });
            }
        });
        let mut results = std::mem::take(&mut *results.lock());
        results.sort_unstable_by_key(|&(worker, _)| worker);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Runs a scope on a thread that is [`inside`](Self::inside) the device.
    pub(super) fn scope_here<'env, R>(
        self,
        owner: Owner,
        body: impl FnOnce(&Spawner<'env>) -> R,
    ) -> R {
        let options = (self, SpawnOrder::Lifo, owner);
        Spawner::run(options, body, |_, wait| block_for_forks(wait))
    }

    /// Runs `f` where forks on this device are cheapest: on a worker of its pool, if one is idle.
    /// It gets the stack of a task.
    #[inline]
    pub(super) fn inside<R: Send>(self, f: impl FnOnce() -> R + Send) -> R {
        erased(f, |f| self.run_inside(f))
    }

    fn run_inside(self, f: &mut (dyn FnMut() + Send)) {
        match self.standing() {
            Standing::OnWorker => self.with_task_stack(f),
            ref standing @ Standing::Outside(ref pool) if has_idle_worker(pool) => {
                self.hand_off(f, standing, Some(pool))
            }
            // The workers may all be busy for long, or blocked on a lock that our caller holds.
            standing => self.run_here(standing, || self.with_task_stack(f)),
        }
    }

    #[inline]
    fn standing(self) -> Standing {
        if context::worker_device() == self.id() {
            return Standing::OnWorker;
        }
        if !self.is_open() {
            return Standing::Closed;
        }
        match self.pool() {
            Some(pool) if pool.has_workers() => Standing::Outside(pool),
            Some(pool) => Standing::Threadless(pool),
            None => Standing::NoPool,
        }
    }

    /// Whether the device has numbered threads of its own, and this is none of them.
    fn must_hand_off(self, standing: &Standing) -> bool {
        match standing {
            Standing::Outside(_) => true,
            Standing::NoPool => {
                context::with_frame(|frame| frame.is_none_or(|frame| frame.device != self.id()))
                    && self.pick(2).is_some()
            }
            Standing::OnWorker | Standing::Threadless(_) | Standing::Closed => false,
        }
    }

    /// Runs `f` on the calling thread, as work of this device.
    fn run_here<R>(self, standing: Standing, f: impl FnOnce() -> R) -> R {
        match standing {
            Standing::OnWorker => f(),
            Standing::Outside(pool) | Standing::Threadless(pool) => {
                pool.visit(|_| inherit(Origin::current(), f))
            }
            Standing::NoPool => context::running_as(self.id(), f),
            Standing::Closed => closed::defer(|| context::running_as(self.id(), f)),
        }
    }

    /// Runs `f` for a thread outside the pool.
    fn run_handed(self, f: &mut dyn FnMut()) {
        context::with_forker(self.id(), |forker| forker.map(Forker::count_outside_call));
        f();
    }

    /// Runs `f` as a task, and waits for it. If none of its workers starts that soon, the caller
    /// runs it as a guest of `fallback`.
    fn hand_off(
        self,
        f: &mut (dyn FnMut() + Send),
        standing: &Standing,
        mut fallback: Option<&Arc<Pool>>,
    ) {
        let options = (self, SpawnOrder::Lifo, standing.waiting_owner());
        Spawner::run(
            options,
            |spawner| spawner.spawn(|_| self.run_handed(f)),
            |tasks, wait| {
                let Some(pool) = fallback.take().filter(|_| tasks.has_queued()) else {
                    return block(tasks, wait);
                };
                let deadline = Some(Instant::now() + PATIENCE);
                block_for_forks(Wait { deadline, ..wait });
                if tasks.has_queued() {
                    pool.visit(|_| self.with_task_stack(|| tasks.clone().redeem(false)));
                }
            },
        );
    }
}

/// How the owner of a scope blocks, on whichever device it is.
fn block(tasks: &Arc<Tasks>, wait: Wait) {
    match context::worker_device() {
        from if from == DeviceId::NONE || from == wait.device => block_for_forks(wait),
        from => block_across(from, tasks, wait),
    }
}

fn has_idle_worker(pool: &Pool) -> bool {
    // Yielding here would hand the CPU to a busy worker for a whole time slice.
    (0..LOOKS).any(|_| {
        let idle = pool.has_idle_worker();
        if !idle {
            std::hint::spin_loop();
        }
        idle
    })
}

/// Has `call` run `f`, as a closure whose type it need not know.
#[inline]
fn erased<R: Send>(
    f: impl FnOnce() -> R + Send,
    call: impl FnOnce(&mut (dyn FnMut() + Send)),
) -> R {
    let (mut f, mut result) = (Some(f), None);
    call(&mut || result = f.take().map(|f| f()));
    result.expect("it has run, or its panic has resumed")
}
