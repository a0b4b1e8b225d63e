//! The last step: the caller's callback.

use super::*;
use crate::abi::*;
use crate::record::{Catalog, Decoder, kind};
use crate::sys::prefetch_after;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use zerocopy::IntoBytes;

/// A C function, and the address of its context.
#[derive(Clone, Copy)]
pub struct Callback<F>(pub F, pub usize);

pub type RecordCallback = Callback<extern "C-unwind" fn(*mut c_void, *const perfev_record) -> c_int>;
pub type SpanCallback = Callback<extern "C-unwind" fn(*mut c_void, *const c_void, usize) -> c_int>;

#[inline(always)]
fn outcome(result: c_int, halt: &AtomicU8) -> Flow {
    match (result, halt.load(Relaxed)) {
        (0, 0) => Ok(()),
        (_, 0) => Err(Stop::Asked),
        _ => Err(Stop::Halted),
    }
}

/// What decoded delivery keeps from one drain to the next.
#[derive(Default)]
pub struct Recipient {
    pub catalog: Catalog,
    pub trace: Option<TraceSamples>,
    counts: Vec<perfev_count>,
    trace_samples: Backlog,
    time: u64,
}

impl Recipient {
    /// Runs `pass` with a sink that decodes, and returns how many records it delivered.
    pub fn receive(
        &mut self,
        callback: RecordCallback,
        halt: &AtomicU8,
        tally: &Tally,
        pass: impl FnOnce(&mut Delivery<'_>) -> Flow,
    ) -> (u64, Flow) {
        let decoder = Decoder::new(&mut self.catalog, &mut self.counts, self.time);
        let (trace, backlog) = (self.trace.as_mut(), Some(&mut self.trace_samples));
        let mut delivery = Delivery { decoder, callback, halt, tally, trace, backlog, records: 0, others: 0 };
        let flow = delivery.deliver_trace_samples().and_then(|()| pass(&mut delivery));
        self.time = delivery.decoder.record().time;
        tally.delivered(delivery.records - delivery.others, delivery.records);
        (delivery.records, flow)
    }
}

pub struct Delivery<'a> {
    decoder: Decoder<'a>,
    callback: RecordCallback,
    halt: &'a AtomicU8,
    tally: &'a Tally,
    trace: Option<&'a mut TraceSamples>,
    backlog: Option<&'a mut Backlog>,
    records: u64,
    others: u64,
}

impl Delivery<'_> {
    #[inline(always)]
    fn call(&mut self) -> Flow {
        let Callback(function, context) = self.callback;
        self.records += 1;
        outcome(function(std::ptr::with_exposed_provenance_mut(context), self.decoder.record()), self.halt)
    }

    fn deliver_trace_samples(&mut self) -> Flow {
        let Some(backlog) = self.backlog.take() else { return Ok(()) };
        let flow = backlog.deliver(self);
        self.backlog = Some(backlog);
        flow
    }

    #[inline(never)]
    fn take_other(&mut self, words: &[u64]) -> Flow {
        if let (Some(trace), Some(backlog)) = (&mut self.trace, &mut self.backlog)
            && trace.absorb(self.decoder.record(), words, &mut backlog.words, self.tally)
        {
            return self.deliver_trace_samples();
        }
        self.others += u64::from(self.decoder.record().r#type != PERFEV_RECORD_SAMPLE);
        self.call()
    }
}

impl Sink for Delivery<'_> {
    #[inline(always)]
    fn take(&mut self, words: &[u64]) -> Flow {
        if self.decoder.decode(words).is_none() {
            return Err(record::malformed(words[0]).into());
        }
        if kind(words[0]) == PERFEV_RECORD_SAMPLE { self.call() } else { self.take_other(words) }
    }

    #[inline(never)]
    fn take_like(&mut self, rest: &mut &[u64]) -> Flow {
        let (Callback(function, context), halt, mut result, mut records) = (self.callback, self.halt, 0, 0);
        self.decoder.decode_like(
            rest,
            #[inline(always)]
            |record| {
                prefetch_after(record.bytes.cast(), record.n_bytes as usize / 8);
                (result, records) =
                    (function(std::ptr::with_exposed_provenance_mut(context), record), records + 1);
                result == 0 && halt.load(Relaxed) == 0
            },
        );
        self.records += records;
        outcome(result, halt)
    }
}

pub struct SpanDelivery<'a> {
    callback: SpanCallback,
    halt: &'a AtomicU8,
    samples: u64,
    records: u64,
}

impl<'a> SpanDelivery<'a> {
    /// Runs `pass` with a sink of spans, and returns how many records it delivered.
    pub fn receive(
        callback: SpanCallback,
        halt: &'a AtomicU8,
        tally: &Tally,
        pass: impl FnOnce(&mut Self) -> Flow,
    ) -> (u64, Flow) {
        let mut delivery = Self { callback, halt, samples: 0, records: 0 };
        let flow = pass(&mut delivery);
        tally.delivered(delivery.samples, delivery.records);
        (delivery.records, flow)
    }

    fn call(&mut self, bytes: &[u8]) -> Flow {
        let Callback(function, context) = self.callback;
        outcome(
            function(std::ptr::with_exposed_provenance_mut(context), bytes.as_ptr().cast(), bytes.len()),
            self.halt,
        )
    }

    pub fn take_samples(&mut self, words: &[u64], count: usize) -> Flow {
        self.samples += count as u64;
        self.records += count as u64;
        self.call(words.as_bytes())
    }

    /// Marks the end of a pass that delivered anything.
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
