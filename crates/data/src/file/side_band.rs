//! The names and mappings that each new file of a rotating writer starts with.
//!
//! Records are kept as they pass. At a rotation, those that no later sample can need are dropped, so what is kept
//! follows the processes that are alive.

use super::bytes::try_copy;
use crate::record::{Body, Record};
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::{BTreeMap, BTreeSet};

/// Rings are read one after the other, so a sample may come this much later than a record of its own time.
const SETTLING_NS: u64 = 1_000_000_000;
const WHAT: &str = "the records for the next file";

/// What a record does. Kernel symbols count as mappings of the pid -1.
#[derive(Clone, Copy)]
enum Effect {
    Maps { start: u64, len: u64 },
    Unmaps { start: u64, len: u64 },
    Names { exec: bool },
    Starts { parent_pid: i32, parent_tid: i32 },
    Ends { is_last_thread: bool },
}

/// A record that is kept.
struct Kept {
    time: u64,
    /// Its place in the order of arrival.
    number: u64,
    pid: i32,
    tid: i32,
    effect: Effect,
    is_needed: bool,
    bytes: Vec<u8>,
}

/// The side-band records that are still needed.
#[derive(Default)]
pub struct SideBand {
    records: Vec<Kept>,
    arrived: u64,
}

/// What the records after some point no longer need of those before it.
#[derive(Default)]
struct Superseded {
    names: BTreeSet<i32>,
    address_spaces: BTreeSet<i32>,
    ranges: BTreeMap<i32, BTreeSet<(u64, u64)>>,
}

impl SideBand {
    /// `bytes` are the record's, as they were written.
    pub fn note(&mut self, record: Record<'_>, bytes: &[u8]) -> Result<()> {
        let (pid, tid, effect) = match record.body() {
            Body::Mmap(map) => (map.pid, map.pid, Effect::Maps { start: map.addr, len: map.len }),
            Body::Ksymbol(one) if one.is_removed => {
                (-1, -1, Effect::Unmaps { start: one.addr, len: one.len })
            }
            Body::Ksymbol(one) => (-1, -1, Effect::Maps { start: one.addr, len: one.len }),
            Body::Comm(comm) => (comm.pid, comm.tid, Effect::Names { exec: comm.exec }),
            Body::Fork(task) => {
                (task.pid, task.tid, Effect::Starts { parent_pid: task.ppid, parent_tid: task.ptid })
            }
            Body::Exit(task) => (task.pid, task.tid, Effect::Ends { is_last_thread: false }),
            _ => return Ok(()),
        };
        self.arrived += 1;
        let bytes = try_copy(bytes, WHAT)?;
        let kept =
            Kept { time: record.time(), number: self.arrived, pid, tid, effect, is_needed: true, bytes };
        memory::push(&mut self.records, kept, WHAT)
    }

    /// The records to start a new file with, oldest first.
    pub fn for_next_file(&mut self) -> Result<impl Iterator<Item = &[u8]>> {
        self.records.sort_unstable_by_key(|record| (record.time, record.number));
        let newest = self.records.last().map_or(0, |record| record.time);
        let settled = self.records.partition_point(|record| record.time < newest.saturating_sub(SETTLING_NS));
        let settled = &mut self.records[..settled];
        mark_last_threads(settled)?;
        let mut superseded = Superseded::default();
        for record in settled.iter_mut().rev() {
            memory::check_shortage(WHAT)?;
            record.is_needed = superseded.needs(record);
        }
        keep_exits_of_the_kept(settled)?;
        self.records.retain(|record| record.is_needed);
        Ok(self.records.iter().map(|record| record.bytes.as_slice()))
    }
}

/// A process lives until its last thread ends.
fn mark_last_threads(records: &mut [Kept]) -> Result<()> {
    let mut threads: BTreeMap<i32, BTreeSet<i32>> = BTreeMap::new();
    for record in records {
        memory::check_shortage(WHAT)?;
        let alive = threads.entry(record.pid).or_default();
        match &mut record.effect {
            Effect::Names { exec: true } => *alive = BTreeSet::from([record.tid]),
            Effect::Names { .. } | Effect::Starts { .. } => drop(alive.insert(record.tid)),
            Effect::Ends { is_last_thread } => {
                alive.remove(&record.tid);
                *is_last_thread = alive.is_empty();
            }
            Effect::Maps { .. } | Effect::Unmaps { .. } => {}
        }
    }
    Ok(())
}

/// A parent's records stay while its children need them. Its exit must stay too, or they would stay for ever.
fn keep_exits_of_the_kept(records: &mut [Kept]) -> Result<()> {
    let mut mentioned = BTreeSet::new();
    for record in records {
        memory::check_shortage(WHAT)?;
        if let Effect::Ends { is_last_thread } = record.effect {
            record.is_needed =
                mentioned.contains(&record.tid) || is_last_thread && mentioned.contains(&record.pid);
        } else if record.is_needed {
            mentioned.extend([record.pid, record.tid]);
        }
    }
    Ok(())
}

impl Superseded {
    /// Takes the records newest first.
    fn needs(&mut self, record: &Kept) -> bool {
        let Kept { pid, tid, effect, .. } = *record;
        match effect {
            Effect::Maps { start, len } | Effect::Unmaps { start, len } => {
                let is_latest = !self.address_spaces.contains(&pid)
                    && self.ranges.entry(pid).or_default().insert((start, len));
                is_latest && matches!(effect, Effect::Maps { .. })
            }
            Effect::Names { exec } => self.names.insert(tid) | (exec && self.address_spaces.insert(pid)),
            Effect::Starts { parent_pid, parent_tid } => {
                let inherits_name = self.names.insert(tid);
                if inherits_name {
                    self.names.remove(&parent_tid);
                }
                let inherits_mappings = pid != parent_pid && self.address_spaces.insert(pid);
                if inherits_mappings {
                    self.address_spaces.remove(&parent_pid);
                    self.ranges.remove(&parent_pid);
                }
                inherits_name || inherits_mappings
            }
            Effect::Ends { is_last_thread } => {
                self.names.insert(tid);
                if is_last_thread {
                    self.address_spaces.insert(pid);
                }
                false
            }
        }
    }
}
