//! Hints to the CPU about what will be read next.

/// Starts to load the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch(_address: *const u64) {
    // SAFETY: a prefetch reads nothing, and every x86-64 CPU has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    // SAFETY: a prefetch reads nothing.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Loads where a later record starts and the one before it ends, if they are as long as this one. The CPU
/// follows short records by itself.
#[inline(always)]
pub fn prefetch_after(record: *const u64, words: usize) {
    const LONG_WORDS: usize = 16;
    const LINE_WORDS: usize = 8;
    if words >= LONG_WORDS {
        let later = record.wrapping_add(7 * words - LINE_WORDS);
        for line in [0, 1, 2, 3, 4] {
            prefetch(later.wrapping_add(line * LINE_WORDS));
        }
    }
}
