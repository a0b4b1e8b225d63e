//! What simpleperf's recordings say in their own way.

use super::bytes::{Bytes, until_nul};
use super::format::{RECORD_HEADER_BYTES, tool};
use crate::record::words::kind;
use perfev_core::error::Result;
use perfev_core::memory;

const KERNEL_SYMBOL: u32 = 32769;
/// A record too long for its header comes in pieces, and then a SPLIT_END.
const SPLIT: u32 = 32772;
const SPLIT_END: u32 = 32773;
const TRACING_DATA: u32 = 32777;
/// The feature with pairs of strings.
pub const META_INFO: u32 = 129;

/// The content of a record that describes the recording.
pub enum Description<'a> {
    TracingData(&'a [u8]),
    Kallsyms(&'a [u8]),
}

/// Finds the descriptions among the records.
#[derive(Default)]
pub struct Descriptions {
    /// The pieces of a split record so far.
    joined: Vec<u8>,
    is_whole: bool,
}

/// Whether a record of this type is kept in memory, in whole or in part.
pub fn is_description(kind: u32) -> bool {
    matches!(kind, KERNEL_SYMBOL | SPLIT | TRACING_DATA)
}

impl Descriptions {
    /// Takes one record.
    pub fn absorb<'a>(&'a mut self, head: u64, record: &'a [u8]) -> Result<Option<Description<'a>>> {
        if std::mem::take(&mut self.is_whole) {
            self.joined = Vec::new();
        }
        match kind(head) {
            SPLIT => {
                memory::extend(&mut self.joined, &record[RECORD_HEADER_BYTES..], "a split record")?;
                Ok(None)
            }
            SPLIT_END => {
                self.is_whole = true;
                Ok(parse(&self.joined))
            }
            _ => Ok(parse(record)),
        }
    }
}

/// A header, a 32-bit length, and the content.
fn parse(record: &[u8]) -> Option<Description<'_>> {
    let mut from = Bytes::new(record);
    let (head, len) = (from.u64()?, from.u32()?);
    let content = from.take(len.into())?;
    match kind(head) {
        tool::TRACING_DATA | TRACING_DATA => Some(Description::TracingData(content)),
        KERNEL_SYMBOL => Some(Description::Kallsyms(content)),
        _ => None,
    }
}

/// An event's name, as META_INFO gives it.
pub struct EventName {
    pub kind: u32,
    pub config: u64,
    pub name: String,
}

/// The value of `event_type_info` has a line `NAME,TYPE,CONFIG` for each event.
pub fn event_names(meta_info: &[u8]) -> impl Iterator<Item = EventName> {
    let mut strings = meta_info.split(|&byte| byte == 0);
    let mut pairs = std::iter::from_fn(|| Some((strings.next()?, strings.next()?)));
    let lines =
        pairs.find(|(key, _)| key == b"event_type_info").map_or(&[][..], |(_, value)| until_nul(value));
    str::from_utf8(lines).unwrap_or_default().lines().filter_map(|line| {
        let mut columns = line.rsplitn(3, ',');
        let (config, kind) = (columns.next()?.parse().ok()?, columns.next()?.parse().ok()?);
        Some(EventName { kind, config, name: columns.next()?.to_owned() })
    })
}
