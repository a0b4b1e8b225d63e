//! Where the records that are being sorted wait. None is moved once it is here.

use crate::record::words;
use perfev_core::error::{Error, Result};
use perfev_core::memory::{push, reserve};
use std::collections::VecDeque;

const BLOCK_WORDS: usize = 16 << 10;
const WHAT: &str = "the records being sorted";

/// Where a record is. A later record has a greater place.
#[derive(Clone, Copy)]
pub struct Place(pub u64);

/// Records end to end.
struct Block {
    words: Vec<u64>,
    /// How many of them have not been released.
    records: usize,
}

/// Copies of records, in blocks that are used again once all of their records are released.
#[derive(Default)]
pub struct HeldRecords {
    blocks: VecDeque<Block>,
    /// How many blocks came before the first.
    first_block: u64,
    spare: Vec<Vec<u64>>,
    /// The words of the blocks that are in use.
    words: usize,
}

impl HeldRecords {
    pub fn words(&self) -> usize {
        self.words
    }

    #[inline]
    pub fn add(&mut self, record: &[u64]) -> Result<Place> {
        if self
            .blocks
            .back()
            .is_none_or(|last| last.records == 0 || last.words.len() + record.len() > BLOCK_WORDS)
        {
            let mut words = self.spare.pop().unwrap_or_default();
            reserve(&mut words, record.len().max(BLOCK_WORDS), WHAT)?;
            self.blocks.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
            self.blocks.push_back(Block { words, records: 0 });
        }
        let index = self.blocks.len() - 1;
        let block = &mut self.blocks[index];
        let place = Place((self.first_block + index as u64) * BLOCK_WORDS as u64 + block.words.len() as u64);
        block.words.extend_from_slice(record);
        block.records += 1;
        self.words += record.len();
        Ok(place)
    }

    /// Shows a record to `last_use`, and releases it.
    #[inline]
    pub fn take<T>(&mut self, Place(place): Place, last_use: impl FnOnce(&[u64]) -> T) -> T {
        let block = &mut self.blocks[(place / BLOCK_WORDS as u64 - self.first_block) as usize];
        let outcome = last_use(words::first(&block.words[place as usize % BLOCK_WORDS..]));
        block.records -= 1;
        if block.records == 0 {
            let mut words = std::mem::take(&mut block.words);
            self.words -= words.len();
            words.clear();
            // If there is no room for it, it is freed.
            push(&mut self.spare, words, WHAT).ok();
            while self.blocks.front().is_some_and(|first| first.records == 0) {
                self.blocks.pop_front();
                self.first_block += 1;
            }
        }
        outcome
    }
}
