//! The consumer's end of the queue.

use super::handoff::Chunk;
use super::{Flow, Handoff, Sink, SpanDelivery, record};
use std::sync::Arc;

pub struct QueueReader {
    handoff: Arc<Handoff>,
    chunk: Chunk,
    at: usize,
    position: u64,
}

impl QueueReader {
    pub fn new(handoff: Arc<Handoff>) -> Self {
        Self { handoff, chunk: Chunk::default(), at: 0, position: 0 }
    }

    /// Gives `step` the records that were released by now. It says how many words it took.
    #[inline(always)]
    fn take_all(&mut self, mut step: impl FnMut(&[u64]) -> (usize, Flow)) -> Flow {
        let (end, mut flow) = (self.handoff.released(), Ok(()));
        while self.position < end && flow.is_ok() {
            if self.at == self.chunk.words.len() && self.chunk.inserts.is_empty() {
                self.handoff.consume(self.position);
                self.handoff.take(&mut self.chunk);
                self.at = 0;
            }
            let Chunk { words, inserts, spare } = &mut self.chunk;
            let taken;
            match inserts.front() {
                Some((before, record)) if *before == self.at => {
                    (taken, flow) = step(record);
                    spare.extend(inserts.pop_front().map(|insert| insert.1));
                }
                next => {
                    let rest = &words[self.at..next.map_or(words.len(), |insert| insert.0)];
                    (taken, flow) = step(&rest[..(end - self.position).min(rest.len() as u64) as usize]);
                    self.at += taken;
                }
            }
            self.position += taken as u64;
        }
        self.handoff.consume(self.position);
        flow
    }

    pub fn records(&mut self, sink: &mut impl Sink) -> Flow {
        self.take_all(|words| {
            let next = record::first(words);
            (next.len(), sink.take(next))
        })
    }

    pub fn spans(&mut self, sink: &mut SpanDelivery<'_>) -> Flow {
        self.take_all(|words| match record::leading_samples(words, |_, _| {}) {
            (0, _) => (record::first(words).len(), sink.take(record::first(words))),
            (len, count) => (len, sink.take_samples(&words[..len], count)),
        })?;
        sink.finish_round()
    }
}
