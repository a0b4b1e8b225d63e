//! Hints to the CPU about what will be read next.

/// Starts to load the cache line at an address, which need not be valid.
#[inline]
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

/// Prefetches the end of one later record and the start of the next, assuming that all records are `words`
/// long, as this one is. It does nothing for short records, which the hardware prefetcher keeps up with.
#[inline]
pub fn prefetch_after(record: *const u64, words: usize) {
    const LONG_WORDS: usize = 16;
    const LINE_WORDS: usize = 8;
    const RECORDS_AHEAD: usize = 7;
    const LINES: usize = 5;
    if words >= LONG_WORDS {
        let later = record.wrapping_add(RECORDS_AHEAD * words - LINE_WORDS);
        for line in 0..LINES {
            prefetch(later.wrapping_add(line * LINE_WORDS));
        }
    }
}
