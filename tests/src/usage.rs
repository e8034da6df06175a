//! What this process uses, as Linux reports it. Read it inside [`alone`](crate::alone).

use std::fs;
use std::time::Duration;

/// The name of every thread, cut by the kernel to 15 bytes.
pub fn thread_names() -> Vec<String> {
    let threads = fs::read_dir("/proc/self/task").expect("/proc is mounted");
    // A thread may end between the listing and the read.
    threads
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("comm")).ok())
        .map(|name| name.trim_end().to_owned())
        .collect()
}

/// How many threads there are. One that was just joined may be counted for a moment longer.
pub fn thread_count() -> usize {
    thread_names().len()
}

/// CPU time, user and system, over all threads.
pub fn cpu_time() -> Duration {
    let duration = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    let usage = rusage();
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

/// How many times any thread has gone to sleep.
pub fn sleeps() -> u64 {
    rusage().ru_nvcsw as u64
}

fn rusage() -> libc::rusage {
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live `rusage`.
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) }, 0);
    usage
}

/// Lets this process map at most `bytes` more than it has mapped now, so that a thread with a
/// larger stack cannot start. A later call replaces the limit.
pub fn limit_address_space_growth(bytes: usize) {
    let status = fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let mapped_kib: usize = status
        .lines()
        .find_map(|line| {
            line.strip_prefix("VmSize:")?
                .strip_suffix("kB")?
                .trim()
                .parse()
                .ok()
        })
        .expect("the status has a VmSize line");
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) }, 0);
    limit.rlim_cur = (mapped_kib * 1024 + bytes) as libc::rlim_t;
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}
