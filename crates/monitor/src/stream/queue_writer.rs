//! The end of the queue that the rings are emptied into: what gives way as it fills, and when a record may leave.

use super::handoff::Chunk;
use super::{Flow, Handoff, Sink, Stats};
use perfev_core::abi::{
    PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_LOST, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_STACK_USER, perfev_count,
};
use perfev_data::record::synthesize::{self, SampleId};
use perfev_data::record::{Decoder, IdIndex, kind};
use perfev_sys::now_ns;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const WORDS_PER_MIB: u64 = 1 << 17;
const LARGEST_CHUNK_WORDS: u64 = WORDS_PER_MIB / 4;
const CUT_STACK_BYTES: usize = 1024;
/// As hiperf's unwinder expects.
const STACK_ALIGNMENT: usize = 64;

pub struct QueueWriter {
    books: QueueState,
    id_index: IdIndex,
    counts: Vec<perfev_count>,
    hold_ns: u64,
    /// Under a hold: a position, and when the records before it were queued.
    arrivals: VecDeque<(u64, u64)>,
}

struct QueueState {
    handoff: Arc<Handoff>,
    stats: Arc<Stats>,
    capacity: u64,
    chunk: Chunk,
    /// The words in the chunk's inserts.
    inserted: usize,
    /// The position at which `chunk` starts.
    put: u64,
    /// Lost records that no LOST record in the queue accounts for yet.
    unreported: u64,
    sample_id: SampleId,
}

impl QueueWriter {
    pub fn new(
        handoff: Arc<Handoff>,
        id_index: IdIndex,
        stats: Arc<Stats>,
        sample_id: SampleId,
        bytes: u64,
        hold_ms: u32,
    ) -> Self {
        let books = QueueState {
            handoff,
            stats,
            capacity: bytes / 8,
            chunk: Chunk::default(),
            inserted: 0,
            put: 0,
            unreported: 0,
            sample_id,
        };
        Self {
            books,
            id_index,
            counts: Vec::new(),
            hold_ns: u64::from(hold_ms) * 1_000_000,
            arrivals: VecDeque::new(),
        }
    }

    pub fn released(&self) -> u64 {
        self.books.handoff.released()
    }

    pub fn is_holding(&self) -> bool {
        !self.arrivals.is_empty() || self.books.unreported != 0
    }

    /// Runs `pass` with a sink that queues, and then releases what is old enough, or with `flush` all.
    pub fn fill(&mut self, flush: bool, pass: impl FnOnce(&mut Filling<'_>) -> Flow) -> Flow {
        let has_stacks =
            self.id_index.evsels().iter().any(|evsel| evsel.layout.following & PERFEV_SAMPLE_STACK_USER != 0);
        let (books, before) = (&mut self.books, self.arrivals.back().map(|arrival| arrival.0));
        let decoder = Decoder::new(&mut self.id_index, &mut self.counts, 0);
        let flow = pass(&mut Filling { books, decoder, has_stacks, releases_at_once: self.hold_ns == 0 });
        if flush || books.free() >= books.reserve() {
            books.report_loss();
        }
        books.put_chunk();
        if flush || self.hold_ns == 0 {
            self.arrivals.clear();
            books.handoff.release(books.put);
            return flow;
        }
        let now = now_ns();
        if books.put != before.unwrap_or(books.handoff.released()) {
            self.arrivals.push_back((books.put, now));
        }
        while let Some(&(position, _)) =
            self.arrivals.front().filter(|arrival| now - arrival.1 >= self.hold_ns)
        {
            books.handoff.release(position);
            self.arrivals.pop_front();
        }
        flow
    }
}

impl QueueState {
    fn unput(&self) -> usize {
        self.chunk.words.len() + self.inserted
    }

    fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.put + self.unput() as u64 - self.handoff.consumed())
    }

    /// The room that samples leave to mappings and names. With twice this left, stacks are cut.
    fn reserve(&self) -> u64 {
        (self.capacity / 8).min(5 * WORDS_PER_MIB)
    }

    fn chunk_words(&self) -> usize {
        (self.capacity / 16).clamp(1, LARGEST_CHUNK_WORDS) as usize
    }

    fn put_chunk(&mut self) {
        self.put += self.unput() as u64;
        self.inserted = 0;
        self.handoff.put(&mut self.chunk);
    }

    fn report_loss(&mut self) {
        if self.unreported != 0 {
            self.sample_id.lost(&mut self.chunk.words, std::mem::take(&mut self.unreported));
        }
    }
}

pub struct Filling<'a> {
    books: &'a mut QueueState,
    decoder: Decoder<'a>,
    has_stacks: bool,
    releases_at_once: bool,
}

/// A LOST record takes the time of its neighbour, so that it is in order.
#[cold]
fn time_of(decoder: &mut Decoder<'_>, words: &[u64]) -> u64 {
    decoder.decode(words);
    decoder.record().time
}

