//! Writes a recording.
//!
//! A file's header is first written without the length of the records, which readers take to mean that the
//! writer was killed. It is completed at the end, or at the first failure.

use super::bytes::{Bytes, Put, try_copy};
use super::file_sections::FileSections;
use super::format::{MAX_SECTION_BYTES, feature, record_len};
use super::header::Section;
use super::mapped_files::MappedFiles;
use super::output::Output;
use super::pipe::{self, SentAttrs};
use super::sections;
use super::source::Source;
use crate::record::words::{FINISHED_ROUND, kind, misc, size};
use perfev_core::abi::{
    PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_WRITER_NO_BUILD_IDS,
    PERFEV_WRITER_PIPE,
};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::{MISC_MMAP_DATA, flag};
use perfev_sys::Descriptors;
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Records are written once this many bytes have gathered, or a round ends.
const BUFFER_BYTES: usize = 256 << 10;
const RECORDS: &str = "the records to write";
const FEATURES: &str = "the features to write";

/// Writes records, with a description of their source, as a perf.data file or pipe.
pub struct Writer {
    output: Output,
    source: Source,
    format: Format,
    /// `None` if build ids are not wanted.
    mapped_files: Option<MappedFiles>,
    /// The version of the source's events when their attrs were last written.
    events_version: u64,
    /// Set by the first failure to write, or by finishing.
    outcome: Option<Result<()>>,
}

/// The two forms of perf.data, each with what its writer has to remember.
enum Format {
    File(FileSections),
    Pipe(SentAttrs),
}

/// The records among those of one [`Writer::add`] that need more than copying.
#[derive(Default)]
struct Scan<'a> {
    /// MMAP and MMAP2 records of code.
    mappings: Vec<&'a [u8]>,
    /// AUXTRACE records without their payloads, with offsets from the first record.
    auxtraces: Vec<Section>,
    /// Whether the last record is a FINISHED_ROUND.
    ends_round: bool,
}

