//! Writes a recording, to one file or to one after the other.

use super::bytes::{Bytes, Put};
use super::format::{RECORD_HEADER_BYTES, record_len};
use super::header::Section;
use super::mapped_files::MappedFiles;
use super::one_file::OneFile;
use super::side_band::SideBand;
use super::source::Source;
use crate::evsels::id_index_of;
use crate::record::synthesize::push_bytes;
use crate::record::words::{FINISHED_ROUND, header, kind, misc, size};
use crate::record::{Body, Decoder, IdIndex};
use perfev_core::abi::{
    PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_COMM, PERFEV_RECORD_EXIT, PERFEV_RECORD_FORK,
    PERFEV_RECORD_KSYMBOL, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_WRITER_NO_BUILD_IDS,
    PERFEV_WRITER_ROTATE,
};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::MISC_MMAP_BUILD_ID;
use perfev_elf::FileId;
use perfev_sys::Descriptors;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::IntoBytes;

const RECORDS: &str = "the records to write";

/// Writes records, with a description of their source, as perf.data files or pipes.
pub struct Writer {
    descriptors: Arc<Descriptors>,
    source: Source,
    flags: u64,
    file: OneFile,
    /// `None` if build ids are not wanted.
    mapped_files: Option<MappedFiles>,
    /// `None` unless the writer may rotate.
    side_band: Option<SideBand>,
    /// For decoding side-band records, with the version of the events that it was made from.
    id_index: Option<(u64, IdIndex)>,
}

/// The records among those of one [`Writer::add`] that need more than copying.
#[derive(Default)]
struct Scan {
    /// Where the records of names and mappings lie.
    side_band: Vec<Range<usize>>,
    /// AUXTRACE records without their payloads, with offsets from the first record.
    auxtraces: Vec<Section>,
    /// Whether the last record is a FINISHED_ROUND.
    ends_round: bool,
}

impl Writer {
    /// Starts a recording on a duplicate of `fd`. `flags` are `PERFEV_WRITER_*`.
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32, source: Source, flags: u64) -> Result<Self> {
        Ok(Self {
            descriptors: Arc::clone(descriptors),
            file: OneFile::start(descriptors, fd, &source, flags)?,
            mapped_files: (flags & PERFEV_WRITER_NO_BUILD_IDS == 0).then(|| MappedFiles::new(&source)),
            side_band: (flags & PERFEV_WRITER_ROTATE != 0).then(SideBand::default),
            id_index: None,
            source,
            flags,
        })
    }

    /// Fails once the recording is finished, or a write has failed.
    pub fn check_open(&self) -> Result<()> {
        self.file.check_open()
    }

    /// Takes whole records: all of them, or none.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.check_open()?;
        let scan = Scan::of(bytes)?;
        let mut changed = Vec::new();
        for place in scan.side_band {
            if let Some(record) = self.note_side_band(&bytes[place.clone()])? {
                memory::push(&mut changed, (place, record), RECORDS)?;
            }
        }
        self.file.describe(&self.source, self.mapped_files.as_ref().map_or(&[], |files| &files.listed))?;
        let buffered = self.file.append(bytes, &scan.auxtraces)?;
        for (place, record) in changed {
            buffered[place].copy_from_slice(&record);
        }
        // Flushing at the end of each round bounds what a killed writer loses, and what a pipe's reader waits for.
        self.file.flush_if(scan.ends_round)
    }

    /// Returns the bytes to write in place of the record's, if they differ.
    fn note_side_band(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let head = header_of(bytes);
        let is_mapping = matches!(kind(head), PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2);
        if self.side_band.is_none() && !(is_mapping && self.mapped_files.is_some()) {
            return Ok(None);
        }
        let version = self.source.events.version();
        self.id_index.take_if(|(made_from, _)| *made_from != version);
        let (_, id_index) = self.id_index.get_or_insert_with(|| {
            (version, id_index_of(&self.source.events.lock().list, !self.source.is_live()))
        });
        let mut words = Vec::new();
        memory::reserve(&mut words, bytes.len().div_ceil(8), RECORDS)?;
        push_bytes(&mut words, bytes, false);
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(id_index, &mut counts, 0);
        let Some(record) = decoder.decode(&words).map(|()| decoder.view(&words)) else { return Ok(None) };

        let mut changed = None;
        if let (Body::Mmap(map), Some(files)) = (record.body(), &mut self.mapped_files) {
            let id = files.note(&self.source, record, &map)?;
            changed = id.filter(|_| kind(head) == PERFEV_RECORD_MMAP2).map(|id| with_build_id(bytes, &id));
        }
        if let Some(side_band) = &mut self.side_band {
            side_band.note(record, changed.as_deref().unwrap_or(bytes))?;
        }
        Ok(changed)
    }

    /// Adds a FINISHED_ROUND record, and writes what is buffered.
    pub fn end_round(&mut self) -> Result<()> {
        self.add(FINISHED_ROUND.as_bytes())
    }

    /// Adds a feature section. In a file, it replaces any other with this id.
    pub fn set_feature(&mut self, id: u32, section: &[u8]) -> Result<()> {
        self.file.set_feature(id, section)
    }

    /// Writes what is buffered, and completes a file. Repeating it gives the same result.
    pub fn finish(&mut self) -> Result<()> {
        self.file.finish(&self.source, self.mapped_files.as_mut())
    }

    /// Finishes the file, and goes on in a duplicate of `fd`. If that cannot be started, the old file goes on.
    pub fn rotate(&mut self, fd: i32) -> Result<()> {
        self.file.check_open()?;
        let Some(side_band) = &mut self.side_band else {
            return Err(Error::state(libc::EINVAL, "the writer has not kept what a new file starts with")
                .with_hint("open it with PERFEV_WRITER_ROTATE"));
        };
        let mut next = OneFile::start(&self.descriptors, fd, &self.source, self.flags)?;
        next.describe(&self.source, self.mapped_files.as_ref().map_or(&[], |files| &files.listed))?;
        for record in side_band.for_next_file()? {
            next.append(record, &[])?;
            next.flush_if(false)?;
        }
        std::mem::replace(&mut self.file, next).finish(&self.source, self.mapped_files.as_mut())
    }
}

