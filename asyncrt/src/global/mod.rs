//! The global device, and the device that a library should use.

#[cfg(any(feature = "jobserver", feature = "profile"))]
#[allow(unsafe_code)]
mod at_exit;
mod environment;
#[cfg(feature = "profile")]
mod recording;
mod replay;

use std::cell::Cell;
use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::ReentrantMutex;

use crate::device::{CpuDevice, DeviceBuilder, DeviceError, DeviceRef, Kind, Spawn, WorkerThread};
use crate::sync::HAS_THREADS;

static GLOBAL: OnceLock<CpuDevice> = OnceLock::new();
/// Held to open the device. The flag tells that thread when a callback of the user's leads it back
/// here.
static OPENING: ReentrantMutex<Cell<bool>> = ReentrantMutex::new(Cell::new(false));

impl DeviceRef {
    /// The device that the whole process shares. It is opened on first use, and never closed.
    ///
    /// Strangers share it, so it keeps no panics: a bare task's panic is printed by the panic hook, and
    /// fails nobody's `wait`. [`build_global`](DeviceBuilder::build_global) sets its options, and so
    /// does the environment:
    ///
    /// | Variable | Effect |
    /// |---|---|
    /// | `ASYNCRT_THREADS`, or else `RAYON_NUM_THREADS` | The number of workers, unless the program gave one. |
    /// | `ASYNCRT_SEED` | Makes it a [seeded](DeviceBuilder::seeded) device, whatever the program asked for. |
    /// | `ASYNCRT_TRACE`, `ASYNCRT_REPORT` | With the `profile` feature: the files to which its trace and its critical-path report are written at exit. On Windows, not after `process::exit`. |
    /// | `MAKEFLAGS`, `CARGO_MAKEFLAGS` | With the `jobserver` feature: the jobserver to join. File descriptors that this process did not inherit are left alone. |
    ///
    /// A value that makes no sense is reported once on stderr, and ignored.
    ///
    /// ```
    /// let device = asyncrt::DeviceRef::global();
    /// assert_eq!(device.wait_owned(device.spawn(|| 6 * 7))?, 42);
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If the device has to be opened and cannot be.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn global() -> Self {
        match GLOBAL.get() {
            Some(device) => device.handle(),
            None => open_by_default(),
        }
    }

    /// The device that a library should give its work to: the [`current`](Self::current) one, or else
    /// that of the [`block_on`](Self::block_on) that the thread is in, or else the
    /// [`global`](Self::global) one. Its caller chooses with [`install`](Self::install).
    ///
    /// ```
    /// use asyncrt::{CpuDevice, DeviceRef};
    ///
    /// fn lengths(words: &[&str]) -> Vec<usize> {
    ///     DeviceRef::ambient().parallel_map(words, |word| word.len())
    /// }
    ///
    /// assert_eq!(lengths(&["on", "the", "global", "device"]), [2, 3, 6, 6]);
    /// let device = CpuDevice::builder().threads(2).build()?;
    /// assert_eq!(device.block_on(async { lengths(&["on", "ours"]) }), [2, 4]);
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Panics
    /// If the global device has to be opened and cannot be.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn ambient() -> Self {
        match Self::enclosing() {
            Some(device) => device,
            None => Self::global(),
        }
    }
}

#[cold]
#[track_caller]
fn open_by_default() -> DeviceRef {
    match (CpuDevice::builder().open_global(None), GLOBAL.get()) {
        (_, Some(device)) => device.handle(),
        (Err(DeviceError::GlobalExists) | Ok(()), None) => {
            panic!("the global device was used by a callback of the call that is opening it")
        }
        (Err(error), None) => panic!("the global device could not be opened: {error}"),
    }
}

impl DeviceBuilder {
    /// Opens the [global](DeviceRef::global) device with these options, and those of the environment.
    ///
    /// Rayon's jobs may run there, so `install`, `join` and `scope_in_place` always behave as with
    /// [`workers_only`](Self::workers_only). Unless you set that, a loop, `scope` or plan that keeps
    /// every worker busy still calls a spare thread for outside work.
    ///
    /// ```
    /// use asyncrt::{CpuDevice, DeviceRef};
    ///
    /// CpuDevice::builder().thread_name("compile").build_global()?;
    /// assert!(DeviceRef::global().is_open());
    /// assert!(CpuDevice::builder().build_global().is_err());
    /// # Ok::<(), asyncrt::DeviceError>(())
    /// ```
    ///
    /// # Errors
    /// [`GlobalExists`](DeviceError::GlobalExists), or as for [`build`](Self::build). After another
    /// error the call may be tried again.
    pub fn build_global(self) -> Result<(), DeviceError> {
        self.open_global(None)
    }

    /// As [`build_global`](Self::build_global), but `spawn` starts the workers, as it does for
    /// [`build_with`](Self::build_with). `ASYNCRT_SEED` makes a device that does not call it.
    ///
    /// # Errors
    /// As for those two.
    pub fn build_global_with(
        self,
        mut spawn: impl FnMut(WorkerThread) -> io::Result<()>,
    ) -> Result<(), DeviceError> {
        self.open_global(Some(&mut spawn))
    }

    fn open_global(self, spawn: Spawn<'_>) -> Result<(), DeviceError> {
        struct Opening<'a>(&'a Cell<bool>);
        impl Drop for Opening<'_> {
            fn drop(&mut self) {
                self.0.set(false);
            }
        }
        let opening = OPENING.lock();
        if GLOBAL.get().is_some() || opening.replace(true) {
            return Err(DeviceError::GlobalExists);
        }
        let _opening = Opening(&opening);

        let mut builder = self;
        builder.threads.fair_loops = !builder.threads.workers_only;
        builder.threads.workers_only = true;
        // If the open fails, a start hook may be waiting for our lock.
        builder.drop_waits = false;
        builder.threads.detached = true;
        (builder.threads.on_panic).get_or_insert_with(|| Arc::new(drop));
        // Both of these need threads.
        let seed = HAS_THREADS.then(environment::seed).flatten();
        if let Some(seed) = seed {
            builder = builder.seeded(seed);
        } else if let Kind::Pool(threads @ None) = &mut builder.kind {
            *threads = HAS_THREADS.then(environment::threads).flatten();
        }
        #[cfg(feature = "jobserver")]
        if builder.jobserver.is_none() {
            builder.jobserver = environment::jobserver();
        }
        #[cfg(feature = "jobserver")]
        if cfg!(unix) && builder.jobserver.is_some() {
            return_tokens_at_exit();
        }
        let device = builder.open(spawn)?;
        if seed.is_some() {
            replay::keep_moving(device.handle());
        }
        device.record_until_exit();
        GLOBAL.get_or_init(|| device);
        Ok(())
    }
}

/// The global device never closes, and a token that its process takes along is lost to the whole build.
/// It is not for Windows, where a DLL's exit handlers run once the other threads have been killed.
#[cfg(feature = "jobserver")]
fn return_tokens_at_exit() {
    static PROCESS: OnceLock<u32> = OnceLock::new();
    extern "C" fn return_tokens() {
        // A forked child has only a copy of them.
        if let Some(device) = GLOBAL
            .get()
            .filter(|_| PROCESS.get() == Some(&std::process::id()))
        {
            device.leave_jobserver();
        }
    }
    PROCESS.get_or_init(|| {
        at_exit::at_exit(return_tokens);
        std::process::id()
    });
}
