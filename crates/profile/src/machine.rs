//! The measured machine as of the records so far, as perf's `machine`: its processes, files and names.

use crate::dsos::{AddrLocation, Dsos};
use crate::names::Names;
use crate::processes::Processes;
use perfev_core::error::Result;

/// What is needed to say what an address belongs to.
pub struct Machine {
    pub names: Names,
    pub processes: Processes,
    pub dsos: Dsos,
}

impl Machine {
    /// `None` if the process has nothing mapped there.
    pub fn locate(&mut self, pid: i32, address: u64, wants_symbol: bool) -> Result<Option<AddrLocation>> {
        let map = self.processes.find(pid, address);
        map.map(|map| self.dsos.locate(&map, address, wants_symbol, &mut self.names)).transpose()
    }
}