impl Filling<'_> {
    /// Where a sample's stack starts among its words, and how many bytes of it are worth keeping.
    #[inline(always)]
    fn used_stack(&mut self, words: &[u64]) -> Option<(usize, usize)> {
        if self.has_stacks && kind(words[0]) == PERFEV_RECORD_SAMPLE { self.find_stack(words) } else { None }
    }

    fn find_stack(&mut self, sample: &[u64]) -> Option<(usize, usize)> {
        self.decoder.decode(sample)?;
        let record = Some(self.decoder.record()).filter(|record| !record.stack.is_null())?;
        let start = (record.stack.addr() - record.bytes.addr()) / 8;
        Some((
            start,
            (record.n_stack as usize).next_multiple_of(STACK_ALIGNMENT).min(sample[start - 1] as usize & !7),
        ))
    }

    #[cold]
    fn drop_record(&mut self, words: &[u64]) {
        let QueueState { stats, unreported, sample_id, .. } = self.books;
        sample_id.time = time_of(&mut self.decoder, words);
        match kind(words[0]) {
            PERFEV_RECORD_AUXTRACE => drop(stats.lost_aux_bytes.fetch_add(words[1], Relaxed)),
            // Already counted under the kernel's name, but still to be shown.
            PERFEV_RECORD_LOST => *unreported += words.get(2).unwrap_or(&0),
            other => {
                if other == PERFEV_RECORD_SAMPLE { &stats.lost_queue } else { &stats.lost_queue_other }
                    .fetch_add(1, Relaxed);
                *unreported += 1;
            }
        }
    }

    /// Decides how much of a record goes in, and makes room for it; `None` if it is dropped. If it has a buffer
    /// of `own_words` that it mostly fills, that goes in as it is.
    #[inline(always)]
    fn admit(&mut self, words: &[u64], own_words: Option<usize>) -> Option<Admitted> {
        let (free, reserve) = (self.books.free(), self.books.reserve());
        let is_sample = kind(words[0]) == PERFEV_RECORD_SAMPLE;
        let stack = self.used_stack(words);
        let kept = stack
            .map(|(start, used)| (start, if free < 2 * reserve { used.min(CUT_STACK_BYTES) } else { used }));
        let len = len_with(words, kept);
        let must_leave = if is_sample || kind(words[0]) == PERFEV_RECORD_AUXTRACE { reserve } else { 0 };
        let books = &mut *self.books;
        if books.unput() + len > books.chunk_words() {
            books.put_chunk();
            if self.releases_at_once {
                books.handoff.release(books.put);
            }
        }
        let keeps_buffer = own_words.is_some_and(|own| len == words.len() && len >= own - own / 4);
        let room = if keeps_buffer {
            0
        } else {
            books.chunk_words().saturating_sub(books.chunk.words.len()).max(len)
        };
        if free < len as u64 + must_leave || books.chunk.words.try_reserve_exact(room).is_err() {
            self.drop_record(words);
            return None;
        }
        if books.unreported != 0 {
            books.sample_id.time = time_of(&mut self.decoder, words);
            if free >= reserve {
                books.report_loss();
            }
        }
        if kept != stack {
            books.stats.stacks_cut.fetch_add(1, Relaxed);
        }
        Some(Admitted { kept, keeps_buffer })
    }
}

/// The words that are left of a record, given where its stack starts and how many bytes of that stay.
#[inline(always)]
fn len_with(words: &[u64], kept: Option<(usize, usize)>) -> usize {
    kept.map_or(words.len(), |(start, bytes)| words.len() - (words[start - 1] as usize - bytes) / 8)
}

#[inline(always)]
fn copy_with(words: &[u64], kept: Option<(usize, usize)>, into: &mut Vec<u64>) {
    match kept {
        Some((start, bytes)) => synthesize::with_stack_cut(into, words, start, bytes),
        None => into.extend_from_slice(words),
    }
}

struct Admitted {
    /// Where its stack starts, and how many bytes of that stay.
    kept: Option<(usize, usize)>,
    keeps_buffer: bool,
}

impl Sink for Filling<'_> {
    fn take(&mut self, words: &[u64]) -> Flow {
        if let Some(Admitted { kept, .. }) = self.admit(words, None) {
            copy_with(words, kept, &mut self.books.chunk.words);
        }
        Ok(())
    }

    fn copy_for_later(&mut self, record: &[u64], into: &mut Vec<u64>) -> Option<()> {
        let kept = self.used_stack(record);
        into.try_reserve_exact(len_with(record, kept)).ok().map(|()| copy_with(record, kept, into))
    }

    fn take_owned(&mut self, record: &mut Vec<u64>) -> Flow {
        match self.admit(record, Some(record.capacity())) {
            Some(Admitted { keeps_buffer: true, .. }) => {
                let QueueState { chunk, inserted, .. } = self.books;
                *inserted += record.len();
                let own = std::mem::replace(record, chunk.spare.pop().unwrap_or_default());
                chunk.inserts.push_back((chunk.words.len(), own));
            }
            Some(Admitted { kept, .. }) => copy_with(record, kept, &mut self.books.chunk.words),
            None => {}
        }
        Ok(())
    }
}
