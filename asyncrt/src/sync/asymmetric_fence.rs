//! A sequentially consistent fence whose cost falls on one side.
//!
//! [`light`] and [`heavy`] order accesses between themselves as two `fence(SeqCst)`s would. The
//! light one only restrains the compiler. The heavy one has the kernel run a fence on every CPU that
//! is running one of the process's threads (Linux's `membarrier`), which takes some microseconds.
//! Under loom both are plain fences.
//!
//! A sandbox may withdraw that call while light fences are in use. The heavy fence then runs on each
//! online CPU in turn: the kernel fences whenever it switches threads, so that has the same effect, at the
//! cost of milliseconds. From then on [`is_available`] says no.

use std::sync::atomic::{self, AtomicBool};

use once_cell::sync::Lazy;

use super::{Relaxed, SeqCst, affinity};

/// ORDERING: Relaxed. A thread that misses it makes more light fences, which `heavy` still serves.
static WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Registering takes 5 to 11 ms once the process has a second thread, and no time before. So it is
/// done at once in the second case, and otherwise by the first heavy fence.
static REGISTERED: Lazy<bool> = Lazy::new(|| membarrier(Command::Register) == Some(0));

static SUPPORTED: Lazy<bool> = Lazy::new(|| match is_only_thread() {
    true => *REGISTERED,
    false => membarrier(Command::Query).is_some_and(|known| known & Command::Fence as i32 != 0),
});

#[inline]
pub(crate) fn light() {
    match cfg!(loom) {
        true => super::fence(SeqCst),
        false => atomic::compiler_fence(SeqCst),
    }
}

/// Returns false if it could not fence, because the system refuses both ways to.
#[must_use]
pub(crate) fn heavy() -> bool {
    super::fence(SeqCst);
    if cfg!(loom) {
        return true;
    }
    let fenced = (*REGISTERED && membarrier(Command::Fence) == Some(0)) || {
        WITHDRAWN.store(true, Relaxed);
        affinity::visit_every_cpu()
    };
    super::fence(SeqCst);
    fenced
}

/// Whether a heavy fence is cheap. Where it is not, a caller should use real fences on both sides.
pub(crate) fn is_available() -> bool {
    cfg!(loom) || (*SUPPORTED && !WITHDRAWN.load(Relaxed))
}

/// `MEMBARRIER_CMD_QUERY`, `MEMBARRIER_CMD_PRIVATE_EXPEDITED`, and the command that registers for it.
enum Command {
    Query = 0,
    Fence = 1 << 3,
    Register = 1 << 4,
}

#[cfg(all(target_os = "linux", not(miri)))]
fn membarrier(command: Command) -> Option<i32> {
    // SAFETY: the call takes no pointers.
    let result = unsafe { libc::syscall(libc::SYS_membarrier, command as libc::c_int, 0, 0) };
    (result >= 0).then_some(result as i32)
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn membarrier(_: Command) -> Option<i32> {
    None
}

fn is_only_thread() -> bool {
    cfg!(all(target_os = "linux", not(miri)))
        && std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.take(2).count() == 1)
}
