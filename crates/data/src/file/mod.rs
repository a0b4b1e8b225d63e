//! perf.data, in both of its forms.
//!
//! A file is a header, the attrs and their ids, the records, and then a table of feature sections. A pipe
//! has a header of 16 bytes, and sends attrs and features as records of their own.

mod bytes;
mod contents;
mod features;
mod index;
mod input;
mod reader;
mod records;
mod sections;
mod sorter;
mod tracing;
mod writer;
mod zstd;

pub use features::Features;
pub use reader::Reader;
pub use writer::Writer;

use perfev_core::abi::{
    PERFEV_EVENT_SUBSTITUTED, PERFEV_EVENT_USER_ONLY, PERFEV_FEATURE_ARCH, PERFEV_FEATURE_CMDLINE,
    PERFEV_FEATURE_CPUDESC, PERFEV_FEATURE_HOSTNAME, PERFEV_FEATURE_OSRELEASE, PERFEV_MISC_KERNEL,
    PERFEV_MISC_MODE_MASK, PERFEV_MISC_USER, PERFEV_REASON_IO, PERFEV_REASON_TRUNCATED,
    PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_FINISHED_ROUND, PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_MMAP,
    PERFEV_RECORD_MMAP2, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_READ, PERFEV_WRITER_NO_BUILD_IDS, PERFEV_WRITER_PIPE,
};
use perfev_core::error::{Error, OsError};
use perfev_events::SharedEvents;
use perfev_sys::TimeConversion;
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"PERFILE2";
const PIPE_HEADER_BYTES: usize = 16;
const FILE_HEADER_BYTES: usize = 104;
/// An offset and a length.
const SECTION_BYTES: usize = 16;
/// The most that one record's payload, or all that is not records, may take.
const MAX_SECTION_BYTES: u64 = 256 << 20;

/// The record types that tools write.
mod tool {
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

    pub const UPDATE_NAME: u64 = 2;
    pub const TRACE_ARM_SPE: u32 = 4;
}

/// The features beyond those in the public header.
mod feature {
    pub const TRACING_DATA: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const VERSION: u32 = 5;
    pub const NRCPUS: u32 = 7;
    pub const TOTAL_MEM: u32 = 10;
    pub const EVENT_DESC: u32 = 12;
    pub const BRANCH_STACK: u32 = 15;
    pub const PMU_MAPPINGS: u32 = 16;
    pub const GROUP_DESC: u32 = 17;
    pub const AUXTRACE: u32 = 18;
    pub const DIR_FORMAT: u32 = 24;
    pub const COMPRESSED: u32 = 27;
    pub const COUNT: u32 = 256;
}

pub const KERNEL_NAME: &str = "[kernel.kallsyms]";

/// What a writer or a report needs to know about a monitor's records.
pub struct Source {
    pub events: Arc<SharedEvents>,
    /// Only for a recording.
    pub features: Option<Arc<Features>>,
    pub conversion: Option<TimeConversion>,
}

fn io_error(errno: i32, action: &str) -> Error {
    match errno {
        libc::EMFILE | libc::ENFILE | libc::ENOMEM => Error::system(errno, action),
        _ => Error::new(PERFEV_REASON_IO, errno, format!("cannot {action}: {}", OsError(errno))),
    }
}

fn truncated(place: &str) -> Error {
    Error::new(PERFEV_REASON_TRUNCATED, libc::EBADMSG, format!("the recording is cut off {place}"))
        .with_hint("its writer was killed or ran out of room, or the copy is incomplete")
}

fn too_large(what: &str, bytes: u64) -> Error {
    Error::limit(format!(
        "the recording claims {bytes} bytes for {what}, and the limit is {MAX_SECTION_BYTES}"
    ))
}
