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

/// Records of this many words or more are mostly a stack or a payload, of which few lines are read.
const SPARSE_WORDS: usize = 128;
const LINE_WORDS: usize = 8;

/// Prefetches a few lines that lie some records ahead. Where records are long, those are the end of one and the
/// start of the next, assuming that all are `words` long, as this one is.
#[inline]
pub fn prefetch_ahead(record: *const u64, words: usize) {
    const DENSE_WORDS_AHEAD: usize = 256;
    const SPARSE_RECORDS_AHEAD: usize = 4;
    const LINES: usize = 5;
    // A distance that followed the varying sizes of call chains would leave lines out.
    let ahead =
        if words < SPARSE_WORDS { DENSE_WORDS_AHEAD } else { SPARSE_RECORDS_AHEAD * words - LINE_WORDS };
    for line in 0..LINES {
        prefetch(record.wrapping_add(ahead + line * LINE_WORDS));
    }
}

/// As [`prefetch_ahead`], but not for short records: decoding those is slow enough for the hardware prefetcher.
#[inline]
pub fn prefetch_after(record: *const u64, words: usize) {
    if words >= 2 * LINE_WORDS {
        prefetch_ahead(record, words);
    }
}
