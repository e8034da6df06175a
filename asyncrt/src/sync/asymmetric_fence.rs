//! A sequentially consistent fence whose cost falls on one side.
//!
//! [`light`] and [`heavy`] order accesses between themselves as two `fence(SeqCst)`s would. The
//! light one only restrains the compiler. The heavy one has the kernel run a fence on every CPU that
//! is running one of the process's threads (Linux's `membarrier`), which takes some microseconds.
//! Under loom both are plain fences.

use super::SeqCst;

#[inline(always)]
pub(crate) fn light() {
    #[cfg(loom)]
    super::fence(SeqCst);
    #[cfg(not(loom))]
    std::sync::atomic::compiler_fence(SeqCst);
}

/// Returns false if it could not fence. That does not happen once [`is_available`] has said yes,
/// unless a sandbox has since withdrawn the system call.
#[must_use]
pub(crate) fn heavy() -> bool {
    super::fence(SeqCst);
    let fenced = cfg!(loom) || membarrier(Command::Fence);
    #[cfg(not(loom))]
    super::fence(SeqCst);
    fenced
}

/// Where it is not, a caller must use real fences on both sides.
pub(crate) fn is_available() -> bool {
    static REGISTERED: once_cell::sync::Lazy<bool> =
        once_cell::sync::Lazy::new(|| cfg!(loom) || membarrier(Command::Register));
    *REGISTERED
}

/// `MEMBARRIER_CMD_PRIVATE_EXPEDITED`, and the command that registers for it.
enum Command {
    Fence = 1 << 3,
    Register = 1 << 4,
}

#[cfg(all(target_os = "linux", not(miri)))]
fn membarrier(command: Command) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command as libc::c_int, 0, 0) == 0 }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn membarrier(_: Command) -> bool {
    false
}
