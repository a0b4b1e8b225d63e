//! Compressed sections. Each function gives nothing for data that is malformed, or that grows implausibly.

use crate::headers::Elf;
use object::Endianness;
use object::elf::{self, CompressionHeader32, CompressionHeader64};
use object::read::elf::CompressionHeader;
use perfev_core::error::Result;

/// How a section is compressed.
#[derive(Clone, Copy)]
enum Method {
    Zlib,
    Zstd,
    Xz,
}

/// A section with `SHF_COMPRESSED`.
pub fn inflate_section(file: &Elf, bytes: &[u8]) -> Result<Vec<u8>> {
    fn split<Header: CompressionHeader>(bytes: &[u8], endian: Header::Endian) -> Option<(Method, &[u8])> {
        let (header, rest) = object::from_bytes::<Header>(bytes).ok()?;
        match header.ch_type(endian) {
            elf::ELFCOMPRESS_ZLIB => Some((Method::Zlib, rest)),
            elf::ELFCOMPRESS_ZSTD => Some((Method::Zstd, rest)),
            _ => None,
        }
    }
    let parts = if file.is_64 {
        split::<CompressionHeader64<Endianness>>(bytes, file.endian)
    } else {
        split::<CompressionHeader32<Endianness>>(bytes, file.endian)
    };
    parts.map_or(Ok(Vec::new()), |(method, rest)| inflate(method, rest))
}

/// A `.zdebug_*` section: "ZLIB", a 64-bit length, and the data.
pub fn inflate_zdebug(bytes: &[u8]) -> Result<Vec<u8>> {
    inflate(Method::Zlib, bytes.get(12..).unwrap_or_default())
}

/// A `.gnu_debugdata` section.
pub fn inflate_xz(bytes: &[u8]) -> Result<Vec<u8>> {
    inflate(Method::Xz, bytes)
}

#[cfg(not(feature = "compressed"))]
fn inflate(_method: Method, _bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(Vec::new())
}

#[cfg(feature = "compressed")]
fn inflate(method: Method, bytes: &[u8]) -> Result<Vec<u8>> {
    use perfev_core::error::Error;
    use perfev_core::memory;
    use std::io::{ErrorKind, Read};
    use std::num::NonZeroUsize;

    const WHAT: &str = "a compressed section";
    /// Debug information shrinks to a fifth or so. The limit keeps a small file from filling memory.
    const MAX_GROWTH: u64 = 100;
    const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;
    /// That of xz's highest level, and of zstd's level 21.
    const MAX_WINDOW_BYTES: usize = 64 << 20;
    const XZ_BUFFER_BYTES: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let limit = ALWAYS_ALLOWED_BYTES + MAX_GROWTH * bytes.len() as u64;
    let mut out = Vec::new();
    let mut read_all = |reader: &mut dyn Read| reader.take(limit).read_to_end(&mut out);
    let outcome = match method {
        Method::Zlib => read_all(&mut flate2::bufread::ZlibDecoder::new(bytes)),
        Method::Zstd => {
            memory::probe(MAX_WINDOW_BYTES, WHAT)?;
            // lld writes one frame for each part that it compresses in parallel.
            let mut rest = bytes;
            let mut outcome = Ok(0);
            while !rest.is_empty() && outcome.is_ok() && (out.len() as u64) < limit {
                let Ok(frame) = ruzstd::decoding::StreamingDecoder::new(&mut rest) else { break };
                outcome = frame.take(limit).read_to_end(&mut out);
            }
            outcome
        }
        Method::Xz => {
            // The decoder aborts if it cannot have its dictionary.
            memory::probe(MAX_WINDOW_BYTES, WHAT)?;
            let decoder = xz4rust::XzDecoder::in_heap_with_alloc_dict_size(0, MAX_WINDOW_BYTES);
            let mut owned = Vec::new();
            memory::reserve(&mut owned, bytes.len(), WHAT)?;
            owned.extend_from_slice(bytes);
            let input = std::io::Cursor::new(owned);
            read_all(&mut xz4rust::XzReader::new_with_buffer_size_and_decoder(
                input,
                XZ_BUFFER_BYTES,
                decoder,
            ))
        }
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(Error::no_memory(WHAT)),
        Ok(_) if (out.len() as u64) < limit => Ok(out),
        _ => Ok(Vec::new()),
    }
}
