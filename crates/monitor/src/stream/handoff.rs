//! The shared part of the queue: chunks of records on their way from the writer's thread to the reader's.
//!
//! A position in the queue counts the words queued since the start. The writer *puts* records, and later *releases*
//! them. The reader *takes* chunks, reads only what has been released, and says how much it has *consumed*.
//!
//! `tests/models.rs` checks this file with loom, so it imports only from `std` and `super::sync`.

use super::sync::{AtomicU64, Mutex};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The most emptied chunks that are kept for reuse. The others go back to the allocator.
const MAX_SPARE_CHUNKS: usize = 16;

/// A long record that is queued in the buffer that it came in, to save a copy.
pub struct Insert {
    /// The index in [`Chunk::words`] that it comes before.
    pub before: usize,
    /// The record.
    pub words: Vec<u64>,
}

/// A batch of records. Only one thread has it at a time.
#[derive(Default)]
pub struct Chunk {
    /// Whole records, one after another.
    pub words: Vec<u64>,
    /// The records that come between those, in order.
    pub inserts: VecDeque<Insert>,
    /// The buffers of inserts that have been delivered, to give in exchange for new ones.
    pub spare_buffers: Vec<Vec<u64>>,
}

/// The chunks that neither thread has.
#[derive(Default)]
struct Chunks {
    /// For the reader, oldest first.
    full: VecDeque<Chunk>,
    /// For the writer to fill again.
    spare: Vec<Chunk>,
}

/// What the queue's one writer and one reader share.
#[derive(Default)]
pub struct Handoff {
    chunks: Mutex<Chunks>,
    /// The reader may read up to this position. All records before it have been put.
    released: AtomicU64,
    /// The position up to which the reader is done. The writer uses it only to compute the free space.
    consumed: AtomicU64,
}

impl Handoff {
    /// Moves the records of `chunk` to the back of the queue, and leaves an empty chunk in its place. If they fit
    /// in the last chunk, they are copied there, so that many small puts do not take a chunk each.
    pub fn put(&self, chunk: &mut Chunk) {
        let mut chunks = self.chunks.lock();
        if chunk.inserts.is_empty() {
            if chunk.words.is_empty() {
                return;
            }
            if let Some(last) = chunks.full.back_mut()
                && last.words.capacity() - last.words.len() >= chunk.words.len()
            {
                last.words.append(&mut chunk.words);
                return;
            }
        }
        let spare = chunks.spare.pop().unwrap_or_default();
        chunks.full.push_back(std::mem::replace(chunk, spare));
    }

    /// Lets the reader read up to `position`.
    pub fn release(&self, position: u64) {
        self.released.store(position, Release);
    }

    /// The position up to which the reader may read.
    pub fn released(&self) -> u64 {
        self.released.load(Acquire)
    }

    /// Swaps a chunk that has been read for the next one, which is empty if there is none.
    pub fn take(&self, chunk: &mut Chunk) {
        let mut chunks = self.chunks.lock();
        let mut used = std::mem::replace(chunk, chunks.full.pop_front().unwrap_or_default());
        let has_memory = used.words.capacity() != 0 || !used.spare_buffers.is_empty();
        if has_memory && chunks.spare.len() < MAX_SPARE_CHUNKS {
            used.words.clear();
            chunks.spare.push(used);
        }
    }

    /// Tells the writer that the space before `position` is free.
    pub fn consume(&self, position: u64) {
        self.consumed.store(position, Relaxed);
    }

    /// The position up to which the reader is done.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Relaxed)
    }
}
