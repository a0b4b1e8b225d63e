//! The data section, one whole record at a time, with compression undone.

use super::bytes::Bytes;
use super::errors::truncated;
use super::format::{RECORD_HEADER_BYTES, record_len, tool};
use super::input::{Input, NO_LIMIT, Supply, Window};
use super::zstd::Decompressor;
use crate::record::synthesize::push_bytes;
use crate::record::words::{FINISHED_ROUND, kind, malformed};
use perfev_core::abi::PERFEV_RECORD_FINISHED_ROUND;
use perfev_core::error::{Error, Result};
use perfev_core::memory::reserve;
use perfev_sys::Deadline;
use std::collections::VecDeque;
use zerocopy::IntoBytes;

const MAX_COMPRESSED_RECORD_BYTES: usize = 4 << 20;

/// The outcome of [`copy_record`].
enum Copied {
    Whole {
        len: usize,
    },
    /// Nothing was copied, as at least this many bytes are needed.
    Partial {
        needed: usize,
    },
}

/// Copies the record that `bytes` starts with, if all of it is there.
#[inline]
fn copy_record(bytes: &[u8], words: &mut Vec<u64>) -> Result<Copied> {
    let len = record_len(bytes)?;
    let Some(record) = bytes.get(..len) else { return Ok(Copied::Partial { needed: len }) };
    words.clear();
    reserve(words, len / 8 + 1, "a record")?;
    let (whole, rest) = record.as_chunks();
    words.extend(whole.iter().map(|&word| u64::from_ne_bytes(word)));
    push_bytes(words, rest, false);
    Ok(Copied::Whole { len })
}

/// The records inside COMPRESSED records.
#[derive(Default)]
struct CompressedRecords {
    decompressor: Decompressor,
    decompressed: Window,
    /// How many decompressed bytes have been taken.
    taken: u64,
    /// The values of `taken` at which a round ends.
    round_ends: VecDeque<u64>,
}

impl CompressedRecords {
    /// perf does not compress FINISHED_ROUND, so it arrives before the last records of its round have left the
    /// decompressor. It is put off until they must have.
    fn end_round(&mut self) {
        let end = self.taken + self.decompressed.get().len() as u64 + self.decompressor.withheld();
        if self.round_ends.back() != Some(&end) {
            self.round_ends.push_back(end);
        }
    }

    /// Copies the next record into `words`. False if that needs more input.
    fn next(&mut self, words: &mut Vec<u64>, input_ended: bool) -> Result<bool> {
        if self.round_ends.front().is_some_and(|&end| end <= self.taken) {
            self.round_ends.pop_front();
            words.clear();
            words.push(FINISHED_ROUND);
            return Ok(true);
        }
        loop {
            match copy_record(self.decompressed.get(), words)? {
                Copied::Whole { len } => {
                    self.decompressed.consume(len);
                    self.taken += len as u64;
                    return Ok(true);
                }
                // perf compresses only the kernel's records, which have no payload.
                Copied::Partial { needed } if needed > MAX_COMPRESSED_RECORD_BYTES => {
                    return Err(Error::limit(format!(
                        "a compressed record claims {needed} bytes, and the limit is {MAX_COMPRESSED_RECORD_BYTES}"
                    )));
                }
                Copied::Partial { .. } => {}
            }
            if !self.decompressor.decompress(&mut self.decompressed, input_ended)? {
                return Ok(false);
            }
        }
    }
}

/// A recording's records, in the order of the file.
pub struct Records {
    pub input: Input,
    /// The current record, padded to whole words.
    pub words: Vec<u64>,
    /// Where it starts in the file.
    pub offset: u64,
    /// Whether a COMPRESSED record has been seen.
    pub is_compressed: bool,
    compressed: CompressedRecords,
}

impl Records {
    /// `input` must be at the first record.
    pub fn new(input: Input) -> Self {
        Self {
            input,
            words: Vec::new(),
            offset: 0,
            is_compressed: false,
            compressed: CompressedRecords::default(),
        }
    }

    /// Starts again, from the first record, which is at `offset`. Only for a file.
    pub fn rewind(&mut self, offset: u64) {
        self.input.seek(offset);
        self.is_compressed = false;
        self.compressed = CompressedRecords::default();
    }

    /// Makes the next record the current one, if there is enough input.
    #[inline]
    pub fn advance(&mut self, deadline: Deadline) -> Result<Supply> {
        loop {
            if self.is_compressed && self.compressed.next(&mut self.words, false)? {
                return Ok(Supply::Enough);
            }
            self.offset = self.input.position();
            let copied = copy_record(self.input.available(), &mut self.words)
                .map_err(|error| error.within(&format!("at byte {}", self.offset)))?;
            let len = match copied {
                Copied::Whole { len } => len,
                Copied::Partial { needed } => match self.input.need(needed, deadline)? {
                    Supply::Enough => continue,
                    Supply::Waiting => return Ok(Supply::Waiting),
                    Supply::Exhausted => return self.advance_at_end(),
                },
            };
            self.input.window.consume(len);
            match kind(self.words[0]) {
                tool::COMPRESSED | tool::COMPRESSED2 => self.feed_decompressor(len)?,
                PERFEV_RECORD_FINISHED_ROUND if self.is_compressed => self.compressed.end_round(),
                _ => return Ok(Supply::Enough),
            }
        }
    }

    /// Passes on the payload of the current record, which is `len` bytes long.
    fn feed_decompressor(&mut self, len: usize) -> Result<()> {
        self.is_compressed = true;
        let head = self.words[0];
        let mut from = Bytes::new(&self.words.as_bytes()[RECORD_HEADER_BYTES..len]);
        let payload = if kind(head) == tool::COMPRESSED {
            from.rest()
        } else {
            // COMPRESSED2 is padded, so it gives the payload's length.
            from.u64().and_then(|len| from.take(len)).ok_or_else(|| malformed(head))?
        };
        self.compressed.decompressor.feed(payload)
    }

    /// As [`Records::advance`], once the input has ended. Only the decompressor can still have records.
    fn advance_at_end(&mut self) -> Result<Supply> {
        if self.is_compressed && self.compressed.next(&mut self.words, true)? {
            return Ok(Supply::Enough);
        }
        let is_short = self.input.limit != NO_LIMIT && self.input.position() < self.input.limit;
        if is_short || !self.input.available().is_empty() || !self.compressed.decompressed.get().is_empty() {
            return Err(truncated(&format!("at byte {}, after its last whole record", self.offset)));
        }
        Ok(Supply::Exhausted)
    }
}
