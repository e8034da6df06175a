//! Recording the global device, and writing its trace when the process exits.

use std::ffi::{OsString, c_int};
use std::fs::File;
use std::io::{BufWriter, Write};

use parking_lot::Mutex;

use super::environment::{TRACE, complain};
use crate::device::DeviceRef;
use crate::observe::Recorder;
use crate::task::catch;

static TRACING: Mutex<Option<(Recorder, File, OsString)>> = Mutex::new(None);

// SAFETY: this is the C standard's declaration. It only stores the pointer, and any safe function of
// this type may be called at exit.
#[cfg(any(unix, windows))]
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

#[cfg(not(any(unix, windows)))]
fn atexit(_: extern "C" fn()) -> c_int {
    -1
}

/// Makes the file at once, so that a bad path is reported before the run and not after it.
pub(super) fn start(device: DeviceRef, path: OsString) {
    match File::create(&path) {
        Ok(file) if atexit(write) == 0 => *TRACING.lock() = Some((device.record(), file, path)),
        Ok(_) => complain(TRACE, &path, "nothing can be run at exit here"),
        Err(error) => complain(TRACE, &path, error),
    }
}

extern "C" fn write() {
    let Some((recorder, file, path)) = TRACING.lock().take() else {
        return;
    };
    // A panic has been printed, and must not turn the exit into an abort.
    _ = catch(|| {
        let mut file = BufWriter::new(file);
        let written = recorder.finish().write_chrome_trace(&mut file);
        if let Err(error) = written.and_then(|()| file.flush()) {
            complain(TRACE, &path, error);
        }
    });
}
