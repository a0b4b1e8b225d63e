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

/// Header features, by perf's numbers. These four are a uint32_t length and a padded string.
pub const PERFEV_FEATURE_HOSTNAME: u32 = 3;
pub const PERFEV_FEATURE_OSRELEASE: u32 = 4;
pub const PERFEV_FEATURE_ARCH: u32 = 6;
pub const PERFEV_FEATURE_CPUDESC: u32 = 8;
/// A uint32_t count, and that many such strings.
pub const PERFEV_FEATURE_CMDLINE: u32 = 11;
