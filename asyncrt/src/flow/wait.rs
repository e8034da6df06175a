//! Blocking until values are ready.

use std::panic::Location;
use std::task::Waker;
use std::time::Duration;

use super::inputs::{Inputs, outcome};
use super::observer;
use super::pending::{Pending, pending};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::{Mode, Signal, Site, Wait, check_stack, context};
use crate::probe::probe;
use crate::sync::{Instant, start_clock};
use crate::value::Receiver;
#[cfg(any(feature = "profile", feature = "tracing"))]
use crate::value::probes;
use crate::value::{AnyAsyncValueRef, AsyncValueRef};

#[cold]
fn timed_out(limit: Duration, site: Site) -> Diagnostic {
    let message = format!("the awaited values were not ready within {limit:?}");
    Diagnostic::of_kind_at(ErrorKind::TimedOut, message, site)
}

/// The user's line, for the notice that a debug build gives of a hang.
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn site() -> Option<Site> {
    cfg!(debug_assertions).then_some(Location::caller())
}

/// Runs the part of a call that may run other tasks. If a future made the call, its observer hears
/// nothing of those, but does hear of the call's own failure.
#[inline]
fn blocking<R>(f: impl FnOnce() -> Result<R>) -> Result<R> {
    let result = check_stack().and_then(|()| observer::unobserved(f));
    result.inspect_err(observer::met)
}

#[inline]
fn took(inputs: &(impl Inputs + ?Sized)) {
    if observer::is_observed() {
        inputs.visit(&mut |input, _| observer::took(input));
    }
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
    /// # When it is safe
    ///
    /// From outside the device's tasks, it is safe on any device, as long as the caller holds no lock
    /// that a task takes.
    ///
    /// Inside a task, an input that comes straight from `spawn` and has not started runs as if it had
    /// been called, with the whole stack that [`stack_size`](crate::DeviceBuilder::stack_size)
    /// promises. So waiting for one's own spawns is safe on any device and to any depth, even under a
    /// lock that they do not take. For other inputs it depends on the device:
    ///
    /// | Device | While the task waits | What can go wrong |
    /// |---|---|---|
    /// | a pool, or seeded | A spare thread takes its place. No unrelated task runs on its stack. | Past [`max_spare_threads`](crate::DeviceBuilder::max_spare_threads) it blocks without one, and the threads can run out. |
    /// | a host's pool | Its thread is blocked. | The host's threads can run out. |
    /// | single-threaded or closed | Other tasks run on top of it. | One of them takes a lock that it holds, which deadlocks; or waits for it, which fails. |
    ///
    /// A continuation or a future has none of these limits.
    ///
    /// A borrowed handle keeps its value from being abandoned. Where a producer may vanish, use a
    /// [`promise`](AsyncValueRef::promise) or [`wait_owned`](Self::wait_owned).
    ///
    /// # Errors
    /// - The first error among the inputs, by position.
    /// - [`Limit`](ErrorKind::Limit), once the device has made no progress for 1.5 seconds, if its
    ///   threads have run out, or if this task lies on top of a call that could otherwise go on. The
    ///   work of other devices and of your own threads does not count as progress.
    /// - `Limit` on WebAssembly, if nothing is left to run or the stack cannot hold another call.
    /// - When nothing is queued and every started task is blocked: a panic that the device has kept,
    ///   or, inside a task of a device that is shutting down, [`Cancelled`](ErrorKind::Cancelled).
    ///   The inputs stay pending.
    ///
    /// A wait for a value that nobody completes never returns. After some seconds a debug build says
    /// so on stderr, once for each device, with the source lines of its waits.
    #[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
    pub fn wait<I: Inputs + ?Sized>(self, inputs: &I) -> Result<I::Values<'_>> {
        probe!(let _waiting = probes::waiting(self, inputs));
        self.wait_for(pending(inputs), Mode::Value, site())?;
        took(inputs);
        probe!(probes::consumed(self, inputs));
        outcome(inputs)
    }

    /// As [`wait`](Self::wait), for at most `limit`. It never runs an input's task on the caller's
    /// stack, except that a single-threaded or closed device does, and may then overrun.
    ///
    /// `wasm32-unknown-unknown` has no clock. There the time is up as soon as nothing is left to run, and
    /// a task counts as a few microseconds.
    ///
    /// # Errors
    /// As for `wait`, or [`TimedOut`](ErrorKind::TimedOut).
    #[track_caller]
    pub fn wait_timeout<I: Inputs + ?Sized>(
        self,
        inputs: &I,
        limit: Duration,
    ) -> Result<I::Values<'_>> {
        probe!(let _waiting = probes::waiting(self, inputs));
        start_clock();
        let deadline = Instant::now().checked_add(limit);
        let (caller, endless) = (Location::caller(), site().filter(|_| deadline.is_none()));
        let block = || self.block_for(pending(inputs), Mode::Value, deadline);
        blocking(|| match context::blocking_at(endless, block)? {
            true => Ok(()),
            false => Err(timed_out(limit, caller)),
        })?;
        took(inputs);
        probe!(probes::consumed(self, inputs));
        outcome(inputs)
    }

    /// As [`wait`](Self::wait), but gives up the handle and moves the payload out.
    ///
    /// # Errors
    /// As for `wait`, or [`Shared`](ErrorKind::Shared) if the value is not unique once it is ready.
    #[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
    pub fn wait_owned<T: Send + Sync + 'static>(self, value: AsyncValueRef<T>) -> Result<T> {
        probe!(let _waiting = probes::waiting(self, &value));
        let site = site();
        let value = blocking(|| self.receive(value, site))?;
        observer::took(value.as_any());
        probe!(value.as_any().note_consumed());
        value.into_payload()
    }

    /// Gives up a handle, and blocks until it can have one to the ready value.
    fn receive<T: Send + Sync + 'static>(
        self,
        value: AsyncValueRef<T>,
        site: Option<Site>,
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
                    context::blocking_at(site, || self.block(&wait))?;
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
    #[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
    pub fn donate_until<I: Inputs + ?Sized>(self, inputs: &I) -> Result<I::Values<'_>> {
        probe!(let _waiting = probes::waiting(self, inputs));
        self.wait_for(pending(inputs), Mode::Donate, site())?;
        took(inputs);
        probe!(probes::consumed(self, inputs));
        outcome(inputs)
    }

    fn wait_for(self, mut pending: Pending<'_>, mode: Mode, site: Option<Site>) -> Result<()> {
        if pending.is_empty() {
            return Ok(());
        }
        blocking(|| {
            self.run_unstarted(&mut pending);
            context::blocking_at(site, || self.block_for(pending, mode, None)).map(drop)
        })
    }

    /// Inside one of this device's tasks, runs those of `inputs` that are spawned and not started.
    fn run_unstarted(self, inputs: &mut [&AnyAsyncValueRef]) {
        let allowed = context::running() == Some(self.id())
            && (context::with_frame(|top| top.is_some_and(|frame| frame.device == self.id()))
                || !self.is_open());
        if !allowed {
            return;
        }
        self.shuffle(inputs);
        let ours = inputs.iter().filter(|input| input.device() == self);
        let run = |input: &&&AnyAsyncValueRef| {
            context::let_outside_work_start();
            input.run_unstarted()
        };
        if self.with_task_stack(|| ours.filter(run).count()) > 0 {
            self.drop_spent_tasks();
        }
    }
}
