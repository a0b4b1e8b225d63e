//! One ring, with an index by time of the records that it still has to deliver.
//!
//! The index has one entry for each record, and the records themselves are not moved:
//!
//! ```text
//! entries:  | unused | delivered | due | held |
//!           0     padding      next  due_end  len
//! ```
//!
//! Within a ring, time order is nearly the order of writing, so a new entry is almost always appended. The exception
//! is a record whose writer was interrupted after it took the time, and before it reserved space in the ring. The
//! interrupt's record is newer, yet comes first. Records are then delivered out of ring order, and so each entry has
//! a *floor*, which says how far the tail can move.
//!
//! A position before the ring's tail refers to a record that has been moved to the [`Spill`].

use super::dispatcher::Dispatcher;
use super::fetch::fetch;
use super::spill::Spill;
use super::thread_ring::{Moved, ThreadRing};
use super::walk::STEPS_PER_RING;
use perfev_core::abi::PERFEV_RECORD_SAMPLE;
use perfev_core::error::{Error, Result};
use perfev_data::record::{self, IdIndex};
use perfev_data::{Flow, Sink};
use perfev_sys::{Ring, prefetch, prefetch_after};
use std::sync::Arc;

/// How far ahead a scan prefetches the ring.
const SCAN_AHEAD_WORDS: u32 = 256;
/// How far ahead a scan prefetches the index.
const SCAN_AHEAD_ENTRIES: usize = 48;
/// How far ahead the merge prefetches the ring.
const MERGE_AHEAD_WORDS: u32 = 32;
/// How far ahead the merge prefetches the index.
const MERGE_AHEAD_ENTRIES: usize = 6;

/// One record in the index.
#[derive(Clone, Copy, Default)]
struct Entry {
    time: u64,
    position: u32,
    /// The earliest position of this and all later entries. When this entry is next, the tail can move up to there.
    floor: u32,
}

/// A copy of the part of an [`Entry`] that the merge needs.
#[derive(Clone, Copy, Default)]
struct Upcoming {
    time: u64,
    position: u32,
}

/// How [`OrderedRing::deliver_run`] ended.
pub struct RunEnd {
    /// The time of the last record that was consumed.
    pub last_time: u64,
    /// Whether the pass goes on.
    pub flow: Flow,
}

/// The memory for a ring's index, so that a lack of it is known before the ring is handed over.
#[derive(Default)]
pub struct Index(Vec<Entry>);

impl Index {
    pub fn new(ring: &Ring, ring_index: usize) -> Result<Self> {
        const USUAL_RECORD_WORDS: usize = 6;
        let padding = padding_for(ring_index);
        // Held and new records together fill at most two rings. Only the pages that are used get touched.
        let records = 2 * ring.words() / USUAL_RECORD_WORDS;
        let mut entries = Vec::new();
        entries.try_reserve_exact(padding + records).map_err(|_| Error::no_memory("a ring's index"))?;
        entries.resize(padding, Entry::default());
        Ok(Self(entries))
    }
}

/// A ring and its index.
///
/// The fields that the merge uses for each record come first, so that they take few cache lines.
#[repr(C)]
pub struct OrderedRing {
    /// A pass that keeps no order reads this directly, which it may do only while the index is empty.
    pub ring: Ring,
    /// The index, sorted by time.
    entries: Vec<Entry>,
    /// The first entry that has not been delivered.
    next: usize,
    /// The first entry that is not due.
    due_end: usize,
    /// The entries at `next` and `next + 1`, loaded early so that the merge never waits for the index.
    upcoming: [Upcoming; 2],
    /// From this entry on, each record lies right after the one before it.
    adjacent_from: usize,
    /// The number of unused entries at the front. See [`padding_for`].
    padding: usize,
    /// The position up to which records are indexed.
    scanned: u32,
    /// Has the undelivered records that lie before the ring's tail.
    spill: Spill,
    /// For a thread's ring: where the records of `ring`, which is then a copy, come from.
    original: Option<Arc<ThreadRing>>,
    /// How far the last [`OrderedRing::refresh`] got with moving them.
    pub moved: Moved,
}

impl OrderedRing {
    /// Takes over a ring. If records need not be in time order, `index` may be the default.
    pub fn new(ring: Ring, original: Option<Arc<ThreadRing>>, Index(entries): Index) -> Self {
        Self {
            scanned: ring.tail(),
            ring,
            next: entries.len(),
            padding: entries.len(),
            entries,
            due_end: 0,
            adjacent_from: 0,
            upcoming: Default::default(),
            spill: Spill::default(),
            original,
            moved: Moved::default(),
        }
    }

