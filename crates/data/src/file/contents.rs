//! Collects what a recording says about itself: from a file's sections, and from the records of a pipe.

use super::bytes::{self, Bytes, text, try_copy};
use super::errors::{is_a_directory, too_large, truncated};
use super::features::Features;
use super::format::{
    MAX_SECTION_BYTES, RECORD_HEADER_BYTES, SECTION_BYTES, TRACING_DATA_BYTES, feature, tool,
};
use super::header::{FileHeader, Section};
use super::input::Input;
use super::simpleperf::{self, Description};
use crate::record::words::{kind, malformed, size};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::Attr;
use perfev_sys::TimeConversion;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::IntoBytes;

const MAX_ATTRS: usize = 65536;
const MAX_IDS: usize = 1 << 22;
/// Without this limit, compression would let a small file describe itself at any length.
const MAX_DESCRIPTION_BYTES: u64 = 64 << 20;
/// Each time that older events are renamed, all events are built anew. perf names them once, before any sample.
const MAX_LATE_RENAMINGS: usize = 256;
/// perf ends a pipe's features with an empty one, whose id is the first that its version does not know.
const END_MARKER_IDS: Range<u64> = 20..64;

/// One attr of the recording.
pub struct FileAttr {
    pub attr: Attr,
    pub ids: Vec<u64>,
    /// From an EVENT_UPDATE record.
    pub name: Option<String>,
}

/// What has changed since the last [`Contents::take_changes`], apart from new attrs.
#[derive(Default)]
pub struct Changes {
    /// A new feature or name may change any event.
    pub affect_all: bool,
    /// The indices of older attrs that have gained ids.
    pub attrs_with_new_ids: Vec<usize>,
}

/// What a recording has said about itself so far.
#[derive(Default)]
pub struct Contents {
    pub features: Arc<Features>,
    pub attrs: Vec<FileAttr>,
    /// From the timestamps in trace data to nanoseconds.
    pub conversion: Option<TimeConversion>,
    /// The type of the SPE PMU, if the recording has its trace.
    pub spe_type: Option<u32>,
    /// Whether anything has changed since the last [`Contents::take_changes`].
    pub has_changed: bool,
    changes: Changes,
    /// How many attrs there were at that call.
    n_older_attrs: usize,
    attr_of_id: BTreeMap<u64, usize>,
    /// For `MAX_IDS`. An id that is listed twice counts twice.
    n_listed_ids: usize,
    /// For `MAX_DESCRIPTION_BYTES`.
    description_bytes: u64,
    /// For `MAX_LATE_RENAMINGS`. Names that arrive together count once.
    late_renamings: usize,
    simpleperf: simpleperf::Descriptions,
}

impl Contents {
    pub fn n_ids(&self) -> usize {
        self.attr_of_id.len()
    }

    pub fn take_changes(&mut self) -> Changes {
        self.has_changed = false;
        self.n_older_attrs = self.attrs.len();
        std::mem::take(&mut self.changes)
    }

    /// Reads a file's attrs, and leaves the input at the first record.
    pub fn read_attrs(&mut self, input: &mut Input, header: &FileHeader) -> Result<()> {
        let entries = input.whole_section(header.attrs, "its attrs")?;
        for entry in entries.chunks_exact(header.attr_entry_len as usize) {
            let (attr, ids) = entry.split_at(entry.len() - SECTION_BYTES);
            let ids = Section::parse(&mut Bytes::new(ids)).unwrap_or_default();
            self.add_attr(attr, &input.whole_section(ids, "its ids")?)?;
        }
        if header.has_feature(feature::DIR_FORMAT) {
            return Err(is_a_directory());
        }
        if input.can_seek() {
            input.seek(header.data.offset);
        } else {
            let skipped =
                input.whole_section(Section { offset: 0, len: header.data.offset }, "its header")?;
            input.window.consume(skipped.len());
        }
        Ok(())
    }

