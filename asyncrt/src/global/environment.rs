//! What the environment asks of the global device.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};

use crate::device::thread_limit;

pub(super) const TRACE: &str = "ASYNCRT_TRACE";
pub(super) const REPORT: &str = "ASYNCRT_REPORT";

/// Says why a variable is ignored. The program may not know that it uses us, so it goes on.
pub(super) fn complain(name: &str, value: &OsStr, why: impl Display) {
    // There is nobody else to tell if stderr is closed.
    _ = writeln!(io::stderr(), "asyncrt: ignoring {name}={value:?}: {why}");
}

/// An empty variable counts as unset.
pub(super) fn text(name: &str) -> Option<OsString> {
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
    let mut names = ["RAYON_NUM_THREADS", "RAYON_RS_NUM_CPUS"].into_iter();
    parsed("ASYNCRT_THREADS", count).or_else(|| names.find_map(|name| parsed(name, rayons))?)
}

#[cfg(not(feature = "profile"))]
impl crate::DeviceRef {
    /// Says once that `ASYNCRT_TRACE` and `ASYNCRT_REPORT` are ignored, if they are set. With the
    /// `profile` feature, it adds this device to the recording that is written there at exit.
    pub fn record_until_exit(self) {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            for name in [TRACE, REPORT] {
                let why = "asyncrt was built without `profile`";
                text(name).inspect(|path| complain(name, path, why));
            }
        });
    }
}

/// The jobserver that this process was started under. `make` also names it to commands that it has
/// not given access, so one that cannot be reached is no error.
#[cfg(feature = "jobserver")]
#[allow(unsafe_code)]
pub(super) fn jobserver() -> Option<jobserver::Client> {
    #[cfg(unix)]
    if !names_only_inherited_descriptors() {
        return None;
    }
    // SAFETY: on Unix the variable may name two file descriptors, which must not be somebody else's.
    // We have checked that they are open and survive an `exec`, as inherited ones do and as none that
    // the standard library opens does. The call checks that they are pipes, and works on duplicates.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}

/// When `make` has closed the descriptors that it names, the program's own files get their numbers.
#[cfg(all(feature = "jobserver", unix))]
#[allow(unsafe_code)]
fn names_only_inherited_descriptors() -> bool {
    use std::ffi::c_int;

    // These are the same on every Unix.
    const F_GETFD: c_int = 1;
    const FD_CLOEXEC: c_int = 1;
    unsafe extern "C" {
        fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    }
    // SAFETY: this command takes no further argument and changes nothing. For a number that is not
    // open it returns -1, which has the flag's bit set.
    let is_inherited = |descriptor| unsafe { fcntl(descriptor, F_GETFD) } & FD_CLOEXEC == 0;

    // The first variable that is set counts, and in it the last option of the newer spelling.
    let names = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];
    let flags = names.into_iter().find_map(env::var_os).unwrap_or_default();
    let flags = flags.to_string_lossy();
    let options = ["--jobserver-auth=", "--jobserver-fds="];
    let rest = options
        .into_iter()
        .find_map(|option| flags.rsplit_once(option));
    let value = rest
        .and_then(|(_, rest)| rest.split(' ').next())
        .unwrap_or_default();
    value.starts_with("fifo:")
        || value
            .split(',')
            .all(|number| number.parse().is_ok_and(is_inherited))
}