fn header_of(record: &[u8]) -> u64 {
    Bytes::new(record).u64().unwrap_or(0)
}

/// An MMAP2 record with an id in place of its device and its inode.
fn with_build_id(record: &[u8], id: &FileId) -> Vec<u8> {
    const DEVICE_AND_INODE: Range<usize> = 40..64;
    let head = header_of(record);
    let mut changed = Vec::new();
    changed.u64(header(kind(head), misc(head) | MISC_MMAP_BUILD_ID, size(head)));
    changed.bytes(&record[RECORD_HEADER_BYTES..DEVICE_AND_INODE.start]);
    changed.u32(id.as_bytes().len() as u32).bytes(id.as_bytes()).resize(DEVICE_AND_INODE.end, 0);
    changed.bytes(&record[DEVICE_AND_INODE.end..]);
    changed
}

/// Splits a run of whole records. An item is an error if the bytes end within a record.
pub fn split_records(mut bytes: &[u8]) -> impl Iterator<Item = Result<&[u8]>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut bytes)).filter(|rest| !rest.is_empty())?;
        Some(record_len(rest).and_then(|len| {
            let (record, after) = rest
                .split_at_checked(len)
                .ok_or_else(|| Error::format("the bytes to write end within a record"))?;
            bytes = after;
            Ok(record)
        }))
    })
}

impl Scan {
    /// Fails unless `bytes` is a run of whole records.
    fn of(bytes: &[u8]) -> Result<Self> {
        let mut scan = Self::default();
        let mut offset = 0;
        for record in split_records(bytes) {
            let record = record?;
            let head = header_of(record);
            scan.ends_round = head == FINISHED_ROUND;
            match kind(head) {
                PERFEV_RECORD_MMAP
                | PERFEV_RECORD_MMAP2
                | PERFEV_RECORD_COMM
                | PERFEV_RECORD_FORK
                | PERFEV_RECORD_EXIT
                | PERFEV_RECORD_KSYMBOL => {
                    memory::push(&mut scan.side_band, offset..offset + record.len(), RECORDS)?;
                }
                PERFEV_RECORD_AUXTRACE => {
                    let place = Section { offset: offset as u64, len: size(head) as u64 };
                    memory::push(&mut scan.auxtraces, place, RECORDS)?;
                }
                _ => {}
            }
            offset += record.len();
        }
        Ok(scan)
    }
}
