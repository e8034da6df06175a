//! The count of spare threads, which keep a pool at strength while its threads are blocked in tasks.
//!
//! The pool is at strength when it has as many active spares as blocked threads. A thread that
//! resumes leaves a *surplus*; the first spare to notice stands down into the reserve. A thread that
//! waits for its own forks leaves a *vacancy*, which is filled only if work turns up while no thread
//! is idle. An *extra* spare is one more, for outside work that no busy thread can turn to.

use super::reserve::Reserve;

#[derive(Default)]
pub(super) struct Spares {
    /// Spare threads that are not in reserve.
    pub(super) active: usize,
    /// Workers and spare threads that are blocked.
    pub(super) blocked: usize,
    pub(super) extra: usize,
    /// How many tasks the injector had given out when an extra spare was last called.
    pub(super) extra_called_at: Option<usize>,
    /// Whether a vacancy could not be filled. We try again once some thread has resumed.
    pub(super) refused: bool,
    pub(super) reserve: Reserve,
}

impl Spares {
    pub(super) fn has_vacancy(&self) -> bool {
        self.active < self.blocked + self.extra && !self.refused
    }

    pub(super) fn surplus(&self) -> usize {
        self.active.saturating_sub(self.blocked + self.extra)
    }
}
