//! Reporting each record that the kernel lost exactly once.
//!
//! The kernel writes a LOST record only when it next has something to write to the ring, which may be never. So a
//! flush reads the totals (`PERF_FORMAT_LOST`), and synthesizes a LOST record for what is missing. If the kernel's
//! own record then does come, it must not report the same loss again.

use perfev_data::Stats;
use perfev_data::record::synthesize::SampleId;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The totals of one ring.
struct RingLost {
    /// For the LOST records that we synthesize.
    sample_id: SampleId,
    /// The sum of the kernel's LOST records.
    announced: u64,
    /// The sum of the LOST records that we passed on or synthesized. After a flush it can exceed `announced`.
    reported: u64,
}

/// How much each ring has lost, and how much of that the consumer knows of.
pub struct LostTracker {
    /// By ring index.
    rings: Vec<RingLost>,
    stats: Arc<Stats>,
}

impl LostTracker {
    /// A tracker without rings.
    pub fn new(stats: Arc<Stats>) -> Self {
        Self { rings: Vec::new(), stats }
    }

    /// Adds the ring with the next index.
    pub fn add_ring(&mut self, sample_id: SampleId) {
        self.rings.push(RingLost { sample_id, announced: 0, reported: 0 });
    }

    /// The index of a CPU's ring.
    pub fn ring_of_cpu(&self, cpu: i32) -> Option<usize> {
        self.rings.iter().position(|ring| ring.sample_id.cpu == cpu)
    }

    /// Accounts for a LOST record of the kernel's, and returns whether to deliver it. If a flush has reported some
    /// of the loss already, the record is dropped, and one for any remainder is appended to `out`.
    pub fn admit(&mut self, ring_index: usize, lost: u64, time: u64, out: &mut Vec<u64>) -> bool {
        let ring = &mut self.rings[ring_index];
        let is_all_new = ring.announced == ring.reported;
        let total = ring.announced.saturating_add(lost);
        ring.announced = total;
        if is_all_new {
            ring.reported = total;
        } else {
            self.report(ring_index, total, time, out);
        }
        is_all_new
    }

    /// Appends a LOST record to `out` for the part of a ring's `total` that has not been reported, if there is any.
    pub fn report(&mut self, ring_index: usize, total: u64, time: u64, out: &mut Vec<u64>) {
        let ring = &mut self.rings[ring_index];
        if total > ring.reported {
            let unreported = total - ring.reported;
            ring.reported = total;
            SampleId { time, ..ring.sample_id }.lost(out, unreported);
            self.stats.lost_kernel.fetch_add(unreported, Relaxed);
        }
    }
}
