//! The totals of what was delivered and what was lost.

use crate::record::words::{kind, misc};
use perfev_core::abi::{
    PERFEV_RECORD_AUX, PERFEV_RECORD_LOST, PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_THROTTLE, perfev_stats,
    size_field,
};
use perfev_core::uapi::{AUX_FLAG_TRUNCATED, MISC_FILTERED_OUT};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The running totals of `perfev_stats`.
#[derive(Default)]
pub struct Stats {
    samples: AtomicU64,
    records: AtomicU64,
    /// Records that found a ring full.
    pub lost_kernel: AtomicU64,
    /// Samples that found the queue full.
    pub lost_queue: AtomicU64,
    /// Other records that found the queue full.
    pub lost_queue_other: AtomicU64,
    lost_hardware: AtomicU64,
    /// Trace data that was dropped or could not be decoded.
    pub lost_aux_bytes: AtomicU64,
    /// Samples whose stack was cut to fit the queue.
    pub stacks_cut: AtomicU64,
    throttles: AtomicU64,
    /// Records delivered out of time order.
    pub late: AtomicU64,
    /// Times that a CPU went offline, or came online after the open.
    pub cpu_gaps: AtomicU64,
    aux_gaps: AtomicU64,
    /// Set when a full AUX area has made the kernel disable its event.
    pub trace_stopped: AtomicBool,
}

impl Stats {
    /// Counts what a pass delivered. `records` includes the samples.
    pub fn delivered(&self, samples: u64, records: u64) {
        self.samples.fetch_add(samples, Relaxed);
        self.records.fetch_add(records, Relaxed);
    }

    /// Counts the loss or the throttling that a kernel record reports, if any.
    pub fn note(&self, words: &[u64]) {
        match (kind(words[0]), words) {
            (PERFEV_RECORD_LOST, &[_, _id, lost, ..]) => {
                self.lost_kernel.fetch_add(lost, Relaxed);
            }
            (PERFEV_RECORD_LOST_SAMPLES, &[head, lost, ..]) if misc(head) & MISC_FILTERED_OUT == 0 => {
                self.lost_hardware.fetch_add(lost, Relaxed);
            }
            (PERFEV_RECORD_THROTTLE, _) => {
                self.throttles.fetch_add(1, Relaxed);
            }
            (PERFEV_RECORD_AUX, &[_, _offset, _len, flags, ..]) if flags & AUX_FLAG_TRUNCATED != 0 => {
                self.aux_gaps.fetch_add(1, Relaxed);
            }
            _ => {}
        }
    }

    /// The totals so far. The members that describe the monitor are left at 0.
    pub fn totals(&self) -> perfev_stats {
        let mut totals = perfev_stats::default();
        totals.size = size_field::<perfev_stats>();
        totals.samples = self.samples.load(Relaxed);
        totals.records = self.records.load(Relaxed);
        totals.lost_kernel = self.lost_kernel.load(Relaxed);
        totals.lost_queue = self.lost_queue.load(Relaxed);
        totals.lost_queue_other = self.lost_queue_other.load(Relaxed);
        totals.lost_hardware = self.lost_hardware.load(Relaxed);
        totals.lost_aux_bytes = self.lost_aux_bytes.load(Relaxed);
        totals.stacks_cut = self.stacks_cut.load(Relaxed);
        totals.throttles = self.throttles.load(Relaxed);
        totals.late = self.late.load(Relaxed);
        totals.cpu_gaps = self.cpu_gaps.load(Relaxed);
        totals.aux_gaps = self.aux_gaps.load(Relaxed);
        totals
    }
}
