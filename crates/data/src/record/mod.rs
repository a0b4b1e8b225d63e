//! Bytes to records, and back for the few that the library makes itself.
//!
//! A record is a slice of 64-bit words that starts with its header.

mod body;
mod decoder;
mod id_index;
mod layout;
mod read_format;
mod sample;
pub mod synthesize;
mod view;

pub use decoder::Decoder;
pub use id_index::{Evsel, IdIndex};
pub use layout::Layout;
pub use read_format::ReadFormat;
pub use view::{Body, Comm, Lost, Mmap, Record, Sample, Switch, Task};

use perfev_core::abi::{
    PERFEV_COUNT_EXACT, PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_NO_EVENT, PERFEV_RECORD_AUX,
    PERFEV_RECORD_AUX_OUTPUT_HW_ID, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_BPF_EVENT,
    PERFEV_RECORD_CALLCHAIN_DEFERRED, PERFEV_RECORD_CGROUP, PERFEV_RECORD_COMM, PERFEV_RECORD_EXIT,
    PERFEV_RECORD_FINISHED_ROUND, PERFEV_RECORD_FORK, PERFEV_RECORD_ITRACE_START, PERFEV_RECORD_KSYMBOL,
    PERFEV_RECORD_LOST, PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2,
    PERFEV_RECORD_NAMESPACES, PERFEV_RECORD_READ, PERFEV_RECORD_SAMPLE, PERFEV_RECORD_SWITCH,
    PERFEV_RECORD_SWITCH_CPU_WIDE, PERFEV_RECORD_TEXT_POKE, PERFEV_RECORD_THROTTLE, PERFEV_RECORD_UNTHROTTLE,
    PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_CODE_PAGE_SIZE, PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_DATA_PAGE_SIZE,
    PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP,
    PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_READ,
    PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_REGS_USER, PERFEV_SAMPLE_STACK_USER, PERFEV_SAMPLE_STREAM_ID,
    PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_TRANSACTION, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT, perfev_aux, perfev_bpf_event, perfev_cgroup, perfev_comm, perfev_count,
    perfev_ksymbol, perfev_lost, perfev_mmap, perfev_namespaces, perfev_record, perfev_switch, perfev_task,
    perfev_text_poke, perfev_throttle, size_field,
};
use perfev_core::error::Error;

/// The header's size field has 16 bits.
pub const MAX_RECORD_BYTES: usize = u16::MAX as usize & !7;
/// Types from here up are written by tools, not by the kernel, and have no trailer.
pub const FIRST_TOOL_TYPE: u32 = 64;
pub const AUXTRACE_WORDS: usize = 6;
pub const FINISHED_ROUND: u64 = header(PERFEV_RECORD_FINISHED_ROUND, 0, 8);

pub const fn header(kind: u32, misc: u32, bytes: usize) -> u64 {
    kind as u64 | (misc as u64) << 32 | (bytes as u64) << 48
}

#[inline(always)]
pub fn kind(header: u64) -> u32 {
    header as u32
}

#[inline(always)]
pub fn misc(header: u64) -> u32 {
    u32::from((header >> 32) as u16)
}

#[inline(always)]
pub fn size(header: u64) -> usize {
    (header >> 48) as usize
}

/// The two 32-bit fields that share a word.
#[inline(always)]
pub fn halves(word: u64) -> (i32, i32) {
    (word as i32, (word >> 32) as i32)
}

pub fn pair(first: i32, second: i32) -> u64 {
    u64::from(first as u32) | u64::from(second as u32) << 32
}

/// The length of the record at the start of a stream that the library wrote, with an AUXTRACE record's payload.
#[inline(always)]
pub fn bytes_of_first(words: &[u64]) -> usize {
    size(words[0]) + if kind(words[0]) == PERFEV_RECORD_AUXTRACE { words[1] as usize } else { 0 }
}

#[inline(always)]
pub fn first(words: &[u64]) -> &[u64] {
    &words[..bytes_of_first(words).div_ceil(8)]
}

/// The record that `words` starts with, if its header is sound and it is there whole.
#[inline(always)]
pub fn whole(words: &[u64]) -> Option<&[u64]> {
    let bytes = size(*words.first()?);
    words.get(..bytes / 8).filter(|_| bytes != 0 && bytes.is_multiple_of(8))
}

/// The length in words, and the number, of the whole samples that `words` starts with. It stops after a few
/// hundred, which are then still in the cache for whoever walks them next. `ahead` gets the address and length
/// of each sample that is unlike its neighbours.
#[inline(always)]
pub fn leading_samples(words: &[u64], ahead: impl Fn(*const u64, usize)) -> (usize, usize) {
    const ENOUGH: usize = 256;
    let (mut at, mut count) = (0, 0);
    while let Some(&head) = words.get(at).filter(|_| count < ENOUGH) {
        let len = size(head) / 8;
        if kind(head) != PERFEV_RECORD_SAMPLE || len == 0 || len * 8 != size(head) || at + len > words.len() {
            break;
        }
        ahead(&words[at], len);
        (at, count) = (at + len, count + 1);
        // Headers mostly repeat. Guessing so frees each load from waiting for the one before it.
        while let Some(four) = words.get(at..at + 4 * len).filter(|_| count < ENOUGH) {
            if (four[0] ^ head) | (four[len] ^ head) | (four[2 * len] ^ head) | (four[3 * len] ^ head) != 0 {
                break;
            }
            (at, count) = (at + 4 * len, count + 4);
        }
    }
    (at, count)
}

#[cold]
pub fn malformed(header: u64) -> Error {
    Error::format(format!("a record of type {} and {} bytes is malformed", kind(header), size(header)))
}

/// Takes words from the front of a record, never past its end.
pub struct Cursor<'a>(pub &'a [u64]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub fn words(&mut self, count: u64) -> Option<&'a [u64]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    /// The next word if the field is present, and 0 if it is not.
    #[inline(always)]
    pub fn field(&mut self, present: u64) -> Option<u64> {
        if present != 0 { self.word() } else { Some(0) }
    }
}
