//! The numbers of the perf.data format, and the lengths of its records.

use super::bytes::Bytes;
use super::errors::too_large;
use crate::record::synthesize::TRACE_SAMPLE;
use crate::record::words::{AUXTRACE_WORDS, kind, malformed, size};
use perfev_core::abi::PERFEV_RECORD_AUXTRACE;
use perfev_core::error::Result;

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const PIPE_HEADER_BYTES: usize = 16;
pub const FILE_HEADER_BYTES: usize = 104;
/// The size of a `perf_event_header`.
pub const RECORD_HEADER_BYTES: usize = 8;
/// The size of perf's TRACING_DATA record, which its data follows.
pub const TRACING_DATA_BYTES: usize = 16;
/// The size of a `perf_file_section`.
pub const SECTION_BYTES: usize = 16;
/// The most that one section, all features together, or one record's payload may take.
pub const MAX_SECTION_BYTES: u64 = 256 << 20;

/// perf's name for the kernel's own mapping.
pub const KERNEL_NAME: &str = "[kernel.kallsyms]";

/// The record types that tools write.
pub mod tool {
    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;

    /// The kind of EVENT_UPDATE that gives a name.
    pub const UPDATE_NAME: u64 = 2;
    /// The kind of AUXTRACE_INFO that describes Arm SPE.
    pub const TRACE_ARM_SPE: u32 = 4;
    /// In the last word of a TIME_CONV, `cap_user_time_zero` and `cap_user_time_short` are a byte each.
    pub const CAP_USER_TIME_ZERO: u64 = 1;
    pub const CAP_USER_TIME_SHORT: u64 = 1 << 8;
    pub const CAP_USER_TIME_SHORT_MASK: u64 = 0xff << 8;
}

/// perf's `HEADER_*` features, beyond those in the public header.
pub mod feature {
    pub const TRACING_DATA: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const VERSION: u32 = 5;
    pub const NRCPUS: u32 = 7;
    pub const CPUID: u32 = 9;
    pub const TOTAL_MEM: u32 = 10;
    pub const EVENT_DESC: u32 = 12;
    pub const NUMA_TOPOLOGY: u32 = 14;
    pub const BRANCH_STACK: u32 = 15;
    pub const PMU_MAPPINGS: u32 = 16;
    pub const GROUP_DESC: u32 = 17;
    pub const AUXTRACE: u32 = 18;
    pub const MEM_TOPOLOGY: u32 = 22;
    pub const DIR_FORMAT: u32 = 24;
    pub const COMPRESSED: u32 = 27;
    /// Ours. simpleperf numbers its own from 128, and hiperf from 192.
    pub const EMBEDDED: u32 = 240;
    /// The header has this many bits for features.
    pub const COUNT: u32 = 256;
}

/// The length of the record that `bytes` starts with, with its payload. If `bytes` is too short to tell, the
/// result is a length that is enough to tell.
#[inline]
pub fn record_len(bytes: &[u8]) -> Result<usize> {
    let mut from = Bytes::new(bytes);
    let Some(head) = from.u64() else { return Ok(RECORD_HEADER_BYTES) };
    let payload = match kind(head) {
        PERFEV_RECORD_AUXTRACE if size(head) < 8 * AUXTRACE_WORDS => return Err(malformed(head)),
        PERFEV_RECORD_AUXTRACE => from.u64().unwrap_or(0),
        tool::TRACING_DATA if size(head) < RECORD_HEADER_BYTES + size_of::<u32>() => {
            return Err(malformed(head));
        }
        // simpleperf has the data within the record.
        tool::TRACING_DATA if size(head) > TRACING_DATA_BYTES => 0,
        tool::TRACING_DATA => from.u32().unwrap_or(0).into(),
        // Only the library makes these.
        TRACE_SAMPLE => return Err(malformed(head)),
        _ if size(head) < RECORD_HEADER_BYTES => return Err(malformed(head)),
        _ => 0,
    };
    if payload > MAX_SECTION_BYTES {
        return Err(too_large("one record's payload", payload));
    }
    Ok(size(head) + payload as usize)
}
