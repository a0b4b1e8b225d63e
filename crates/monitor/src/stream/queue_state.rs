//! How full the queue is, as its writer sees it.

use super::handoff::{Chunk, Handoff, Insert};
use perfev_data::record::synthesize::SampleId;
use std::sync::Arc;

const WORDS_PER_MIB: u64 = 1 << 17;
/// A chunk is a sixteenth of the queue, up to [`MAX_CHUNK_WORDS`].
const CHUNK_FRACTION: u64 = 16;
const MAX_CHUNK_WORDS: u64 = WORDS_PER_MIB / 4;
/// The reserve is an eighth of the queue, up to [`MAX_RESERVE_WORDS`].
const RESERVE_FRACTION: u64 = 8;
const MAX_RESERVE_WORDS: u64 = 5 * WORDS_PER_MIB;

/// The chunk that is being filled, the space that is left, and the loss that is still to be reported.
pub struct QueueState {
    /// Shared with the reader.
    pub handoff: Arc<Handoff>,
    /// The most words that may be queued and not consumed.
    capacity: u64,
    /// The chunk that is being filled.
    pub chunk: Chunk,
    /// The number of words in the chunk's inserts.
    inserted_words: usize,
    /// The position in the queue at which `chunk` starts. Everything before it has been put.
    pub chunk_start: u64,
    /// The number of lost records that no LOST record in the queue reports yet.
    pub unreported: u64,
    /// For the next LOST record.
    pub sample_id: SampleId,
}

impl QueueState {
    /// The state of an empty queue of `bytes` bytes.
    pub fn new(handoff: Arc<Handoff>, sample_id: SampleId, bytes: u64) -> Self {
        Self {
            handoff,
            capacity: bytes / 8,
            chunk: Chunk::default(),
            inserted_words: 0,
            chunk_start: 0,
            unreported: 0,
            sample_id,
        }
    }

    /// The number of words in the chunk, with its inserts.
    #[inline]
    pub fn chunk_len(&self) -> usize {
        self.chunk.words.len() + self.inserted_words
    }

    /// The position in the queue after its last record.
    #[inline]
    pub fn end(&self) -> u64 {
        self.chunk_start + self.chunk_len() as u64
    }

    /// The number of words at which a chunk is full.
    #[inline]
    pub fn chunk_limit(&self) -> usize {
        (self.capacity / CHUNK_FRACTION).clamp(1, MAX_CHUNK_WORDS) as usize
    }

    /// The number of words that the queue can still take.
    #[inline]
    pub fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.end() - self.handoff.consumed())
    }

    /// The number of words that samples and AUX data must leave free for side-band records.
    #[inline]
    pub fn reserve(&self) -> u64 {
        (self.capacity / RESERVE_FRACTION).min(MAX_RESERVE_WORDS)
    }

    /// Queues a record by taking its buffer, and leaves another buffer in its place.
    #[inline]
    pub fn insert(&mut self, record: &mut Vec<u64>) {
        self.inserted_words += record.len();
        let words = std::mem::replace(record, self.chunk.spare_buffers.pop().unwrap_or_default());
        self.chunk.inserts.push_back(Insert { before: self.chunk.words.len(), words });
    }

    /// Puts the chunk in the queue without releasing it, and starts another.
    pub fn put_chunk(&mut self) {
        self.chunk_start = self.end();
        self.inserted_words = 0;
        self.handoff.put(&mut self.chunk);
    }

    /// Lets the reader have everything that has been put.
    pub fn release_all(&self) {
        self.handoff.release(self.chunk_start);
    }

    /// Queues a LOST record, if any loss is unreported.
    pub fn report_lost(&mut self) {
        if self.unreported != 0 {
            self.sample_id.lost(&mut self.chunk.words, self.unreported);
            self.unreported = 0;
        }
    }
}
