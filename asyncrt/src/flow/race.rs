//! Joins that need not wait for every input: one that fails as soon as any input does, and one that
//! takes the first to be ready.

use std::mem;
use std::task::{Wake, Waker};

use super::inputs::{Inputs, apply};
use super::split::HandleList;
use super::unwanted::{self, Relay};
use crate::device::DeviceRef;
use crate::diagnostic::{Diagnostic, Result, unless_failed};
use crate::pool::{Urgency, context};
use crate::probe::probe;
use crate::sync::{Arc, Mutex};
use crate::task::{Runnable, boxed_if_large, catch};
use crate::value::{AnyAsyncValueRef, AsyncValueRef, Receiver, Unresolved};

impl DeviceRef {
    /// As [`spawn_after`](Self::spawn_after), but fails as soon as any input does.
    ///
    /// The error is the first in time, not by position, so which one it is can differ from run to
    /// run. The other inputs' work goes on, and the join lets go of them.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let device = CpuDevice::new()?;
    /// let (_promise, slow) = AsyncValueRef::<u32>::promise(&device);
    /// let broken = device.try_spawn::<u32>(|| Err("no such file".into()));
    /// let sum = device.spawn_after_fail_fast((slow, broken), |(a, b)| a + b);
    /// assert_eq!(device.wait(&sum).unwrap_err().message(), "no such file");
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_after_fail_fast<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> R + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        let f = Box::new(f);
        self.try_spawn_after_fail_fast(inputs, |values| Ok(f(values)))
    }

    /// As [`spawn_after_fail_fast`](Self::spawn_after_fail_fast), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_after_fail_fast<I, R>(
        self,
        inputs: I,
        f: impl FnOnce(I::Values<'_>) -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R>
    where
        I: Inputs + Send + 'static,
        R: Send + Sync + 'static,
    {
        let (promise, value) = AsyncValueRef::promise(self);
        probe!(let task = crate::value::probes::producer(&value));
        let mut handles = HandleList::new();
        let shape = inputs.split(&mut handles);
        let finish: Compute = boxed_if_large!(f, shape, promise => Box::new(move |outcome: Result<Outcome>| {
            let compute = |ready: HandleList| {
                let inputs = I::rejoin(shape, &mut ready.into_iter());
                probe!(crate::value::probes::consumed(self, &inputs));
                apply(inputs, f)
            };
            let ready = outcome.and_then(|outcome| match outcome {
                Outcome::Won(failed) => Err(failed.error()),
                Outcome::AllReady(ready) => Ok(ready),
            });
            promise.complete(catch(|| unless_failed(ready, compute)).and_then(|result| result));
        }) as Compute);
        probe!(let finish: Compute = match task {
            Some(mut task) => Box::new(move |outcome| task.run(|| finish(outcome))),
            None => finish,
        });
        Race::start(self, handles, Finish::FailFast(finish));
        value
    }

    /// A value with the outcome of whichever of `values` is ready first, be that a payload or an
    /// error. Of those that are ready already, the first by position wins.
    ///
    /// The others' work goes on, and the race lets go of them before its result is ready. To learn
    /// which one won, [`map`](AsyncValueRef::map) each to a payload that says so. With no values,
    /// the result is an error.
    ///
    /// ```
    /// use asyncrt::{AsyncValueRef, CpuDevice};
    ///
    /// let device = CpuDevice::new()?;
    /// let (_promise, from_cache) = AsyncValueRef::<u32>::promise(&device);
    /// let compiled = device.spawn(|| 7);
    /// assert_eq!(*device.wait(&device.first_ready([from_cache, compiled]))?, 7);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn first_ready<T: Send + Sync + 'static>(
        self,
        values: impl IntoIterator<Item = AsyncValueRef<T>>,
    ) -> AsyncValueRef<T> {
        let handles: HandleList = values.into_iter().map(Into::into).collect();
        if handles.is_empty() {
            let error = Diagnostic::new("`first_ready` was given no values");
            return AsyncValueRef::create_error(self, error);
        }
        let (producer, value) = Unresolved::new(self);
        Race::start(self, handles, Finish::First(producer));
        value
    }
}

enum Outcome {
    Won(AnyAsyncValueRef),
    /// No input won. They are in their order.
    AllReady(HandleList),
}

/// Called once, in a task. The error is a panic in the drop of an input that lost.
type Compute = Box<dyn FnOnce(Result<Outcome>) + Send>;

