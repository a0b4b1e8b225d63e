//! Queueing one record, and what is given up as the queue fills.
//!
//! A user stack is always trimmed to its used part. The rest depends on the free space, and on the reserve that is
//! kept for side-band records:
//!
//! | Free space              | Effect                                  |
//! |-------------------------|-----------------------------------------|
//! | Under twice the reserve | Stacks are cut to 1 KiB.                |
//! | Down to the reserve     | Samples and AUX data are dropped.       |
//! | None                    | Side-band records are dropped as well.  |
//!
//! A LOST record reports the dropped records once the reserve is free again, or at a flush.

use super::queue_state::QueueState;
use perfev_core::abi::{PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_LOST, PERFEV_RECORD_SAMPLE};
use perfev_data::record::{Decoder, FINISHED_ROUND, kind, leading_samples, synthesize};
use perfev_data::{Flow, Sink, Stats, Stop};
use perfev_sys::prefetch;
use std::sync::atomic::Ordering::Relaxed;

/// What is kept of a stack when the queue is nearly full.
const CUT_STACK_BYTES: usize = 1024;
/// A trimmed stack is a multiple of this, as hiperf's unwinder expects.
const STACK_ALIGNMENT: usize = 64;

/// The part of a sample's user stack that is kept.
#[derive(Clone, Copy, PartialEq)]
struct KeptStack {
    /// The index of the stack's first word in the sample. The word before it has the stack's size in bytes.
    start: usize,
    bytes: usize,
}

/// How a record goes into the queue.
struct Admitted {
    /// `None` if it has no stack.
    stack: Option<KeptStack>,
    /// Whether the queue takes over the record's buffer, rather than copying it.
    keeps_buffer: bool,
}

/// The sink of a pass that empties the rings into the queue. It stops a pass only after [`QueueSink::pause_after`].
pub struct QueueSink<'a> {
    pub(super) state: &'a mut QueueState,
    pub(super) stats: &'a Stats,
    pub(super) decoder: Decoder<'a>,
    /// Whether any evsel samples user stacks. If none does, samples need no decoding.
    pub(super) has_stacks: bool,
    /// Whether each chunk is released as soon as it is full.
    pub(super) releases_at_once: bool,
    /// The position in the queue at which it pauses the pass.
    pub(super) pause_at: Option<u64>,
}

impl QueueSink<'_> {
    /// Queues the record that ends a flush, after the last loss. It is never dropped: its consumer may wait for it.
    pub fn mark_flush(&mut self) {
        self.state.report_lost();
        self.state.chunk.words.push(FINISHED_ROUND);
    }

    /// Makes it pause the pass once it has queued this many words, or a quarter of the free space.
    pub fn pause_after(&mut self, words: usize) {
        self.pause_at = Some(self.state.end() + (self.state.free() / 4).clamp(1, words as u64));
    }

    /// Whether the pass goes on.
    #[inline]
    fn flow(&self) -> Flow {
        if self.pause_at.is_some_and(|position| self.state.end() >= position) {
            Err(Stop::Asked)
        } else {
            Ok(())
        }
    }

    /// The used part of a record's user stack, if it has one.
    #[inline]
    fn used_stack(&mut self, words: &[u64]) -> Option<KeptStack> {
        if self.has_stacks && kind(words[0]) == PERFEV_RECORD_SAMPLE { self.find_stack(words) } else { None }
    }

    /// Decodes a sample to find the used part of its stack.
    fn find_stack(&mut self, sample: &[u64]) -> Option<KeptStack> {
        self.decoder.decode(sample)?;
        let record = self.decoder.record();
        if record.stack.is_null() {
            return None;
        }
        let start = (record.stack.addr() - record.bytes.addr()) / 8;
        // In a ring, the next sample is likely to lie right behind this one, and to be laid out alike.
        prefetch(sample.as_ptr().wrapping_add(sample.len() + start - 1));
        prefetch(sample.as_ptr().wrapping_add(2 * sample.len() - 1));
        let used_bytes = (record.n_stack as usize).next_multiple_of(STACK_ALIGNMENT);
        let dumped_words = sample[start - 1] as usize / 8;
        Some(KeptStack { start, bytes: used_bytes.min(8 * dumped_words) })
    }

    /// Gives the next LOST record the time of this record, its neighbour, so that it is in time order.
    #[cold]
    fn set_lost_time(&mut self, words: &[u64]) {
        self.decoder.decode(words);
        self.state.sample_id.time = self.decoder.record().time;
    }

    /// Counts a record that does not fit.
    #[cold]
    fn drop_record(&mut self, words: &[u64]) {
        self.set_lost_time(words);
        match (kind(words[0]), words) {
            (PERFEV_RECORD_AUXTRACE, &[_header, bytes, ..]) => {
                self.stats.lost_aux_bytes.fetch_add(bytes, Relaxed);
            }
            // This loss is in `lost_kernel` already, but the consumer still has to get a record of it.
            (PERFEV_RECORD_LOST, &[_header, _id, lost, ..]) => self.state.unreported += lost,
            // Too short to have a count.
            (PERFEV_RECORD_AUXTRACE | PERFEV_RECORD_LOST, _) => {}
            (PERFEV_RECORD_SAMPLE, _) => {
                self.stats.lost_queue.fetch_add(1, Relaxed);
                self.state.unreported += 1;
            }
            _ => {
                self.stats.lost_queue_other.fetch_add(1, Relaxed);
                self.state.unreported += 1;
            }
        }
    }

    /// Decides how a record goes in, and allocates the space for it. `None` if it is dropped.
    ///
    /// `buffer_words` is the capacity of the record's buffer, if the queue may take that over.
    #[inline(always)]
    fn admit(&mut self, words: &[u64], buffer_words: Option<usize>) -> Option<Admitted> {
        let free = self.state.free();
        let reserve = self.state.reserve();
        let used_stack = self.used_stack(words);
        let mut stack = used_stack;
        if let Some(stack) = &mut stack
            && free < 2 * reserve
        {
            stack.bytes = stack.bytes.min(CUT_STACK_BYTES);
        }
        let len = trimmed_len(words, stack);
        let is_side_band = !matches!(kind(words[0]), PERFEV_RECORD_SAMPLE | PERFEV_RECORD_AUXTRACE);
        let must_leave = if is_side_band { 0 } else { reserve };

        let state = &mut *self.state;
        if state.chunk_len() + len > state.chunk_limit() {
            state.put_chunk();
            if self.releases_at_once {
                state.release_all();
            }
        }
        let keeps_buffer =
            buffer_words.is_some_and(|capacity| len == words.len() && mostly_fills(len, capacity));
        // A chunk is allocated whole, for its first record.
        let to_allocate = if keeps_buffer {
            0
        } else {
            state.chunk_limit().saturating_sub(state.chunk.words.len()).max(len)
        };
        if free < len as u64 + must_leave || state.chunk.words.try_reserve_exact(to_allocate).is_err() {
            self.drop_record(words);
            return None;
        }

        if self.state.unreported != 0 {
            self.set_lost_time(words);
            if free >= reserve {
                self.state.report_lost();
            }
        }
        if stack != used_stack {
            self.stats.stacks_cut.fetch_add(1, Relaxed);
        }
        Some(Admitted { stack, keeps_buffer })
    }
}

