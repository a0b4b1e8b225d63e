//! Writing what surrounds the records of a file: the header and the attrs before them, and the features after.

use super::bytes::Put;
use super::format::{FILE_HEADER_BYTES, SECTION_BYTES, feature};
use super::header::{FileHeader, Section};
use super::output::Output;
use super::sections::{self, FeatureSections, StoredAttr};
use super::source::Source;
use perfev_core::error::Result;
use perfev_core::memory;
use zerocopy::IntoBytes;

const WHAT: &str = "the features to write";

/// What a file's writer keeps for the end.
#[derive(Default)]
pub struct FileSections {
    /// As it was first written.
    header: FileHeader,
    /// Features that the caller gave, which replace any others.
    pub given_features: FeatureSections,
    /// Where each AUXTRACE record lies. Without this index, perf gives a trace to the wrong threads.
    pub auxtrace_index: Vec<Section>,
}

impl FileSections {
    /// All that comes before the records.
    pub fn start(&mut self, stored: &[StoredAttr]) -> Vec<u8> {
        let attrs = attr_section(stored, FILE_HEADER_BYTES as u64, &mut self.header);
        self.header.data.offset = (FILE_HEADER_BYTES + attrs.len()) as u64;
        [self.header.to_bytes(), attrs].concat()
    }

    /// Writes the features after the records, and completes the header. `ids_changed` says that a CPU came back
    /// with new ids. They do not fit the first attr section, so a second one is written.
    pub fn finish(
        &mut self,
        output: &Output,
        source: &Source,
        of_files: FeatureSections,
        ids_changed: bool,
    ) -> Result<()> {
        let features = self.take_features(source, of_files)?;
        let mut header = self.header_up_to(output.offset);
        let table_len = features.len() * SECTION_BYTES;
        let mut tail = Vec::new();
        memory::reserve(&mut tail, table_len + features.values().map(Vec::len).sum::<usize>(), WHAT)?;
        let mut offset = output.offset + table_len as u64;
        for (&id, section) in &features {
            header.add_feature(id);
            Section { offset, len: section.len() as u64 }.put(&mut tail);
            offset += section.len() as u64;
        }
        for section in features.values() {
            tail.bytes(section);
        }
        output.write_at(&tail, output.offset)?;
        if ids_changed {
            output.write_at(&attr_section(&sections::stored_attrs(source), offset, &mut header), offset)?;
        }
        output.write_at(&header.to_bytes(), 0)
    }

    /// Makes the header cover the records that were written whole. That takes no new space, so it works even on a
    /// full disk.
    pub fn finish_without_features(&self, output: &Output) -> Result<()> {
        if output.offset <= self.header.data.offset {
            return Ok(());
        }
        output.write_at(&self.header_up_to(output.offset).to_bytes(), 0)
    }

    fn header_up_to(&self, data_end: u64) -> FileHeader {
        let mut header = self.header;
        header.data.len = data_end - header.data.offset;
        header
    }

    fn take_features(&mut self, source: &Source, mut of_files: FeatureSections) -> Result<FeatureSections> {
        let mut features = sections::features_of(source);
        features.append(&mut of_files);
        if !self.auxtrace_index.is_empty() {
            let mut section = Vec::new();
            memory::reserve(
                &mut section,
                size_of::<u64>() + self.auxtrace_index.len() * SECTION_BYTES,
                WHAT,
            )?;
            section.u64(self.auxtrace_index.len() as u64);
            for record in &self.auxtrace_index {
                record.put(&mut section);
            }
            features.insert(feature::AUXTRACE, section);
        }
        features.append(&mut self.given_features);
        Ok(features)
    }
}

/// The ids and then the attrs, to be written at `offset`. It points `header` at the attrs.
fn attr_section(stored: &[StoredAttr], offset: u64, header: &mut FileHeader) -> Vec<u8> {
    let mut out = Vec::new();
    for StoredAttr { ids, .. } in stored {
        out.bytes(ids.as_bytes());
    }
    let ids_len = out.len() as u64;
    let mut ids_at = offset;
    for StoredAttr { attr, ids, .. } in stored {
        let len = ids.as_bytes().len() as u64;
        out.bytes(attr);
        Section { offset: ids_at, len }.put(&mut out);
        ids_at += len;
        header.attr_entry_len = (attr.len() + SECTION_BYTES) as u64;
    }
    header.attrs = Section { offset: offset + ids_len, len: out.len() as u64 - ids_len };
    out
}
