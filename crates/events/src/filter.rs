//! Samples that the library drops because their PMU cannot.

use perfev_core::abi::{PERFEV_MEM_LOAD, PERFEV_MISC_MODE_MASK, perfev_record};

/// Which samples of a part are kept. AMD IBS needs this, as it samples every kind of operation in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filter {
    /// If not 0, the only `PERFEV_MEM_*` operations that are kept.
    pub operations: u32,
    /// If not 0, the only `PERFEV_MISC_*` mode that is kept.
    pub mode: u32,
    /// Loads that took fewer cycles are dropped.
    pub min_load_latency: u64,
}

impl Filter {
    /// Whether this sample is kept.
    #[inline]
    pub fn keeps(self, sample: &perfev_record) -> bool {
        let operation = sample.data_src as u32;
        (self.operations == 0 || operation & self.operations != 0)
            && (self.mode == 0 || sample.misc & PERFEV_MISC_MODE_MASK == self.mode)
            && (operation & PERFEV_MEM_LOAD == 0 || sample.weight >= self.min_load_latency)
    }
}