impl Sink for QueueSink<'_> {
    fn take(&mut self, words: &[u64]) -> Flow {
        if let Some(admitted) = self.admit(words, None) {
            append_trimmed(words, admitted.stack, &mut self.state.chunk.words);
        }
        self.flow()
    }

    /// Copies samples in one piece, while there is nothing to trim and no shortage of space.
    #[inline]
    fn take_like(&mut self, rest: &mut &[u64]) -> Flow {
        let state = &mut *self.state;
        if self.has_stacks || state.unreported != 0 {
            return Ok(());
        }
        let allocated = state.chunk.words.capacity() - state.chunk.words.len();
        let in_chunk = allocated.min(state.chunk_limit().saturating_sub(state.chunk_len()));
        let until_pause = self.pause_at.map_or(u64::MAX, |position| position.saturating_sub(state.end()));
        let in_queue = state.free().saturating_sub(state.reserve()).min(until_pause);
        let fitting = &rest[..in_queue.min(in_chunk.min(rest.len()) as u64) as usize];
        let (words, _) = leading_samples(fitting, |_, _| {});
        state.chunk.words.extend_from_slice(&rest[..words]);
        *rest = &rest[words..];
        self.flow()
    }

    fn pauses(&self) -> bool {
        self.pause_at.is_some()
    }

    fn copy_for_later(&mut self, record: &[u64], into: &mut Vec<u64>) -> Option<()> {
        let stack = self.used_stack(record);
        into.try_reserve_exact(trimmed_len(record, stack)).ok()?;
        append_trimmed(record, stack, into);
        Some(())
    }

    fn take_owned(&mut self, record: &mut Vec<u64>) -> Flow {
        if let Some(admitted) = self.admit(record, Some(record.capacity())) {
            if admitted.keeps_buffer {
                self.state.insert(record);
            } else {
                append_trimmed(record, admitted.stack, &mut self.state.chunk.words);
            }
        }
        self.flow()
    }
}

/// Whether `len` is at least three quarters of `capacity`. A buffer's unused part is not counted against the
/// queue's size, so it must be small.
#[inline]
fn mostly_fills(len: usize, capacity: usize) -> bool {
    len >= capacity - capacity / 4
}

/// The length in words of a record with only the kept part of its stack.
#[inline]
fn trimmed_len(words: &[u64], stack: Option<KeptStack>) -> usize {
    match stack {
        Some(KeptStack { start, bytes }) => words.len() - (words[start - 1] as usize - bytes) / 8,
        None => words.len(),
    }
}

/// Appends a record with only the kept part of its stack.
#[inline]
fn append_trimmed(words: &[u64], stack: Option<KeptStack>, into: &mut Vec<u64>) {
    match stack {
        Some(KeptStack { start, bytes }) => synthesize::with_stack_cut(into, words, start, bytes),
        None => into.extend_from_slice(words),
    }
}
