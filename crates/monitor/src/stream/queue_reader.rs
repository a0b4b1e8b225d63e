//! The consumer's end of the queue.

use super::dispatcher::Progress;
use super::handoff::{Chunk, Handoff};
use super::span_delivery::SpanDelivery;
use perfev_data::{Flow, Sink, record};
use std::sync::Arc;

/// Delivers the records that the writer has released.
pub struct QueueReader {
    handoff: Arc<Handoff>,
    /// The chunk that is being read.
    chunk: Chunk,
    /// The index of the first unread word in `chunk.words`.
    offset: usize,
    /// The position in the queue of the next record.
    position: u64,
}

impl QueueReader {
    /// The reader of a queue from which nothing has been read.
    pub fn new(handoff: Arc<Handoff>) -> Self {
        Self { handoff, chunk: Chunk::default(), offset: 0, position: 0 }
    }

    /// Whether it has read all that is released.
    pub fn has_caught_up(&self) -> bool {
        self.position == self.handoff.released()
    }

    /// If it has read all of its chunk: exchanges that memory, which is in the cache, for `unused`.
    pub fn exchange_memory(&mut self, unused: &mut Vec<u64>) {
        if self.offset == self.chunk.words.len() && self.chunk.inserts.is_empty() && unused.is_empty() {
            self.chunk.words.clear();
            self.offset = 0;
            std::mem::swap(&mut self.chunk.words, unused);
        }
    }

    /// A pass that delivers record by record.
    pub fn records(&mut self, sink: &mut impl Sink) -> Flow {
        self.read_released(|run| {
            let mut rest = run;
            let mut flow = Ok(());
            while flow.is_ok() && !rest.is_empty() {
                let words = record::first(rest);
                rest = &rest[words.len()..];
                flow = sink.take(words);
            }
            Progress { words: run.len() - rest.len(), flow }
        })
    }

    /// A pass that delivers spans.
    pub fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        self.read_released(|run| {
            let (words, count) = record::leading_samples(run, |_, _| {});
            if words == 0 {
                let first = record::first(run);
                Progress { words: first.len(), flow: sink.take(first) }
            } else {
                Progress { words, flow: sink.take_samples(&run[..words], count) }
            }
        })
    }

    /// Offers `deliver` runs of the records that are released by now. It must consume at least one from each.
    #[inline]
    fn read_released(&mut self, mut deliver: impl FnMut(&[u64]) -> Progress) -> Flow {
        let end = self.handoff.released();
        let mut flow = Ok(());
        while self.position < end && flow.is_ok() {
            if self.offset == self.chunk.words.len() && self.chunk.inserts.is_empty() {
                self.handoff.consume(self.position);
                self.handoff.take(&mut self.chunk);
                self.offset = 0;
            }
            let Chunk { words, inserts, spare_buffers } = &mut self.chunk;
            let progress;
            match inserts.front() {
                Some(insert) if insert.before == self.offset => {
                    progress = deliver(&insert.words);
                    if let Some(delivered) = inserts.pop_front() {
                        spare_buffers.push(delivered.words);
                    }
                }
                next_insert => {
                    let run = &words[self.offset..next_insert.map_or(words.len(), |insert| insert.before)];
                    let released = (end - self.position).min(run.len() as u64) as usize;
                    progress = deliver(&run[..released]);
                    self.offset += progress.words;
                }
            }
            self.position += progress.words as u64;
            flow = progress.flow;
        }
        self.handoff.consume(self.position);
        flow
    }
}
