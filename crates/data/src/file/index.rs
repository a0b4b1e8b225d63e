//! Time order for a file without rounds: an index of all its records, which are then read where they lie.

use super::input::Input;
use super::records::record_len;
use super::truncated;
use crate::record::synthesize::push_bytes;
use perfev_core::error::Result;
use perfev_core::memory::reserve;

const BLOCK_BYTES: u64 = 16 << 10;
/// The records of one time lie in as many places as the writer had rings.
const BLOCKS: usize = 251;

#[derive(Default)]
pub struct Index {
    /// A time and an offset, with the next to deliver last.
    entries: Vec<(u64, u64)>,
    /// A direct-mapped cache: a block's number, and its bytes.
    blocks: Vec<(u64, Vec<u8>)>,
    bytes: Vec<u8>,
}

impl Index {
    pub fn push(&mut self, time: u64, offset: u64) -> Result<()> {
        reserve(&mut self.entries, 1, "the recording's index")?;
        self.entries.push((time, offset));
        Ok(())
    }

    pub fn sort(&mut self) {
        self.entries.sort_unstable_by(|a, b| b.cmp(a));
        self.blocks.resize(BLOCKS, (u64::MAX, Vec::new()));
    }

    /// Reads the next record into `words`, and returns its time.
    pub fn next(&mut self, input: &mut Input, words: &mut Vec<u64>) -> Result<Option<u64>> {
        let Some((time, offset)) = self.entries.pop() else { return Ok(None) };
        self.bytes.clear();
        while let missing @ 1.. = record_len(&self.bytes)?.saturating_sub(self.bytes.len()) {
            let at = offset + self.bytes.len() as u64;
            let (number, cached) = (at / BLOCK_BYTES, &mut self.blocks[(at / BLOCK_BYTES) as usize % BLOCKS]);
            if cached.0 != number {
                let len = input.file_len.unwrap_or(0).saturating_sub(number * BLOCK_BYTES).min(BLOCK_BYTES);
                *cached =
                    (number, input.section(number * BLOCK_BYTES, len, "its records")?.unwrap_or_default());
            }
            let rest = cached.1.get((at % BLOCK_BYTES) as usize..).filter(|rest| !rest.is_empty());
            let rest = rest.ok_or_else(|| truncated("since it was opened"))?;
            self.bytes.extend_from_slice(&rest[..missing.min(rest.len())]);
        }
        words.clear();
        push_bytes(words, &self.bytes, false);
        Ok(Some(time))
    }
}
