//! The owner of a device, and its shutdown.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::after_close::after_close;
use super::table::{self, Core};
use super::{DeviceBuilder, DeviceError, DeviceRef};
use crate::diagnostic::Result;
use crate::pool::{self, DeviceId, Mode, Wait, context};
use crate::sync::Arc;

/// A work-stealing thread pool. It derefs to [`DeviceRef`], which has the methods that give it work.
///
/// A program opens a device and passes `DeviceRef`s around, or uses the
/// [global](DeviceRef::global) one. Up to 255 devices can be open at once, and their values mix freely.
///
/// ```
/// let device = asyncrt::CpuDevice::new()?;
/// let answer = device.spawn(|| 6 * 7);
/// assert_eq!(*device.wait(&answer)?, 42);
/// device.shutdown()?;
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
///
/// # Dropping
///
/// The drop closes the device, cancels its timers, runs every queued or blocking task and all that
/// those queue, and joins the threads.
///
/// It does not wait for pending values or suspended futures: once nothing is queued and every
/// started task is blocked, those tasks' `wait`s return a [`Cancelled`](crate::ErrorKind::Cancelled)
/// error. A task that is in `block_on` has no way to report one, so the drop waits for it. Inside
/// one of the device's own tasks the drop returns at once, and the threads end by themselves.
///
/// Two kinds of future end with `Cancelled`: one that still keeps the device busy after 256 polls and
/// two more seconds, and one that nothing can wake, because it waits for a cycle of futures or only
/// for its group to be cancelled. A cycle is not seen through a promise, an open value, or a waker
/// that is kept elsewhere, since another thread may hold those. Any other
/// suspended future stays, and goes on when it is woken. Once the closing device's tasks have set 512
/// timers, and gone on doing so for two seconds, later timers stay pending for good: that ends a
/// waiter which always sets its timer again, and leaks it. A group with such a timer never drains.
///
/// Values and `DeviceRef`s may outlive their device. Work for a closed device runs on the thread
/// that gives it, so completing a value there runs its waiters. A waker, or another device's timer,
/// passes that work to a background thread.
///
/// # After `fork`
///
/// A forked child has the parent's devices but not their threads, and another thread may have held
/// one of the library's locks. The child must not use or drop a device or a value, or open a new
/// one, unless the parent had no other thread at the time. Calling `exec` is always safe.
pub struct CpuDevice {
    handle: DeviceRef,
    pub(super) core: Arc<Core>,
    /// Whether the drop waits for the shutdown to finish.
    waits: bool,
    #[cfg(any(feature = "profile", feature = "tracing"))]
    pub(super) probes: Option<crate::probe::Installed>,
}

// No user code runs while a device's state is half changed.
impl UnwindSafe for CpuDevice {}
impl RefUnwindSafe for CpuDevice {}

impl CpuDevice {
    /// Opens a device with one worker for each CPU that this process may use. On WebAssembly without
    /// threads it is [single-threaded](DeviceBuilder::single_threaded).
    ///
    /// # Errors
    /// If 255 devices are open, or a thread cannot start.
    pub fn new() -> Result<Self, DeviceError> {
        Self::builder().build()
    }

    /// Starts choosing a device's options.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    pub(super) fn open(id: DeviceId, core: Core, waits: bool) -> Self {
        let core = Arc::new(core);
        table::open(id, core.clone());
        Self {
            handle: DeviceRef::from_id(id),
            core,
            waits,
            #[cfg(any(feature = "profile", feature = "tracing"))]
            probes: None,
        }
    }

    /// A copyable handle to this device.
    #[must_use]
    pub fn handle(&self) -> DeviceRef {
        self.handle
    }

    /// The node that [`DeviceBuilder::numa_node`] chose.
    #[cfg(feature = "placement")]
    #[must_use]
    pub fn numa_node(&self) -> Option<usize> {
        self.core.placement.as_ref()?.request.node
    }

    /// The CPUs that the device's threads are kept to, if it is pinned or has a NUMA node. Pinned
    /// workers take them in this order.
    #[cfg(feature = "placement")]
    #[must_use]
    pub fn cpus(&self) -> Option<&[usize]> {
        Some(&self.core.placement.as_ref()?.cpus)
    }

    /// Closes the device, as dropping it does.
    ///
    /// # Errors
    /// The first panic of a bare task or a queued waiter that no `wait` has reported. Failing that,
    /// a jobserver's failure. Dropping the device discards both.
    pub fn shutdown(self) -> Result<()> {
        let core = self.core.clone();
        drop(self);
        let failure = core.scheduler.take_panic();
        #[cfg(feature = "jobserver")]
        let failure = failure.or_else(|| core.tokens.take_failure());
        failure.map_or(Ok(()), Err)
    }

    /// Closes the device without waiting for it. Its threads finish the work that is left, and then
    /// end by themselves. A single-threaded device has none, and runs that work here.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let (send, receive) = std::sync::mpsc::channel();
    /// device.add_task(move || assert_eq!(receive.recv(), Ok("after the close")));
    /// device.shutdown_in_background();
    /// send.send("after the close").unwrap();
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    pub fn shutdown_in_background(mut self) {
        self.waits = false;
    }
}

impl DeviceRef {
    /// Whether the device was built with [`on_panic`](DeviceBuilder::on_panic), and has not shut down.
    #[must_use]
    pub fn has_panic_handler(self) -> bool {
        self.core().is_some_and(|core| core.handles_panics)
    }
}

impl Drop for CpuDevice {
    fn drop(&mut self) {
        let id = self.handle.id();
        let is_unattended = !self.waits
            || context::running() == Some(id)
            || context::with_frame_of(id, |frame| frame.is_some());
        if is_unattended {
            self.core.unattended.set();
        }
        table::close(id);
        if is_unattended {
            return after_close(id);
        }
        let Core {
            scheduler,
            finished,
            ..
        } = &*self.core;
        let wait = Wait::new(id, finished.clone(), Mode::Patient);
        pool::block(&wait, || Some(scheduler.clone())).expect("a patient wait cannot fail");
        scheduler.join_threads();
        self.core.timers.join_threads();
        self.core.offload.join_threads();
        #[cfg(feature = "jobserver")]
        self.core.tokens.stop();
        after_close(id);
    }
}

impl Deref for CpuDevice {
    type Target = DeviceRef;

    fn deref(&self) -> &DeviceRef {
        &self.handle
    }
}

impl From<&CpuDevice> for DeviceRef {
    #[inline]
    fn from(device: &CpuDevice) -> Self {
        device.handle
    }
}

impl fmt::Debug for CpuDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CpuDevice")
            .field("index", &self.index())
            .field("parallelism", &self.core.parallelism)
            .finish_non_exhaustive()
    }
}