enum Finish {
    /// Any input wins, and the result stands for it.
    First(Unresolved),
    /// Only an error wins.
    FailFast(Compute),
}

enum Input {
    Pending(Receiver<AnyAsyncValueRef>),
    Ready(AnyAsyncValueRef),
}

struct Running {
    inputs: Vec<Input>,
    missing: usize,
    finish: Finish,
}

enum Stage {
    /// The inputs that have arrived while the others were being subscribed to.
    Starting(Vec<usize>),
    Running(Running),
    Over,
}

struct Race {
    device: DeviceRef,
    stage: Mutex<Stage>,
}

/// The waker of one input, by its position.
struct Arrival(Arc<Race>, usize);

impl Wake for Arrival {
    fn wake(self: Arc<Self>) {
        self.0.arrive([self.1], None);
    }
}

impl Race {
    fn start(device: DeviceRef, handles: HandleList, finish: Finish) {
        let stage = Mutex::new(Stage::Starting(Vec::new()));
        let race = Arc::new(Self { device, stage });
        if let Finish::First(_) = finish {
            unwanted::watch(&race);
        }
        let mut ready = Vec::new();
        let subscribe = |(position, handle)| {
            let waker = Waker::from(Arc::new(Arrival(race.clone(), position)));
            Receiver::new(handle, &waker).map_or_else(
                |handle| {
                    ready.push(position);
                    Input::Ready(handle)
                },
                Input::Pending,
            )
        };
        let inputs: Vec<_> = handles.into_iter().enumerate().map(subscribe).collect();
        let running = Running {
            missing: inputs.len(),
            inputs,
            finish,
        };
        race.arrive(ready, Some(running));
    }

    /// Counts inputs as ready, after starting the race if given `start`, and ends it if it is decided.
    fn arrive(&self, positions: impl IntoIterator<Item = usize>, start: Option<Running>) {
        let mut stage = self.stage.lock();
        let early = match start.map(|start| mem::replace(&mut *stage, Stage::Running(start))) {
            Some(Stage::Starting(early)) => early,
            _ => Vec::new(),
        };
        let running = match &mut *stage {
            Stage::Starting(early) => return early.extend(positions),
            Stage::Running(running) => running,
            Stage::Over => return,
        };
        let mut arrivals = positions.into_iter().chain(early);
        let any_wins = matches!(running.finish, Finish::First(_));
        let winner = arrivals.find(|&position| running.receive(position).is_error() || any_wins);
        if winner.is_none() && running.missing > 0 {
            return;
        }
        let Stage::Running(running) = mem::replace(&mut *stage, Stage::Over) else {
            unreachable!("it was running, and we hold the lock");
        };
        drop(stage);
        if any_wins {
            unwanted::forget(self);
        }
        // Finishing here, inside an input's completion, would make a chain of races recurse.
        let task = Runnable::new(move || running.finish(winner));
        self.device.submit(task, Urgency::Next);
    }
}

impl Relay for Race {
    fn leave_if_unwanted(&self) {
        let mut stage = self.stage.lock();
        if let Stage::Running(running) = &*stage
            && matches!(&running.finish, Finish::First(result) if result.is_unobserved())
        {
            let over = mem::replace(&mut *stage, Stage::Over);
            drop(stage);
            unwanted::forget(self);
            // An input that arrives just now is dropped here, and its payload's drop may panic.
            if let Stage::Running(running) = over {
                for input in running.inputs {
                    context::contain(|| drop(input));
                }
            }
        }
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

    fn finish(self, winner: Option<usize>) {
        let ready = |input: &Input| input.ready().clone();
        let mut outcome = Ok(match winner {
            Some(position) => Outcome::Won(ready(&self.inputs[position])),
            None => Outcome::AllReady(self.inputs.iter().map(ready).collect()),
        });
        for input in self.inputs {
            if let Err(panic) = catch(|| drop(input)) {
                _ = catch(|| outcome = Err(panic));
            }
        }
        match (self.finish, outcome) {
            (Finish::FailFast(compute), outcome) => compute(outcome),
            (Finish::First(result), Ok(Outcome::Won(winner))) => result.resolve(winner),
            (Finish::First(result), Err(panic)) => result.fail(panic),
            (Finish::First(_), Ok(Outcome::AllReady(_))) => unreachable!("any input wins"),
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
