//! Tasks that block outside the library.

use crate::device::DeviceRef;
use crate::diagnostic::{Result, unless_failed};
use crate::pool::Callback;
use crate::probe::probe;
use crate::task::catch;
use crate::value::AsyncValueRef;

impl DeviceRef {
    /// Runs `f` on a thread of its own, where it may block on files, pipes or child processes without
    /// taking a worker's place. A panic becomes a [`Panicked`](crate::ErrorKind::Panicked) error.
    ///
    /// Threads start on demand, on every kind of device, and end after a second with nothing to do.
    /// Past [`max_blocking_threads`](crate::DeviceBuilder::max_blocking_threads), tasks wait their
    /// turn in order, but for the one stall that is described there. If there is no thread and none can
    /// start, the value is a [`Limit`](crate::ErrorKind::Limit) error. A closed device runs `f` on the
    /// calling thread, and on a target without threads it is an ordinary task.
    ///
    /// The task counts as running until it returns, even while it is in `wait`. So dropping the
    /// device waits for it, and interrupts neither it nor the waiters that it runs if it ends after
    /// the device has closed.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let directory = device.spawn_blocking(std::env::temp_dir);
    /// let depth = directory.map(|path| path.components().count());
    /// assert!(*device.wait(&depth)? > 0);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn spawn_blocking<R: Send + Sync + 'static>(
        self,
        f: impl FnOnce() -> R + Send + 'static,
    ) -> AsyncValueRef<R> {
        // Boxed first, so that a large closure is not copied from call to call.
        let f: Box<dyn FnOnce() -> R + Send> = Box::new(f);
        self.try_spawn_blocking(|| Ok(f()))
    }

    /// As [`spawn_blocking`](Self::spawn_blocking), for a task that can fail.
    #[cfg_attr(feature = "profile", track_caller)]
    pub fn try_spawn_blocking<R: Send + Sync + 'static>(
        self,
        f: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> AsyncValueRef<R> {
        let f: Box<dyn FnOnce() -> Result<R> + Send> = Box::new(f);
        let (promise, value) = AsyncValueRef::promise(self);
        let callback: Callback = Box::new(|turn| {
            promise.complete(catch(|| unless_failed(turn, |()| f())).unwrap_or_else(Err));
        });
        probe!(let callback: Callback = match crate::value::probes::producer(&value) {
            Some(mut task) => Box::new(move |turn| task.run(|| callback(turn))),
            None => callback,
        });
        self.offload(callback);
        value
    }
}
