//! One ring, with a sorted index of the records in it that are still to be delivered.

use super::dispatcher::LostTracker;
use super::spill::Spill;
use super::{Flow, Sink, fetch};
use perfev_core::abi::PERFEV_RECORD_SAMPLE;
use perfev_core::error::{Error, Result};
use perfev_data::record::{self, IdIndex};
use perfev_sys::{Ring, prefetch, prefetch_after};

/// How far ahead of the scan to start loading, in words.
const PREFETCH_WORDS: u32 = 256;
const PREFETCH_ENTRIES: usize = 6;

#[derive(Clone, Copy, Default)]
struct Entry {
    time: u64,
    position: u32,
    /// The earliest position of this and all later entries: the ring is free up to there.
    floor: u32,
}

#[derive(Clone, Copy, Default)]
struct Upcoming {
    time: u64,
    position: u32,
}

/// What the merge needs for each record comes first, in few cache lines.
#[repr(C)]
pub struct OrderedRing {
    pub ring: Ring,
    /// In time order, which within one ring is nearly the order of writing.
    entries: Vec<Entry>,
    next: usize,
    /// The entries before this one may be delivered.
    due: usize,
    /// The next two that are due, loaded early so that the merge never waits for the index.
    upcoming: [Upcoming; 2],
    /// From this entry on, each record lies right after the one before it.
    in_sequence_from: usize,
    /// Unused entries at the front. Without them, the indexes of many rings all fall into the same cache sets.
    padding: usize,
    /// The position up to which records are indexed.
    scanned: u32,
    /// Has the held records that lie before the ring's tail.
    spill: Spill,
}

