//! Starting and ending a recording.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::device::DeviceRef;
use crate::probe::Recording;
use crate::probe::log::{Log, Nanos};

const ALREADY: &str = "the device is being recorded already; finish or drop that `Recorder` first, \
                       or unset ASYNCRT_TRACE and ASYNCRT_REPORT if one of those started it";

/// A recording in progress, from [`DeviceRef::record`]. Dropping it discards the recording.
#[must_use = "dropping a recorder discards the recording; call `finish`"]
pub struct Recorder {
    /// The one that it was started on, and then those that were included.
    devices: Vec<DeviceRef>,
    workers: usize,
    recording: Arc<Recording>,
}

// No user code runs while a recording is half changed.
impl UnwindSafe for Recorder {}
impl RefUnwindSafe for Recorder {}

/// What ran on a device while it was recorded, and what depended on what.
pub struct Profile {
    pub(super) log: Log,
    pub(super) workers: usize,
}

impl DeviceRef {
    /// Starts recording the tasks that are made from now on, in at most 1 GiB of memory.
    ///
    /// Recording takes a lock a few times for each task, so very short tasks run slower and less in
    /// parallel. That time is left out of their work. A closed device records nothing.
    ///
    /// ```
    /// let device = asyncrt::CpuDevice::new()?;
    /// let recorder = device.record();
    /// device.wait(&device.spawn(|| 6).map(|n| n * 7))?;
    /// let profile = recorder.finish();
    ///
    /// assert_eq!(profile.report().critical_path().len(), 2);
    /// let mut json = Vec::new();
    /// profile.write_chrome_trace(&mut json)?;
    /// # Ok::<(), asyncrt::Diagnostic>(())
    /// ```
    ///
    /// # Panics
    /// If the device is being recorded already.
    #[track_caller]
    pub fn record(self) -> Recorder {
        self.record_with_cap(1 << 30)
    }

    /// As [`record`](Self::record), in about `bytes` of memory. Once those are used the program runs
    /// on unrecorded, and the profile [says so](Profile::is_truncated).
    ///
    /// # Panics
    /// If the device is being recorded already.
    #[track_caller]
    pub fn record_with_cap(self, bytes: usize) -> Recorder {
        // Whichever thread runs the tasks of a single-threaded device is its one worker.
        let default = (!self.runs_unattended()).then_some(0);
        let worker_index = Box::new(move || self.worker_index().or(default));
        let recording = match self.is_open() {
            true => Recording::start(self.into(), bytes, worker_index),
            false => Some(Recording::unattached(bytes, worker_index)),
        };
        Recorder {
            devices: vec![self],
            workers: self.core().map_or(0, |core| core.workers),
            recording: recording.expect(ALREADY),
        }
    }
}

impl Recorder {
    /// Records `device` too, so that one profile follows the work from pool to pool. The report lists
    /// that device's threads by name, among the [other threads](super::ProfileReport::other_threads).
    ///
    /// # Panics
    /// If another recorder is recording `device`.
    #[track_caller]
    pub fn include(&mut self, device: DeviceRef) {
        if device.is_open() {
            assert!(self.recording.attach(device.into()), "{ALREADY}");
            // A device that closes leaves the recording by itself.
            let first = self.devices[0];
            self.devices
                .retain(|&it| it == first || (it != device && it.is_open()));
            self.devices.push(device);
        }
    }

    fn end(&self) -> Option<Log> {
        self.recording
            .finish(self.devices.iter().map(|&device| device.into()))
    }

    /// Ends the recording. It does not wait: a task that is still running is cut off here.
    #[must_use]
    pub fn finish(self) -> Profile {
        let log = self.end();
        Profile {
            log: log.expect("only its recorder ends a recording"),
            workers: self.workers,
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.end();
    }
}

impl Profile {
    /// Whether the memory cap was hit, so that the profile lacks the end of the run.
    #[must_use]
    pub fn is_truncated(&self) -> bool {
        self.log.is_truncated()
    }

    /// The work of each task, or `None` for one that did not start.
    pub(super) fn work_by_task(&self) -> Vec<Option<Nanos>> {
        let mut work = vec![None; self.log.tasks.len()];
        for slice in &self.log.slices {
            *work[slice.task as usize].get_or_insert(0) += slice.work;
        }
        work
    }

    /// The tasks on the critical path, in order, with the work that each adds to it. A task comes
    /// again if the path leaves it and returns.
    pub(super) fn critical_steps(&self) -> Vec<(u32, Nanos)> {
        let mut steps = Vec::new();
        let mut rest = self.log.longest;
        while let Some(path) = rest {
            let step = &self.log.steps[path.step as usize];
            let work = path.length - step.after.map_or(0, |before| before.length);
            match steps.last_mut() {
                Some((task, sum)) if *task == step.task => *sum += work,
                _ => steps.push((step.task, work)),
            }
            rest = step.after;
        }
        steps.reverse();
        steps
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder")
            .field("device", &self.devices[0])
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("tasks", &self.log.tasks.len())
            .field("truncated", &self.is_truncated())
            .finish_non_exhaustive()
    }
}
