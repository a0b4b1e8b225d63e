//! `perf_event_header` as one word, and finding where records end in a run of words.

use perfev_core::abi::{PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_FINISHED_ROUND, PERFEV_RECORD_SAMPLE};
use perfev_core::error::Error;

/// The largest multiple of 8 that the header's 16-bit size can hold.
pub const MAX_RECORD_BYTES: usize = u16::MAX as usize & !7;
/// Types from here up are written by tools, not by the kernel, and have no sample_id.
pub const FIRST_TOOL_TYPE: u32 = 64;
/// The length of an AUXTRACE record without its payload, which follows it and is not in its header's size.
pub const AUXTRACE_WORDS: usize = 6;
/// A whole FINISHED_ROUND record.
pub const FINISHED_ROUND: u64 = header(PERFEV_RECORD_FINISHED_ROUND, 0, 8);

const MISC_SHIFT: u32 = 32;
const SIZE_SHIFT: u32 = 48;

/// Builds a header.
pub const fn header(kind: u32, misc: u32, bytes: usize) -> u64 {
    kind as u64 | (misc as u64) << MISC_SHIFT | (bytes as u64) << SIZE_SHIFT
}

/// A header's `type`.
#[inline]
pub fn kind(header: u64) -> u32 {
    header as u32
}

/// A header's `misc`.
#[inline]
pub fn misc(header: u64) -> u32 {
    u32::from((header >> MISC_SHIFT) as u16)
}

/// A header's `size`, in bytes.
#[inline]
pub fn size(header: u64) -> usize {
    (header >> SIZE_SHIFT) as usize
}

/// The two 32-bit fields that share a word, such as a pid and a tid.
#[inline]
pub fn halves(word: u64) -> (i32, i32) {
    (word as i32, (word >> 32) as i32)
}

/// The inverse of [`halves`].
#[inline]
pub fn pair(first: i32, second: i32) -> u64 {
    u64::from(first as u32) | u64::from(second as u32) << 32
}

/// The length of the first record, with an AUXTRACE record's payload. The library must have checked the words.
#[inline]
pub fn bytes_of_first(words: &[u64]) -> usize {
    let payload = if kind(words[0]) == PERFEV_RECORD_AUXTRACE { words[1] as usize } else { 0 };
    size(words[0]) + payload
}

/// The first record, as [`bytes_of_first`] measures it.
#[inline]
pub fn first(words: &[u64]) -> &[u64] {
    &words[..bytes_of_first(words).div_ceil(8)]
}

/// The record that `words` starts with, if its size is valid and all of it is there.
#[inline]
pub fn whole(words: &[u64]) -> Option<&[u64]> {
    let bytes = size(*words.first()?);
    words.get(..bytes / 8).filter(|_| bytes != 0 && bytes.is_multiple_of(8))
}

/// Measures the whole samples that `words` starts with, and returns their length in words and their number.
///
/// It stops after a few hundred, so that they are still in the cache when the caller reads them. `prefetch` gets
/// the address of each sample that is looked at alone and of each group of four, and a sample's length.
#[inline(always)]
pub fn leading_samples(words: &[u64], prefetch: impl Fn(*const u64, usize)) -> (usize, usize) {
    const ENOUGH: usize = 256;
    let mut at = 0;
    let mut count = 0;
    while let Some(&head) = words.get(at)
        && count < ENOUGH
    {
        let len = size(head) / 8;
        if kind(head) != PERFEV_RECORD_SAMPLE || len == 0 || len * 8 != size(head) || at + len > words.len() {
            break;
        }
        prefetch(&words[at], len);
        at += len;
        count += 1;
        // Headers mostly repeat. Assuming so lets the CPU load four at once, rather than each after the last.
        while let Some(four) = words.get(at..at + 4 * len)
            && count < ENOUGH
        {
            if (four[0] ^ head) | (four[len] ^ head) | (four[2 * len] ^ head) | (four[3 * len] ^ head) != 0 {
                break;
            }
            prefetch(four.as_ptr(), len);
            at += 4 * len;
            count += 4;
        }
    }
    (at, count)
}

/// The error for a record with this header that cannot be decoded.
#[cold]
pub fn malformed(header: u64) -> Error {
    Error::format(format!("a record of type {} and {} bytes is malformed", kind(header), size(header)))
}
