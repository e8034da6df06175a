//! Inputs, and perhaps a timer, of which any one may decide a result.

use std::mem;
use std::time::Duration;

use smallvec::SmallVec;

use super::split::HandleList;
use super::unwanted::{self, Consumer};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, ErrorKind, Result};
use crate::pool::{Alarm, OnDue, Urgency, context, observer};
use crate::sync::{Arc, Mutex, MutexGuard};
use crate::task::{Runnable, catch};
use crate::value::waiters::{Relay, relay_waker};
use crate::value::{AnyAsyncValueRef, Receiver, Unresolved};

/// The producer of a value that needs all of the inputs.
pub(super) trait Join: Send {
    /// A value that nothing but `finish` or a drop completes.
    fn result(&self) -> &AnyAsyncValueRef;

    /// Called in a task, with the inputs in their order, or else with the error that came first.
    fn finish(self: Box<Self>, inputs: Result<HandleList>);
}

pub(super) enum Finish {
    /// Any input wins, and the result stands for it.
    First(Unresolved),
    /// Only an error wins.
    FailFast(Box<dyn Join>),
}

enum Input {
    Pending(Receiver<AnyAsyncValueRef>),
    Ready(AnyAsyncValueRef),
}

enum Limit {
    None,
    BeingSet,
    Set(Alarm),
}

struct Running {
    inputs: SmallVec<[Input; 1]>,
    missing: usize,
    winner: Option<usize>,
    limit: Limit,
    finish: Finish,
}

enum Stage {
    /// The inputs that have arrived while the others were being subscribed to.
    Starting(Vec<usize>),
    Running(Running),
    Over,
}

pub(super) struct Race {
    device: DeviceRef,
    stage: Mutex<Stage>,
}

impl Race {
    pub(super) fn start(
        device: DeviceRef,
        handles: impl IntoIterator<Item = AnyAsyncValueRef>,
        finish: Finish,
        limit: Option<Duration>,
    ) {
        let stage = Mutex::new(Stage::Starting(Vec::new()));
        let race = Arc::new(Self { device, stage });
        if let Finish::First(result) = &finish {
            unwanted::watch(result.value().address(), &race);
        }
        let mut ready = Vec::new();
        let subscribe = |(position, handle)| {
            Receiver::new(handle, &relay_waker(race.clone(), position)).map_or_else(
                |handle| {
                    ready.push(position);
                    Input::Ready(handle)
                },
                Input::Pending,
            )
        };
        let inputs: SmallVec<_> = handles.into_iter().enumerate().map(subscribe).collect();
        let running = Running {
            missing: inputs.len(),
            winner: None,
            inputs,
            limit: limit.map_or(Limit::None, |_| Limit::BeingSet),
            finish,
        };
        let mut stage = race.stage.lock();
        if let Stage::Starting(early) = mem::replace(&mut *stage, Stage::Running(running)) {
            ready.extend(early);
        }
        race.count(stage, &ready);
        if let Some(limit) = limit {
            race.set_limit(limit);
        }
    }

    /// Counts inputs as ready, and has the race finished if that decides it.
    fn count(self: &Arc<Self>, mut stage: MutexGuard<'_, Stage>, positions: &[usize]) {
        let running = match &mut *stage {
            Stage::Starting(early) => return early.extend(positions),
            Stage::Running(running) if running.winner.is_none() => running,
            _ => return,
        };
        let any_wins = matches!(running.finish, Finish::First(_));
        let mut arrivals = positions.iter().copied();
        running.winner =
            arrivals.find(|&position| running.receive(position).is_error() || any_wins);
        if running.winner.is_none() && running.missing > 0 {
            return;
        }
        drop(stage);
        // Finishing here, inside an input's completion, would make a chain of races recurse.
        let this = self.clone();
        let task = Runnable::new(move || {
            if let Some(running) = this.end(this.stage.lock()) {
                running.finish(None);
            }
        });
        self.device.submit(task, Urgency::Next);
    }

    /// Takes the race out of everyone else's hands, if it is running.
    fn end(&self, mut stage: MutexGuard<'_, Stage>) -> Option<Running> {
        let Stage::Running(running) = mem::replace(&mut *stage, Stage::Over) else {
            return None;
        };
        drop(stage);
        if let Finish::First(result) = &running.finish {
            unwanted::forget(result.value().address());
        }
        Some(running)
    }

    fn set_limit(self: Arc<Self>, limit: Duration) {
        let expire = Box::new(Expire(self.clone(), limit));
        let Some(alarm) = self.device.set_timer(limit, expire) else {
            return;
        };
        if let Stage::Running(running) = &mut *self.stage.lock()
            && let Limit::BeingSet = running.limit
        {
            return running.limit = Limit::Set(alarm);
        }
        alarm.cancel();
    }

