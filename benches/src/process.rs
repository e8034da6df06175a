//! What the operating system and the C library know about this process.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

/// The directory of the workspace's `Cargo.toml`.
pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("the package is in a workspace")
}

/// The CPUs that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The CPU time of all threads so far.
pub fn cpu_time() -> Duration {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes only to `now`, which outlives it.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    assert_eq!(status, 0, "this system has no process CPU clock");
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Returns once no thread is using the CPU, so that one contestant's spinning costs the next nothing.
pub fn settle() {
    // A running thread's time is added up at scheduler ticks, usually 4 ms apart at most.
    const WINDOW: Duration = Duration::from_millis(5);
    for _ in 0..200 {
        let before = cpu_time();
        thread::sleep(WINDOW);
        if cpu_time() - before < WINDOW / 20 {
            return;
        }
    }
    eprintln!(
        "warning: an idle pool has used the CPU for a second, so the next time is unreliable"
    );
}

/// Puts glibc's two adaptive thresholds at the highest values that they reach by themselves.
///
/// They are process-wide and rise whenever a large block is freed, so one contestant would
/// otherwise decide whether another's memory goes back to the system between rounds.
pub fn fix_malloc_thresholds() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes plain integers, and no other thread has started yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

/// Merges glibc's free blocks and gives them back, so that new threads inherit no scattered free lists.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` is thread-safe and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The most bytes that have been resident at once. Linux only.
pub fn peak_memory() -> Option<u64> {
    let peak = proc_entry("/proc/self/status", "VmHWM")?;
    Some(peak.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The processor's name. Linux only.
pub fn cpu_model() -> Option<String> {
    proc_entry("/proc/cpuinfo", "model name")
}

fn proc_entry(file: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find(|line| line.starts_with(key))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
