//! Copying trace data out of the AUX areas into AUXTRACE records, as `perf record` does.

use perfev_data::Stats;
use perfev_data::record::{AUXTRACE_WORDS, synthesize};
use perfev_sys::AuxArea;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// The AUX area of one ring.
struct RingAux {
    /// `None` if the ring has none.
    area: Option<AuxArea>,
    cpu: i32,
}

/// Owns the AUX areas, and copies out what each AUX record announces.
pub struct AuxCopier {
    /// By ring index.
    rings: Vec<RingAux>,
    stats: Arc<Stats>,
}

impl AuxCopier {
    /// A copier without rings.
    pub fn new(stats: Arc<Stats>) -> Self {
        Self { rings: Vec::new(), stats }
    }

    /// Adds the ring with the next index.
    pub fn add_ring(&mut self, area: Option<AuxArea>, cpu: i32) {
        self.rings.push(RingAux { area, cpu });
    }

    /// Gives a ring's index to the last ring.
    pub fn swap_remove(&mut self, ring_index: usize) {
        self.rings.swap_remove(ring_index);
    }

    /// Appends an AUXTRACE record with the `bytes` bytes at `offset` to `out`, and frees them in the AUX area.
    /// Bytes that cannot be copied are counted as lost.
    pub fn copy(&mut self, ring_index: usize, offset: u64, bytes: u64, time: u64, out: &mut Vec<u64>) {
        let ring = &mut self.rings[ring_index];
        let Some(area) = ring.area.as_mut().filter(|area| bytes != 0 && bytes <= area.len() as u64) else {
            self.stats.lost_aux_bytes.fetch_add(bytes, Relaxed);
            return;
        };
        let words = bytes.div_ceil(8) as usize;
        if out.try_reserve(AUXTRACE_WORDS + words).is_err() {
            self.stats.lost_aux_bytes.fetch_add(bytes, Relaxed);
            // Move aux_tail past the data without copying it.
            area.take(offset.wrapping_add(bytes), &mut []);
            return;
        }
        out.extend_from_slice(&synthesize::auxtrace(8 * words, offset, time, ring_index, ring.cpu));
        let start = out.len();
        out.resize(start + words, 0);
        area.take(offset, &mut out[start..].as_mut_bytes()[..bytes as usize]);
    }
}
