//! Reporting each record that the kernel lost exactly once.
//!
//! The kernel writes a LOST record only when it next has something to write to the ring, which may be never. So a
//! flush reads the totals (`PERF_FORMAT_LOST`), and synthesizes a LOST record for what is missing. If the kernel's
//! own record then does come, it must not report the same loss again.

use perfev_data::Stats;
use perfev_data::record::synthesize::SampleId;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The totals of one ring. They take no lock, since a signal handler may meet a LOST record.
#[derive(Default)]
pub struct RingLost {
    /// The sum of the kernel's LOST records.
    announced: AtomicU64,
    /// The sum of what the ring's writers gave under `PERF_FORMAT_LOST`.
    counted: AtomicU64,
    /// How much the consumer has been told of. It follows the greater of the other two.
    reported: AtomicU64,
}

impl RingLost {
    /// Adds what a read of one of the ring's writers has shown.
    pub fn add_counted(&self, lost: u64) {
        self.counted.fetch_add(lost, Relaxed);
    }

    /// Adds a LOST record of the kernel's, and returns how much of it is still to be reported.
    pub fn announce(&self, lost: u64) -> u64 {
        self.report_up_to(self.announced.fetch_add(lost, Relaxed).wrapping_add(lost))
    }

    /// Whether loss has been counted that nobody was told of.
    pub fn has_unreported(&self) -> bool {
        self.counted.load(Relaxed) > self.reported.load(Relaxed)
    }

    fn report_up_to(&self, total: u64) -> u64 {
        total.saturating_sub(self.reported.fetch_max(total, Relaxed))
    }
}

/// One ring's totals, and what its synthesized LOST records carry.
struct TrackedRing {
    lost: Arc<RingLost>,
    sample_id: SampleId,
}

/// Makes the LOST records that the kernel's own leave missing.
pub struct LostTracker {
    /// By ring index.
    rings: Vec<TrackedRing>,
    stats: Arc<Stats>,
}

impl LostTracker {
    /// A tracker without rings.
    pub fn new(stats: Arc<Stats>) -> Self {
        Self { rings: Vec::new(), stats }
    }

    /// Adds the ring with the next index.
    pub fn add_ring(&mut self, lost: Arc<RingLost>, sample_id: SampleId) {
        self.rings.push(TrackedRing { lost, sample_id });
    }

    /// Gives a ring's index to the last ring.
    pub fn swap_remove(&mut self, ring_index: usize) {
        self.rings.swap_remove(ring_index);
    }

    /// Accounts for a LOST record of the kernel's, and returns whether to deliver it. If a flush has reported some
    /// of the loss already, the record is dropped, and one for any remainder is appended to `out`.
    pub fn admit(&self, ring_index: usize, lost: u64, time: u64, out: &mut Vec<u64>) -> bool {
        let ring = &self.rings[ring_index];
        let unreported = ring.lost.announce(lost);
        if unreported != lost {
            self.synthesize(ring, unreported, time, out);
        }
        unreported == lost
    }

    /// Appends a LOST record to `out` if a ring has counted loss that has not been reported.
    pub fn settle(&self, ring_index: usize, time: u64, out: &mut Vec<u64>) {
        let ring = &self.rings[ring_index];
        self.synthesize(ring, ring.lost.report_up_to(ring.lost.counted.load(Relaxed)), time, out);
    }

    /// As [`LostTracker::settle`], for every ring.
    pub fn settle_all(&self, time: u64, out: &mut Vec<u64>) {
        for ring_index in 0..self.rings.len() {
            self.settle(ring_index, time, out);
        }
    }

    fn synthesize(&self, ring: &TrackedRing, lost: u64, time: u64, out: &mut Vec<u64>) {
        if lost != 0 {
            SampleId { time, ..ring.sample_id }.lost(out, lost);
            self.stats.lost_kernel.fetch_add(lost, Relaxed);
        }
    }
}
