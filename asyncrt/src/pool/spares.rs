//! Spare threads, which keep the pool at strength while its threads are blocked in tasks.
//!
//! The pool is at strength when it has as many active spares as blocked threads. A thread that
//! resumes carries on at once, which leaves a *surplus*; the first spare to notice stands down into
//! the reserve, and retires if it is not called again soon. A thread that waits for its own forks
//! leaves a *vacancy*, which is filled only if work turns up while no thread is idle.

use std::time::{Duration, Instant};

use super::shared::State;
use super::worker::Role;
use super::{Mode, Pool, Signal, Wait, Worker};
use crate::diagnostic::Result;
use crate::sync::{Arc, Relaxed};

const RETIRE_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Spares {
    /// Spare threads that are not in reserve.
    active: usize,
    /// Workers and spare threads that are blocked.
    blocked: usize,
    /// Whether a vacancy could not be filled. We try again once some thread has resumed.
    refused: bool,
    reserve: Vec<Arc<Signal>>,
}

impl Spares {
    pub(super) fn has_vacancy(&self) -> bool {
        self.active < self.blocked && !self.refused
    }

    pub(super) fn surplus(&self) -> usize {
        self.active.saturating_sub(self.blocked)
    }

    /// Wakes the reserve without taking it off the list, which tells it to retire.
    pub(super) fn dismiss(&self) {
        self.reserve.iter().for_each(|signal| signal.set());
    }
}

impl Pool {
    /// Records that `worker` is about to block, and returns whether a spare thread stands in.
    pub(super) fn step_aside(&self, worker: &Worker, wait: &Wait) -> Result<bool> {
        let mut state = self.state.lock();
        let mut replaced = false;
        if worker.role() != Role::Guest {
            let own_fork = wait.mode == Mode::Fork && wait.device == self.id;
            replaced = state.spares.surplus() > 0;
            if !replaced && !own_fork {
                match self.call_spare(&mut state) {
                    Err(limit) if wait.mode.can_fail() => return Err(limit),
                    called => replaced = called.is_ok(),
                }
            }
            state.spares.blocked += 1;
            self.publish_surplus(&state);
        }
        state.ledger.add(wait, true);
        state.sleepers.awake -= 1;
        self.settle_and_share(&mut state);
        Ok(replaced)
    }

    pub(super) fn step_back(&self, worker: &Worker, wait: &Wait) {
        let mut state = self.state.lock();
        state.ledger.remove(wait, true);
        state.sleepers.awake += 1;
        state.spares.blocked -= usize::from(worker.role() != Role::Guest);
        state.spares.refused = false;
        self.publish_surplus(&state);
        self.wake_surplus(&mut state);
        self.settle(&mut state);
    }

    pub(super) fn fill_vacancy(&self, state: &mut State) {
        state.spares.refused = self.call_spare(state).is_err();
    }

    fn call_spare(&self, state: &mut State) -> Result<()> {
        self.threads.check_spare_limit(state.spares.active)?;
        if let Some(reserve) = state.spares.reserve.pop() {
            reserve.set();
        } else {
            let pool = self.this.upgrade().expect("the pool is in use");
            self.threads.start_spare(move |stack_floor| {
                let lane = pool.take_lane(&mut pool.state.lock());
                Worker::new(pool.clone(), lane, Role::Spare).run_thread(stack_floor);
                pool.threads.join_retired();
            })?;
        }
        state.spares.active += 1;
        state.sleepers.awake += 1;
        Ok(())
    }

    fn publish_surplus(&self, state: &State) {
        // ORDERING: Relaxed, as `stand_down` checks again under the lock.
        self.surplus.store(state.spares.surplus(), Relaxed);
    }

    /// Moves a surplus spare thread, which has no queued tasks, to the reserve. Returns whether it
    /// should go on working, rather than retire.
    pub(super) fn stand_down(&self) -> bool {
        let mut state = self.state.lock();
        if state.spares.surplus() == 0 {
            return true;
        }
        let call = Signal::new(1);
        state.spares.reserve.push(call.clone());
        state.spares.active -= 1;
        state.sleepers.awake -= 1;
        self.publish_surplus(&state);
        self.wake_surplus(&mut state);
        self.settle_and_share(&mut state);
        drop(state);

        let deadline = Some(Instant::now() + RETIRE_AFTER);
        let wait = Wait {
            deadline,
            ..Wait::new(self.id, call, Mode::Patient)
        };
        wait.park();
        let mut state = self.state.lock();
        let reserve = &mut state.spares.reserve;
        let position = reserve
            .iter()
            .position(|signal| Arc::ptr_eq(signal, &wait.signal));
        position.map(|position| reserve.remove(position)).is_none()
    }
}
