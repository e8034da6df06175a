//! What the threads of a work-stealing pool share.

use std::sync::Weak;
use std::sync::atomic::AtomicBool;

use super::deque::Deque;
use super::fairness::Attention;
use super::forks::ForkStack;
use super::injector::Injector;
use super::lane::Lane;
use super::ledger::Ledger;
use super::signal::Signal;
use super::sleepers::{Hint, Sleepers};
use super::spares::Spares;
use super::threads::{ThreadConfig, Threads};
use super::tokens::Tokens;
use super::wait::{DeviceId, Mode};
use crate::diagnostic::Result;
use crate::sync::{self, Arc, AtomicUsize, CachePadded, Mutex, Relaxed};
use crate::task::Runnable;

/// A pool with no workers is a single-threaded device: its tasks run on *guests*, the threads that
/// block on it.
pub(crate) struct Pool {
    pub(super) hint: CachePadded<Hint>,
    pub(super) injector: CachePadded<Injector>,
    pub(super) id: DeviceId,
    pub(super) this: Weak<Self>,
    pub(super) workers: Vec<Arc<Lane>>,
    /// The length of `State::lanes`, by which a thread knows that its copy is out of date.
    pub(super) lane_count: AtomicUsize,
    /// How many spare threads should stand down. Written under the lock.
    pub(super) surplus: AtomicUsize,
    /// Raised when a task is put in the injector or in some worker's mail, and always with a
    /// jobserver. It is only a prompt: a worker that misses it finds the task by count.
    pub(super) attention: Attention,
    /// How many tasks are in the workers' mail.
    ///
    /// ORDERING: Relaxed, and hidden from loom. It only keeps `attention` raised.
    pub(super) mail_count: CachePadded<std::sync::atomic::AtomicUsize>,
    /// Whether there is a jobserver, and whether its tokens are short.
    ///
    /// ORDERING: Relaxed, and hidden from loom. They are written under the lock, and only prompt a
    /// look under it.
    pub(super) has_jobserver: AtomicBool,
    pub(super) tokens_short: AtomicBool,
    pub(super) threads: Threads,
    /// The body of a spare thread.
    spare_main: fn(Arc<Self>),
    pub(super) state: CachePadded<Mutex<State>>,
}

/// What changes only when a thread sleeps, wakes, blocks, comes or goes.
pub(super) struct State {
    pub(super) lanes: Vec<Arc<Lane>>,
    /// The lanes that no thread has, last to be taken first.
    pub(super) free_lanes: Vec<(Arc<Lane>, Deque)>,
    /// The indices of the workers that have no thread at the moment, and may yet get one.
    pub(super) absent: Vec<usize>,
    /// The indices of the workers that were given up without having run.
    pub(super) abandoned: Vec<usize>,
    /// How many threads can really run at once.
    pub(super) cpus: usize,
    pub(super) sleepers: Sleepers,
    pub(super) spares: Spares,
    pub(super) tokens: Option<Tokens>,
    pub(super) ledger: Ledger,
}

impl Pool {
    pub(super) fn with_spare_main(
        id: DeviceId,
        workers: usize,
        config: ThreadConfig,
        finished: Arc<Signal>,
        spare_main: fn(Arc<Self>),
    ) -> Arc<Self> {
        let free_lanes: Vec<_> = (0..workers)
            .rev()
            .map(|index| Lane::new(index, config.newest_first))
            .collect();
        let lanes: Vec<_> = free_lanes
            .iter()
            .rev()
            .map(|(lane, _)| lane.clone())
            .collect();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            hint: CachePadded::new(Hint::new()),
            injector: CachePadded::new(Injector::new()),
            id,
            workers: lanes.clone(),
            lane_count: AtomicUsize::new(workers),
            surplus: AtomicUsize::new(0),
            attention: Attention::new(),
            mail_count: CachePadded::default(),
            has_jobserver: AtomicBool::new(false),
            tokens_short: AtomicBool::new(false),
            threads: Threads::new(config),
            spare_main,
            state: CachePadded::new(Mutex::new(State {
                lanes,
                free_lanes,
                absent: Vec::new(),
                abandoned: Vec::new(),
                cpus: sync::cpu_count(),
                sleepers: Sleepers::default(),
                spares: Spares::default(),
                tokens: None,
                ledger: Ledger::new(finished),
            })),
        })
    }

    pub(super) fn take_lane(&self, state: &mut State) -> (Arc<Lane>, Deque) {
        state.free_lanes.pop().unwrap_or_else(|| {
            let (lane, deque) = Lane::new(state.lanes.len(), self.threads.config.newest_first);
            state.lanes.push(lane.clone());
            // ORDERING: Relaxed, as the lanes themselves are read under the lock.
            self.lane_count.store(state.lanes.len(), Relaxed);
            (lane, deque)
        })
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.workers.len()
    }

    pub(crate) fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    /// Whether a task that is submitted now would start at once. It takes no lock.
    pub(crate) fn has_idle_worker(&self) -> bool {
        self.hint.is_searching() || self.hint.wants_work()
    }

    /// Whether a task that is submitted now would have to wake a thread. It takes no lock.
    pub(crate) fn must_wake_for_work(&self) -> bool {
        self.hint.wants_work()
    }

    pub(crate) fn forks_of(&self, worker: usize) -> Option<&Arc<ForkStack>> {
        Some(&self.workers.get(worker)?.forks)
    }

    /// Whether a thread that blocks on this pool in `mode` runs its tasks meanwhile.
    pub(super) fn works_during(&self, mode: Mode) -> bool {
        match mode {
            Mode::Donate => true,
            Mode::Value | Mode::Patient | Mode::BlockOn => !self.has_workers(),
            Mode::Thread | Mode::Fork => false,
        }
    }

    /// Whether some task or fork seems to be there for any thread to take.
    pub(super) fn has_work(&self, state: &State) -> bool {
        self.injector.has_work() || state.lanes.iter().any(|lane| lane.has_work())
    }

    /// Accounts for what an attempt to take from a worker's mail gave.
    #[inline]
    pub(super) fn took_mail(&self, task: Option<Runnable>) -> Option<Runnable> {
        task.inspect(|_| _ = self.mail_count.fetch_sub(1, Relaxed))
    }

    /// Adds a spare thread, from the reserve if it can, and counts it as awake.
    pub(super) fn call_spare(&self, state: &mut State) -> Result<()> {
        self.threads.check_spare_limit(state.spares.active)?;
        if !state.spares.reserve.call() {
            let pool = self.this.upgrade().expect("the pool is in use");
            self.threads.start_spare(move || (pool.spare_main)(pool))?;
        }
        state.spares.active += 1;
        state.sleepers.awake += 1;
        Ok(())
    }
}
