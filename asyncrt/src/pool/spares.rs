//! Spare threads, which keep the pool at strength while workers are blocked in tasks.
//!
//! A blocked thread *lends* its place. When it resumes it carries on at once, which leaves one
//! spare too many; the first to notice stands down into the reserve, and retires if it is not
//! called again soon.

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
    lent: usize,
    /// Places that are to be lent when there is work for them, and those for which that failed.
    vacant: usize,
    unfillable: usize,
    reserve: Vec<Arc<Signal>>,
}

/// What became of a blocked thread's place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Kept,
    Vacant,
    Lent,
}

impl Spares {
    pub(super) fn has_vacancy(&self) -> bool {
        self.vacant > 0
    }

    pub(super) fn surplus(&self) -> usize {
        self.active.saturating_sub(self.lent)
    }

    /// Wakes the reserve without taking it off the list, which tells it to retire.
    pub(super) fn dismiss(&self) {
        self.reserve.iter().for_each(|signal| signal.set());
    }
}

impl Pool {
    /// Records that `worker` is about to block.
    pub(super) fn step_aside(&self, worker: &Worker, wait: &Wait) -> Result<Place> {
        let mut state = self.state.lock();
        let place = if worker.role() == Role::Guest {
            Place::Kept
        } else if wait.mode == Mode::Fork && wait.device == self.id {
            state.spares.vacant += 1;
            Place::Vacant
        } else {
            match self.lend(&mut state) {
                Ok(()) => Place::Lent,
                Err(limit) if matches!(wait.mode, Mode::Value | Mode::Donate) => return Err(limit),
                Err(_) => Place::Kept,
            }
        };
        state.ledger.add(wait, true);
        state.sleepers.awake -= 1;
        self.settle_and_share(&mut state);
        Ok(place)
    }

    pub(super) fn step_back(&self, wait: &Wait, place: Place) {
        let mut state = self.state.lock();
        state.ledger.remove(wait, true);
        state.sleepers.awake += 1;
        // Vacancies are all alike, so it does not matter which of them were filled.
        let spares = &mut state.spares;
        match place {
            Place::Kept => {}
            Place::Vacant if spares.vacant > 0 => spares.vacant -= 1,
            Place::Vacant if spares.unfillable > 0 => spares.unfillable -= 1,
            Place::Vacant | Place::Lent => spares.lent -= 1,
        }
        self.publish_surplus(&state);
        self.wake_surplus(&mut state);
        self.settle(&mut state);
    }

    pub(super) fn fill_vacancy(&self, state: &mut State) {
        state.spares.vacant -= 1;
        if self.lend(state).is_err() {
            state.spares.unfillable += 1;
        }
    }

    fn lend(&self, state: &mut State) -> Result<()> {
        if state.spares.surplus() == 0 {
            self.threads.check_spare_limit(state.spares.active)?;
            if let Some(reserve) = state.spares.reserve.pop() {
                reserve.set();
            } else {
                let pool = self.this.upgrade().expect("the pool is in use");
                self.threads.start_spare(move |stack_floor| {
                    pool.threads.join_retired();
                    let lane = pool.take_lane(&mut pool.state.lock());
                    Worker::new(pool, lane, Role::Spare).run_thread(stack_floor);
                })?;
            }
            state.spares.active += 1;
            state.sleepers.awake += 1;
        }
        state.spares.lent += 1;
        self.publish_surplus(state);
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
