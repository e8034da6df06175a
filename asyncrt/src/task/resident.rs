//! Giving memory back to the operating system while keeping its addresses.

/// Whether [`discard`] does anything here.
pub(super) const CAN_DISCARD: bool = cfg!(all(target_os = "linux", not(miri)));

/// Lets the system take the physical memory behind `len` bytes. If it refuses, they stay.
///
/// # Safety
/// The caller owns the bytes, and will write each of them before it next reads it.
#[cfg(all(target_os = "linux", not(miri)))]
pub(super) unsafe fn discard(start: *mut u8, len: usize) {
    // SAFETY: the call takes no pointers.
    let Ok(page @ 1..) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) else {
        return;
    };
    let (first, end) = (
        start.addr().next_multiple_of(page),
        (start.addr() + len) / page * page,
    );
    if first < end {
        // SAFETY: the range was rounded inwards, so it holds only the caller's bytes. The call leaves
        // them mapped and may change their contents, which the caller does not need.
        unsafe {
            libc::madvise(
                start.with_addr(first).cast(),
                end - first,
                libc::MADV_DONTNEED,
            )
        };
    }
}

/// # Safety
/// The caller owns the bytes, and will write each of them before it next reads it.
#[cfg(not(all(target_os = "linux", not(miri))))]
pub(super) unsafe fn discard(_start: *mut u8, _len: usize) {}
