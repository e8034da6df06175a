//! Awaiting values on any executor, and running futures on a device.

use std::ops::Deref;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::observer::{self, Await, Outermost};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::{Mode, Signal, Wait};
use crate::probe::probe;
use crate::task::{Runnable, by_size};
use crate::value::{AsyncValueRef, Receiver, nodes};

/// A handle to a value that is known to be available, as `.await` gives it. It derefs to the payload.
pub struct Available<T>(AsyncValueRef<T>);

impl<T> Available<T> {
    /// The plain handle.
    #[must_use]
    pub fn into_inner(self) -> AsyncValueRef<T> {
        self.0
    }
}

impl<T: Send + Sync + 'static> Deref for Available<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.get()
    }
}

impl<T> Clone for Available<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Available<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Available").field(&self.0).finish()
    }
}

/// The future of a value. It works on any executor.
///
/// Once polled, it is a consumer like any other and does not keep a pending value alive.
///
/// Inside a future that runs on a device, it can yield once even though the value is ready: to let
/// other work run after many such awaits in a row, or because the future has been cancelled.
#[must_use = "futures do nothing unless awaited"]
pub struct ValueFuture<T: Send + Sync + 'static>(Stage<T>);

enum Stage<T: Send + Sync + 'static> {
    Unpolled(AsyncValueRef<T>),
    /// It never yields twice, so an executor that is nested in one poll of ours gets on.
    Yielded(AsyncValueRef<T>),
    Waiting(Receiver<AsyncValueRef<T>>, Await),
    Done,
}

impl<T: Send + Sync + 'static> Future for ValueFuture<T> {
    type Output = Result<Available<T>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let value = match &mut self.0 {
            Stage::Waiting(receiver, wait) => match receiver.poll(cx.waker()) {
                Poll::Ready(value) => value,
                Poll::Pending => return wait.suspend(),
            },
            stage => match mem::replace(stage, Stage::Done) {
                Stage::Unpolled(value) => {
                    let mut wait = Await::new(value.as_any());
                    match Receiver::new(value, cx.waker()) {
                        Ok(receiver) => {
                            probe!(receiver.note_awaited());
                            let pending = wait.suspend();
                            *stage = Stage::Waiting(receiver, wait);
                            return pending;
                        }
                        Err(ready) if observer::must_yield(cx.waker()) => {
                            *stage = Stage::Yielded(ready);
                            cx.waker().wake_by_ref();
                            return Poll::Pending;
                        }
                        Err(ready) => ready,
                    }
                }
                Stage::Yielded(value) => value,
                _ => panic!(
                    "a value's future was polled after it had completed; await a clone of the handle"
                ),
            },
        };
        self.0 = Stage::Done;
        probe!(value.as_any().note_consumed());
        observer::took(value.as_any());
        Poll::Ready(match value.diagnostic() {
            Some(error) => Err(error.clone()),
            None => Ok(Available(value)),
        })
    }
}

impl<T: Send + Sync + 'static> fmt::Debug for ValueFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = match self.0 {
            Stage::Unpolled(_) => "unpolled",
            Stage::Yielded(_) | Stage::Waiting(..) => "waiting",
            Stage::Done => "done",
        };
        f.debug_tuple("ValueFuture").field(&stage).finish()
    }
}

impl<T: Send + Sync + 'static> IntoFuture for AsyncValueRef<T> {
    type Output = Result<Available<T>>;
    type IntoFuture = ValueFuture<T>;

    #[inline]
    fn into_future(self) -> ValueFuture<T> {
        ValueFuture(Stage::Unpolled(self))
    }
}

/// Awaits a clone of the handle. As with any borrowed handle, the original keeps a pending value
/// from being abandoned.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// let six = device.spawn(|| 6);
/// let square = device.spawn_future(async move { Ok(*(&six).await? * *six.await?) });
/// assert_eq!(*device.wait(&square)?, 36);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
impl<T: Send + Sync + 'static> IntoFuture for &AsyncValueRef<T> {
    type Output = Result<Available<T>>;
    type IntoFuture = ValueFuture<T>;

    #[inline]
    fn into_future(self) -> ValueFuture<T> {
        self.clone().into_future()
    }
}

