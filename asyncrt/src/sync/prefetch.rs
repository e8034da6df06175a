//! A hint to the processor's cache.

/// Whether [`prefetch`] does anything, so that it is worth finding an address for.
pub(crate) const WORKS: bool = cfg!(all(target_arch = "x86_64", not(loom)));

/// Starts fetching the cache line of `address`, which may be anything, as nothing is read.
#[inline]
#[cfg_attr(any(loom, not(target_arch = "x86_64")), expect(unused_variables))]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}
