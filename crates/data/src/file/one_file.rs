//! One file or pipe of a writer, from its header to its features.
//!
//! A file's header is first written without the length of the records, which readers take to mean that the
//! writer was killed. It is completed at the end, or at the first failure.

use super::bytes::{Put, try_copy};
use super::file_sections::FileSections;
use super::format::{MAX_SECTION_BYTES, feature};
use super::header::Section;
use super::mapped_files::MappedFiles;
use super::output::Output;
use super::pipe::{self, SentAttrs};
use super::source::Source;
use super::{compress, embedded, sections};
use crate::record::words::FINISHED_ROUND;
use perfev_core::abi::{
    PERFEV_EVENT_AUX, PERFEV_WRITER_COMPRESS, PERFEV_WRITER_NO_BUILD_IDS, PERFEV_WRITER_PIPE,
};
use perfev_core::error::{Error, Result, need_feature};
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_sys::Descriptors;
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Records are written once this many bytes have gathered, or a round ends.
const BUFFER_BYTES: usize = 256 << 10;
const RECORDS: &str = "the records to write";
const FEATURES: &str = "the features to write";

/// A file or a pipe that is being written.
pub struct OneFile {
    output: Output,
    format: Format,
    /// The version of the source's events when their attrs were last written.
    events_version: u64,
    /// Set by the first failure to write, or by finishing.
    outcome: Option<Result<()>>,
}

/// The two forms of perf.data, each with what its writer has to remember.
enum Format {
    File(FileSections),
    Pipe { attrs: SentAttrs, build_id_bytes: usize },
}

impl OneFile {
    /// Writes all that comes before the records, to a duplicate of `fd`. `flags` are `PERFEV_WRITER_*`.
    pub fn start(descriptors: &Arc<Descriptors>, fd: i32, source: &Source, flags: u64) -> Result<Self> {
        let mut output = Output::open(descriptors, fd, flags & PERFEV_WRITER_PIPE != 0)?;
        let events_version = source.events.version();
        let stored = sections::stored_attrs(source);
        if stored.is_empty() || source.is_live() && !writes_records(source) {
            return Err(Error::state(libc::EINVAL, "the monitor records nothing to write")
                .with_hint("give its events a rate"));
        }
        let mut own_features = sections::FeatureSections::new();
        if flags & PERFEV_WRITER_COMPRESS != 0 {
            check_can_compress(source)?;
            output.compresses = true;
            own_features.insert(feature::COMPRESSED, compress::feature_section());
        }
        let start;
        let format = if output.can_seek {
            let mut file = FileSections::default();
            file.given_features = own_features;
            start = file.start(&stored);
            Format::File(file)
        } else {
            if source.is_live() && flags & PERFEV_WRITER_NO_BUILD_IDS == 0 {
                let vdso = perfev_elf::own_vdso()?;
                own_features.insert(feature::EMBEDDED, embedded::Builder::new(vdso.as_deref()).bytes);
            }
            own_features.append(&mut sections::features_of(source));
            let mut attrs = SentAttrs::default();
            start = attrs.start(&stored, &own_features);
            Format::Pipe { attrs, build_id_bytes: 0 }
        };
        output.write_at(&start, 0)?;
        output.offset = start.len() as u64;
        if source.is_live() {
            output.buffer.bytes(sections::trace_preamble(source).as_bytes());
        }
        // This tells a pipe's reader that the description is over, and gives an empty file a length.
        output.buffer.u64(FINISHED_ROUND);
        let mut file = Self { output, format, events_version, outcome: None };
        file.flush_if(true)?;
        Ok(file)
    }

