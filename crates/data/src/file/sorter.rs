//! Time order for a recording, in as little memory as its rounds allow.
//!
//! A writer ends a round when it has been through all of its rings. A record can be older than others of
//! the round before its own, but hardly older than those of the round before that.

use crate::Flow;
use crate::record;
use perfev_core::error::Result;
use perfev_core::memory::reserve;

/// Past this many words, the older half goes, in order or not.
const MAX_HELD_WORDS: usize = 32 << 20;

#[derive(Default)]
pub struct Sorter {
    words: Vec<u64>,
    spare: Vec<u64>,
    /// A time, and a place in `words`.
    entries: Vec<(u64, usize)>,
    next: usize,
    due: usize,
    newest: u64,
    /// `newest` as of the ends of the last two rounds, the earlier first.
    round_ends: [u64; 2],
}

impl Sorter {
    #[inline]
    pub fn push(&mut self, time: u64, record: &[u64]) -> Result<()> {
        reserve(&mut self.words, record.len(), "the records being sorted")?;
        reserve(&mut self.entries, 1, "the records being sorted")?;
        self.entries.push((time, self.words.len()));
        self.words.extend_from_slice(record);
        self.newest = self.newest.max(time);
        if self.words.len() > MAX_HELD_WORDS && !self.has_due() {
            self.release(0);
            self.due = self.entries.len().div_ceil(2);
        }
        Ok(())
    }

    pub fn end_round(&mut self) {
        let [bound, last] = self.round_ends;
        self.round_ends = [last, self.newest];
        self.release(bound);
    }

    /// Makes the records up to `bound` due.
    pub fn release(&mut self, bound: u64) {
        let waiting = &mut self.entries[self.next..];
        waiting.sort_by_key(|entry| entry.0);
        self.due = self.next + waiting.partition_point(|entry| entry.0 <= bound);
    }

    pub fn has_due(&self) -> bool {
        self.next < self.due
    }

    /// Gives `sink` the next record that is due, and its time.
    #[inline]
    pub fn deliver_one(&mut self, sink: impl FnOnce(u64, &[u64]) -> Flow) -> Flow {
        let (time, at) = self.entries[self.next];
        self.next += 1;
        let flow = sink(time, record::first(&self.words[at..]));
        if !self.has_due() {
            self.compact();
        }
        flow
    }

    fn compact(&mut self) {
        self.entries.drain(..self.next);
        (self.next, self.due) = (0, 0);
        self.spare.clear();
        for (_, at) in &mut self.entries {
            let record = record::first(&self.words[std::mem::replace(at, self.spare.len())..]);
            self.spare.extend_from_slice(record);
        }
        std::mem::swap(&mut self.words, &mut self.spare);
    }
}
