//! The end of the queue that the rings are emptied into, and when its records are released to the reader.

use super::handoff::Handoff;
use super::queue_reader::QueueReader;
use super::queue_sink::QueueSink;
use super::queue_state::QueueState;
use perfev_core::abi::{PERFEV_SAMPLE_STACK_USER, perfev_count};
use perfev_data::record::synthesize::SampleId;
use perfev_data::record::{Decoder, IdIndex};
use perfev_data::{Flow, Stats};
use perfev_sys::now_ns;
use std::collections::VecDeque;
use std::sync::Arc;

const NS_PER_MS: u64 = 1_000_000;

/// The records that one pass queued, while they wait for `hold_ms`.
struct HeldBatch {
    /// The position in the queue after its last record.
    end: u64,
    /// On the clock of `now_ns`.
    queued_at: u64,
}

/// Queues the records of each pass, and releases them once they have been held for long enough.
pub struct QueueWriter {
    state: QueueState,
    stats: Arc<Stats>,
    /// For the decoder that finds a sample's stack.
    id_index: IdIndex,
    /// That decoder's buffer.
    counts: Vec<perfev_count>,
    /// How long a record stays in the queue before it is released.
    hold_ns: u64,
    /// Oldest first.
    held: VecDeque<HeldBatch>,
}

impl QueueWriter {
    /// The writer of an empty queue of `bytes` bytes. `sample_id` is for the LOST records that it synthesizes.
    pub fn new(
        handoff: Arc<Handoff>,
        id_index: IdIndex,
        stats: Arc<Stats>,
        sample_id: SampleId,
        bytes: u64,
        hold_ms: u32,
    ) -> Self {
        Self {
            state: QueueState::new(handoff, sample_id, bytes),
            stats,
            id_index,
            counts: Vec::new(),
            hold_ns: u64::from(hold_ms) * NS_PER_MS,
            held: VecDeque::new(),
        }
    }

    /// The position up to which the reader may read.
    pub fn released(&self) -> u64 {
        self.state.handoff.released()
    }

    /// Whether another pass is needed even if the rings stay empty, to release records or to report loss.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty() || self.state.unreported != 0
    }

    /// Makes the next records go to the memory that `reader` is done with.
    pub fn reuse_memory_of(&mut self, reader: &mut QueueReader) {
        reader.exchange_memory(&mut self.state.chunk.words);
    }

    /// Runs `pass` with a sink that queues. Then releases the records that are old enough, or with `flush` all.
    pub fn fill(&mut self, flush: bool, pass: impl FnOnce(&mut QueueSink<'_>) -> Flow) -> Flow {
        let has_stacks =
            self.id_index.evsels().iter().any(|evsel| evsel.layout.following & PERFEV_SAMPLE_STACK_USER != 0);
        let releases_at_once = self.hold_ns == 0;
        let flow = pass(&mut QueueSink {
            state: &mut self.state,
            stats: &self.stats,
            decoder: Decoder::new(&mut self.id_index, &mut self.counts, 0),
            has_stacks,
            releases_at_once,
            pause_at: None,
        });
        if flush || self.state.free() >= self.state.reserve() {
            self.state.report_lost();
        }
        self.state.put_chunk();
        if flush || releases_at_once {
            self.held.clear();
            self.state.release_all();
        } else {
            self.hold_and_release();
        }
        flow
    }

    /// Starts to hold what was just put, and releases the batches whose time is up.
    fn hold_and_release(&mut self) {
        let now = now_ns();
        let end = self.state.chunk_start;
        let previous_end = self.held.back().map_or(self.released(), |batch| batch.end);
        if end != previous_end {
            self.held.push_back(HeldBatch { end, queued_at: now });
        }
        while let Some(batch) = self.held.front()
            && now - batch.queued_at >= self.hold_ns
        {
            self.state.handoff.release(batch.end);
            self.held.pop_front();
        }
    }
}