impl Writer {
    /// Starts a recording on a duplicate of `fd`. `flags` are `PERFEV_WRITER_*`.
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32, source: Source, flags: u64) -> Result<Self> {
        let mut output = Output::open(descriptors, fd, flags & PERFEV_WRITER_PIPE != 0)?;
        let events_version = source.events.version();
        let stored = sections::stored_attrs(&source);
        if stored.is_empty() || source.is_live() && !writes_records(&source) {
            return Err(Error::state(libc::EINVAL, "the monitor records nothing to write")
                .with_hint("give its events a rate"));
        }
        let start;
        let format = if output.can_seek {
            let mut file = FileSections::default();
            start = file.start(&stored);
            Format::File(file)
        } else {
            let mut sent = SentAttrs::default();
            start = sent.start(&stored, &sections::features_of(&source));
            Format::Pipe(sent)
        };
        output.write_at(&start, 0)?;
        output.offset = start.len() as u64;
        if source.is_live() {
            output.buffer.bytes(sections::trace_preamble(&source).as_bytes());
        }
        // This tells a pipe's reader that the description is over, and gives an empty file a length.
        output.buffer.u64(FINISHED_ROUND);
        let mapped_files = (flags & PERFEV_WRITER_NO_BUILD_IDS == 0).then(MappedFiles::default);
        let mut writer = Self { output, source, format, mapped_files, events_version, outcome: None };
        writer.flush()?;
        Ok(writer)
    }

    /// Takes whole records: all of them, or none.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_open()?;
        let scan = Scan::of(bytes)?;
        if let Format::Pipe(sent) = &mut self.format
            && self.events_version != self.source.events.version()
        {
            self.events_version = self.source.events.version();
            sent.put_unsent(&mut self.output.buffer, &sections::stored_attrs(&self.source));
        }
        if let Some(mapped_files) = &mut self.mapped_files {
            let out = match &mut self.format {
                Format::File(file) => &mut file.build_ids,
                Format::Pipe(_) => &mut self.output.buffer,
            };
            for record in scan.mappings {
                mapped_files.note(&self.source, header_of(record), record, out)?;
            }
        }
        memory::reserve(&mut self.output.buffer, bytes.len(), RECORDS)?;
        if let Format::File(file) = &mut self.format {
            let start = self.output.offset + self.output.buffer.len() as u64;
            memory::reserve(&mut file.auxtrace_index, scan.auxtraces.len(), RECORDS)?;
            for Section { offset, len } in scan.auxtraces {
                file.auxtrace_index.push(Section { offset: start + offset, len });
            }
        }
        self.output.buffer.bytes(bytes);
        // Flushing at the end of each round bounds what a killed writer loses, and what a pipe's reader waits for.
        if self.output.buffer.len() >= BUFFER_BYTES || scan.ends_round { self.flush() } else { Ok(()) }
    }

    /// Adds a FINISHED_ROUND record, and writes what is buffered.
    pub fn end_round(&mut self) -> Result<()> {
        self.add(FINISHED_ROUND.as_bytes())
    }

    /// Adds a feature section. In a file, it replaces any other with this id.
    pub fn set_feature(&mut self, id: u32, section: &[u8]) -> Result<()> {
        self.check_open()?;
        if id == 0 || id >= feature::COUNT {
            return Err(Error::argument(format!("feature {id} is outside 1 to 255")));
        }
        let limit = match self.format {
            Format::File(_) => MAX_SECTION_BYTES as usize / 2,
            Format::Pipe(_) => pipe::MAX_FEATURE_BYTES,
        };
        if section.len() > limit {
            return Err(Error::limit(format!(
                "a feature takes at most {limit} bytes here, not {}",
                section.len()
            )));
        }
        match &mut self.format {
            Format::File(file) => {
                file.given_features.insert(id, try_copy(section, FEATURES)?);
            }
            Format::Pipe(_) => {
                let mut record = Vec::new();
                pipe::put_feature(&mut record, id, section);
                memory::reserve(&mut self.output.buffer, record.len(), FEATURES)?;
                self.output.buffer.bytes(&record);
            }
        }
        Ok(())
    }

    /// Writes what is buffered, and completes a file. Repeating it gives the same result.
    pub fn finish(&mut self) -> Result<()> {
        if let Some(outcome) = &self.outcome {
            return outcome.clone();
        }
        self.flush()?;
        let ids_changed = self.events_version != self.source.events.version();
        if let Format::File(file) = &mut self.format
            && let Err(error) = file.finish(&self.output, &self.source, ids_changed)
        {
            return Err(self.give_up(error));
        }
        self.outcome = Some(Ok(()));
        Ok(())
    }

    fn check_open(&self) -> Result<()> {
        match &self.outcome {
            None => Ok(()),
            Some(Ok(())) => Err(Error::state(libc::EINVAL, "the recording is already finished")),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(|error| self.give_up(error))
    }

    /// Ends the recording after a failure, and returns the error to report.
    fn give_up(&mut self, mut error: Error) -> Error {
        if let Format::File(file) = &self.format {
            // The caller is told of the first failure, not of this one.
            let _ = file.finish_without_features(&self.output);
            error = error.with_hint("the records that were written before are readable");
        }
        self.outcome = Some(Err(error.clone()));
        error
    }
}

/// Whether any event of a live monitor writes to a ring.
fn writes_records(source: &Source) -> bool {
    let events = source.events.lock();
    events.list.iter().flat_map(|event| &event.parts).any(|part| part.attr.has(flag::SAMPLE_ID_ALL))
}

fn header_of(record: &[u8]) -> u64 {
    Bytes::new(record).u64().unwrap_or(0)
}

impl<'a> Scan<'a> {
    /// Fails unless `bytes` is a run of whole records.
    fn of(bytes: &'a [u8]) -> Result<Self> {
        let mut scan = Self::default();
        let mut rest = bytes;
        while !rest.is_empty() {
            let offset = (bytes.len() - rest.len()) as u64;
            let record = rest
                .split_off(..record_len(rest)?)
                .ok_or_else(|| Error::format("the bytes to write end within a record"))?;
            let head = header_of(record);
            scan.ends_round = head == FINISHED_ROUND;
            match kind(head) {
                PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 if misc(head) & MISC_MMAP_DATA == 0 => {
                    memory::push(&mut scan.mappings, record, RECORDS)?;
                }
                PERFEV_RECORD_AUXTRACE => {
                    memory::push(&mut scan.auxtraces, Section { offset, len: size(head) as u64 }, RECORDS)?;
                }
                _ => {}
            }
        }
        Ok(scan)
    }
}
