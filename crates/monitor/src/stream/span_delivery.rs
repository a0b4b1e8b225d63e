//! The last step of a raw drain: calling the consumer's closure with records as they are.

use super::delivery::outcome;
use perfev_core::abi::PERFEV_RECORD_SAMPLE;
use perfev_data::record::{self, kind};
use perfev_data::{Flow, Sink, Stats};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU8;
use zerocopy::IntoBytes;

/// The callback of a raw drain. It gets a span: one or more whole records that are not decoded.
pub type SpanFn<'a> = &'a mut dyn FnMut(&[u8]) -> ControlFlow<()>;

/// The sink of a raw drain.
pub struct SpanDelivery<'a> {
    each: SpanFn<'a>,
    halt: &'a AtomicU8,
    /// How many samples were delivered.
    samples: u64,
    /// How many records were delivered, samples among them. FINISHED_ROUND does not count.
    records: u64,
}

impl<'a> SpanDelivery<'a> {
    /// Runs `pass` with a sink that calls `each`. Returns how many records were delivered, and how the pass ended.
    pub fn receive(
        each: SpanFn<'a>,
        halt: &'a AtomicU8,
        stats: &Stats,
        pass: impl FnOnce(&mut Self) -> Flow,
    ) -> (u64, Flow) {
        let mut delivery = Self { each, halt, samples: 0, records: 0 };
        let flow = pass(&mut delivery);
        stats.delivered(delivery.samples, delivery.records);
        (delivery.records, flow)
    }

    /// Delivers one span.
    fn call(&mut self, bytes: &[u8]) -> Flow {
        outcome((self.each)(bytes), self.halt)
    }

    /// Delivers `count` adjacent samples as one span.
    pub fn take_samples(&mut self, words: &[u64], count: usize) -> Flow {
        self.samples += count as u64;
        self.records += count as u64;
        self.call(words.as_bytes())
    }

    /// Ends a pass with a FINISHED_ROUND record, unless it delivered nothing.
    pub fn finish_round(&mut self) -> Flow {
        if self.records == 0 { Ok(()) } else { self.take(&[record::FINISHED_ROUND]) }
    }
}

impl Sink for SpanDelivery<'_> {
    fn take(&mut self, words: &[u64]) -> Flow {
        self.samples += u64::from(kind(words[0]) == PERFEV_RECORD_SAMPLE);
        self.records += u64::from(words[0] != record::FINISHED_ROUND);
        // Some tools write records whose size is no multiple of 8.
        self.call(&words.as_bytes()[..record::bytes_of_first(words)])
    }
}
