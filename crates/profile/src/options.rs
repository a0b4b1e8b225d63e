//! What a report is asked for.

use perfev_events::host::Host;
use std::ops::RangeInclusive;

/// `perfev_report_opts` describes each member, under the same name. An empty list lets everything through.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "the header has them")]
pub struct ReportOptions<'a> {
    pub flags: u32,
    pub keys: &'a str,
    /// `None` for all.
    pub times: Option<RangeInclusive<u64>>,
    pub comms: &'a [u8],
    pub pids: &'a [u8],
    pub tids: &'a [u8],
    pub files: &'a [u8],
    pub symbols: &'a [u8],
    pub host: Host,
}
