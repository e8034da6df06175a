//! What the environment asks of the global device.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};

use crate::device::thread_limit;

pub(super) const TRACE: &str = "ASYNCRT_TRACE";

/// Says why a variable is ignored. The program may not know that it uses us, so it goes on.
pub(super) fn complain(name: &str, value: &OsStr, why: impl Display) {
    // There is nobody else to tell if stderr is closed.
    _ = writeln!(io::stderr(), "asyncrt: ignoring {name}={value:?}: {why}");
}

/// An empty variable counts as unset.
fn text(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|text| !text.is_empty())
}

fn parsed<T>(name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
    let text = text(name)?;
    let value = parse(text.to_string_lossy().trim());
    value.map_err(|why| complain(name, &text, why)).ok()
}

pub(super) fn seed() -> Option<u64> {
    parsed("ASYNCRT_SEED", |text| {
        (text.parse()).map_err(|_| "a seed is a whole number below 2^64".to_owned())
    })
}

pub(super) fn threads() -> Option<usize> {
    let count = |text: &str| {
        let count = text.parse().unwrap_or(0);
        match thread_limit(count) {
            limit if (1..=limit).contains(&count) => Ok(count),
            limit => Err(format!(
                "the number of threads is a whole number from 1 to {limit}"
            )),
        }
    };
    // To rayon, 0 means the default.
    let rayons = |text: &str| (text != "0").then(|| count(text)).transpose();
    parsed("ASYNCRT_THREADS", count).or_else(|| parsed("RAYON_NUM_THREADS", rayons)?)
}

pub(super) fn trace_file() -> Option<OsString> {
    text(TRACE)
}

/// The jobserver that this process was started under. `make` also names it to commands that it has
/// not given access, so one that cannot be reached is no error.
#[cfg(feature = "jobserver")]
#[allow(unsafe_code)]
pub(super) fn jobserver() -> Option<jobserver::Client> {
    // SAFETY: on Unix the variable may name two file descriptors, which a parent left open for this
    // purpose. The call checks that they are open and are pipes, and then works on duplicates, so it
    // never closes one that something else owns. If the program has closed them and opened pipes of
    // its own in their place, we would read bytes from those: `DeviceRef::global`'s
    // documentation rules that out.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}
