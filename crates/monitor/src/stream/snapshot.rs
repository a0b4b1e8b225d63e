//! Snapshots of the rings that the kernel writes backwards and overwrites (`PERFEV_OVERWRITE`).

use super::dispatcher::Dispatcher;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_data::record::{self, IdIndex};
use perfev_sys::{Fd, OverwriteRing};
use std::cmp::Reverse;
use std::sync::Arc;

/// What there is no memory for, in an error's message.
const WHAT: &str = "a snapshot";

/// A ring to take snapshots of.
pub struct SnapshotRing {
    /// The mapping.
    pub ring: OverwriteRing,
    /// The event that it was mapped from, through which its output is paused.
    pub owner: Arc<Fd>,
}

/// One record of a snapshot.
struct Entry {
    time: u64,
    ring_index: usize,
    /// Where it starts in [`Snapshot::words`].
    start: usize,
}

/// A copy of what was written to the rings since the last snapshot.
pub struct Snapshot {
    /// Ring after ring, each with its newest record first.
    words: Vec<u64>,
    /// The records in the order of delivery.
    entries: Vec<Entry>,
}

impl Snapshot {
    /// Copies the rings. The records are ordered ring by ring, each ring's oldest first.
    pub fn take(rings: &mut [SnapshotRing], id_index: &mut IdIndex) -> Result<Self> {
        let mut words = Vec::new();
        let mut entries = Vec::new();
        for (ring_index, SnapshotRing { ring, owner }) in rings.iter_mut().enumerate() {
            let mut start = words.len();
            let first_entry = entries.len();
            memory::reserve(&mut words, ring.words(), WHAT)?;
            ring.snapshot(owner, &mut words).map_err(|errno| Error::system(errno, "pause a ring"))?;
            // The oldest record may be partly overwritten, and is then left out.
            while let Some(record) = record::whole(&words[start..]) {
                let time = id_index.time_of(record).unwrap_or(0);
                memory::push(&mut entries, Entry { time, ring_index, start }, WHAT)?;
                start += record.len();
            }
            entries[first_entry..].reverse();
        }
        Ok(Self { words, entries })
    }

    /// Orders the records by time. Those of one ring that have the same time stay in the order of writing.
    pub fn sort_by_time(&mut self) {
        self.entries.sort_unstable_by_key(|entry| (entry.time, entry.ring_index, Reverse(entry.start)));
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The time of the record that is delivered last.
    pub fn last_time(&self) -> Option<u64> {
        self.entries.last().map(|entry| entry.time)
    }

    /// Appends the records that `dispatcher` admits to its backlog.
    pub fn move_to_backlog(self, dispatcher: &mut Dispatcher) -> Result<()> {
        memory::reserve(&mut dispatcher.backlog.words, self.words.len(), WHAT)?;
        for entry in self.entries {
            let record = record::whole(&self.words[entry.start..]).unwrap_or_default();
            if dispatcher.admit(entry.ring_index, record) {
                dispatcher.backlog.words.extend_from_slice(record);
            }
        }
        Ok(())
    }
}
