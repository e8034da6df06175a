//! A stolen fork: how its owner waits for the thief, and helps it meanwhile.

use std::time::{Duration, Instant};

use super::forks::{ForkStack, Forker};
use super::{Mode, Signal, Wait, block, context};
use crate::probe::probe;
use crate::sync::{Arc, Mutex, spin_for};

/// How long an owner spins for its thief, and the bounds of the naps that it takes after that.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// What a thief leaves in the fork's slot.
pub(super) struct Theft {
    thief: Arc<ForkStack>,
    /// While the stolen fork runs, every fork on the thief's stack from here up descends from it.
    depth: usize,
    /// Held to set `done`, and by the owner to steal back, so that it never takes later work.
    running: Mutex<()>,
    done: Arc<Signal>,
}

impl Theft {
    pub(super) fn new(thief: Arc<ForkStack>, depth: usize) -> Arc<Self> {
        Arc::new(Self {
            thief,
            depth,
            running: Mutex::new(()),
            done: Signal::new(1),
        })
    }

    pub(super) fn finish(&self) {
        let _running = self.running.lock();
        self.done.set();
    }

    /// Returns once the thief has finished, running the stolen fork's own forks meanwhile.
    pub(super) fn help(&self, owner: &Forker) {
        probe!(let _pause = crate::probe::pause());
        let mut nap = SPIN;
        while !self.done.is_set() {
            let running = self.running.lock();
            let descendant = if self.done.is_set() {
                None
            } else {
                owner.steal(&self.thief, self.depth)
            };
            drop(running);
            let worth_a_look = || self.done.is_set() || self.thief.offers_from(self.depth);
            if let Some(descendant) = descendant {
                descendant.run();
                nap = SPIN;
            } else if nap == SPIN && spin_for(SPIN, worth_a_look) {
                continue;
            } else if self.thief.is_blocked() {
                // The thief may stay blocked for long, and the device must know that we are too.
                let wait = Wait::new(context::worker_device(), self.done.clone(), Mode::Fork);
                block(&wait, || None).expect("a wait for forks cannot fail");
            } else {
                self.done.park(Some(Instant::now() + nap));
                nap = LONGEST_NAP.min(nap * 2);
            }
        }
    }
}
