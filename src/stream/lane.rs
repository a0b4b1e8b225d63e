//! One ring, with a sorted index of the records in it that are still to be delivered.

use super::ledger::Ledger;
use super::spill::Spill;
use super::{Flow, Sink};
use crate::abi::PERFEV_RECORD_SAMPLE;
use crate::error::{Error, Result};
use crate::record::{self, Catalog};
use crate::sys::Ring;

/// How far ahead of the scan to start loading, in words.
const PREFETCH_WORDS: u32 = 256;

#[derive(Clone, Copy)]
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
#[repr(C, align(64))]
pub struct Lane {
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
    /// The position up to which records are indexed.
    scanned: u32,
    /// Has the records before the ring's tail.
    spill: Spill,
}

/// The record at `position`, copied to `scratch` if it straddles the ring's end.
#[inline(never)]
pub fn fetch<'a>(ring: &'a Ring, position: u32, scratch: &'a mut Vec<u64>) -> Result<&'a [u64]> {
    let run = ring.run(position);
    if let Some(words) = record::whole(run) {
        return Ok(words);
    }
    let head = run.first().copied().unwrap_or(0);
    scratch.clear();
    ring.copy(position, record::size(head) / 8, scratch);
    record::whole(scratch).ok_or_else(|| record::malformed(head).within("a ring is corrupt"))
}

impl Lane {
    pub fn new(ring: Ring, ordered: bool) -> Result<Self> {
        const USUAL_RECORD_WORDS: usize = 6;
        let mut entries = Vec::new();
        // Held and new records together fill at most two rings. Only what is used gets touched.
        let room = if ordered { 2 * ring.words() / USUAL_RECORD_WORDS } else { 0 };
        entries.try_reserve_exact(room).map_err(|_| Error::no_memory("a ring's index"))?;
        Ok(Self {
            scanned: ring.tail(),
            ring,
            entries,
            next: 0,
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
        self.entries.last().map(|entry| entry.time)
    }

    /// Indexes the records up to the ring's head, and returns how many are older than `delivered`.
    pub fn scan(&mut self, catalog: &mut Catalog, scratch: &mut Vec<u64>, delivered: u64) -> Result<u64> {
        self.in_sequence_from = self.in_sequence_from.saturating_sub(self.next);
        self.entries.drain(..std::mem::take(&mut self.next));
        if self.entries.is_empty() {
            self.scanned = self.ring.tail(); // a raw drain may have moved it
        }
        let (mut newest, mut late) = (self.newest().unwrap_or(0).max(delivered), 0);
        let time_word = catalog.common_time_word().unwrap_or(usize::MAX);
        let (ring, entries, mut position) = (&self.ring, &mut self.entries, self.scanned);
        while position != ring.head() {
            let mut run = ring.run(position);
            if record::whole(run).is_none() {
                run = fetch(ring, position, scratch).inspect_err(|_| self.scanned = position)?;
            }
            while let Some(words) = record::whole(run) {
                ring.prefetch(position.wrapping_add(PREFETCH_WORDS.max(4 * words.len() as u32)));
                let time = match words.get(time_word) {
                    Some(&time) if record::kind(words[0]) == PERFEV_RECORD_SAMPLE => time,
                    _ => catalog.time_of(words).unwrap_or(newest),
                };
                if time >= newest {
                    entries.push(Entry { time, position, floor: position });
                    newest = time;
                } else {
                    insert(entries, time, position);
                    self.in_sequence_from = entries.len();
                    late += u64::from(time < delivered);
                }
                position = position.wrapping_add(words.len() as u32);
                run = &run[words.len()..];
            }
        }
        self.scanned = position;
        Ok(late)
    }

    /// The time up to which records must go now, so that those that stay fit the spill.
    pub fn overflow_time(&self) -> u64 {
        let overflowing = self
            .entries
            .partition_point(|entry| self.scanned.wrapping_sub(entry.floor) as usize > self.ring.words());
        overflowing.checked_sub(1).map_or(0, |last| self.entries[last].time)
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

    /// The time of the next record, if it is due.
    #[inline(always)]
    pub fn due_time(&self) -> Option<u64> {
        if self.next < self.due { Some(self.upcoming[0].time) } else { None }
    }

    pub fn front_time(&self) -> Option<u64> {
        self.entries.get(self.next).map(|entry| entry.time)
    }

    /// Passes the next record on. `ring` is this lane's number.
    #[inline(always)]
    pub fn pass_next(
        &mut self,
        ring: usize,
        ledger: &mut Ledger,
        scratch: &mut Vec<u64>,
        sink: &mut impl Sink,
    ) -> Flow {
        let position = self.upcoming[0].position;
        self.next += 1;
        self.upcoming = [self.upcoming[1], self.upcoming_at(self.next + 1)];
        self.ring.prefetch(position.wrapping_add(PREFETCH_WORDS / 8));
        let mut run = self.ring.run(position);
        if run.is_empty() {
            run = self.spill.run(position);
        }
        match run.first().and_then(|&head| run.get(..record::size(head) / 8)) {
            Some(words) => ledger.pass(ring, words, sink),
            None => self.pass_awkward(position, ring, ledger, scratch, sink),
        }
    }

    /// Passes on those of the next records that are older than `until` and lie side by side, as if there were no
    /// order to keep. Returns the time of the last that it took.
    #[inline(never)]
    pub fn pass_run(
        &mut self,
        until: u64,
        ring: usize,
        ledger: &mut Ledger,
        sink: &mut impl Sink,
    ) -> (Option<u64>, Flow) {
        const LEAST_RECORDS: usize = 4;
        const MOST_RECORDS: usize = 1024;
        let due = &self.entries[self.next..self.due.min(self.next + MOST_RECORDS)];
        if self.next < self.in_sequence_from || due.get(LEAST_RECORDS).is_none_or(|entry| entry.time >= until)
        {
            return (None, Ok(()));
        }
        let (start, mut count) = (due[0].position, LEAST_RECORDS);
        while due.get(2 * count).is_some_and(|entry| entry.time < until) {
            count *= 2;
        }
        count += due[count..due.len().min(2 * count)].partition_point(|entry| entry.time < until);
        let offset = |position: u32| position.wrapping_sub(start) as usize;
        let end = self.entries.get(self.next + count).map_or(self.scanned, |after| after.position);
        let (run, readable) = match self.ring.run(start) {
            [] => (self.spill.run(start), offset(self.ring.tail())),
            run => (run, self.ring.words() / 8),
        };
        let (walked, flow) = ledger.pass_all(ring, &run[..run.len().min(readable).min(offset(end))], sink);
        let taken = if walked == offset(end) {
            count
        } else {
            due[..count].partition_point(|entry| offset(entry.position) < walked)
        };
        let last = due[..taken].last().map(|entry| entry.time);
        self.next += taken;
        self.load_upcoming();
        self.release_if_much();
        (last, flow)
    }

    #[inline(never)]
    fn pass_awkward(
        &mut self,
        position: u32,
        ring: usize,
        ledger: &mut Ledger,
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

    /// As [`Lane::release`], if that is worth a write to the cache line that the kernel's head is on.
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

/// The kernel takes a record's time before its room, and an interrupt can write in between.
#[cold]
fn insert(entries: &mut Vec<Entry>, time: u64, position: u32) {
    let at = entries.partition_point(|entry| entry.time <= time);
    let floor = entries.get(at).map_or(position, |later| later.floor);
    entries.insert(at, Entry { time, position, floor });
}