    /// Reads the ring's head, which fixes where a pass ends.
    #[inline]
    pub fn refresh(&mut self) {
        if let Some(original) = &self.original {
            self.moved = original.move_to(&mut self.ring);
        } else if self.is_empty() {
            self.ring.follow_tail();
        }
        self.ring.refresh();
    }

    /// Whether its thread has been removed, and all of its records delivered.
    pub fn is_finished(&self) -> bool {
        self.moved == Moved::AllForGood && self.is_empty() && self.ring.filled() == 0
    }

    /// Whether every indexed record has been delivered.
    pub fn is_empty(&self) -> bool {
        self.next == self.entries.len()
    }

    /// The time of the oldest undelivered record, due or not.
    pub fn oldest_time(&self) -> Option<u64> {
        self.entries.get(self.next).map(|entry| entry.time)
    }

    /// The time of the newest undelivered record, due or not.
    pub fn newest_time(&self) -> Option<u64> {
        self.entries[self.next..].last().map(|entry| entry.time)
    }

    /// Indexes the records up to the ring's head. Returns how many are late: older than `delivered_time`.
    pub fn scan(
        &mut self,
        id_index: &mut IdIndex,
        scratch: &mut Vec<u64>,
        delivered_time: u64,
    ) -> Result<u64> {
        self.remove_delivered();
        if self.is_empty() {
            // A raw drain may have moved the tail.
            self.scanned = self.ring.tail();
        }
        let mut newest = self.newest_time().unwrap_or(0).max(delivered_time);
        let mut late = 0;
        // If the evsels have the time in different words, this is past the end of every sample.
        let time_word = id_index.common_time_word().unwrap_or(usize::MAX);
        let ring = &self.ring;
        let entries = &mut self.entries;
        let mut position = self.scanned;
        while position != ring.head() {
            let mut run = ring.run(position);
            if record::whole(run).is_none() {
                run = fetch(ring, position, scratch).inspect_err(|_| self.scanned = position)?;
            }
            while let Some(words) = record::whole(run) {
                ring.prefetch(position.wrapping_add(SCAN_AHEAD_WORDS));
                prefetch_after(words.as_ptr(), words.len());
                let is_sample = record::kind(words[0]) == PERFEV_RECORD_SAMPLE;
                let time = match words.get(time_word) {
                    Some(&time) if is_sample => time,
                    // A record without a time stays behind the one before it.
                    _ => id_index.time_of(words).unwrap_or(newest),
                };
                if time >= newest {
                    entries.push(Entry { time, position, floor: position });
                    newest = time;
                } else {
                    insert_out_of_order(entries, time, position);
                    self.adjacent_from = entries.len();
                    late += u64::from(time < delivered_time);
                }
                let mut indexed = words.len();
                if is_sample && run.get(indexed) == Some(&words[0]) {
                    let after = position.wrapping_add(indexed as u32);
                    indexed += index_same_header(entries, &run[indexed..], after, time_word, &mut newest);
                }
                position = position.wrapping_add(indexed as u32);
                run = &run[indexed..];
            }
        }
        self.scanned = position;
        Ok(late)
    }

    /// Removes the entries of the records that have been delivered.
    fn remove_delivered(&mut self) {
        self.adjacent_from = self.adjacent_from.saturating_sub(self.next - self.padding);
        self.entries.drain(self.padding..self.next);
        self.next = self.padding;
    }

    /// The time up to which records must be delivered now, so that the rest fit this fraction of the ring's size.
    /// 0 if all fit.
    pub fn overflow_time(&self, fraction: usize) -> u64 {
        let undelivered = &self.entries[self.next..];
        let overflowing =
            undelivered.partition_point(|entry| self.words_from(entry.floor) > self.ring.words() / fraction);
        undelivered[..overflowing].last().map_or(0, |entry| entry.time)
    }

    /// The number of words from `position` to the end of the indexed records.
    fn words_from(&self, position: u32) -> usize {
        self.scanned.wrapping_sub(position) as usize
    }

    /// Makes the records up to the time `bound` due.
    pub fn set_bound(&mut self, bound: u64) {
        self.due_end = self.next + self.entries[self.next..].partition_point(|entry| entry.time <= bound);
        self.load_upcoming();
    }

