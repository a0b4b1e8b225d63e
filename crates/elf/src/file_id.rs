//! What tells one build of a file from another.

use crate::headers::Elf;
use crate::image::Image;
use perfev_core::error::Result;
use std::fmt;
use std::ops::Range;

/// perf keeps this much of a build id.
const MAX_BYTES: usize = 20;

// A checksum has the size of a build id, so that it fits wherever one does.
const CHECKSUM_MARK: [u8; 4] = *b"pfev";
const CHECKSUM_OF_FILE: Range<usize> = 4..16;
const CHECKSUM_OF_CODE: Range<usize> = 16..20;
/// A checksum covers this much of each end of a file. Its symbols, and an archive's directory, are at the end.
const SUMMED_BYTES: u64 = 1 << 20;

/// A file's build id, or for a file without one a checksum of our own.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    /// Padded with zeros.
    bytes: [u8; MAX_BYTES],
    len: u8,
}

impl FileId {
    /// For a file that was gone before it could be read. No file has this id.
    pub const UNKNOWN: Self = {
        let mut bytes = [0; MAX_BYTES];
        *bytes.first_chunk_mut().unwrap() = CHECKSUM_MARK;
        Self { bytes, len: MAX_BYTES as u8 }
    };

    /// From what a record or a note holds. `None` if that is empty or all zeros.
    pub fn new(id: &[u8]) -> Option<Self> {
        let len = id.len().min(MAX_BYTES);
        let mut bytes = [0; MAX_BYTES];
        bytes[..len].copy_from_slice(&id[..len]);
        (bytes != [0; MAX_BYTES]).then_some(Self { bytes, len: len as u8 })
    }

    /// That of any file.
    pub fn of(image: &Image) -> Result<Self> {
        let elf = Elf::parse(image.clone())?;
        let build_id = elf.as_ref().and_then(|elf| Self::new(elf.build_id.as_deref()?));
        Ok(build_id.or_else(|| Self::checksum(image, elf.as_ref())).unwrap_or(Self::UNKNOWN))
    }

    fn checksum(image: &Image, elf: Option<&Elf>) -> Option<Self> {
        /// Stripping rewrites the ELF header, which may lie in the segment of the code.
        const HEADER_BYTES: u64 = 64;
        let ends_of = |image: &Image| {
            let len = image.size().min(SUMMED_BYTES);
            Some(image.part(0, len)?.crc()? ^ image.part(image.size() - len, len)?.crc()?.rotate_left(1))
        };
        let code = elf.and_then(|elf| elf.segments.iter().find(|segment| segment.is_code)).and_then(|code| {
            image.part(code.offset.checked_add(HEADER_BYTES)?, code.file_bytes.checked_sub(HEADER_BYTES)?)
        });
        let mut id = Self::UNKNOWN;
        id.bytes[CHECKSUM_OF_FILE]
            .copy_from_slice(&[&image.size().to_le_bytes()[..], &ends_of(image)?.to_le_bytes()].concat());
        id.bytes[CHECKSUM_OF_CODE].copy_from_slice(&ends_of(code.as_ref().unwrap_or(image))?.to_le_bytes());
        Some(id)
    }

    /// As a record holds it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Whether it is ours, and so means nothing to other tools.
    pub fn is_checksum(&self) -> bool {
        self.bytes.starts_with(&CHECKSUM_MARK)
    }

    /// Whether both are of one build. Old versions of perf padded a short id, so the lengths may differ.
    pub fn matches(&self, other: &Self) -> bool {
        self.bytes == other.bytes && *self != Self::UNKNOWN
    }

    /// As [`FileId::matches`], but a stripped file also matches the one that it was made from.
    pub fn matches_code(&self, other: &Self) -> bool {
        let are_checksums = [self, other].iter().all(|id| id.is_checksum() && **id != Self::UNKNOWN);
        self.matches(other) || are_checksums && self.bytes[CHECKSUM_OF_CODE] == other.bytes[CHECKSUM_OF_CODE]
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// `ab/cdef…`, as below a `.build-id` folder.
pub(crate) fn build_id_path(id: &[u8]) -> String {
    let mut path: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    path.insert(path.len().min(2), '/');
    path
}