    /// The timer has fired, has been lifted, or could not be set.
    fn expire(&self, turn: Result<()>, limit: Duration) {
        let mut stage = self.stage.lock();
        let Stage::Running(running) = &mut *stage else {
            return;
        };
        running.limit = Limit::None;
        let error = match turn {
            Ok(()) => {
                let message = format!("the value was not ready within {limit:?}");
                Diagnostic::of_kind(ErrorKind::TimedOut, message)
            }
            Err(lifted) if lifted.kind() == ErrorKind::Cancelled => {
                drop(stage);
                return unwanted::check(self);
            }
            Err(refusal) => refusal,
        };
        if let Some(running) = self.end(stage) {
            running.finish(Some(error));
        }
    }
}

/// The timer of a race's limit.
struct Expire(Arc<Race>, Duration);

impl OnDue for Expire {
    fn call(self: Box<Self>, turn: Result<()>) {
        self.0.expire(turn, self.1);
    }

    // No race takes the timers' lock under its own.
    fn is_unwanted(&self) -> bool {
        self.0.stage.lock().is_unwanted()
    }
}

#[allow(unsafe_code)]
// SAFETY: the result's producer is an `Unresolved`, or the promise of a `Joining`, which is the one
// `Join` that there is. It stays in `Running` until `end`,
// which has three callers. The task of `count` needs a winner or the last arrival, and if `count`
// wakers are waiting and as many inputs are missing, no arrival is under way. `expire` needs a timer,
// and a race that has `Limit::None` never gets one. `leave_if_unwanted` finds the handle, which is
// made under the lock that it checks under.
unsafe impl Relay for Race {
    fn arrive(self: Arc<Self>, position: usize) {
        // Whoever completed the input has not read it.
        observer::unobserved(|| self.count(self.stage.lock(), &[position]));
    }

    fn result_behind(&self, count: usize) -> Option<AnyAsyncValueRef> {
        let Stage::Running(running) = &*self.stage.lock() else {
            return None;
        };
        let result = match &running.finish {
            Finish::First(result) => result.value(),
            Finish::FailFast(join) => join.result(),
        };
        let is_undecided = running.winner.is_none() && matches!(running.limit, Limit::None);
        (is_undecided && running.missing == count).then(|| result.clone())
    }
}

impl Consumer for Race {
    fn leave_if_unwanted(&self, left: &mut Vec<usize>) {
        let stage = self.stage.lock();
        if stage.is_unwanted()
            && let Some(running) = self.end(stage)
        {
            running.limit.lift();
            // An input that arrives just now is dropped here, and its payload's drop may panic.
            for input in running.inputs {
                if let Input::Pending(receiver) = &input {
                    left.push(receiver.address());
                }
                context::contain(|| drop(input));
            }
        }
    }
}

impl Stage {
    /// One that has a winner is left to its task, which may drop a payload.
    fn is_unwanted(&self) -> bool {
        let Self::Running(Running { finish, winner, .. }) = self else {
            return false;
        };
        winner.is_none() && matches!(finish, Finish::First(result) if result.is_unobserved())
    }
}

impl Running {
    /// Takes in an input that is ready, or whose waker has been woken.
    fn receive(&mut self, position: usize) -> &AnyAsyncValueRef {
        self.missing -= 1;
        let input = &mut self.inputs[position];
        if let Input::Pending(receiver) = input {
            *input = Input::Ready(receiver.try_take().expect("it is woken on delivery"));
        }
        input.ready()
    }

    /// Completes the result. An input that has won was in time, whatever the `limit` says.
    fn finish(self, limit: Option<Diagnostic>) {
        // Our task, or the timer that is firing, keeps the device from looking quiet.
        self.limit.lift();
        let ready = |input: &Input| input.ready().clone();
        let winner = self.winner.map(|position| self.inputs[position].ready());
        let mut chosen: Result<HandleList> = match (winner, &self.finish, limit) {
            (Some(winner), Finish::First(_), _) => Ok([winner.clone()].into_iter().collect()),
            (Some(failed), Finish::FailFast(_), _) => Err(failed.error()),
            (None, _, Some(error)) => Err(error),
            (None, _, None) => Ok(self.inputs.iter().map(ready).collect()),
        };
        for input in self.inputs {
            if let Err(panic) = catch(|| drop(input)) {
                _ = catch(|| chosen = Err(panic));
            }
        }
        match (self.finish, chosen) {
            (Finish::First(result), Ok(mut winner)) => result.resolve(winner.remove(0)),
            (Finish::First(result), Err(error)) => result.fail(error),
            (Finish::FailFast(join), inputs) => join.finish(inputs),
        }
    }
}

impl Limit {
    fn lift(&self) {
        if let Self::Set(alarm) = self {
            alarm.cancel();
        }
    }
}

impl Input {
    fn ready(&self) -> &AnyAsyncValueRef {
        match self {
            Self::Ready(value) => value,
            Self::Pending(_) => unreachable!("only an input that has arrived is read"),
        }
    }
}
