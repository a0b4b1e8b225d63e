//! The report that callers see: records go in, and ranked rows come out.

use crate::dsos::Dsos;
use crate::keys::SortKeys;
use crate::lbr;
use crate::machine::Machine;
use crate::names::Names;
use crate::processes::{Change, Processes};
use crate::totals::{Row, Totals};
use perfev_core::abi::{perfev_branch, perfev_record};
use perfev_core::error::Result;
use perfev_core::uapi::BRANCH_CALL_STACK;
use perfev_data::file::Source;
use perfev_events::SharedEvents;
use perfev_events::host::Host;
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// Address maps, symbols, and totals by sort keys.
pub struct Report {
    keys: SortKeys,
    /// For the events' names.
    events: Arc<SharedEvents>,
    machine: Machine,
    totals: Totals,
    /// The call chain of the sample at hand, if it is made from the LBR. Kept so that a sample allocates nothing.
    joined_chain: Vec<u64>,
}

/// What an address belongs to. The strings last as long as the report.
pub struct Location<'a> {
    /// Empty if nothing is mapped there.
    pub file: &'a CStr,
    /// Empty if unknown.
    pub symbol: &'a CStr,
    /// The distance from the symbol's start.
    pub offset: u64,
    /// The offset in the file.
    pub file_offset: u64,
}

impl Report {
    /// `keys` is a list such as "comm,dso,sym". Binaries are looked for under the host's root.
    pub fn new(source: Source, keys: &str, host: Host) -> Result<Self> {
        let dsos = Dsos::new(host, source.features);
        Ok(Self {
            keys: SortKeys::parse(keys)?,
            events: source.events,
            machine: Machine { names: Names::default(), processes: Processes::default(), dsos },
            totals: Totals::default(),
            joined_chain: Vec::new(),
        })
    }

    /// Makes room for the names that one record with this many frames can bring.
    fn reserve_names(&mut self, frames: usize) -> Result<()> {
        self.machine.names.reserve(2 * (frames + self.keys.count()) + 4)
    }

    /// Follows a record that is not a sample.
    pub fn apply(&mut self, change: &Change<'_>) -> Result<()> {
        self.reserve_names(0)?;
        let Machine { names, processes, dsos } = &mut self.machine;
        processes.apply(change, names, dsos)
    }

    /// Adds a sample to its row. None of the record's pointers is followed.
    pub fn add_sample(
        &mut self,
        sample: &perfev_record,
        callchain: &[u64],
        branches: &[perfev_branch],
    ) -> Result<()> {
        self.reserve_names(callchain.len() + branches.len())?;
        self.machine.processes.note_activity(sample.pid, sample.tid);
        if self.keys.count() == 0 {
            return Ok(());
        }
        let mut callchain = callchain;
        if !branches.is_empty() && self.records_call_stacks(sample.event) {
            lbr::join(sample, callchain, branches, &mut self.joined_chain)?;
            callchain = &self.joined_chain;
        }
        let values = self.keys.values_of(sample, callchain, &mut self.machine)?;
        self.totals.add(values, sample)
    }

    /// Whether an event's branch stacks hold the calls that are open, and not the last branches taken.
    fn records_call_stacks(&self, event: u32) -> bool {
        let events = self.events.lock();
        let mut parts = events.list.get(event as usize).into_iter().flat_map(|event| &event.parts);
        parts.any(|part| part.attr.branch_sample_type & BRANCH_CALL_STACK != 0)
    }

    /// What an address of a process belongs to, as of the records so far.
    pub fn resolve(&mut self, pid: i32, address: u64) -> Result<Location<'_>> {
        self.reserve_names(1)?;
        let location = self.machine.locate(pid, address, true)?;
        let (symbol, offset) = location.and_then(|location| location.symbol).unwrap_or_default();
        Ok(Location {
            file: self.machine.names.get(location.map(|location| location.path).unwrap_or_default()),
            symbol: self.machine.names.get(symbol),
            offset,
            file_offset: location.map_or(0, |location| location.file_offset),
        })
    }

    /// Empty if it is unknown.
    pub fn name_of_thread(&self, tid: i32) -> &CStr {
        self.machine.names.get(self.machine.processes.thread_name(tid).unwrap_or_default())
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.totals.count()
    }

    /// A row and one text for each key. Rows come event by event, by falling share; `None` past the last.
    pub fn row(&mut self, rank: usize) -> Result<Option<(Row, Vec<CString>)>> {
        let Some((row, values)) = self.totals.row(rank)? else { return Ok(None) };
        Ok(Some((row, self.keys.texts(values, &self.machine.names, &self.events.lock()))))
    }
}
