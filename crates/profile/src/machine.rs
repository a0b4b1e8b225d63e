//! The measured machine as of the records so far, as perf's `machine`: its processes, files and names.

use crate::dsos::{AddrLocation, Dsos};
use crate::names::Names;
use crate::processes::Processes;
use perfev_core::abi::{
    PERFEV_MISC_GUEST_KERNEL, PERFEV_MISC_GUEST_USER, PERFEV_MISC_MODE_MASK, perfev_record,
};
use perfev_core::error::Result;

/// What is needed to say what an address belongs to.
pub struct Machine {
    pub names: Names,
    pub processes: Processes,
    pub dsos: Dsos,
}

impl Machine {
    /// Locates one of a sample's addresses. Those of a guest mean nothing in the host's mappings.
    pub fn locate_in(
        &mut self,
        sample: &perfev_record,
        address: u64,
        wants_symbol: bool,
    ) -> Result<Option<AddrLocation>> {
        match sample.misc & PERFEV_MISC_MODE_MASK {
            PERFEV_MISC_GUEST_KERNEL | PERFEV_MISC_GUEST_USER => Ok(None),
            _ => self.locate(sample.pid, address, wants_symbol),
        }
    }

    /// `None` if the process has nothing mapped there.
    pub fn locate(&mut self, pid: i32, address: u64, wants_symbol: bool) -> Result<Option<AddrLocation>> {
        let map = self.processes.find(pid, address);
        map.map(|map| self.dsos.locate(&map, address, wants_symbol, &mut self.names)).transpose()
    }
}
