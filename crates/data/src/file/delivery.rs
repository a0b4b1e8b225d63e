//! The last step of a replay: counting loss and lateness, and leaving out the samples of other CPUs.

use crate::record::id_index::IdIndex;
use crate::record::synthesize::{TRACE_SAMPLE, TRACE_SAMPLE_CPU};
use crate::record::words::{kind, misc};
use crate::sink::{Flow, Sink};
use crate::stats::Stats;
use perfev_core::abi::{PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_CPU};
use perfev_events::host::CpuSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Gives a recording's records to a sink.
pub struct Delivery {
    pub stats: Arc<Stats>,
    /// If set, only the samples of these CPUs are delivered.
    pub cpus: Option<CpuSet>,
    /// How many records the sinks have been given.
    pub delivered: u64,
    /// The newest time among them.
    newest: u64,
    /// The sum of the totals of loss that perf writes at its end.
    final_losses: u64,
}

impl Delivery {
    pub fn new(stats: Arc<Stats>, cpus: Option<CpuSet>) -> Self {
        Self { stats, cpus, delivered: 0, newest: 0, final_losses: 0 }
    }

    /// `time` is `None` unless the records are meant to be in time order.
    #[inline]
    pub fn deliver(
        &mut self,
        id_index: &mut IdIndex,
        time: Option<u64>,
        words: &[u64],
        sink: &mut dyn Sink,
    ) -> Flow {
        if kind(words[0]) != PERFEV_RECORD_SAMPLE {
            self.count_loss(id_index, words);
        }
        if let Some(cpus) = &self.cpus
            && let Some(cpu) = cpu_of_sample(id_index, words)
            && !cpus.contains(cpu)
        {
            return Ok(());
        }
        if let Some(time) = time {
            if time < self.newest {
                self.stats.late.fetch_add(1, Relaxed);
            } else {
                self.newest = time;
            }
        }
        self.delivered += 1;
        sink.take(words)
    }

    fn count_loss(&mut self, id_index: &mut IdIndex, words: &[u64]) {
        match (kind(words[0]), words) {
            // At its end, perf repeats the rings' losses in LOST_SAMPLES records without a time.
            (PERFEV_RECORD_LOST_SAMPLES, &[head, lost, ..])
                if misc(head) == 0 && id_index.time_of(words) == Some(0) =>
            {
                self.final_losses = self.final_losses.saturating_add(lost);
                self.stats.lost_kernel.fetch_max(self.final_losses, Relaxed);
            }
            _ => self.stats.note(words),
        }
    }
}

/// `None` for any record but a sample: the side-band records of every CPU are needed.
fn cpu_of_sample(id_index: &mut IdIndex, words: &[u64]) -> Option<i32> {
    let word = match kind(words[0]) {
        PERFEV_RECORD_SAMPLE => {
            let evsel = id_index.sampler_of(words)?;
            id_index.evsels()[evsel as usize].layout.sample_word(PERFEV_SAMPLE_CPU)?
        }
        TRACE_SAMPLE => TRACE_SAMPLE_CPU,
        _ => return None,
    };
    words.get(word).map(|&cpu| cpu as i32)
}