    /// Fills `upcoming` after `next` has jumped.
    fn load_upcoming(&mut self) {
        self.upcoming = [self.upcoming_at(self.next), self.upcoming_at(self.next + 1)];
    }

    /// A copy of an entry, or zeros past the last.
    #[inline]
    fn upcoming_at(&self, index: usize) -> Upcoming {
        match self.entries.get(index) {
            Some(&Entry { time, position, .. }) => Upcoming { time, position },
            None => Upcoming::default(),
        }
    }

    /// The time of the next record, if that is due.
    #[inline]
    pub fn first_due_time(&self) -> Option<u64> {
        if self.next < self.due_end { Some(self.upcoming[0].time) } else { None }
    }

    /// The time of the record after the next, if that is due.
    #[inline]
    pub fn second_due_time(&self) -> Option<u64> {
        if self.next + 1 < self.due_end { Some(self.upcoming[1].time) } else { None }
    }

    /// Prefetches the fields that [`OrderedRing::step`] uses.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(std::ptr::from_ref(&self.ring).cast());
        prefetch(std::ptr::from_ref(&self.upcoming).cast());
    }

    /// Moves past the next record, and returns its position for [`OrderedRing::deliver_at`].
    #[inline]
    pub fn step(&mut self) -> u32 {
        let position = self.upcoming[0].position;
        self.next += 1;
        self.upcoming = [self.upcoming[1], self.upcoming_at(self.next + 1)];
        position
    }

    /// Delivers the record that was just stepped over, from the ring or from the spill.
    #[inline(always)]
    pub fn deliver_at(
        &mut self,
        position: u32,
        ring_index: usize,
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        // With many rings, there are more streams than the hardware prefetcher can follow.
        self.ring.prefetch(position.wrapping_add(MERGE_AHEAD_WORDS));
        prefetch(self.entries.as_ptr().wrapping_add(self.next + MERGE_AHEAD_ENTRIES).cast());
        let mut run = self.ring.run(position);
        if run.is_empty() {
            run = self.spill.run(position);
        }
        match run.first().and_then(|&header| run.get(..record::size(header) / 8)) {
            Some(words) => dispatcher.deliver(ring_index, words, sink),
            None => self.deliver_at_slow(position, ring_index, dispatcher, scratch, sink),
        }
    }

    /// As [`OrderedRing::deliver_at`], for a record that wraps, or that is in a spill with long records.
    #[inline(never)]
    fn deliver_at_slow(
        &mut self,
        position: u32,
        ring_index: usize,
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        let is_in_ring = !self.ring.run(position).is_empty();
        if is_in_ring {
            return dispatcher.deliver(ring_index, fetch(&self.ring, position, scratch)?, sink);
        }
        match self.spill.long_record(position) {
            Some(buffer) if dispatcher.is_plain_sample(buffer) => sink.take_owned(buffer),
            Some(buffer) => dispatcher.deliver(ring_index, buffer, sink),
            None => dispatcher.deliver(ring_index, self.spill.short_record(position, scratch), sink),
        }
    }

    /// Delivers the next record, and with it some of those after it that are due, adjacent, and older than `until`.
    /// They are read straight from memory, not through the index, which is as fast as keeping no order.
    #[inline(never)]
    pub fn deliver_run(
        &mut self,
        until: u64,
        ring_index: usize,
        dispatcher: &mut Dispatcher,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> RunEnd {
        let count = self.run_length(until);
        let start = self.upcoming[0].position;
        let offset = |position: u32| position.wrapping_sub(start) as usize;
        let end = self.entries.get(self.next + count).map_or(self.scanned, |after| after.position);
        let run_words = offset(end);
        let (run, max_words) = match self.ring.run(start) {
            // The spill's copy ends at the ring's tail.
            [] => (self.spill.run(start), offset(self.ring.tail())),
            run => (run, self.ring.words() / STEPS_PER_RING),
        };
        let run = &run[..run.len().min(max_words).min(run_words)];
        let progress = dispatcher.deliver_run(ring_index, run, sink);
        let flow = if progress.words == 0 {
            // Not even the first record is whole in the run.
            self.step();
            self.deliver_at(start, ring_index, dispatcher, scratch, sink)
        } else {
            let entries = &self.entries[self.next..][..count];
            self.next += if progress.words == run_words {
                count
            } else {
                entries.partition_point(|entry| offset(entry.position) < progress.words)
            };
            self.load_upcoming();
            progress.flow
        };
        self.release_if_much();
        RunEnd { last_time: self.entries[self.next - 1].time, flow }
    }

    /// How many of the next records are due, adjacent, and older than `until`.
    fn run_length(&self, until: u64) -> usize {
        const MAX_RECORDS: usize = 1024;
        if self.next < self.adjacent_from {
            return 0;
        }
        let due = &self.entries[self.next..self.due_end.min(self.next + MAX_RECORDS)];
        // An exponential search, so that a short run touches few entries.
        let mut count = 0;
        while due.get(2 * count + 1).is_some_and(|entry| entry.time < until) {
            count = 2 * count + 1;
        }
        count + due[count..due.len().min(2 * count + 1)].partition_point(|entry| entry.time < until)
    }

    /// The position before which every record has been delivered.
    fn floor(&self) -> u32 {
        self.entries.get(self.next).map_or(self.scanned, |entry| entry.floor)
    }

    /// Moves the ring's tail up to the floor.
    pub fn release(&mut self) {
        self.ring.release(self.floor());
    }

    /// Releases only if that frees much. `data_tail` shares a cache line with `data_head`, so a write is costly.
    #[inline]
    fn release_if_much(&mut self) {
        if self.floor().wrapping_sub(self.ring.tail()) as usize >= self.ring.words() / STEPS_PER_RING {
            self.release();
        }
    }

    /// To be called after each record, so that a slow callback frees space for the kernel as it goes.
    #[inline]
    pub fn release_periodically(&mut self) {
        const RECORDS_PER_CHECK: usize = 16;
        if self.next.is_multiple_of(RECORDS_PER_CHECK) {
            self.release_if_much();
        }
    }

    /// Ends a pass: releases what was delivered, and spills the rest if it takes over an eighth of the ring.
    pub fn free_space(&mut self, scratch: &mut Vec<u64>, sink: &mut dyn Sink) {
        const TOLERATED_FRACTION: usize = 8;
        self.release();
        self.spill.release(self.floor());
        let held_words = self.words_from(self.floor());
        let takes_much = self.words_from(self.ring.tail()) > self.ring.words() / TOLERATED_FRACTION;
        // They may not fit if the sink stopped before all due records were delivered.
        let fits_spill = held_words <= self.ring.words();
        if !self.is_empty() && takes_much && fits_spill {
            let mean_words = held_words / (self.entries.len() - self.next);
            self.spill.absorb(&mut self.ring, self.scanned, mean_words, scratch, sink);
        }
    }
}

