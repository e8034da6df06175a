//! Affinity masks and node lists, as Linux has them.

use std::{fs, io};

use libc::c_ulong;

use crate::device::DeviceError;

/// The most that a kernel can be built for. `cpu_set_t` has room for only 1,024.
const MAX_CPUS: usize = 8192;
const BITS: usize = c_ulong::BITS as usize;

type Mask = [c_ulong; MAX_CPUS / BITS];

/// The calling thread's mask, which the kernel keeps within the cgroup's set.
pub(super) fn allowed_cpus() -> Result<Vec<usize>, DeviceError> {
    let mut mask: Mask = [0; MAX_CPUS / BITS];
    // SAFETY: the call writes at most the given size, which is that of `mask`.
    if unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) } != 0 {
        let source = io::Error::last_os_error();
        return Err(DeviceError::Topology { source });
    }
    let is_allowed = |cpu: &usize| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1;
    Ok((0..MAX_CPUS).filter(is_allowed).collect())
}

/// `cpus` are among those that `allowed_cpus` can give.
pub(super) fn confine_this_thread(cpus: &[usize]) -> io::Result<()> {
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

/// Each node's number and CPU list.
pub(super) fn cpu_lists() -> io::Result<Vec<(usize, String)>> {
    let mut lists = Vec::new();
    for entry in fs::read_dir("/sys/devices/system/node")? {
        let entry = entry?;
        let number = |name: &str| name.strip_prefix("node")?.parse().ok();
        if let Some(id) = entry.file_name().to_str().and_then(number) {
            lists.push((id, fs::read_to_string(entry.path().join("cpulist"))?));
        }
    }
    Ok(lists)
}
