//! The step between a ring and the sink, where the records that need handling get it.

use super::aux_copier::AuxCopier;
use super::backlog::Backlog;
use super::lost_tracker::{LostTracker, RingLost};
use super::sample_filter::SampleFilter;
use perfev_core::abi::{PERFEV_RECORD_AUX, PERFEV_RECORD_LOST, PERFEV_RECORD_SAMPLE};
use perfev_core::uapi::AUX_FLAG_TRUNCATED;
use perfev_data::record::synthesize::SampleId;
use perfev_data::record::{self, IdIndex, kind};
use perfev_data::{Flow, Sink, Stats};
use perfev_sys::{AuxArea, prefetch_after};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The backlog's first capacity, so that a LOST record needs no allocation.
const BACKLOG_WORDS: usize = 256;

/// How far a sink got through a run of records.
pub struct Progress {
    /// The words that were consumed. The record at which the sink stopped is among them.
    pub words: usize,
    /// Whether the pass goes on.
    pub flow: Flow,
}

/// Routes a ring's records by type: samples to the filter, LOST to the tracker, and AUX to the copier.
///
/// What those synthesize goes to the backlog, and is delivered right after the record that caused it.
pub struct Dispatcher {
    /// Finds a record's evsel and time.
    pub id_index: IdIndex,
    /// The monitor's totals.
    pub stats: Arc<Stats>,
    /// The records that come before any that are still in a ring.
    pub backlog: Backlog,
    filter: SampleFilter,
    lost: LostTracker,
    aux: AuxCopier,
}

impl Dispatcher {
    /// A dispatcher without rings.
    pub fn new(id_index: IdIndex, stats: Arc<Stats>) -> Self {
        let mut backlog = Backlog::default();
        backlog.words.reserve(BACKLOG_WORDS);
        Self {
            filter: SampleFilter::new(&id_index),
            lost: LostTracker::new(Arc::clone(&stats)),
            aux: AuxCopier::new(Arc::clone(&stats)),
            id_index,
            stats,
            backlog,
        }
    }

    /// Adds the ring with the next index.
    pub fn add_ring(&mut self, lost: Arc<RingLost>, sample_id: SampleId, aux: Option<AuxArea>) {
        self.lost.add_ring(lost, sample_id);
        self.aux.add_ring(aux, sample_id.cpu);
    }

    /// Reports a ring's last loss in the backlog, and gives its index to the last ring.
    pub fn retire_ring(&mut self, ring_index: usize, time: u64) {
        self.lost.settle(ring_index, time, &mut self.backlog.words);
        self.lost.swap_remove(ring_index);
        self.aux.swap_remove(ring_index);
    }

    /// Whether samples have to be looked at one by one.
    #[inline]
    pub fn filters_samples(&self) -> bool {
        self.filter.is_active()
    }

    /// Whether a record can go straight to the sink: it is a sample, and there is no filter.
    #[inline]
    pub fn is_plain_sample(&self, words: &[u64]) -> bool {
        kind(words[0]) == PERFEV_RECORD_SAMPLE && !self.filters_samples()
    }

    /// Delivers one record, and then any that are synthesized for it.
    #[inline(always)]
    pub fn deliver(&mut self, ring_index: usize, words: &[u64], sink: &mut impl Sink) -> Flow {
        if self.is_plain_sample(words) {
            sink.take(words)
        } else {
            self.deliver_slow(ring_index, words, sink)
        }
    }

    /// Delivers the whole records that `run` starts with.
    #[inline(never)]
    pub fn deliver_run(&mut self, ring_index: usize, run: &[u64], sink: &mut impl Sink) -> Progress {
        let mut rest = run;
        let mut flow = Ok(());
        while flow.is_ok()
            && let Some(words) = record::whole(rest)
        {
            rest = &rest[words.len()..];
            prefetch_after(words.as_ptr(), words.len());
            flow = if self.is_plain_sample(words) {
                sink.take(words).and_then(|()| sink.take_like(&mut rest))
            } else {
                self.deliver_slow(ring_index, words, sink)
            };
        }
        Progress { words: run.len() - rest.len(), flow }
    }

    /// Delivers a record that is not a plain sample.
    #[inline(never)]
    fn deliver_slow(&mut self, ring_index: usize, words: &[u64], sink: &mut dyn Sink) -> Flow {
        if self.admit(ring_index, words) {
            sink.take(words)?;
        }
        self.backlog.deliver(sink)
    }

    /// Handles a record, and returns whether to deliver it. It may append other records to the backlog.
    pub fn admit(&mut self, ring_index: usize, words: &[u64]) -> bool {
        match (kind(words[0]), words) {
            (PERFEV_RECORD_SAMPLE, _) => return self.filter.keeps(words, &mut self.id_index),
            (PERFEV_RECORD_LOST, &[_header, _id, lost, ..]) => {
                let time = self.id_index.time_of(words).unwrap_or(0);
                if !self.lost.admit(ring_index, lost, time, &mut self.backlog.words) {
                    return false;
                }
            }
            (PERFEV_RECORD_AUX, &[_header, offset, bytes, flags, ..]) => {
                let time = self.id_index.time_of(words).unwrap_or(0);
                self.aux.copy(ring_index, offset, bytes, time, &mut self.backlog.words);
                self.stats.trace_stopped.fetch_or(flags & AUX_FLAG_TRUNCATED != 0, Relaxed);
            }
            _ => {}
        }
        self.stats.note(words);
        true
    }

    /// Appends LOST records to the backlog for the loss that has been counted but not reported.
    pub fn report_lost(&mut self, time: u64) {
        self.lost.settle_all(time, &mut self.backlog.words);
    }
}
