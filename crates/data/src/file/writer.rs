//! Writes a recording. A file's header is first written with no length, which readers take for a writer that
//! was killed, and is completed at the end or at the first failure.

use super::bytes::{Bytes, Put, built, until_nul};
use super::features::put_build_id;
use super::records::record_len;
use super::sections::{self, Stored};
use super::{
    Arc, Error, FILE_HEADER_BYTES, KERNEL_NAME, MAGIC, MAX_SECTION_BYTES, PERFEV_RECORD_AUXTRACE,
    PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_WRITER_NO_BUILD_IDS, PERFEV_WRITER_PIPE,
    PIPE_HEADER_BYTES, SECTION_BYTES, Source, feature, io_error, tool,
};
use crate::elf::{Elf, kernel_build_id};
use crate::record::{self, MAX_RECORD_BYTES, header, kind, misc};
use perfev_core::error::Result;
use perfev_core::uapi::MISC_MMAP_DATA;
use perfev_sys::{Descriptors, Fd, FileKind};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use zerocopy::IntoBytes;

const BUFFER_BYTES: usize = 256 << 10;
/// These describe how the source was stored, and would be untrue of the copy.
const NOT_COPIED: [u32; 4] = [feature::BUILD_ID, feature::AUXTRACE, feature::DIR_FORMAT, feature::COMPRESSED];

pub struct Writer {
    fd: Fd,
    source: Source,
    /// `None` for the pipe format.
    layout: Option<Layout>,
    /// Whole records that are still to be written.
    buffer: Vec<u8>,
    /// The offset at which the buffer starts.
    offset: u64,
    /// Features that the caller gave, which replace any others.
    given: BTreeMap<u32, Vec<u8>>,
    /// `None` if build ids are not wanted.
    seen_paths: Option<BTreeSet<Vec<u8>>>,
    build_ids: Vec<u8>,
    /// The offset and size of each AUXTRACE record. Without these, perf gives a trace to the wrong threads.
    traces: Vec<[u64; 2]>,
    /// For each attr that a pipe has had: its first id, and all of its ids.
    announced: BTreeMap<(usize, usize), (Option<u64>, BTreeSet<u64>)>,
    /// That of the events, as they were last written.
    events_version: u64,
    /// Set by the first failure, or by finishing.
    outcome: Option<Result<()>>,
}

#[derive(Clone, Copy, Default)]
struct Layout {
    entry_len: u64,
    attrs: (u64, u64),
    data_start: u64,
}

/// A record of a tool's; empty if it would not fit one.
fn tool_record(kind: u32, body: &[u8]) -> Vec<u8> {
    let len = 8 + body.len();
    if len > MAX_RECORD_BYTES { Vec::new() } else { built(|out| out.u64(header(kind, 0, len)).bytes(body)) }
}

/// It is not padded, as perf tells from a feature's length whether its later fields are there.
fn feature_record(id: u32, section: &[u8]) -> Vec<u8> {
    tool_record(tool::FEATURE, &built(|out| out.u64(id.into()).bytes(section)))
}

/// The ids and then the attrs, for a section that starts at `offset`.
fn attr_section(stored: &[Stored], offset: u64, layout: &mut Layout) -> Vec<u8> {
    let mut out: Vec<u8> = stored.iter().flat_map(|one| one.ids.as_bytes()).copied().collect();
    let (attrs_at, mut ids_at) = (offset + out.len() as u64, offset);
    for Stored { attr, ids, .. } in stored {
        out.bytes(attr).u64(ids_at).u64(ids.as_bytes().len() as u64);
        ids_at += ids.as_bytes().len() as u64;
        layout.entry_len = (attr.len() + SECTION_BYTES) as u64;
    }
    layout.attrs = (attrs_at, offset + out.len() as u64 - attrs_at);
    out
}

