//! Time order for a recording, in as little memory as its rounds allow.
//!
//! A writer ends a round when it has been through all of its rings. A record can be older than records of the
//! previous round, but is rarely older than those of the round before that. So the end of a round releases
//! what is no newer than the newest record of two rounds earlier.

use super::held::{HeldRecords, Place};
use crate::sink::Flow;
use perfev_core::error::Result;
use perfev_core::memory;

/// When more words than this are held, the older half of the records is released, in order or not.
const MAX_HELD_WORDS: usize = 32 << 20;
const WHAT: &str = "the records being sorted";

/// A record that is held.
#[derive(Clone, Copy)]
struct Entry {
    time: u64,
    /// Among records of one time, this is the order of arrival.
    place: Place,
}

/// Holds copies of records until they are due.
#[derive(Default)]
pub struct Sorter {
    /// If set, a lower limit than the usual one on the words that are held.
    pub held_limit: Option<usize>,
    records: HeldRecords,
    /// Those before `next` have been delivered, and those from there up to `due` are due.
    entries: Vec<Entry>,
    next: usize,
    due: usize,
    /// The newest time seen: so far, at the end of the last round, and at the end of the round before it.
    newest: u64,
    newest_of_last_round: u64,
    newest_of_round_before: u64,
}

impl Sorter {
    /// Holds a copy of a record.
    #[inline]
    pub fn push(&mut self, time: u64, record: &[u64]) -> Result<()> {
        memory::reserve(&mut self.entries, 1, WHAT)?;
        self.entries.push(Entry { time, place: self.records.add(record)? });
        self.newest = self.newest.max(time);
        if self.records.words() > self.held_limit.unwrap_or(MAX_HELD_WORDS).min(MAX_HELD_WORDS)
            && !self.has_due()
        {
            self.sort();
            self.due = self.next + (self.entries.len() - self.next).div_ceil(2);
        }
        Ok(())
    }

    /// Takes a FINISHED_ROUND record.
    pub fn end_round(&mut self) {
        self.release_up_to(self.newest_of_round_before);
        self.newest_of_round_before = self.newest_of_last_round;
        self.newest_of_last_round = self.newest;
    }

    /// Makes every record due.
    pub fn release_all(&mut self) {
        self.release_up_to(u64::MAX);
    }

    fn release_up_to(&mut self, time: u64) {
        self.sort();
        self.due = self.next + self.entries[self.next..].partition_point(|entry| entry.time <= time);
    }

    /// A stable sort would allocate, and could not report that memory has run out.
    fn sort(&mut self) {
        self.entries[self.next..]
            .sort_unstable_by_key(|entry| u128::from(entry.time) << 64 | u128::from(entry.place.0));
    }

    /// Whether a record can be delivered.
    #[inline]
    pub fn has_due(&self) -> bool {
        self.next < self.due
    }

    /// Gives `sink` the time and the words of the next record that is due.
    #[inline]
    pub fn deliver_one(&mut self, sink: impl FnOnce(u64, &[u64]) -> Flow) -> Flow {
        let Entry { time, place } = self.entries[self.next];
        self.next += 1;
        if !self.has_due() {
            self.entries.drain(..self.next);
            (self.next, self.due) = (0, 0);
        }
        self.records.take(place, |record| sink(time, record))
    }
}
