//! The header that a file or a pipe starts with.

use super::bytes::{Bytes, Put};
use super::errors::truncated;
use super::format::{FILE_HEADER_BYTES, MAGIC, PIPE_HEADER_BYTES, SECTION_BYTES, feature};
use super::input::{Input, Supply};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::Attr;
use perfev_sys::Deadline;
use zerocopy::IntoBytes;

/// The kernel takes no attr that is longer than a page.
const MAX_ATTR_ENTRY_BYTES: u64 = 4096;

/// `perf_file_section`: where something lies in a file.
#[derive(Clone, Copy, Default)]
pub struct Section {
    pub offset: u64,
    pub len: u64,
}

impl Section {
    pub fn parse(from: &mut Bytes<'_>) -> Option<Self> {
        Some(Self { offset: from.u64()?, len: from.u64()? })
    }

    pub fn put(self, out: &mut Vec<u8>) {
        out.u64(self.offset).u64(self.len);
    }
}

/// `perf_file_header`: where a file's parts lie.
#[derive(Clone, Copy, Default)]
pub struct FileHeader {
    /// The length of each entry of `attrs`: an attr, and the section of its ids.
    pub attr_entry_len: u64,
    pub attrs: Section,
    /// The records. The length is 0 until the writer finishes.
    pub data: Section,
    feature_bits: [u64; feature::COUNT as usize / 64],
}

impl FileHeader {
    /// Reads the header of either form. For the pipe format, it consumes the header and returns `None`.
    pub fn read(input: &mut Input) -> Result<Option<Self>> {
        let has_start = input.need(PIPE_HEADER_BYTES, Deadline::NEVER)? == Supply::Enough;
        let start = input.window.get();
        let header_len = match start.strip_prefix(MAGIC).and_then(|rest| Bytes::new(rest).u64()) {
            Some(len) if has_start => len,
            _ => return Err(not_perf_data(start)),
        };
        if header_len == PIPE_HEADER_BYTES as u64 {
            input.window.consume(PIPE_HEADER_BYTES);
            return Ok(None);
        }
        let bytes =
            input.whole_section(Section { offset: 0, len: FILE_HEADER_BYTES as u64 }, "its header")?;
        let header = Self::parse(&bytes, header_len).ok_or_else(|| not_perf_data(MAGIC))?;
        let entry_len = header.attr_entry_len;
        if !((Attr::MIN_BYTES + SECTION_BYTES) as u64..=MAX_ATTR_ENTRY_BYTES).contains(&entry_len) {
            return Err(Error::format(format!(
                "the recording's header gives its attrs a size of {entry_len} bytes"
            )));
        }
        Ok(Some(header))
    }

    fn parse(bytes: &[u8], header_len: u64) -> Option<Self> {
        // The magic and the header's length have been read.
        let mut from = Bytes::new(bytes.get(PIPE_HEADER_BYTES..)?);
        let mut header = Self {
            attr_entry_len: from.u64()?,
            attrs: Section::parse(&mut from)?,
            data: Section::parse(&mut from)?,
            ..Self::default()
        };
        let _event_types = Section::parse(&mut from)?;
        // An older, shorter header has no features.
        if header_len >= FILE_HEADER_BYTES as u64 {
            for word in &mut header.feature_bits {
                *word = from.u64()?;
            }
        }
        Some(header)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.bytes(MAGIC).u64(FILE_HEADER_BYTES as u64).u64(self.attr_entry_len);
        let event_types = Section::default();
        for section in [self.attrs, self.data, event_types] {
            section.put(&mut out);
        }
        out.bytes(self.feature_bits.as_bytes());
        out
    }

    /// Where the records end, and the table of features starts. `None` if the writer never finished.
    pub fn data_end(&self) -> Option<u64> {
        // To an `Input`, the highest offset means that there is no limit.
        (self.data.len != 0).then(|| self.data.offset.saturating_add(self.data.len).min(u64::MAX - 1))
    }

    pub fn has_feature(&self, id: u32) -> bool {
        self.feature_bits[id as usize / 64] >> (id % 64) & 1 == 1
    }

    pub fn add_feature(&mut self, id: u32) {
        self.feature_bits[id as usize / 64] |= 1 << (id % 64);
    }
}

/// Says what is wrong with a file that starts with these bytes.
fn not_perf_data(start: &[u8]) -> Error {
    match start.get(..MAGIC.len()) {
        Some(b"2ELIFREP") => Error::format("the recording is big-endian, which libperfev does not read")
            .with_hint("use perf on it"),
        Some(b"PERFFILE") => Error::format(
            "the recording is in the format from before Linux 3.4, which libperfev does not read",
        ),
        None if start.is_empty() => Error::format("the recording is empty"),
        _ if MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) => truncated("within its header"),
        _ => Error::format("this is not a perf.data recording: it does not start with PERFILE2"),
    }
}