    /// Reads a file's features. They follow the records, so through a pipe they can only be read at the end.
    pub fn read_features(&mut self, input: &mut Input, header: &FileHeader) -> Result<()> {
        let Some(table_at) = header.data_end() else {
            return Err(truncated("before its end: its header gives no length"));
        };
        let ids: Vec<u32> = (0..feature::COUNT).filter(|&id| header.has_feature(id)).collect();
        let mut read = |section: Section| {
            let bytes = input.past_the_limit(|input| input.section(section, "its features"))?;
            bytes.ok_or_else(|| truncated("within the features at its end"))
        };
        let table = read(Section { offset: table_at, len: (ids.len() * SECTION_BYTES) as u64 })?;
        let mut table = Bytes::new(&table);
        let sections: Vec<Section> = std::iter::from_fn(|| Section::parse(&mut table)).collect();
        let total = sections.iter().fold(0u64, |total, section| total.saturating_add(section.len));
        for (id, section) in ids.into_iter().zip(sections) {
            self.add_feature(id, read(section)?)?;
            // After the read, so that a file that is cut off is reported as that.
            if total > MAX_SECTION_BYTES {
                return Err(too_large("its features", total));
            }
        }
        Ok(())
    }

    /// Learns from a tool's record. True if the record is only description, and so is not to be delivered.
    pub fn absorb(&mut self, words: &[u64]) -> Result<bool> {
        let head = words[0];
        let (record, payload) = words.as_bytes().split_at(size(head));
        let body = &record[RECORD_HEADER_BYTES..];
        self.count_description(words)?;
        match (kind(head), words) {
            (tool::ATTR, &[_, type_and_size, ..]) => {
                let attr_len = ((type_and_size >> 32) as usize).max(Attr::MIN_BYTES);
                let (attr, ids) = body.split_at_checked(attr_len).ok_or_else(|| malformed(head))?;
                self.add_attr(attr, ids)?;
            }
            (tool::FEATURE, &[_, id]) if END_MARKER_IDS.contains(&id) => {}
            (tool::FEATURE, &[_, id, ..]) => {
                let section = try_copy(body.get(size_of_val(&id)..).unwrap_or_default(), "its features")?;
                self.add_feature(u32::try_from(id).unwrap_or(u32::MAX), section)?;
            }
            (tool::TRACING_DATA, _) if record.len() <= TRACING_DATA_BYTES => {
                self.add_feature(feature::TRACING_DATA, try_copy(payload, "its features")?)?
            }
            (tool::BUILD_ID, _) => self.features.add_build_ids(words.as_bytes())?,
            (tool::EVENT_UPDATE, &[_, tool::UPDATE_NAME, id, ref name @ ..]) => {
                self.set_name(id, name.as_bytes())?
            }
            (tool::EVENT_UPDATE | tool::EVENT_TYPE, _) => {}
            (tool::TIME_CONV, _) => {
                self.conversion = parse_time_conv(words).or(self.conversion);
                return Ok(false);
            }
            (tool::AUXTRACE_INFO, &[_, trace, ref details @ ..]) if trace as u32 == tool::TRACE_ARM_SPE => {
                self.spe_type = parse_spe_type(details);
                self.has_changed = true;
                return Ok(false);
            }
            _ => return self.absorb_simpleperfs(head, record).map(|()| kind(head) == tool::TRACING_DATA),
        }
        Ok(true)
    }

    fn absorb_simpleperfs(&mut self, head: u64, record: &[u8]) -> Result<()> {
        match self.simpleperf.absorb(head, record)? {
            Some(Description::TracingData(data)) => {
                let section = try_copy(data, "its features")?;
                self.add_feature(feature::TRACING_DATA, section)
            }
            Some(Description::Kallsyms(text)) => self.features.set_kallsyms(text),
            None => Ok(()),
        }
    }

