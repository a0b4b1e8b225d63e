//! The queue's shared part: chunks of records on their way from one thread to another.
//!
//! Positions count words since the start. `tests/models.rs` checks this file with loom.

use super::sync::{AtomicU64, Mutex};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Emptied chunks that are kept for reuse. The others go back to the allocator.
const MAX_SPARE_CHUNKS: usize = 16;

#[derive(Default)]
pub struct Chunk {
    pub words: Vec<u64>,
    /// Long records that came in buffers of their own, each with the index in `words` that it goes before.
    pub inserts: VecDeque<(usize, Vec<u64>)>,
    /// The buffers of inserts that have been delivered, to give in exchange for new ones.
    pub spare: Vec<Vec<u64>>,
}

#[derive(Default)]
struct Chunks {
    full: VecDeque<Chunk>,
    spare: Vec<Chunk>,
}

#[derive(Default)]
pub struct Handoff {
    chunks: Mutex<Chunks>,
    /// The consumer may take records up to here, all of which have been put.
    released: AtomicU64,
    consumed: AtomicU64,
}

impl Handoff {
    /// Moves `chunk`'s records to the back, and leaves it without any. Few words join the last chunk if it has room.
    pub fn put(&self, chunk: &mut Chunk) {
        let mut chunks = self.chunks.lock();
        match chunks.full.back_mut().map(|last| &mut last.words) {
            _ if chunk.inserts.is_empty() && chunk.words.is_empty() => {}
            Some(last) if chunk.inserts.is_empty() && last.capacity() - last.len() >= chunk.words.len() => {
                last.append(&mut chunk.words)
            }
            _ => {
                let spare = chunks.spare.pop().unwrap_or_default();
                chunks.full.push_back(std::mem::replace(chunk, spare));
            }
        }
    }

    pub fn release(&self, position: u64) {
        self.released.store(position, Release);
    }

    pub fn released(&self) -> u64 {
        self.released.load(Acquire)
    }

    /// Swaps a chunk that is used up for the next one, which is empty if there is none.
    pub fn take(&self, chunk: &mut Chunk) {
        let mut chunks = self.chunks.lock();
        let mut used = std::mem::replace(chunk, chunks.full.pop_front().unwrap_or_default());
        if used.words.capacity() + used.spare.len() != 0 && chunks.spare.len() < MAX_SPARE_CHUNKS {
            used.words.clear();
            chunks.spare.push(used);
        }
    }

    pub fn consume(&self, position: u64) {
        self.consumed.store(position, Relaxed);
    }

    pub fn consumed(&self) -> u64 {
        self.consumed.load(Relaxed)
    }
}
