//! zlib, zstd and xz, with a limit on what they give. Malformed input gives nothing.

use perfev_core::error::{Error, Result};
use perfev_core::memory;
use std::io::{self, ErrorKind, Read};
use std::num::NonZeroUsize;

const WHAT: &str = "a compressed section";
/// That of xz's highest level, and of zstd's level 21. The decoders abort if they cannot have it.
const MAX_WINDOW_BYTES: usize = 64 << 20;

/// Lets `decode` append up to a limit that follows from the input's length.
fn limited(input: &[u8], decode: impl FnOnce(u64, &mut Vec<u8>) -> io::Result<usize>) -> Result<Vec<u8>> {
    /// Debug information shrinks to a fifth or so. The limit keeps a small file from filling memory.
    const MAX_GROWTH: u64 = 100;
    const ALWAYS_ALLOWED_BYTES: u64 = 16 << 20;
    let limit = ALWAYS_ALLOWED_BYTES + MAX_GROWTH * input.len() as u64;
    let mut out = Vec::new();
    match decode(limit, &mut out) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(Error::no_memory(WHAT)),
        Ok(_) if (out.len() as u64) < limit => Ok(out),
        _ => Ok(Vec::new()),
    }
}

pub fn zlib(bytes: &[u8]) -> Result<Vec<u8>> {
    limited(bytes, |limit, out| flate2::bufread::ZlibDecoder::new(bytes).take(limit).read_to_end(out))
}

pub fn zstd(bytes: &[u8]) -> Result<Vec<u8>> {
    memory::probe(MAX_WINDOW_BYTES, WHAT)?;
    limited(bytes, |limit, out| {
        // lld writes one frame for each part that it compresses in parallel.
        let mut rest = bytes;
        while !rest.is_empty() && (out.len() as u64) < limit {
            let Ok(frame) = ruzstd::decoding::StreamingDecoder::new(&mut rest) else { break };
            frame.take(limit).read_to_end(out)?;
        }
        Ok(out.len())
    })
}

pub fn xz(bytes: &[u8]) -> Result<Vec<u8>> {
    const BUFFER_BYTES: NonZeroUsize = NonZeroUsize::new(8192).unwrap();
    memory::probe(MAX_WINDOW_BYTES, WHAT)?;
    let decoder = xz4rust::XzDecoder::in_heap_with_alloc_dict_size(0, MAX_WINDOW_BYTES);
    let input = io::Cursor::new(memory::collect(bytes.iter().copied(), WHAT)?);
    let reader = xz4rust::XzReader::new_with_buffer_size_and_decoder(input, BUFFER_BYTES, decoder);
    limited(bytes, |limit, out| reader.take(limit).read_to_end(out))
}