impl Writer {
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32, source: Source, flags: u64) -> Result<Self> {
        let fd =
            descriptors.duplicate(fd).map_err(|errno| io_error(errno, "use the recording's descriptor"))?;
        let kind = fd.file_kind().map_err(|errno| io_error(errno, "look at the recording"))?;
        if let FileKind::Regular { len: len @ 1.., .. } = kind
            && flags & PERFEV_WRITER_PIPE == 0
        {
            return Err(Error::argument(format!("the file to write to already holds {len} bytes"))
                .with_hint("open it with O_TRUNC"));
        }
        let is_file = flags & PERFEV_WRITER_PIPE == 0
            && matches!(kind, FileKind::Regular { position: 0, appends: false, .. });
        let (layout, seen_paths) =
            (is_file.then(Layout::default), (flags & PERFEV_WRITER_NO_BUILD_IDS == 0).then(BTreeSet::new));
        let (buffer, given, build_ids, announced, events_version) = Default::default();
        let mut writer = Self {
            fd,
            source,
            layout,
            buffer,
            offset: 0,
            given,
            seen_paths,
            build_ids,
            traces: Vec::new(),
            announced,
            events_version,
            outcome: None,
        };
        writer.start().inspect_err(|error| writer.outcome = Some(Err(error.clone())))?;
        Ok(writer)
    }

    fn is_live(&self) -> bool {
        self.source.features.is_none()
    }

    fn start(&mut self) -> Result<()> {
        self.events_version = self.source.events.version();
        let stored = sections::stored_attrs(&self.source.events.lock(), self.is_live());
        if stored.is_empty()
            || self.is_live()
                && !self
                    .source
                    .events
                    .lock()
                    .list
                    .iter()
                    .flat_map(|event| &event.parts)
                    .any(|part| part.attr.has(perfev_core::uapi::flag::SAMPLE_ID_ALL))
        {
            return Err(Error::state(libc::EINVAL, "the monitor records nothing to write")
                .with_hint("give its events a rate"));
        }
        let start = match &mut self.layout {
            Some(layout) => {
                let attrs = attr_section(&stored, FILE_HEADER_BYTES as u64, layout);
                layout.data_start = (FILE_HEADER_BYTES + attrs.len()) as u64;
                [file_header(layout, 0, [0; 4]), attrs].concat()
            }
            None => self.pipe_start(&stored),
        };
        self.write(&start, 0).map_err(|(_, error)| error)?;
        self.offset = start.len() as u64;
        if self.is_live() {
            self.buffer.bytes(
                sections::trace_preamble(&self.source.events.lock(), self.source.conversion).as_bytes(),
            );
        }
        // It tells a pipe's reader that the description is over, and gives an empty file a length.
        self.buffer.u64(record::FINISHED_ROUND);
        self.flush()
    }

    /// ATTR records for the ids that a pipe has not had yet. Ids past the first record's, and those of a CPU
    /// that came back, go in further records that start with the attr's first id.
    fn announce_ids(&mut self, stored: &[Stored]) -> Vec<u8> {
        let mut out = Vec::new();
        for Stored { place, name, attr, ids } in stored {
            let is_new = !self.announced.contains_key(place);
            let (first, known) =
                self.announced.entry(*place).or_insert_with(|| (ids.first().copied(), BTreeSet::new()));
            known.extend(*first);
            let news: Vec<u64> = ids.iter().copied().filter(|&id| known.insert(id)).collect();
            for ids in news
                .chunks((MAX_RECORD_BYTES - 16 - attr.len()) / 8)
                .chain((is_new && news.is_empty()).then_some(&[][..]))
            {
                out.extend(tool_record(
                    tool::ATTR,
                    &[attr, first.as_slice().as_bytes(), ids.as_bytes()].concat(),
                ));
            }
            let update = first
                .filter(|_| is_new)
                .map(|id| built(|out| out.u64(tool::UPDATE_NAME).u64(id).padded(name.as_bytes())));
            out.extend(update.map(|body| tool_record(tool::EVENT_UPDATE, &body)).unwrap_or_default());
        }
        out
    }

    fn pipe_start(&mut self, stored: &[Stored]) -> Vec<u8> {
        let mut out = built(|out| out.bytes(MAGIC).u64(PIPE_HEADER_BYTES as u64));
        out.append(&mut self.announce_ids(stored));
        for (id, section) in self.features() {
            if id == feature::TRACING_DATA {
                let len = section.len().next_multiple_of(8);
                out.u64(header(tool::TRACING_DATA, 0, 16))
                    .u64(len as u64)
                    .bytes(&section)
                    .bytes(&[0; 8][..len - section.len()]);
            } else {
                out.extend(feature_record(id, &section));
            }
        }
        out
    }

    fn features(&self) -> BTreeMap<u32, Vec<u8>> {
        let events = self.source.events.lock();
        let mut features = match &self.source.features {
            Some(source) => BTreeMap::from_iter(
                (0..feature::COUNT)
                    .filter(|id| !NOT_COPIED.contains(id))
                    .filter_map(|id| Some((id, source.get(id)?.to_vec()))),
            ),
            None => sections::of_machine(&events),
        };
        sections::of_events(&events, self.is_live(), &mut features);
        features
    }

    /// On failure, also says how much was written.
    fn write(&self, bytes: &[u8], offset: u64) -> std::result::Result<(), (usize, Error)> {
        let mut done = 0;
        while done < bytes.len() {
            match self.fd.write(&bytes[done..], self.layout.map(|_| offset + done as u64)) {
                Ok(0) => return Err((done, io_error(libc::ENOSPC, "write the recording"))),
                Ok(written) => done += written,
                Err(errno) => return Err((done, io_error(errno, "write the recording"))),
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Err((written, error)) = self.write(&self.buffer, self.offset) else {
            self.offset += self.buffer.len() as u64;
            self.buffer.clear();
            return Ok(());
        };
        let mut whole = 0;
        while let Some(len) = record_len(&self.buffer[whole..]).ok().filter(|len| whole + len <= written) {
            whole += len;
        }
        self.offset += whole as u64;
        Err(self.give_up(error))
    }

    /// Leaves a file that ends with its last whole record. The header's room is already taken.
    fn give_up(&mut self, error: Error) -> Error {
        if let Some(layout) = self.layout.filter(|layout| self.offset > layout.data_start) {
            self.write(&file_header(&layout, self.offset, [0; 4]), 0).ok();
        }
        let error = if self.layout.is_some() {
            error.with_hint("the records that were written before are readable")
        } else {
            error
        };
        self.outcome = Some(Err(error.clone()));
        error
    }

    fn check_open(&self) -> Result<()> {
        self.outcome.clone().map_or(Ok(()), |outcome| {
            outcome.and(Err(Error::state(libc::EINVAL, "the recording is already finished")))
        })
    }

    /// Takes whole records, and all of them or none.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_open()?;
        let (mut rest, mut mappings, mut ends_round) = (bytes, Vec::new(), false);
        let mut traces = Vec::new();
        while !rest.is_empty() {
            let from_end = rest.len() as u64;
            let record = rest
                .split_off(..record_len(rest)?)
                .ok_or_else(|| Error::format("the bytes to write end within a record"))?;
            let head = Bytes(record).u64().unwrap_or(0);
            ends_round = head == record::FINISHED_ROUND;
            match kind(head) {
                PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 if misc(head) & MISC_MMAP_DATA == 0 => {
                    mappings.push((head, record))
                }
                PERFEV_RECORD_AUXTRACE if self.layout.is_some() => {
                    traces.push([from_end, record::size(head) as u64])
                }
                _ => {}
            }
        }
        if self.layout.is_none() && self.events_version != self.source.events.version() {
            self.events_version = self.source.events.version();
            let stored = sections::stored_attrs(&self.source.events.lock(), self.is_live());
            let records = self.announce_ids(&stored);
            self.buffer.bytes(&records);
        }
        mappings.into_iter().for_each(|(head, record)| self.note_mapping(head, record));
        perfev_core::memory::reserve(&mut self.buffer, bytes.len(), "the records to write")?;
        self.buffer.bytes(bytes);
        let end = self.offset + self.buffer.len() as u64;
        self.traces.extend(traces.into_iter().map(|[from_end, size]| [end - from_end, size]));
        // Flushing at the end of each round bounds what a killed writer loses, and what a pipe's reader waits for.
        if self.buffer.len() >= BUFFER_BYTES || ends_round { self.flush() } else { Ok(()) }
    }

    pub fn end_round(&mut self) -> Result<()> {
        self.add(record::FINISHED_ROUND.as_bytes())
    }

    /// Reads a file's build id when it is first mapped, before it can be replaced.
    fn note_mapping(&mut self, head: u64, record: &[u8]) {
        let path_at = if kind(head) == PERFEV_RECORD_MMAP { 40 } else { 72 };
        let path = until_nul(record.get(path_at..).unwrap_or_default());
        let path = if path.starts_with(KERNEL_NAME.as_bytes()) { KERNEL_NAME.as_bytes() } else { path };
        if path.len() > libc::PATH_MAX as usize
            || !self
                .seen_paths
                .as_mut()
                .is_some_and(|seen| !seen.contains(path) && seen.insert(path.to_vec()))
        {
            return;
        }
        let host = self.source.events.lock().host.clone();
        let id = match &self.source.features {
            Some(features) => features.build_id(path),
            None if path == KERNEL_NAME.as_bytes() => kernel_build_id(&host),
            None if path.starts_with(b"/") => {
                Elf::read(&host.file_path(std::ffi::OsStr::from_bytes(path))).and_then(|elf| elf.build_id)
            }
            None => None,
        };
        let out = if self.layout.is_some() { &mut self.build_ids } else { &mut self.buffer };
        id.iter().for_each(|id| put_build_id(out, misc(head), path, id));
    }

    pub fn set_feature(&mut self, id: u32, section: &[u8]) -> Result<()> {
        self.check_open()?;
        if id == 0 || id >= feature::COUNT {
            return Err(Error::argument(format!("feature {id} is outside 1 to 255")));
        }
        let limit =
            if self.layout.is_some() { MAX_SECTION_BYTES as usize / 2 } else { MAX_RECORD_BYTES - 16 };
        if section.len() > limit {
            return Err(Error::limit(format!(
                "a feature takes at most {limit} bytes here, not {}",
                section.len()
            )));
        }
        match self.layout {
            Some(_) => drop(self.given.insert(id, section.to_vec())),
            None => self.buffer.extend(feature_record(id, section)),
        }
        Ok(())
    }

    /// Repeating it gives the same result.
    pub fn finish(&mut self) -> Result<()> {
        if self.outcome.is_none() && self.flush().is_ok() {
            self.outcome = Some(self.write_features().map_err(|error| self.give_up(error)));
        }
        self.outcome.clone().unwrap_or(Ok(()))
    }

    fn write_features(&mut self) -> Result<()> {
        let Some(mut layout) = self.layout else { return Ok(()) };
        let mut features = self.features();
        features.extend(
            (!self.build_ids.is_empty()).then(|| (feature::BUILD_ID, std::mem::take(&mut self.build_ids))),
        );
        if !self.traces.is_empty() {
            features.insert(
                feature::AUXTRACE,
                built(|out| out.u64(self.traces.len() as u64).bytes(self.traces.as_bytes())),
            );
        }
        features.extend(std::mem::take(&mut self.given));
        let (mut tail, mut bits) = (Vec::new(), [0u64; 4]);
        let mut at = self.offset + (features.len() * SECTION_BYTES) as u64;
        for (&id, section) in &features {
            bits[id as usize / 64] |= 1 << (id % 64);
            tail.u64(at).u64(section.len() as u64);
            at += section.len() as u64;
        }
        features.values().for_each(|section| tail.extend_from_slice(section));
        if self.events_version != self.source.events.version() {
            // A CPU came back with new ids, for which the first section has no room.
            tail.extend(attr_section(
                &sections::stored_attrs(&self.source.events.lock(), self.is_live()),
                at,
                &mut layout,
            ));
        }
        self.write(&tail, self.offset)
            .and_then(|()| self.write(&file_header(&layout, self.offset, bits), 0))
            .map_err(|(_, error)| error)
    }
}

/// `data_end` is 0 while the file is being written.
fn file_header(layout: &Layout, data_end: u64, feature_bits: [u64; 4]) -> Vec<u8> {
    let data_len = data_end.saturating_sub(layout.data_start);
    let words = [
        FILE_HEADER_BYTES as u64,
        layout.entry_len,
        layout.attrs.0,
        layout.attrs.1,
        layout.data_start,
        data_len,
        0,
        0,
    ];
    [MAGIC, words.as_bytes(), feature_bits.as_bytes()].concat()
}
