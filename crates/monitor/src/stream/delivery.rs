//! The last step of a decoded drain: decoding each record, and calling the consumer's closure.

use super::backlog::Backlog;
use crate::control::periods::Periods;
use perfev_core::abi::{PERFEV_RECORD_SAMPLE, perfev_count};
use perfev_core::memory;
use perfev_data::record::{self, Decoder, IdIndex, Record, kind};
use perfev_data::{Flow, Sink, Stats, Stop, TraceSamples};
use perfev_sys::prefetch_after;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Whether a pass goes on, given the closure's answer. `halt` is not 0 once the monitor wants the pass to stop.
#[inline]
pub fn outcome(answer: ControlFlow<()>, halt: &AtomicU8) -> Flow {
    match (answer, halt.load(Relaxed)) {
        (ControlFlow::Continue(()), 0) => Ok(()),
        (ControlFlow::Break(()), 0) => Err(Stop::Asked),
        _ => Err(Stop::Halted),
    }
}

#[cold]
fn correct_period(decoder: &mut Decoder<'_>, periods: &Periods) {
    decoder.correct_period(|sample| periods.period_of(sample.id, sample.time));
}

/// What decoding keeps from one drain to the next.
#[derive(Default)]
pub struct DecodeState {
    /// Finds each record's event.
    pub id_index: IdIndex,
    /// Only if an event writes Arm SPE packets.
    trace: Option<TraceSamples>,
    /// Only for a live monitor.
    periods: Option<Arc<Periods>>,
    /// Holds the counts of the record that is being delivered.
    counts: Vec<perfev_count>,
    /// Samples that were decoded from packets, and that are not delivered yet. A stopped drain can leave some.
    trace_samples: Backlog,
    /// The time of the last record, which a record without a time inherits.
    time: u64,
}

impl DecodeState {
    /// The state for a live monitor.
    pub fn new(id_index: IdIndex, trace: Option<TraceSamples>, periods: Arc<Periods>) -> Self {
        Self { id_index, trace, periods: Some(periods), ..Self::default() }
    }

    /// Runs `pass` with a sink that decodes each record for `each`. Returns how many records were delivered, and
    /// how the pass ended.
    pub fn receive<F: FnMut(Record<'_>) -> ControlFlow<()>>(
        &mut self,
        each: F,
        halt: &AtomicU8,
        stats: &Stats,
        pass: impl FnOnce(&mut Delivery<'_, F>) -> Flow,
    ) -> (u64, Flow) {
        let mut delivery = Delivery {
            decoder: Decoder::new(&mut self.id_index, &mut self.counts, self.time),
            each,
            halt,
            stats,
            periods: self.periods.as_deref(),
            trace: self.trace.as_mut(),
            trace_samples: Some(&mut self.trace_samples),
            records: 0,
            non_samples: 0,
            marks: 0,
        };
        let flow = delivery.deliver_trace_samples().and_then(|()| pass(&mut delivery));
        self.time = delivery.decoder.record().time;
        stats.delivered(delivery.records - delivery.non_samples, delivery.records - delivery.marks);
        (delivery.records, flow)
    }
}

/// The sink of a decoded drain. It is generic over the closure, so that a record costs at most one indirect call.
pub struct Delivery<'a, F> {
    decoder: Decoder<'a>,
    each: F,
    halt: &'a AtomicU8,
    stats: &'a Stats,
    periods: Option<&'a Periods>,
    trace: Option<&'a mut TraceSamples>,
    /// `None` while they are being delivered.
    trace_samples: Option<&'a mut Backlog>,
    /// How many records were delivered.
    records: u64,
    /// How many of those were not samples.
    non_samples: u64,
    /// How many of those only marked the end of a flush.
    marks: u64,
}

impl<F: FnMut(Record<'_>) -> ControlFlow<()>> Delivery<'_, F> {
    /// Delivers the record that was just decoded from `words`.
    #[inline]
    fn call(&mut self, words: &[u64]) -> Flow {
        self.records += 1;
        outcome((self.each)(self.decoder.view(words)), self.halt)
    }

    /// Delivers the samples that were decoded from SPE packets.
    fn deliver_trace_samples(&mut self) -> Flow {
        let Some(backlog) = self.trace_samples.take() else { return Ok(()) };
        let flow = backlog.deliver(self);
        self.trace_samples = Some(backlog);
        flow
    }

    /// Delivers a decoded record that is not a kernel sample. For SPE data, it delivers the samples in it instead.
    #[inline(never)]
    fn take_other(&mut self, words: &[u64]) -> Flow {
        if let Some(trace) = &mut self.trace
            && let Some(backlog) = &mut self.trace_samples
            && trace.absorb(self.decoder.record(), words, self.stats, |sample| {
                memory::extend(&mut backlog.words, sample, "the samples in trace data")
            })?
        {
            return self.deliver_trace_samples();
        }
        self.non_samples += u64::from(self.decoder.record().r#type != PERFEV_RECORD_SAMPLE);
        self.marks += u64::from(words[0] == record::FINISHED_ROUND);
        self.call(words)
    }
}

impl<F: FnMut(Record<'_>) -> ControlFlow<()>> Sink for Delivery<'_, F> {
    #[inline(always)]
    fn take(&mut self, words: &[u64]) -> Flow {
        if self.decoder.decode(words).is_none() {
            return Err(record::malformed(words[0]).into());
        }
        if let Some(periods) = self.periods.filter(|periods| periods.have_changed()) {
            correct_period(&mut self.decoder, periods);
        }
        if kind(words[0]) == PERFEV_RECORD_SAMPLE { self.call(words) } else { self.take_other(words) }
    }

    #[inline(never)]
    fn take_like(&mut self, rest: &mut &[u64]) -> Flow {
        let each = &mut self.each;
        let halt = self.halt;
        let mut answer = ControlFlow::Continue(());
        let mut delivered = 0;
        self.decoder.decode_like(
            rest,
            #[inline(always)]
            |record| {
                let decoded = record.as_c();
                prefetch_after(decoded.bytes.cast(), decoded.n_bytes as usize / 8);
                answer = each(record);
                delivered += 1;
                answer.is_continue() && halt.load(Relaxed) == 0
            },
        );
        self.records += delivered;
        outcome(answer, halt)
    }
}
