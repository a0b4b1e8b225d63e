//! Follows the processes in a stream of records, names their addresses, and totals their samples.

mod keys;
mod maps;
mod names;
mod symbols;
mod totals;

pub use maps::Change;
pub use totals::Row;

use crate::abi::*;
use crate::error::{Error, Result};
use crate::events::SharedEvents;
use crate::file::Source;
use crate::host::Host;
use crate::sys::{check_memory, check_room};
use keys::{Key, Value};
use maps::Processes;
use names::{FastMap, Name, Names};
use std::ffi::CStr;
use std::sync::Arc;
use symbols::{Files, Place};
use totals::Totals;

pub struct Report {
    keys: Vec<Key>,
    events: Arc<SharedEvents>,
    names: Names,
    processes: Processes,
    files: Files,
    totals: Totals,
    /// The text of each memory key for each `data_src` seen.
    memory_texts: FastMap<(Key, u64), Name>,
    /// The values of the sample at hand.
    values: Vec<Value>,
}

pub struct Location<'a> {
    pub file: &'a CStr,
    pub symbol: &'a CStr,
    pub offset: u64,
    pub file_offset: u64,
}

fn no_room(_: std::collections::TryReserveError) -> Error {
    Error::no_memory("the report's tables")
}

impl Report {
    pub fn new(source: Source, keys: &str, host: Host) -> Result<Self> {
        check_room(1, 128 << 10)?; // blazesym starts with a thread-local variable, which the reserve cannot serve
        let (names, processes, totals, memory_texts, values) = Default::default();
        Ok(Self {
            keys: keys::parse(keys)?,
            events: source.events,
            files: Files::new(host, source.features),
            names,
            processes,
            totals,
            memory_texts,
            values,
        })
    }

    /// For the names that one record with this many frames can bring.
    fn make_room(&mut self, frames: usize) -> Result<()> {
        check_memory()?;
        self.names.reserve(2 * (frames + self.keys.len()) + 4).map_err(no_room)
    }

    pub fn apply(&mut self, change: &Change<'_>) -> Result<()> {
        self.make_room(0)?;
        self.processes.reserve().and_then(|()| self.files.reserve()).map_err(no_room)?;
        self.processes.apply(change, &mut self.names, &mut self.files);
        Ok(())
    }

    pub fn add_sample(&mut self, sample: &perfev_record, callchain: &[u64]) -> Result<()> {
        self.make_room(callchain.len())?;
        self.processes.note_activity(sample.pid, sample.tid);
        let mut values = std::mem::take(&mut self.values);
        values.clear();
        let mut code = None;
        for index in 0..self.keys.len() {
            self.push_value(self.keys[index], sample, callchain, &mut code, &mut values);
        }
        values.push(Value::Number(sample.event.into())); // nanoseconds and faults do not add up
        let added = match self.files.failure.take() {
            Some(error) => Err(error),
            None if self.keys.is_empty() => Ok(()),
            None => self.totals.add(&values, sample),
        };
        self.values = values;
        added
    }

    fn place(&mut self, pid: i32, address: u64, wants_symbol: bool) -> Option<Place> {
        let map = self.processes.find(pid, address)?;
        Some(self.files.place(&map, address, wants_symbol, &mut self.names))
    }

    /// The strings last as long as the report.
    pub fn resolve(&mut self, pid: i32, address: u64) -> Result<Location<'_>> {
        self.make_room(1)?;
        let place = self.place(pid, address, true);
        self.files.failure.take().map_or(Ok(()), Err)?;
        let (symbol, offset) = place.and_then(|place| place.symbol).unwrap_or_default();
        let (file, file_offset) = place.map_or((Name::default(), 0), |place| (place.path, place.file_offset));
        Ok(Location { file: self.names.get(file), symbol: self.names.get(symbol), offset, file_offset })
    }

    pub fn name_of_thread(&self, tid: i32) -> &CStr {
        self.names.get(self.processes.thread_name(tid).unwrap_or_default())
    }

    pub fn count(&self) -> usize {
        self.totals.count()
    }

    /// The rows event by event, by falling share; `None` past the last.
    pub fn row(&mut self, rank: usize) -> Result<Option<(Row, Vec<std::ffi::CString>)>> {
        check_memory()?;
        let found = self.totals.row(rank)?;
        Ok(found
            .map(|(row, values)| (row, keys::texts(&self.keys, values, &self.names, &self.events.lock()))))
    }
}
