//! Blocking until values are ready.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::inputs::{Inputs, outcome};
use super::pending::{Pending, pending};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::{Mode, Signal, Wait, context};
use crate::probe::probe;
#[cfg(any(feature = "profile", feature = "tracing"))]
use crate::value::hooked;
use crate::value::raw::Receiver;
use crate::value::{AnyAsyncValueRef, AsyncValueRef};

#[cold]
fn timed_out(limit: Duration) -> Diagnostic {
    let message = format!("the awaited values were not ready within {limit:?}");
    Diagnostic::of_kind(ErrorKind::TimedOut, message)
}

impl DeviceRef {
    /// Blocks until all of `inputs` are ready, and returns their payloads.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let (a, b) = (device.spawn(|| 1), device.spawn(|| "one"));
    /// assert_eq!(device.wait(&(&a, &b))?, (&1, &"one"));
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Inside a task
    ///
    /// A waiting task never runs unrelated work on its stack. An input that comes straight from
    /// `spawn` and has not started runs as if it had been called, while half the stack is free. For
    /// the others, a spare thread takes the worker's place. So a task may wait for its own spawns
    /// while it holds a lock that they do not take. A single-threaded or closed device has no spare
    /// threads, and does run other work while it waits.
    ///
    /// A borrowed handle keeps its value from being abandoned. Where a producer may vanish, use a
    /// [`promise`](AsyncValueRef::promise) or [`wait_owned`](Self::wait_owned).
    ///
    /// # Errors
    /// - The first error among the inputs, by position.
    /// - [`Limit`](ErrorKind::Limit), if a spare thread was needed and none could be had.
    /// - When nothing is queued and every started task is blocked: a panic that the device has kept,
    ///   or, inside a task of a device that is shutting down, [`Cancelled`](ErrorKind::Cancelled).
    ///   The inputs stay pending.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn wait<I: Inputs + ?Sized>(self, inputs: &I) -> Result<I::Values<'_>> {
        probe!(let _waiting = hooked::waiting(self, inputs));
        self.wait_for(pending(inputs), Mode::Value)?;
        probe!(hooked::consumed(self, inputs));
        outcome(inputs)
    }

    /// As [`wait`](Self::wait), for at most `limit`. It never runs an input's task on the caller's
    /// stack, except that a single-threaded or closed device does, and may then overrun.
    ///
    /// # Errors
    /// As for `wait`, or [`TimedOut`](ErrorKind::TimedOut).
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn wait_timeout<I: Inputs + ?Sized>(
        self,
        inputs: &I,
        limit: Duration,
    ) -> Result<I::Values<'_>> {
        probe!(let _waiting = hooked::waiting(self, inputs));
        if !self.block_for(
            pending(inputs),
            Mode::Value,
            Instant::now().checked_add(limit),
        )? {
            return Err(timed_out(limit));
        }
        probe!(hooked::consumed(self, inputs));
        outcome(inputs)
    }

    /// As [`wait`](Self::wait), but gives up the handle and moves the payload out.
    ///
    /// # Errors
    /// As for `wait`, or [`Shared`](ErrorKind::Shared) if the value is not unique once it is ready.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn wait_owned<T: Send + Sync + 'static>(self, value: AsyncValueRef<T>) -> Result<T> {
        probe!(let _waiting = hooked::waiting(self, &value));
        let value = self.receive(value)?;
        probe!(value.as_any().note_consumed());
        value.into_payload()
    }

    /// Gives up a handle, and blocks until it can have one to the ready value.
    fn receive<T: Send + Sync + 'static>(
        self,
        value: AsyncValueRef<T>,
    ) -> Result<AsyncValueRef<T>> {
        if !value.is_ready() {
            self.run_unstarted(&mut [value.as_any()]);
        }
        if self.spin_until(|| value.is_ready()) {
            return Ok(value);
        }
        let wait = Wait::new(self.id(), Signal::new(1), Mode::Value);
        Ok(
            match Receiver::new(value, &Waker::from(wait.signal.clone())) {
                Err(ready) => ready,
                Ok(mut receiver) => {
                    self.block(&wait)?;
                    receiver
                        .try_take()
                        .expect("the signal is set only on delivery")
                }
            },
        )
    }

    /// As [`wait`](Self::wait), but the calling thread works for the device meanwhile, like one
    /// more worker.
    ///
    /// That runs any task on the caller's stack, and the call returns only between tasks. So hold
    /// no lock that a task may take, here or in a `join` that this call is part of. On a seeded device or a host's pool, this is `wait`.
    ///
    /// # Errors
    /// As for `wait`.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn donate_until<I: Inputs + ?Sized>(self, inputs: &I) -> Result<I::Values<'_>> {
        probe!(let _waiting = hooked::waiting(self, inputs));
        self.wait_for(pending(inputs), Mode::Donate)?;
        probe!(hooked::consumed(self, inputs));
        outcome(inputs)
    }

    fn wait_for(self, mut pending: Pending<'_>, mode: Mode) -> Result<()> {
        if !pending.is_empty() {
            self.run_unstarted(&mut pending);
            self.block_for(pending, mode, None)?;
        }
        Ok(())
    }

    /// Inside one of this device's tasks, runs those of `inputs` that are spawned and not started.
    fn run_unstarted(self, inputs: &mut [&AnyAsyncValueRef]) {
        let allowed = context::running() == Some(self.id())
            && context::with_frame(|frame| match frame {
                Some(frame) if frame.device == self.id() => {
                    context::stack_position() > frame.stack_floor
                }
                _ => !self.is_open(),
            });
        if !allowed {
            return;
        }
        self.shuffle(inputs);
        let ours = inputs.iter().filter(|input| input.device() == self);
        if ours.filter(|input| input.run_unstarted()).count() > 0 {
            self.drop_spent_tasks();
        }
    }
}
