//! Samples that the library drops because their PMU cannot.

use perfev_core::abi::PERFEV_MISC_MODE_MASK;

/// What the library must leave out because the PMU cannot: AMD IBS samples every kind of operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filter {
    /// If not 0, the only `PERFEV_MEM_*` operations that are kept.
    pub operations: u32,
    /// If not 0, the only `PERFEV_MISC_*` mode that is kept.
    pub mode: u32,
}

impl Filter {
    pub fn keeps(self, misc: u32, data_src: u64) -> bool {
        (self.operations == 0 || data_src as u32 & self.operations != 0)
            && (self.mode == 0 || misc & PERFEV_MISC_MODE_MASK == self.mode)
    }
}
