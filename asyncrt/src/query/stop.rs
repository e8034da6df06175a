//! Noticing that a run has to end early.

use super::db::{Db, Stop, WARY};
use super::node::Node;
use super::scope::Turn;
use super::state::State;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::kit::TaskGroup;
use crate::sync::{Acquire, Arc, Relaxed};
use crate::waits;

impl Stop {
    /// What the function's `get`s return.
    pub(super) fn error(&self) -> Diagnostic {
        match self {
            Self::Cycle(error) | Self::Failed(error) => {
                crate::pool::observer::met(error);
                error.clone()
            }
            Self::GaveWay | Self::Changed => unwanted(),
        }
    }
}

fn unwanted() -> Diagnostic {
    let message = "the run was cancelled, since an earlier part of a `map` or `join` has ended the query that needed it";
    Diagnostic::of_kind(ErrorKind::Cancelled, message)
}

impl Db<'_> {
    /// Fails once this query has ended, so that a long loop can stop early. That is so when its read
    /// has been cancelled, and when an earlier [`get`](Self::get) has ended it.
    ///
    /// ```
    /// use asyncrt::query::Db;
    ///
    /// #[asyncrt::query]
    /// fn primes_below(db: &Db, limit: u32) -> asyncrt::Result<usize> {
    ///     let mut count = 0;
    ///     for n in 2..limit {
    ///         db.check_cancelled()?;
    ///         count += usize::from((2..n).all(|d| n % d != 0));
    ///     }
    ///     Ok(count)
    /// }
    /// # let device = asyncrt::CpuDevice::new()?;
    /// # let database = asyncrt::query::Database::new(&device);
    /// # assert_eq!(database.read(|db| primes_below(db, 20).copied())?, 8);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Errors
    /// The error that a `get` would fail with. The query ends with it, whatever it goes on to return.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.attend().map_err(|stop| stop.error())
    }

    /// Whether there is certainly nothing to attend to.
    #[inline]
    pub(super) fn is_calm(&self) -> bool {
        // ORDERING: Relaxed. A match means that we have already acquired this alarm.
        self.alarm.load(Relaxed) == self.calm.get()
    }

    /// Fails if the run has stopped, or has to.
    #[inline]
    pub(super) fn attend(&self) -> Result<(), Stop> {
        if self.is_calm() {
            Ok(())
        } else {
            self.look_for_stop()
        }
    }

    #[inline(never)]
    fn look_for_stop(&self) -> Result<(), Stop> {
        if let Some(stop) = self.stopped() {
            return Err(stop);
        }
        if self.read.group.is_some_and(TaskGroup::is_cancelled) {
            return Err(self.stop(Stop::Failed(Diagnostic::cancelled())));
        }
        // ORDERING: Acquire meets the Release in `raise_alarm`, so the checks below see its reason.
        let alarm = self.alarm.load(Acquire);
        let wary = self.calm.get() & WARY;
        if alarm | wary == self.calm.get() {
            return Ok(());
        }
        if self.shared().gate.is_wanted() {
            let error = Diagnostic::of_kind(ErrorKind::Cancelled, "an edit cancelled the read");
            return Err(self.stop(Stop::Failed(error)));
        }
        if let Some(error) = self.own_cycle() {
            return Err(self.stop(Stop::Cycle(error)));
        }
        if self.is_doomed() {
            return Err(self.stop(Stop::Failed(unwanted())));
        }
        self.calm.set(alarm | wary);
        Ok(())
    }

    /// Ends the run here. A read's own closure goes on.
    #[cold]
    pub(super) fn stop(&self, stop: Stop) -> Stop {
        if self.depth == 0 {
            return stop;
        }
        self.calm.set(self.calm.get() | WARY);
        self.with_workspace(|workspace| workspace.stop.get_or_insert(stop).clone())
    }

    /// Ends the run if its wait for `node` has closed a cycle.
    pub(super) fn stop_if_in_cycle(&self, node: Node<'_>) -> Result<(), Stop> {
        let Some(error) = self.own_cycle() else {
            return Ok(());
        };
        self.track(node.id(), State::NONE);
        if self.is_half {
            // For the run's later parts.
            self.shared().raise_alarm();
        }
        Err(self.stop(Stop::Cycle(error)))
    }

    /// The run's result in the graph of waits, if it is there.
    #[inline]
    pub(super) fn watched_result(&self) -> Option<Arc<waits::Node>> {
        let run = self.run.filter(|run| run.depth == self.depth)?;
        if !run.node.state().has(State::WATCHED) {
            return None;
        }
        Some(self.result_of(run.node))
    }

    #[cold]
    fn result_of(&self, node: Node<'_>) -> Arc<waits::Node> {
        self.shared().watched.lock().claims[&node.id()]
            .result
            .clone()
    }

    fn own_cycle(&self) -> Option<Diagnostic> {
        self.watched_result()?.cycle()
    }

    /// Whether it is inside a doomed part, of its own run or of an outer one.
    fn is_doomed(&self) -> bool {
        let doomed = self.read.doomed.load(Acquire);
        let unchecked = || {
            let parts = std::iter::successors(self.scope().part, |part| part.outer.as_ref());
            parts.take_while(|part| part.cleared.load(Relaxed) < doomed)
        };
        if unchecked().any(|part| part.turn() == Turn::Doomed) {
            return true;
        }
        unchecked().for_each(|part| part.cleared.store(doomed, Relaxed));
        false
    }
}
