//! Awaiting values on any executor, and running futures on a device.

use std::ops::Deref;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::awaits::{Apart, Edge};
use crate::device::DeviceRef;
use crate::diagnostic::Result;
use crate::pool::{Mode, Signal, Wait};
use crate::probe::probe;
use crate::task::Runnable;
use crate::value::raw::Receiver;
use crate::value::{AsyncValueRef, hooked};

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
/// Once polled, it is a consumer like any other and does not keep a pending value alive. Dropping
/// it leaves a small stub on the value until that completes.
#[must_use = "futures do nothing unless awaited"]
pub struct ValueFuture<T: Send + Sync + 'static>(Stage<T>);

enum Stage<T: Send + Sync + 'static> {
    Unpolled(AsyncValueRef<T>),
    Waiting(Receiver<AsyncValueRef<T>>, Option<Box<Edge>>),
    Done,
}

impl<T: Send + Sync + 'static> Future for ValueFuture<T> {
    type Output = Result<Available<T>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let value = match &mut self.0 {
            Stage::Waiting(receiver, edge) => match receiver.poll(cx.waker()) {
                Poll::Ready(value) => value,
                Poll::Pending => return suspend(edge),
            },
            stage => {
                let Stage::Unpolled(value) = mem::replace(stage, Stage::Done) else {
                    panic!(
                        "a value's future was polled after it had completed; await a clone of the handle"
                    );
                };
                let mut edge = Edge::to(value.as_any());
                match Receiver::new(value, cx.waker()) {
                    Err(ready) => ready,
                    Ok(receiver) => {
                        probe!(receiver.note_awaited());
                        let pending = suspend(&mut edge);
                        *stage = Stage::Waiting(receiver, edge);
                        return pending;
                    }
                }
            }
        };
        self.0 = Stage::Done;
        probe!(value.as_any().note_consumed());
        Poll::Ready(match value.diagnostic() {
            Some(error) => Err(error.clone()),
            None => Ok(Available(value)),
        })
    }
}

#[inline(always)]
fn suspend<R>(edge: &mut Option<Box<Edge>>) -> Poll<R> {
    if let Some(edge) = edge {
        edge.suspend();
    }
    Poll::Pending
}

impl<T: Send + Sync + 'static> fmt::Debug for ValueFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = match self.0 {
            Stage::Unpolled(_) => "unpolled",
            Stage::Waiting(..) => "waiting",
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
    /// Runs `future` on the device, and returns the value that it will give. The two share one
    /// block of memory.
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
        hooked::spawn_future(self, (), Apart { future })
    }

    /// Polls `future` on the calling thread until it is done, blocking as [`wait`](Self::wait) does.
    ///
    /// It has no way to report an error of its own. So it blocks without a spare thread when none
    /// can be had, and neither a kept panic nor a shutdown interrupts it.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn block_on<F: IntoFuture>(self, future: F) -> F::Output {
        probe!(let _waiting = hooked::waiting(self, &()));
        let mut future = pin!(Apart {
            future: future.into_future()
        });
        let wait = Wait::new(self.id(), Signal::new(1), Mode::Patient);
        let waker = Waker::from(wait.signal.clone());
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            if wait.signal.is_set() && !self.runs_unattended() {
                self.let_queued_tasks_run();
            } else if !self.spin_until(|| wait.signal.is_set()) {
                self.block(&wait).expect("a patient wait cannot fail");
            }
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
