//! Compressed sections. Each gives nothing if it is malformed, or if the build leaves decompression out.

use crate::headers::Elf;
use object::Endianness;
use object::elf::{self, CompressionHeader32, CompressionHeader64};
use object::read::elf::CompressionHeader;
use perfev_core::error::Result;

/// Decompresses in one format. Each is a function of its own, so that a program links only those that it needs.
type Decoder = fn(&[u8]) -> Result<Vec<u8>>;

#[cfg(feature = "compressed")]
use crate::decoders::{xz, zlib, zstd};
#[cfg(not(feature = "compressed"))]
use {nothing as xz, nothing as zlib, nothing as zstd};

#[cfg(not(feature = "compressed"))]
fn nothing(_bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(Vec::new())
}

/// A section with `SHF_COMPRESSED`.
pub fn inflate_section(file: &Elf, bytes: &[u8]) -> Result<Vec<u8>> {
    fn split<Header: CompressionHeader>(bytes: &[u8], endian: Header::Endian) -> Option<(Decoder, &[u8])> {
        let (header, rest) = object::from_bytes::<Header>(bytes).ok()?;
        match header.ch_type(endian) {
            elf::ELFCOMPRESS_ZLIB => Some((zlib, rest)),
            elf::ELFCOMPRESS_ZSTD => Some((zstd, rest)),
            _ => None,
        }
    }
    let parts = if file.is_64 {
        split::<CompressionHeader64<Endianness>>(bytes, file.endian)
    } else {
        split::<CompressionHeader32<Endianness>>(bytes, file.endian)
    };
    parts.map_or(Ok(Vec::new()), |(decode, rest)| decode(rest))
}

/// A `.zdebug_*` section: "ZLIB", a 64-bit length, and the data.
pub fn inflate_zdebug(bytes: &[u8]) -> Result<Vec<u8>> {
    zlib(bytes.get(12..).unwrap_or_default())
}

/// A `.gnu_debugdata` section.
pub fn inflate_xz(bytes: &[u8]) -> Result<Vec<u8>> {
    if bytes.is_empty() { Ok(Vec::new()) } else { xz(bytes) }
}
