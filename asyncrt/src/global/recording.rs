//! The recording that the environment asks for, which is written when the process exits.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::at_exit::at_exit;
use super::environment::{self, REPORT, TRACE, complain};
use crate::device::DeviceRef;
use crate::observe::{Profile, Recorder};
use crate::task::catch;

type Format = fn(&Profile, &File) -> io::Result<()>;

struct Output {
    variable: &'static str,
    path: OsString,
    file: File,
    format: Format,
}

static OUTPUTS: LazyLock<Vec<Output>> = LazyLock::new(|| {
    let formats: [(_, Format); 2] = [
        (TRACE, |profile, file| profile.write_chrome_trace(file)),
        (REPORT, |profile, mut file| {
            writeln!(file, "{}", profile.report())
        }),
    ];
    formats.into_iter().filter_map(Output::create).collect()
});
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

impl Output {
    /// Makes the file at once, so that a bad path is reported before the run and not after it.
    fn create((variable, format): (&'static str, Format)) -> Option<Self> {
        let path = environment::text(variable)?;
        let file = File::create(&path).and_then(|file| match at_exit(write) {
            true => Ok(file),
            false => Err(io::Error::other("nothing can be run at exit here")),
        });
        let file = file
            .map_err(|error| complain(variable, &path, error))
            .ok()?;
        Some(Self {
            variable,
            path,
            file,
            format,
        })
    }
}

impl DeviceRef {
    /// If `ASYNCRT_TRACE` or `ASYNCRT_REPORT` is set, adds this device to the recording that is written
    /// there at exit. The [global](Self::global) device and rayon's pools are added already. Without the
    /// `profile` feature it only says, once, that such a variable is ignored.
    ///
    /// # Panics
    /// If one is set, and another [`Recorder`] is recording the device.
    #[track_caller]
    pub fn record_until_exit(self) {
        if !OUTPUTS.is_empty() {
            match &mut *RECORDER.lock() {
                Some(recorder) => recorder.include(self),
                none => *none = Some(self.record()),
            }
        }
    }
}

extern "C" fn write() {
    // A panic hook that exits may have been called under the lock.
    let recorder = RECORDER.try_lock_for(Duration::from_secs(1));
    let Some(recorder) = recorder.and_then(|mut recorder| recorder.take()) else {
        return;
    };
    // A panic has been printed, and must not turn the exit into an abort.
    _ = catch(|| {
        let profile = recorder.finish();
        for output in OUTPUTS.iter() {
            if let Err(error) = (output.format)(&profile, &output.file) {
                complain(output.variable, &output.path, error);
            }
            // A child process that had the same variable may have written more. A pipe has no length.
            _ = ((&output.file).stream_position()).and_then(|end| output.file.set_len(end));
        }
    });
}
