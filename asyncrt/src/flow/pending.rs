//! The inputs that a blocking call still lacks, and sleeping until they are ready.

use std::task::{Wake, Waker};

use smallvec::SmallVec;

use super::inputs::Inputs;
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::{Mode, Signal, Wait};
use crate::sync::{Arc, Instant};
use crate::value::{AnyAsyncValueRef, Subscription};

/// A waker that counts one of a signal's events.
struct CountDown(Arc<Signal>);

impl Wake for CountDown {
    fn wake(self: Arc<Self>) {
        self.0.count_down();
    }
}

pub(super) type Pending<'a> = SmallVec<[&'a AnyAsyncValueRef; 4]>;

pub(super) fn pending(inputs: &(impl Inputs + ?Sized)) -> Pending<'_> {
    let mut pending = Pending::new();
    inputs.visit(&mut |input, _| {
        if !input.is_ready() {
            pending.push(input);
        }
    });
    pending
}

impl DeviceRef {
    /// Returns whether all are ready, which only a deadline can prevent.
    pub(super) fn block_for(
        self,
        mut pending: Pending<'_>,
        mode: Mode,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let mut all_ready = || {
            while pending.last().is_some_and(|input| input.is_ready()) {
                pending.pop();
            }
            pending.is_empty()
        };
        if all_ready() || (mode == Mode::Value && self.spin_until(all_ready)) {
            return Ok(true);
        }
        let wait = Wait {
            deadline,
            ..Wait::new(self.id(), Signal::new(pending.len()), mode)
        };
        let waker = Waker::from(Arc::new(CountDown(wait.signal.clone())));
        let subscribe = |input: &&AnyAsyncValueRef| input.subscribe(waker.clone());
        let _subscriptions: SmallVec<[Subscription; 4]> = pending.iter().map(subscribe).collect();
        self.block(&wait)?;
        Ok(pending.iter().all(|input| input.is_ready()))
    }
}
