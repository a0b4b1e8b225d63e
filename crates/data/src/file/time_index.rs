//! Time order for a file without rounds: an index of all its records, which are then read where they lie.

use super::errors::truncated;
use super::format::record_len;
use super::header::Section;
use super::input::Input;
use crate::record::synthesize::push_bytes;
use perfev_core::error::Result;
use perfev_core::memory;
use std::cmp::Reverse;

const BLOCK_BYTES: u64 = 16 << 10;
/// The size of the cache. The records of one time lie in as many places as the writer had rings.
const BLOCKS: usize = 251;

/// One record. Entries compare by time, and then by offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    time: u64,
    offset: u64,
}

/// A piece of the file, in the cache.
#[derive(Clone, Default)]
struct Block {
    /// Its offset divided by `BLOCK_BYTES`; `None` until it is first read.
    number: Option<u64>,
    bytes: Vec<u8>,
}

/// The time and the offset of every record of a file.
#[derive(Default)]
pub struct TimeIndex {
    /// Once sorted, the next to deliver is last.
    entries: Vec<Entry>,
    /// Direct-mapped.
    cache: Vec<Block>,
    /// The record that is being read, which may span blocks.
    record: Vec<u8>,
}

impl TimeIndex {
    pub fn push(&mut self, time: u64, offset: u64) -> Result<()> {
        memory::push(&mut self.entries, Entry { time, offset }, "the recording's index")
    }

    /// Call this after the last `push`, and before the first `next`.
    pub fn sort(&mut self) {
        self.entries.sort_unstable_by_key(|&entry| Reverse(entry));
        self.cache.resize(BLOCKS, Block::default());
    }

    /// Reads the next record into `words`, and returns its time.
    pub fn next(&mut self, input: &mut Input, words: &mut Vec<u64>) -> Result<Option<u64>> {
        let Some(Entry { time, offset }) = self.entries.pop() else { return Ok(None) };
        self.record.clear();
        while let missing @ 1.. = record_len(&self.record)?.saturating_sub(self.record.len()) {
            let bytes = cached_from(&mut self.cache, input, offset + self.record.len() as u64)?;
            self.record.extend_from_slice(&bytes[..missing.min(bytes.len())]);
        }
        words.clear();
        push_bytes(words, &self.record, false);
        Ok(Some(time))
    }
}

/// The bytes from `offset` to the end of its block: at least one.
#[inline]
fn cached_from<'a>(cache: &'a mut [Block], input: &mut Input, offset: u64) -> Result<&'a [u8]> {
    let number = offset / BLOCK_BYTES;
    let block = &mut cache[number as usize % BLOCKS];
    if block.number != Some(number) {
        let start = number * BLOCK_BYTES;
        let len = input.file_len.unwrap_or(0).saturating_sub(start).min(BLOCK_BYTES);
        block.bytes = input.section(Section { offset: start, len }, "its records")?.unwrap_or_default();
        block.number = Some(number);
    }
    match block.bytes.get((offset % BLOCK_BYTES) as usize..) {
        Some(bytes) if !bytes.is_empty() => Ok(bytes),
        _ => Err(truncated("since it was opened")),
    }
}
