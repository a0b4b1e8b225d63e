//! Samples that the library drops because their PMU cannot.

use perfev_core::abi::PERFEV_MISC_MODE_MASK;

/// Which samples of a part are kept. AMD IBS needs this, as it samples every kind of operation in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filter {
    /// If not 0, the only `PERFEV_MEM_*` operations that are kept.
    pub operations: u32,
    /// If not 0, the only `PERFEV_MISC_*` mode that is kept.
    pub mode: u32,
}

impl Filter {
    /// Whether a sample with this `misc` and `data_src` is kept.
    #[inline]
    pub fn keeps(self, misc: u32, data_src: u64) -> bool {
        (self.operations == 0 || data_src as u32 & self.operations != 0)
            && (self.mode == 0 || misc & PERFEV_MISC_MODE_MASK == self.mode)
    }
}
