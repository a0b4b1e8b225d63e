//! Recordings
//!
//! perf.data files and pipes, in the format that perf, hiperf and simpleperf share. A recording is read
//! through a perfev_monitor, so live and offline consumers are the same code. To record, pass the spans
//! of perfev_drain_raw to perfev_writer_add.

/// A recording being written.
pub struct perfev_writer;

/// For perfev_writer_open: write perf's pipe format even to a file. What cannot seek always gets it.
pub const PERFEV_WRITER_PIPE: u64 = 1u64 << 0;
/// Do not read the mapped files for their build ids.
pub const PERFEV_WRITER_NO_BUILD_IDS: u64 = 1u64 << 1;
/// Since 1.1. Compress the records with zstd, as `perf record -z` does. Not with trace data.
pub const PERFEV_WRITER_COMPRESS: u64 = 1u64 << 2;
/// Since 1.1. Keep the records of names and mappings, so that perfev_writer_rotate can be called.
pub const PERFEV_WRITER_ROTATE: u64 = 1u64 << 3;
/// Since 1.1. Unwind each sample's registers and stack, and store the call chain in their place. The samples
/// need PERFEV_SAMPLE_CALLCHAIN. With this or the next flag, records are written in time order, two rounds late.
pub const PERFEV_WRITER_UNWIND: u64 = 1u64 << 4;
/// Since 1.1. Give each sample of "context-switches/period=1/" the nanoseconds until its thread runs again, as its
/// period. The monitor needs PERFEV_SWITCHES and PERFEV_SAMPLE_PERIOD.
pub const PERFEV_WRITER_OFF_CPU: u64 = 1u64 << 5;

/// Header features, by perf's numbers. These four are a uint32_t length and a padded string.
pub const PERFEV_FEATURE_HOSTNAME: u32 = 3;
pub const PERFEV_FEATURE_OSRELEASE: u32 = 4;
pub const PERFEV_FEATURE_ARCH: u32 = 6;
pub const PERFEV_FEATURE_CPUDESC: u32 = 8;
/// A uint32_t count, and that many such strings.
pub const PERFEV_FEATURE_CMDLINE: u32 = 11;