impl OrderedRing {
    pub fn new(ring: Ring, number: usize, ordered: bool) -> Result<Self> {
        const USUAL_RECORD_WORDS: usize = 6;
        const ENTRIES_PER_LINE: usize = 4;
        let (mut entries, padding) =
            (Vec::new(), if ordered { number * 5 % 64 * ENTRIES_PER_LINE } else { 0 });
        // Held and new records together fill at most two rings. Only what is used gets touched.
        let room = if ordered { 2 * ring.words() / USUAL_RECORD_WORDS } else { 0 };
        entries.try_reserve_exact(padding + room).map_err(|_| Error::no_memory("a ring's index"))?;
        entries.resize(padding, Entry::default());
        Ok(Self {
            scanned: ring.tail(),
            ring,
            entries,
            next: padding,
            padding,
            due: 0,
            in_sequence_from: 0,
            upcoming: Default::default(),
            spill: Spill::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.next == self.entries.len()
    }

    pub fn newest(&self) -> Option<u64> {
        self.entries[self.next..].last().map(|entry| entry.time)
    }

    /// Indexes the records up to the ring's head, and returns how many are older than `delivered`.
    pub fn scan(&mut self, id_index: &mut IdIndex, scratch: &mut Vec<u64>, delivered: u64) -> Result<u64> {
        self.in_sequence_from = self.in_sequence_from.saturating_sub(self.next - self.padding);
        self.entries.drain(self.padding..std::mem::replace(&mut self.next, self.padding));
        if self.is_empty() {
            self.scanned = self.ring.tail(); // a raw drain may have moved it
        }
        let (mut newest, mut late) = (self.newest().unwrap_or(0).max(delivered), 0);
        let time_word = id_index.common_time_word().unwrap_or(usize::MAX);
        let (ring, entries, mut position) = (&self.ring, &mut self.entries, self.scanned);
        while position != ring.head() {
            let mut run = ring.run(position);
            if record::whole(run).is_none() {
                run = fetch(ring, position, scratch).inspect_err(|_| self.scanned = position)?;
            }
            while let Some(words) = record::whole(run) {
                ring.prefetch(position.wrapping_add(PREFETCH_WORDS));
                prefetch_after(words.as_ptr(), words.len());
                let time = match words.get(time_word) {
                    Some(&time) if record::kind(words[0]) == PERFEV_RECORD_SAMPLE => time,
                    _ => id_index.time_of(words).unwrap_or(newest),
                };
                if time >= newest {
                    entries.push(Entry { time, position, floor: position });
                    newest = time;
                } else {
                    insert(entries, time, position);
                    self.in_sequence_from = entries.len();
                    late += u64::from(time < delivered);
                }
                let mut indexed = words.len();
                if record::kind(words[0]) == PERFEV_RECORD_SAMPLE && run.get(indexed) == Some(&words[0]) {
                    let after = position.wrapping_add(indexed as u32);
                    indexed += index_like(entries, &run[indexed..], after, time_word, &mut newest);
                }
                position = position.wrapping_add(indexed as u32);
                run = &run[indexed..];
            }
        }
        self.scanned = position;
        Ok(late)
    }

    /// The time up to which records must go now, so that those that stay fit the spill.
    pub fn overflow_time(&self) -> u64 {
        let held = &self.entries[self.next..];
        let overflowing =
            held.partition_point(|entry| self.scanned.wrapping_sub(entry.floor) as usize > self.ring.words());
        overflowing.checked_sub(1).map_or(0, |last| held[last].time)
    }

    /// Makes the records up to `bound` due.
    pub fn set_bound(&mut self, bound: u64) {
        self.due = self.next + self.entries[self.next..].partition_point(|entry| entry.time <= bound);
        self.load_upcoming();
    }

    fn load_upcoming(&mut self) {
        self.upcoming = [self.upcoming_at(self.next), self.upcoming_at(self.next + 1)];
    }

    #[inline(always)]
    fn upcoming_at(&self, index: usize) -> Upcoming {
        match self.entries.get(index) {
            Some(&Entry { time, position, .. }) => Upcoming { time, position },
            None => Upcoming::default(),
        }
    }

    /// The time of the next record, or of the one after it, if that is due.
    #[inline(always)]
    pub fn due_time(&self, skipped: usize) -> Option<u64> {
        if self.next + skipped < self.due { Some(self.upcoming[skipped].time) } else { None }
    }

    /// Starts to load what [`OrderedRing::step`] needs.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(std::ptr::from_ref(&self.ring).cast());
        prefetch(std::ptr::from_ref(&self.upcoming).cast());
    }

    pub fn front_time(&self) -> Option<u64> {
        self.entries.get(self.next).map(|entry| entry.time)
    }

    /// Moves past the next record, and returns its position.
    #[inline(always)]
    pub fn step(&mut self) -> u32 {
        let position = self.upcoming[0].position;
        self.next += 1;
        self.upcoming = [self.upcoming[1], self.upcoming_at(self.next + 1)];
        position
    }

    /// Passes on the record that was just stepped over. `ring` is this lane's number.
    #[inline(always)]
    pub fn pass_at(
        &mut self,
        position: u32,
        ring: usize,
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        // With many rings, the CPU cannot follow that many streams by itself.
        self.ring.prefetch(position.wrapping_add(PREFETCH_WORDS / 8));
        prefetch(self.entries.as_ptr().wrapping_add(self.next + PREFETCH_ENTRIES).cast());
        let mut run = self.ring.run(position);
        if run.is_empty() {
            run = self.spill.run(position);
        }
        match run.first().and_then(|&head| run.get(..record::size(head) / 8)) {
            Some(words) => ledger.pass(ring, words, sink),
            None => self.pass_awkward(position, ring, ledger, scratch, sink),
        }
    }

    /// Passes on the next record, and those after it that are older than `until` and lie side by side, as if there
    /// were no order to keep. Returns the time of the last that it took.
    #[inline(never)]
    pub fn pass_run(
        &mut self,
        until: u64,
        ring: usize,
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> (u64, Flow) {
        let (count, start) = (self.run_length(until), self.upcoming[0].position);
        let offset = |position: u32| position.wrapping_sub(start) as usize;
        let len = offset(self.entries.get(self.next + count).map_or(self.scanned, |after| after.position));
        let (run, readable) = match self.ring.run(start) {
            [] => (self.spill.run(start), offset(self.ring.tail())),
            run => (run, self.ring.words() / 8),
        };
        let flow = match ledger.pass_all(ring, &run[..run.len().min(readable).min(len)], sink) {
            (0, _) => {
                self.step();
                self.pass_at(start, ring, ledger, scratch, sink)
            }
            (walked, flow) => {
                let entries = &self.entries[self.next..][..count];
                self.next += if walked == len {
                    count
                } else {
                    entries.partition_point(|entry| offset(entry.position) < walked)
                };
                self.load_upcoming();
                flow
            }
        };
        self.release_if_much();
        (self.entries[self.next - 1].time, flow)
    }

    /// How many of the next records are due, older than `until`, and side by side.
    fn run_length(&self, until: u64) -> usize {
        const MOST_RECORDS: usize = 1024;
        if self.next < self.in_sequence_from {
            return 0;
        }
        let (due, mut count) = (&self.entries[self.next..self.due.min(self.next + MOST_RECORDS)], 0);
        while due.get(2 * count + 1).is_some_and(|entry| entry.time < until) {
            count = 2 * count + 1;
        }
        count + due[count..due.len().min(2 * count + 1)].partition_point(|entry| entry.time < until)
    }

    #[inline(never)]
    fn pass_awkward(
        &mut self,
        position: u32,
        ring: usize,
        ledger: &mut LostTracker,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        if !self.ring.run(position).is_empty() {
            return ledger.pass(ring, fetch(&self.ring, position, scratch)?, sink);
        }
        match self.spill.long_record(position) {
            Some(own) if ledger.is_plain(own) => sink.take_owned(own),
            Some(own) => ledger.pass(ring, own, sink),
            None => ledger.pass(ring, self.spill.short_record(position, scratch), sink),
        }
    }

    fn floor(&self) -> u32 {
        self.entries.get(self.next).map_or(self.scanned, |entry| entry.floor)
    }

    /// Gives the kernel what has been delivered.
    fn release(&mut self) {
        self.ring.release(self.floor());
    }

    /// As [`OrderedRing::release`], if that is worth a write to the cache line that the kernel's head is on.
    #[inline(always)]
    fn release_if_much(&mut self) {
        if self.floor().wrapping_sub(self.ring.tail()) as usize >= self.ring.words() / 8 {
            self.release();
        }
    }

    #[inline(always)]
    pub fn release_now_and_then(&mut self) {
        if self.next.is_multiple_of(16) {
            self.release_if_much();
        }
    }

    /// Copies the held records out, if they take room that the kernel is likely to need.
    pub fn make_room(&mut self, scratch: &mut Vec<u64>, sink: &mut dyn Sink) {
        self.release();
        self.spill.release(self.floor());
        let (held, in_ring) = (
            self.scanned.wrapping_sub(self.floor()) as usize,
            self.scanned.wrapping_sub(self.ring.tail()) as usize,
        );
        if self.is_empty() || in_ring <= self.ring.words() / 8 || held > self.ring.words() {
            return;
        }
        self.spill.absorb(
            &mut self.ring,
            self.scanned,
            held / (self.entries.len() - self.next),
            scratch,
            sink,
        );
    }
}

/// Indexes the samples that `run` starts with, while they have one header and rising times, and returns their
/// length in words. Guessing the header frees each load from waiting for the one before it.
#[inline(never)]
fn index_like(
    entries: &mut Vec<Entry>,
    run: &[u64],
    start: u32,
    time_word: usize,
    newest: &mut u64,
) -> usize {
    let (head, len) = (run[0], record::size(run[0]) / 8);
    let (mut rest, mut position, mut last) = (run, start, *newest);
    while time_word < len
        && let Some((words, after)) = rest.split_at_checked(len)
        && words[0] == head
        && words[time_word] >= last
    {
        prefetch(words.as_ptr().wrapping_add(PREFETCH_WORDS as usize));
        prefetch(entries.as_ptr().wrapping_add(entries.len() + 8 * PREFETCH_ENTRIES).cast());
        prefetch_after(words.as_ptr(), len);
        last = words[time_word];
        entries.push(Entry { time: last, position, floor: position });
        (rest, position) = (after, position.wrapping_add(len as u32));
    }
    *newest = last;
    run.len() - rest.len()
}

/// The kernel takes a record's time before its room, and an interrupt can write in between.
#[cold]
fn insert(entries: &mut Vec<Entry>, time: u64, position: u32) {
    let at = entries.partition_point(|entry| entry.time <= time);
    let floor = entries.get(at).map_or(position, |later| later.floor);
    entries.insert(at, Entry { time, position, floor });
}
