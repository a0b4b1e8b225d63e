//! Packing records into COMPRESSED records, as `perf record -z` does.
//!
//! Each holds one whole zstd frame, so a file that is cut off loses only its last one.

use super::bytes::{Bytes, Put, built};
use super::format::{RECORD_HEADER_BYTES, record_len, tool};
use crate::record::words::{FIRST_TOOL_TYPE, MAX_RECORD_BYTES, header, kind};
use perfev_core::error::Result;
use perfev_core::memory;

/// The most that one record unpacks to: one zstd block.
const CHUNK_BYTES: usize = 128 << 10;
/// Less than this is not worth a frame.
const MIN_RUN_BYTES: usize = 512;
const WHAT: &str = "the records to compress";

/// The COMPRESSED feature.
pub fn feature_section() -> Vec<u8> {
    let (version, zstd, level, ratio) = (0, 1, 1, 0);
    // perf sizes its buffer for one record's content by this.
    let mmap_len = 4 * CHUNK_BYTES as u32;
    built(|out| out.u32(version).u32(zstd).u32(level).u32(ratio).u32(mmap_len))
}

/// Appends whole records to `out`. Those of tools stay as they are, since readers look for them outside.
pub fn pack(mut records: &[u8], out: &mut Vec<u8>) -> Result<()> {
    while !records.is_empty() {
        let mut run = 0;
        while Bytes::new(&records[run..]).u64().is_some_and(|head| kind(head) < FIRST_TOOL_TYPE) {
            run += record_len(&records[run..])?;
        }
        let len = if run == 0 { record_len(records)? } else { run };
        memory::reserve(out, len + len / 64 + MIN_RUN_BYTES, WHAT)?;
        if run < MIN_RUN_BYTES {
            out.bytes(&records[..len]);
        } else {
            // Equal chunks, so that the last is not tiny.
            for chunk in records[..len].chunks(len.div_ceil(len.div_ceil(CHUNK_BYTES))) {
                memory::probe(16 * CHUNK_BYTES, WHAT)?;
                put_frames(chunk, out);
            }
        }
        records = &records[len..];
    }
    Ok(())
}

fn put_frames(chunk: &[u8], out: &mut Vec<u8>) {
    let frame = super::zstd::compress(chunk);
    let len = RECORD_HEADER_BYTES + frame.len();
    if len <= MAX_RECORD_BYTES {
        out.u64(header(tool::COMPRESSED, 0, len)).bytes(&frame);
    } else {
        chunk.chunks(chunk.len().div_ceil(3)).for_each(|third| put_frames(third, out));
    }
}
