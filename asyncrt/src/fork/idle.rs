//! How a frame passes the time while its parts run on other threads.
//!
//! A part that forks does not wake the frames that wait for it. So a waiting worker looks for such
//! forks: it spins, then takes naps, and then blocks for short whiles, which lets the pool give its
//! place to another thread. It blocks for good once the threads that run its parts have.

use std::time::Duration;

use crate::device::DeviceRef;
use crate::pool::forks::{Branch, Forker, Theft};
use crate::pool::{Mode, Signal, Wait, context};
use crate::probe::probe;
use crate::sync::{Arc, Instant, spin_for};

const SPIN: Duration = Duration::from_micros(50);
/// How long an owner leaves its thief in peace before it steals back. A theft costs both about half
/// of that, so the last crumbs of a half are not worth taking.
const STEAL_BACK_AFTER: Duration = Duration::from_nanos(1500);
/// A nap or a short block lasts this share of the time that has been slept before it, within bounds.
const NAP_DIVISOR: u32 = 4;
const LONGEST_NAP: Duration = Duration::from_millis(50);
/// After sleeping this long, a worker blocks rather than naps.
const BLOCK_AFTER: Duration = Duration::from_millis(8);

/// What the threads that run a frame's parts are doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parts {
    /// Some worker is running one, and may fork or block without telling us. If one is in a pinned
    /// task, this has its scope: such tasks often wait for one another, at a barrier that we cannot see.
    Running { pinned: Option<usize> },
    /// None is: whatever lets the frame go on will wake it.
    Blocked,
}

impl Parts {
    pub(super) fn of<'a>(mut threads: impl Iterator<Item = &'a Branch> + Clone) -> Self {
        match threads.clone().all(Branch::is_blocked) {
            true => Self::Blocked,
            false => Self::Running {
                pinned: threads.find_map(Branch::redeeming),
            },
        }
    }
}

/// One stretch of having nothing to do.
#[derive(Default)]
pub(super) struct Idle {
    has_spun: bool,
    slept: Duration,
}

impl Idle {
    pub(super) fn without_spin() -> Self {
        Self {
            has_spun: true,
            ..Self::default()
        }
    }

    /// Polls `worth_a_look` for a while, unless an earlier call has done so in vain.
    pub(super) fn spin(&mut self, worth_a_look: impl FnMut() -> bool) -> bool {
        self.has_spun = self.has_spun || !spin_for(SPIN, worth_a_look);
        !self.has_spun
    }

    /// Sleeps until `signal` is set, or it is time to look again. `block` does the blocking.
    pub(super) fn sleep(
        &mut self,
        device: DeviceRef,
        signal: Arc<Signal>,
        parts: Parts,
        block: impl FnOnce(Wait),
    ) {
        let wait = Wait::new(device.id(), signal, Mode::Fork);
        context::with_forker(context::worker_device(), |forker| match (forker, parts) {
            (None, _) => block(wait),
            // The parts may be waiting for a task that only this worker may run.
            (Some(forker), Parts::Blocked) => match forker.take_pinned(&wait.signal) {
                Some(ticket) => ticket.redeem(false),
                None => block(wait),
            },
            (Some(forker), Parts::Running { pinned }) => {
                if let Some(ticket) = pinned.and_then(|scope| forker.take_pinned_of(scope)) {
                    return ticket.redeem(false);
                }
                let nap = (self.slept / NAP_DIVISOR).clamp(SPIN, LONGEST_NAP);
                let deadline = Some(Instant::now() + nap);
                self.slept += nap;
                if self.slept < BLOCK_AFTER {
                    return wait.signal.park(deadline);
                }
                forker.set_polling(true);
                block(Wait { deadline, ..wait });
                forker.set_polling(false);
            }
        });
    }
}

pub(super) fn block_for_forks(wait: Wait) {
    DeviceRef::from_id(wait.device)
        .block(&wait)
        .expect("a wait for forks cannot fail");
}

/// Returns once the thief has finished, running the stolen half's own forks meanwhile.
pub(crate) fn wait_for_thief(owner: &Forker, theft: &Theft) {
    probe!(let _pause = crate::probe::pause());
    let device = DeviceRef::from_id(context::worker_device());
    let mut idle = Idle::default();
    while !(theft.is_done() || spin_for(STEAL_BACK_AFTER, || theft.is_done())) {
        let Some(thief) = theft.thief() else { return };
        if let Some(descendant) = thief.has_work().then(|| theft.steal_back(owner)).flatten() {
            device.with_task_stack(|| descendant.run(owner));
            idle = Idle::default();
        } else if !idle.spin(|| theft.is_done() || thief.has_work()) {
            let signal = Signal::new(1);
            let parts = Parts::of(std::iter::once(&thief));
            if theft.wake_when_done(&signal) {
                idle.sleep(device, signal, parts, block_for_forks);
            }
        }
    }
}