    fn count_description(&mut self, words: &[u64]) -> Result<()> {
        let is_description = matches!(
            kind(words[0]),
            tool::ATTR | tool::FEATURE | tool::TRACING_DATA | tool::BUILD_ID | tool::EVENT_UPDATE
        );
        if is_description || simpleperf::is_description(kind(words[0])) {
            self.description_bytes += size_of_val(words) as u64;
            if self.description_bytes > MAX_DESCRIPTION_BYTES {
                return Err(Error::limit(format!(
                    "the recording describes itself in more than {MAX_DESCRIPTION_BYTES} bytes of records"
                )));
            }
        }
        Ok(())
    }

    fn add_attr(&mut self, attr: &[u8], ids: &[u8]) -> Result<()> {
        const WHAT: &str = "the recording's attrs";
        self.n_listed_ids += bytes::words(ids).len();
        if self.attrs.len() == MAX_ATTRS || self.n_listed_ids > MAX_IDS {
            return Err(Error::limit(format!(
                "the recording has more than {MAX_ATTRS} attrs or {MAX_IDS} ids"
            )));
        }
        let known_part = &attr[..attr.len().min(size_of::<Attr>())];
        let attr = Attr::from_bytes(known_part).ok_or_else(|| Error::format("an attr is malformed"))?;
        self.has_changed = true;
        // In a pipe, an attr that is repeated with a known first id only brings more ids.
        let owner = bytes::words(ids).next().and_then(|id| self.attr_of_id.get(&id));
        let index = match owner {
            Some(&index) if self.attrs[index].attr == attr => index,
            _ => {
                memory::push(&mut self.attrs, FileAttr { attr, ids: Vec::new(), name: None }, WHAT)?;
                self.attrs.len() - 1
            }
        };
        if index < self.n_older_attrs {
            memory::push(&mut self.changes.attrs_with_new_ids, index, WHAT)?;
        }
        for id in bytes::words(ids) {
            if let Entry::Vacant(unknown) = self.attr_of_id.entry(id) {
                memory::push(&mut self.attrs[index].ids, id, WHAT)?;
                unknown.insert(index);
            }
        }
        Ok(())
    }

    fn add_feature(&mut self, id: u32, section: Vec<u8>) -> Result<()> {
        if self.features.add(id, section)? {
            self.has_changed = true;
            self.changes.affect_all = true;
        }
        Ok(())
    }

    /// Names the attr that has this id.
    fn set_name(&mut self, id: u64, name: &[u8]) -> Result<()> {
        let Some(&index) = self.attr_of_id.get(&id) else { return Ok(()) };
        memory::check_shortage("the names of the recording's events")?;
        let name = Some(text(name));
        if self.attrs[index].name == name {
            return Ok(());
        }
        // Names decide which attrs are the parts of one event.
        if index < self.n_older_attrs && !self.changes.affect_all {
            if self.late_renamings == MAX_LATE_RENAMINGS {
                return Err(Error::limit(format!(
                    "the recording renames its events more than {MAX_LATE_RENAMINGS} times between its records"
                )));
            }
            self.late_renamings += 1;
            self.changes.affect_all = true;
        }
        self.attrs[index].name = name;
        self.has_changed = true;
        Ok(())
    }
}

fn parse_time_conv(words: &[u64]) -> Option<TimeConversion> {
    let (&[_, shift, mult, zero], newer) = words.split_first_chunk()?;
    Some(match *newer {
        [cycles, mask, capabilities, ..] if capabilities & tool::CAP_USER_TIME_SHORT_MASK != 0 => {
            TimeConversion { shift, mult, zero, cycles, mask }
        }
        _ => TimeConversion { shift, mult, zero, cycles: 0, mask: 0 },
    })
}

/// The PMU's type, from either version of SPE's AUXTRACE_INFO.
fn parse_spe_type(details: &[u64]) -> Option<u32> {
    match *details {
        [pmu_type, _per_cpu_mmaps] => Some(pmu_type as u32),
        [_version, _header_size, pmu_type, ..] => Some(pmu_type as u32),
        _ => None,
    }
}