/// Awaits a clone of the handle, as a shared reference does.
impl<T: Send + Sync + 'static> IntoFuture for &mut AsyncValueRef<T> {
    type Output = Result<Available<T>>;
    type IntoFuture = ValueFuture<T>;

    #[inline]
    fn into_future(self) -> ValueFuture<T> {
        self.clone().into_future()
    }
}

impl<T: Send + Sync + 'static> AsyncValueRef<T> {
    /// Awaits the value and moves its payload out.
    ///
    /// # Errors
    /// The value's error, or [`Shared`](crate::ErrorKind::Shared) if it is not unique by then.
    pub async fn take(self) -> Result<T> {
        self.await?.0.into_payload()
    }
}

impl DeviceRef {
    /// Runs `future` on the device, and returns the value that it will give. The future is
    /// dropped, and a large one's memory freed, before the value is ready.
    ///
    /// A panic becomes a [`Panicked`](crate::ErrorKind::Panicked) error. A future that is suspended
    /// with no waker left can never go on, so it is dropped and its value is
    /// [`Abandoned`](crate::ErrorKind::Abandoned). The device has no I/O reactor: leave sockets to
    /// a runtime such as tokio, and have that complete a value.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let six = device.spawn(|| 6);
    /// let answer = device.spawn_future(async move { Ok(*six.await? * 7) });
    /// assert_eq!(*device.block_on(answer)?, 42);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[inline]
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_future<R: Send + Sync + 'static>(
        self,
        future: impl Future<Output = Result<R>> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let site = Location::caller();
        by_size(
            future,
            (),
            |future, ()| self.start_future(site, future),
            |future, ()| self.start_future(site, Box::into_pin(future)),
        )
    }

    #[inline]
    fn start_future<R: Send + Sync + 'static>(
        self,
        _site: &'static Location<'static>,
        future: impl Future<Output = Result<R>> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let future = Outermost { future };
        probe!(if crate::probe::is_on(self) {
            use crate::value::probes::{Made, Polled};
            return crate::probe::run_cold(move || {
                let (receipt, future) = Polled::new(self, _site, future);
                nodes::spawn_future(self, future).note(receipt)
            });
        });
        nodes::spawn_future(self, future)
    }

    /// Polls `future` on the calling thread until it is done, blocking as [`wait`](Self::wait) does.
    ///
    /// It has no way to report an error of its own. So it blocks without a spare thread when none
    /// can be had, and neither a kept panic nor a shutdown interrupts it.
    ///
    /// # Panics
    /// If it seems to hang for lack of a thread, even if a thread outside the device would have woken
    /// it later. In a task of a single-threaded or closed device, that is when a call beneath it could go
    /// on and the device has made no progress for 1.5 seconds. On others, it is when tasks have been
    /// queued for some seconds with every thread blocked and no spare to be had.
    #[cfg_attr(any(feature = "profile", debug_assertions), track_caller)]
    pub fn block_on<F: IntoFuture>(self, future: F) -> F::Output {
        probe!(let _waiting = crate::value::probes::waiting(self, &()));
        let _ambient = self.make_ambient();
        let mut future = pin!(future.into_future());
        let wait = Wait {
            site: super::site(),
            ..Wait::new(self.id(), Signal::new(1), Mode::BlockOn)
        };
        let waker = Waker::from(wait.signal.clone());
        loop {
            let poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(output) = observer::without_budget(poll) {
                return output;
            }
            observer::unobserved(|| {
                if wait.signal.is_set() && !self.runs_unattended() {
                    self.let_queued_tasks_run();
                } else if !self.spin_until(|| wait.signal.is_set())
                    && let Err(stuck) = self.block(&wait)
                {
                    panic!("{stuck}");
                }
            });
            wait.signal.rearm();
        }
    }

    /// A future that yields never blocks, and some devices run tasks only while a thread does.
    fn let_queued_tasks_run(self) {
        let wait = Wait::new(self.id(), Signal::new(1), Mode::Patient);
        let signal = wait.signal.clone();
        self.submit_shared(Runnable::new(move || signal.set()));
        self.block(&wait).expect("a patient wait cannot fail");
    }
}
