//! The CPUs that a thread, and the process, may use. Only Linux says.

use std::io;

pub(crate) use os::{confine_this_thread, thread_cpus};

/// The most that a kernel can be built for. `cpu_set_t` has room for only 1,024.
const MAX_CPUS: usize = 8192;

/// The CPUs that any of the process's threads may use, in ascending order.
///
/// Linux keeps a mask for each thread, and none for the process. A thread starts with the mask of
/// the one that made it, so the caller's own says little.
pub(crate) fn process_cpus() -> io::Result<Vec<usize>> {
    os::cpus_of_all_threads()
}

/// Calls `f` with this thread free to use every CPU of the process, if that can be arranged.
pub(super) fn unconfined<R>(f: impl FnOnce() -> R) -> R {
    let narrowed = match (thread_cpus(), process_cpus()) {
        (Ok(own), Ok(all)) if own != all && confine_this_thread(&all).is_ok() => Some(own),
        _ => None,
    };
    let result = f();
    if let Some(own) = narrowed {
        // If the system has begun to refuse, the thread still runs, only on more CPUs.
        _ = confine_this_thread(&own);
    }
    result
}

/// Runs on each online CPU in turn, so that whichever thread was there has been switched out. Returns
/// whether it reached all of them, which a cpuset or a sandbox can prevent.
///
/// The threads' masks would give a shorter list, but they cannot be read all at once, or always.
pub(super) fn visit_every_cpu() -> bool {
    let (Ok(own), Some(online)) = (thread_cpus(), online_cpus()) else {
        return false;
    };
    let visited = online
        .iter()
        .all(|&cpu| confine_this_thread(&[cpu]).is_ok());
    _ = confine_this_thread(&own);
    // A thread that moved to another CPU meanwhile was switched out on its way there, and a CPU that
    // came online had no thread before.
    visited
}

/// From the kernel's list, such as `0-3,8`. The C library's count may be only that of our own mask.
fn online_cpus() -> Option<Vec<usize>> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").ok()?;
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = last.parse().ok().filter(|&last| last < MAX_CPUS)?;
        cpus.extend(first.parse::<usize>().ok()?..=last);
    }
    (!cpus.is_empty()).then_some(cpus)
}

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use std::{fs, io};

    use libc::{c_ulong, pid_t};

    use super::MAX_CPUS;

    const BITS: usize = c_ulong::BITS as usize;

    type Mask = [c_ulong; MAX_CPUS / BITS];

    /// Thread 0 is the caller. The kernel keeps a mask within the cgroup's set.
    fn mask_of(thread: pid_t) -> io::Result<Mask> {
        let mut mask: Mask = [0; MAX_CPUS / BITS];
        // SAFETY: the call writes at most the given size, which is that of `mask`.
        match unsafe {
            libc::sched_getaffinity(thread, size_of::<Mask>(), mask.as_mut_ptr().cast())
        } {
            0 => Ok(mask),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn list(mask: &Mask) -> Vec<usize> {
        let words = mask.iter().enumerate().filter(|&(_, &word)| word != 0);
        let cpus = words.flat_map(|(index, _)| index * BITS..(index + 1) * BITS);
        cpus.filter(|cpu| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1)
            .collect()
    }

    /// The CPUs that the calling thread may use, in ascending order.
    pub(crate) fn thread_cpus() -> io::Result<Vec<usize>> {
        Ok(list(&mask_of(0)?))
    }

    pub(super) fn cpus_of_all_threads() -> io::Result<Vec<usize>> {
        let online = super::online_cpus().map(|cpus| cpus.len() as u32);
        let count = |mask: &Mask| mask.iter().map(|word| word.count_ones()).sum::<u32>();
        let listed = || {
            let entries = fs::read_dir("/proc/self/task").into_iter().flatten();
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        };
        // The main thread can be asked even where `/proc` is hidden.
        let main = std::process::id() as pid_t;
        let mut threads = std::iter::once(main).chain(std::iter::once_with(listed).flatten());
        let mut union = mask_of(0)?;
        while Some(count(&union)) != online
            && let Some(thread) = threads.next()
        {
            // A thread may have ended since it was listed.
            if let Ok(mask) = mask_of(thread) {
                union
                    .iter_mut()
                    .zip(mask)
                    .for_each(|(all, own)| *all |= own);
            }
        }
        Ok(list(&union))
    }

    /// `cpus` are among those that this module has listed.
    pub(crate) fn confine_this_thread(cpus: &[usize]) -> io::Result<()> {
        let mut mask: Mask = [0; MAX_CPUS / BITS];
        for cpu in cpus {
            mask[cpu / BITS] |= 1 << (cpu % BITS);
        }
        // SAFETY: the call reads at most the given size, which is that of `mask`.
        match unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    use std::io;

    pub(crate) fn thread_cpus() -> io::Result<Vec<usize>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn cpus_of_all_threads() -> io::Result<Vec<usize>> {
        thread_cpus()
    }

    pub(crate) fn confine_this_thread(_cpus: &[usize]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
