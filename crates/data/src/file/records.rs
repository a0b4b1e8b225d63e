//! The data section, one whole record at a time, with compression undone.

use super::bytes::Bytes;
use super::input::{Input, Supply, Window};
use super::zstd::Inflater;
use super::{
    MAX_SECTION_BYTES, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_FINISHED_ROUND, too_large, tool, truncated,
};
use crate::record::{self, kind, synthesize::push_bytes};
use perfev_core::error::Result;
use perfev_core::memory::reserve;
use perfev_sys::Deadline;
use std::collections::VecDeque;

pub struct Records {
    pub input: Input,
    /// The current record, padded to whole words.
    pub words: Vec<u64>,
    /// Where it starts in the file.
    pub offset: u64,
    pub is_compressed: bool,
    inflater: Inflater,
    inflated: Window,
    /// How many inflated bytes have been taken, and at which counts a round ends.
    inflated_taken: u64,
    round_ends: VecDeque<u64>,
}

/// The length of the record that `bytes` starts with, with its payload. If `bytes` is too short to tell,
/// the length that would tell.
#[inline]
pub fn record_len(bytes: &[u8]) -> Result<usize> {
    let mut from = Bytes(bytes);
    let Some(head) = from.u64() else { return Ok(8) };
    let (payload, shortest) = match kind(head) {
        PERFEV_RECORD_AUXTRACE => (from.u64(), 8 * record::AUXTRACE_WORDS),
        tool::TRACING_DATA => (from.u32().map(u64::from), 12),
        record::synthesize::TRACE_SAMPLE => return Err(record::malformed(head)), // only the library makes these
        _ => (None, 8),
    };
    match payload.unwrap_or(0) {
        _ if record::size(head) < shortest => Err(record::malformed(head)),
        payload if payload > MAX_SECTION_BYTES => Err(too_large("one record's payload", payload)),
        payload => Ok(record::size(head) + payload as usize),
    }
}

/// Copies the record that `bytes` starts with, if it is there whole. Either way, returns its length.
#[inline]
fn copy_record(bytes: &[u8], words: &mut Vec<u64>) -> Result<(usize, bool)> {
    let len = record_len(bytes)?;
    if let Some(record) = bytes.get(..len) {
        words.clear();
        reserve(words, len / 8 + 1, "a record")?;
        push_bytes(words, record, false);
    }
    Ok((len, len <= bytes.len()))
}

impl Records {
    pub fn new(input: Input) -> Self {
        let (words, inflater, inflated, round_ends) = Default::default();
        Self {
            input,
            words,
            offset: 0,
            is_compressed: false,
            inflater,
            inflated,
            inflated_taken: 0,
            round_ends,
        }
    }

    pub fn rewind(&mut self, offset: u64) {
        self.input.seek(offset);
        (self.is_compressed, self.inflater, self.inflated, self.inflated_taken, self.round_ends) =
            Default::default();
    }

    /// Makes the next record the current one, if there is enough input.
    #[inline]
    pub fn advance(&mut self, deadline: Deadline) -> Result<Supply> {
        loop {
            if self.is_compressed && self.next_inflated(false)? {
                return Ok(Supply::Enough);
            }
            self.offset = self.input.position();
            let (len, is_whole) = copy_record(self.input.available(), &mut self.words)
                .map_err(|error| error.within(&format!("at byte {}", self.offset)))?;
            if !is_whole {
                match self.input.need(len, deadline)? {
                    Supply::Enough => continue,
                    Supply::Waiting => return Ok(Supply::Waiting),
                    Supply::Exhausted => return self.finish(),
                }
            }
            self.input.window.consume(len);
            match kind(self.words[0]) {
                tool::COMPRESSED | tool::COMPRESSED2 => self.feed_inflater(len)?,
                PERFEV_RECORD_FINISHED_ROUND if self.is_compressed => {
                    let end =
                        self.inflated_taken + self.inflated.get().len() as u64 + self.inflater.withheld();
                    self.round_ends.extend((self.round_ends.back() != Some(&end)).then_some(end));
                }
                _ => return Ok(Supply::Enough),
            }
        }
    }

    fn feed_inflater(&mut self, len: usize) -> Result<()> {
        use zerocopy::IntoBytes;
        let mut from = Bytes(&self.words.as_bytes()[8..len]);
        let compressed = if kind(self.words[0]) == tool::COMPRESSED {
            Some(from.0)
        } else {
            from.u64().and_then(|len| from.take(len))
        };
        self.is_compressed = true;
        self.inflater.feed(compressed.ok_or_else(|| record::malformed(self.words[0]))?)
    }

    fn next_inflated(&mut self, is_last: bool) -> Result<bool> {
        if self.round_ends.front().is_some_and(|&end| end <= self.inflated_taken) {
            self.round_ends.pop_front();
            self.words.clear();
            self.words.push(record::FINISHED_ROUND);
            return Ok(true);
        }
        loop {
            if let (len, true) = copy_record(self.inflated.get(), &mut self.words)? {
                self.inflated.consume(len);
                self.inflated_taken += len as u64;
                return Ok(true);
            }
            if !self.inflater.inflate(&mut self.inflated, is_last)? {
                return Ok(false);
            }
        }
    }

    fn finish(&mut self) -> Result<Supply> {
        if self.is_compressed && self.next_inflated(true)? {
            return Ok(Supply::Enough);
        }
        let is_short = self.input.limit != u64::MAX && self.input.position() < self.input.limit;
        if is_short || !self.input.available().is_empty() || !self.inflated.get().is_empty() {
            return Err(truncated(&format!("at byte {}, after its last whole record", self.offset)));
        }
        Ok(Supply::Exhausted)
    }
}
