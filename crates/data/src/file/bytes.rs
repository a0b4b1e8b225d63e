//! Little-endian numbers and perf's strings, in and out.

use perfev_core::error::Result;
use perfev_core::memory;

/// perf pads its strings to a multiple of this.
const NAME_ALIGN: usize = 64;

/// The bytes before the first NUL, or all of them.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// As [`until_nul`], with invalid UTF-8 replaced.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into_owned()
}

/// The whole 64-bit words in `bytes`, which need not be aligned.
pub fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    let (words, _) = bytes.as_chunks();
    words.iter().map(|&word| u64::from_le_bytes(word))
}

/// As `to_vec`, for a length that a file or a caller chooses.
pub fn try_copy(bytes: &[u8], what: &str) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    memory::extend(&mut copy, bytes, what)?;
    Ok(copy)
}

/// Takes fields from the front of a section, never past its end.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    rest: &'a [u8],
}

impl<'a> Bytes<'a> {
    /// A cursor at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes that are left.
    pub fn rest(self) -> &'a [u8] {
        self.rest
    }

    /// The next `len` bytes.
    pub fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(len).ok()?)
    }

    /// The next 32-bit number.
    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    /// The next 64-bit number.
    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    /// A `perf_header_string`: a length, and a padded string of that length.
    pub fn string(&mut self) -> Option<String> {
        let len = self.u32()?;
        self.take(len.into()).map(text)
    }

    /// A string that ends with a NUL.
    pub fn c_string(&mut self) -> Option<String> {
        self.take(until_nul(self.rest).len() as u64 + 1).map(text)
    }
}

/// Appends fields to a section.
pub trait Put {
    fn u32(&mut self, value: u32) -> &mut Self;
    fn u64(&mut self, value: u64) -> &mut Self;
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;
    /// With a NUL, and zeros up to a multiple of [`NAME_ALIGN`].
    fn padded(&mut self, text: &[u8]) -> &mut Self;
    /// A `perf_header_string`.
    fn string(&mut self, text: &[u8]) -> &mut Self;
}

fn padded_len(text: &[u8]) -> usize {
    (text.len() + 1).next_multiple_of(NAME_ALIGN)
}

impl Put for Vec<u8> {
    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    fn padded(&mut self, text: &[u8]) -> &mut Self {
        self.bytes(text).bytes(&[0; NAME_ALIGN][..padded_len(text) - text.len()])
    }

    fn string(&mut self, text: &[u8]) -> &mut Self {
        self.u32(padded_len(text) as u32).padded(text)
    }
}

/// The bytes that `build` puts into an empty section.
pub fn built(build: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> Vec<u8> {
    let mut bytes = Vec::new();
    build(&mut bytes);
    bytes
}