/// The number of unused entries at the front of a ring's index. Large allocations all start at the same offset in a
/// page, so without padding the indexes of many rings would compete for the same cache sets.
fn padding_for(ring_index: usize) -> usize {
    const CACHE_SETS: usize = 64;
    /// Odd, so that every set is used.
    const SETS_APART: usize = 5;
    const ENTRIES_PER_LINE: usize = 4;
    ring_index * SETS_APART % CACHE_SETS * ENTRIES_PER_LINE
}

/// Indexes the samples that `run` starts with, while they have the same header and their times do not fall. Returns
/// their length in words. `start` is the run's position.
///
/// Assuming the size lets the CPU load each sample without waiting for the header of the one before it.
#[inline(never)]
fn index_same_header(
    entries: &mut Vec<Entry>,
    run: &[u64],
    start: u32,
    time_word: usize,
    newest: &mut u64,
) -> usize {
    let header = run[0];
    let len = record::size(header) / 8;
    let mut rest = run;
    let mut position = start;
    let mut time = *newest;
    while time_word < len
        && let Some((words, after)) = rest.split_at_checked(len)
        && words[0] == header
        && words[time_word] >= time
    {
        prefetch(words.as_ptr().wrapping_add(SCAN_AHEAD_WORDS as usize));
        prefetch(entries.as_ptr().wrapping_add(entries.len() + SCAN_AHEAD_ENTRIES).cast());
        prefetch_after(words.as_ptr(), len);
        time = words[time_word];
        entries.push(Entry { time, position, floor: position });
        rest = after;
        position = position.wrapping_add(len as u32);
    }
    *newest = time;
    run.len() - rest.len()
}

/// Indexes a record that is older than one seen before it.
#[cold]
fn insert_out_of_order(entries: &mut Vec<Entry>, time: u64, position: u32) {
    let at = entries.partition_point(|entry| entry.time <= time);
    // The entries after it lie earlier in the ring, so their floor is also its own.
    let floor = entries.get(at).map_or(position, |later| later.floor);
    entries.insert(at, Entry { time, position, floor });
}