    pub fn check_open(&self) -> Result<()> {
        match &self.outcome {
            None => Ok(()),
            Some(Ok(())) => Err(Error::state(libc::EINVAL, "the recording is already finished")),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    /// Sends a pipe the attrs, ids and build-id records that it has not had yet.
    pub fn describe(&mut self, source: &Source, build_ids: &[u8]) -> Result<()> {
        let Format::Pipe { attrs, build_id_bytes } = &mut self.format else { return Ok(()) };
        if self.events_version != source.events.version() {
            self.events_version = source.events.version();
            attrs.put_unsent(&mut self.output.buffer, &sections::stored_attrs(source));
        }
        memory::reserve(&mut self.output.buffer, build_ids.len() - *build_id_bytes, RECORDS)?;
        self.output.buffer.bytes(&build_ids[*build_id_bytes..]);
        *build_id_bytes = build_ids.len();
        Ok(())
    }

    /// Buffers whole records, and returns the copy. `auxtraces` says where such records lie among them.
    pub fn append(&mut self, records: &[u8], auxtraces: &[Section]) -> Result<&mut [u8]> {
        let buffer = &mut self.output.buffer;
        let start = buffer.len();
        memory::reserve(buffer, records.len(), RECORDS)?;
        if let Format::File(file) = &mut self.format {
            memory::reserve(&mut file.auxtrace_index, auxtraces.len(), RECORDS)?;
            for &Section { offset, len } in auxtraces {
                file.auxtrace_index.push(Section { offset: self.output.offset + start as u64 + offset, len });
            }
        }
        Ok(&mut buffer.bytes(records)[start..])
    }

    /// Writes what is buffered, if that is due or the buffer is full.
    pub fn flush_if(&mut self, is_due: bool) -> Result<()> {
        if !is_due && self.output.buffer.len() < BUFFER_BYTES {
            return Ok(());
        }
        self.output.flush().map_err(|error| self.give_up(error))
    }

    pub fn set_feature(&mut self, id: u32, section: &[u8]) -> Result<()> {
        self.check_open()?;
        if id == 0 || id >= feature::COUNT {
            return Err(Error::argument(format!("feature {id} is outside 1 to 255")));
        }
        let limit = match self.format {
            Format::File(_) => MAX_SECTION_BYTES as usize / 2,
            Format::Pipe { .. } => pipe::MAX_FEATURE_BYTES,
        };
        if section.len() > limit {
            return Err(Error::limit(format!(
                "a feature takes at most {limit} bytes here, not {}",
                section.len()
            )));
        }
        if let Format::File(file) = &mut self.format {
            file.given_features.insert(id, try_copy(section, FEATURES)?);
            return Ok(());
        }
        let mut record = Vec::new();
        pipe::put_feature(&mut record, id, section);
        self.append(&record, &[]).map(drop)
    }

    /// Writes what is buffered, and completes a file. Repeating it gives the same result.
    pub fn finish(&mut self, source: &Source, mapped_files: Option<&mut MappedFiles>) -> Result<()> {
        if let Some(outcome) = &self.outcome {
            return outcome.clone();
        }
        self.flush_if(true)?;
        self.write_features(source, mapped_files).map_err(|error| self.give_up(error))?;
        self.outcome = Some(Ok(()));
        Ok(())
    }

    fn write_features(&mut self, source: &Source, mapped_files: Option<&mut MappedFiles>) -> Result<()> {
        let mut of_files = sections::FeatureSections::new();
        if let Some(files) = mapped_files.filter(|files| !files.listed.is_empty()) {
            of_files.insert(feature::BUILD_ID, try_copy(&files.listed, FEATURES)?);
            if source.is_live() {
                of_files.insert(feature::EMBEDDED, files.keeper.finish_file()?);
            }
        }
        let Format::File(file) = &mut self.format else { return Ok(()) };
        file.finish(&self.output, source, of_files, self.events_version != source.events.version())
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

fn check_can_compress(source: &Source) -> Result<()> {
    need_feature(cfg!(feature = "zstd"), "zstd")?;
    let has_trace = source.events.lock().list.iter().any(|event| event.has(PERFEV_EVENT_AUX))
        || source.features.as_ref().is_some_and(|features| features.get(feature::AUXTRACE).is_some());
    if has_trace {
        return Err(Error::argument("a recording with trace data cannot be compressed")
            .with_hint("compress the finished file instead"));
    }
    Ok(())
}
